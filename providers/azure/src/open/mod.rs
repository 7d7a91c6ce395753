//! AKS's side of open groups.

mod catalogue;
mod copy;
mod sizes;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_model::{CloudError, CloudErrorKind, FailureScope, InstanceId, Name, OpenSpec, Order};
use plimsoll_provider::pools::{Catalogue, NewPool, NodePool, PoolCloud, Survey};
use plimsoll_provider::{Lookup, conflict};
use serde_json::Value;

use crate::api::{Arm, Pool, Reservation};
use crate::describe::Describer;
use crate::discovery::Discovery;
use crate::sets::{ScaleSets, has_taken};

const WRITES: [&str; 4] = [
    "Microsoft.ContainerService/managedClusters/agentPools/read",
    "Microsoft.ContainerService/managedClusters/agentPools/write",
    "Microsoft.ContainerService/managedClusters/agentPools/delete",
    "Microsoft.ContainerService/managedClusters/agentPools/deleteMachines/action",
];

pub struct Aks {
    api: Arc<Arm>,
    describer: Arc<Describer>,
    pub sets: ScaleSets,
    /// The key is the resource ID of their group.
    reservations: Lookup<String, Arc<Vec<Reservation>>>,
}

impl Aks {
    pub fn new(api: &Arc<Arm>, describer: &Arc<Describer>, lag: Duration) -> Self {
        Self {
            api: api.clone(),
            describer: describer.clone(),
            sets: ScaleSets::new(api, describer, Discovery::for_open_groups(), lag),
            reservations: Lookup::new(api, Duration::from_secs(50), |api, group: String| async move {
                api.reservations(&group).await.map(Arc::new)
            }),
        }
    }
}

/// Returns a zone's label, from its number. Outside zones, both are empty.
fn zone_name(location: &str, number: &str) -> Name {
    if number.is_empty() { Name::default() } else { format!("{location}-{number}").into() }
}

#[async_trait]
impl PoolCloud for Aks {
    const RESERVED_LABELS: &[&str] =
        &["kubernetes.azure.com", "csi.azure.com", "accelerator", "agentpool", "storageprofile", "storagetier"];
    const WIDER_FAILURES: &[(&str, FailureScope)] = &[
        ("subnetisfull", FailureScope::Group),
        ("insufficientsubnetsize", FailureScope::Group),
        ("k8sversionnotsupported", FailureScope::Group),
        ("nodepoolmcversionincompatible", FailureScope::Group),
        ("lowprioritycores", FailureScope::CapacityType),
        ("total regional", FailureScope::CapacityType),
        ("regional vcpu", FailureScope::CapacityType),
    ];

    async fn survey(&self) -> Result<Survey, CloudError> {
        self.read_pools().await
    }

    fn settings(&self, like: &NodePool, spec: &OpenSpec) -> Result<Value, CloudError> {
        copy::settings(like, spec)
    }

    async fn catalogue(&self, survey: &Survey, like: &NodePool) -> Result<Catalogue, CloudError> {
        self.read_catalogue(survey, like).await
    }

    async fn create(&self, survey: &Survey, like: &NodePool, new: &NewPool) -> Result<(), CloudError> {
        self.api.create_pool(&Pool::named(&survey.path, &new.name), copy::pool(like, new)).await
    }

    async fn remove(&self, survey: &Survey, pool: &NodePool) -> Result<(), CloudError> {
        let read = match pool.groups.keys().next() {
            Some(group) => self.sets.pool_if_empty(group).await?,
            None => Some(self.api.agent_pool(&Pool::named(&survey.path, &pool.name)).await?),
        };
        match read.filter(|read| read.pool.count == Some(0) && read.pool.is_idle()) {
            Some(read) => self.api.delete_pool(&read).await,
            None => Err(conflict("it has machines, or AKS counts some")),
        }
    }

    async fn grow(&self, group: &Name, orders: &[Order]) -> Result<(), CloudError> {
        self.sets.fill(group, orders).await
    }

    fn has_taken(&self, pool: &NodePool, order: &Order) -> bool {
        has_taken(&pool.tags, order)
    }

    async fn delete(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        self.sets.delete(group, instances).await
    }

    async fn withdraw(&self, group: &Name, count: u32) -> Result<(), CloudError> {
        self.sets.give_up(group, count).await
    }

    async fn may_write(&self, survey: &Survey) -> Result<(), CloudError> {
        match self.api.lacking(&survey.path, &WRITES).await?.join(", ") {
            lacking if lacking.is_empty() => Ok(()),
            lacking => Err(CloudError::new(CloudErrorKind::Denied, format!("allow {lacking} in Plimsoll's role"))),
        }
    }
}
