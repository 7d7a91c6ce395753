//! GKE's side of open groups.

mod catalogue;
mod commitments;
mod copy;
mod families;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_model::{CloudError, CloudErrorKind, Commitment, FailureScope, InstanceId, Name, OpenSpec, Order};
use plimsoll_provider::conflict;
use plimsoll_provider::pools::{Catalogue, NewPool, NodePool, PoolCloud, Survey};
use serde_json::Value;

use self::catalogue::Zones;
use crate::api::{Compute, Rest};
use crate::describe::{ClusterIdentity, Describer};
use crate::groups::{InstanceGroups, has_taken};
use crate::reference::Scope;

/// The role `iam.serviceAccountUser` is also needed, but on the nodes' service account and not on the project.
const WRITES: [&str; 4] = [
    "container.clusters.update",
    "compute.instanceGroupManagers.get",
    "compute.instanceGroupManagers.update",
    "compute.zoneOperations.get",
];

pub struct Gke {
    compute: Arc<Compute>,
    rest: Arc<Rest>,
    describer: Arc<Describer>,
    identity: ClusterIdentity,
    /// The cluster is in one of these.
    projects: BTreeSet<String>,
    groups: InstanceGroups,
    zones: Zones,
}

impl Gke {
    pub fn new(
        compute: &Arc<Compute>,
        rest: &Arc<Rest>,
        describer: &Arc<Describer>,
        identity: ClusterIdentity,
        projects: BTreeSet<String>,
        lag: Duration,
    ) -> Self {
        let (groups, zones) = (InstanceGroups::new(compute, describer, lag), Zones::new(compute, rest));
        let (compute, rest, describer) = (compute.clone(), rest.clone(), describer.clone());
        Self { compute, rest, describer, identity, projects, groups, zones }
    }
}

fn project(survey: &Survey) -> &str {
    survey.path.split('/').nth(1).unwrap_or_default()
}

#[async_trait]
impl PoolCloud for Gke {
    const RESERVED_LABELS: &[&str] = &["cloud.google.com", "gke.io"];
    const WIDER_FAILURES: &[(&str, FailureScope)] = &[
        ("ip_space_exhausted", FailureScope::Group),
        ("available private ip space", FailureScope::Group),
        ("cannot find pod range", FailureScope::Group),
        ("cluster byte size limit", FailureScope::Group),
        ("node version", FailureScope::Group),
        ("cpus_all_regions", FailureScope::Group),
        ("in_use_addresses", FailureScope::Group),
        ("_total_gb", FailureScope::Group),
        ("'instances'", FailureScope::Group),
        ("preemptible_cpus", FailureScope::CapacityType),
    ];

    async fn survey(&self) -> Result<Survey, CloudError> {
        self.read_pools().await
    }

    fn settings(&self, like: &NodePool, spec: &OpenSpec) -> Result<Value, CloudError> {
        copy::settings(like, spec)
    }

    async fn catalogue(&self, survey: &Survey, like: &NodePool) -> Result<Catalogue, CloudError> {
        self.zones.catalogue(survey, like, &self.describer.prices).await
    }

    async fn create(&self, survey: &Survey, like: &NodePool, new: &NewPool) -> Result<(), CloudError> {
        let hardware = self.zones.hardware(project(survey), &new.offering).await?;
        self.rest.create_pool(&survey.path, &new.name, copy::pool(like, new, &hardware)).await
    }

    async fn remove(&self, survey: &Survey, pool: &NodePool) -> Result<(), CloudError> {
        for group in pool.groups.keys() {
            if !self.groups.is_empty(group).await? {
                return Err(conflict(format!("{group} is no longer empty")));
            }
        }
        self.rest.delete_pool(&survey.path, &pool.name).await
    }

    async fn grow(&self, group: &Name, orders: &[Order]) -> Result<(), CloudError> {
        self.groups.fill(group, orders).await
    }

    fn has_taken(&self, pool: &NodePool, order: &Order) -> bool {
        pool.readable_groups().any(|(_, group)| has_taken(group, order))
    }

    async fn delete(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        self.groups.delete(group, instances).await
    }

    async fn withdraw(&self, group: &Name, _: u32) -> Result<(), CloudError> {
        self.groups.withdraw(group, None).await
    }

    async fn may_write(&self, survey: &Survey) -> Result<(), CloudError> {
        match self.rest.lacking(project(survey), &WRITES).await?.join(", ") {
            lacking if lacking.is_empty() => Ok(()),
            lacking => Err(CloudError::new(CloudErrorKind::Denied, format!("grant {lacking} to Plimsoll's identity"))),
        }
    }

    async fn commitments(&self) -> Result<Vec<Commitment>, CloudError> {
        let (project, cluster) = self.cluster().await?;
        let region = Scope::Region(Scope::named(&cluster.location).region().into());
        let (listed, rates) =
            tokio::join!(self.rest.list(project, &region, "commitments"), self.describer.prices.rates());
        Ok(listed?.iter().filter_map(|source| commitments::read(source, region.name(), rates.as_deref())).collect())
    }
}
