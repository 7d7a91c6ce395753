//! The provider on one namespace of a management cluster.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use plimsoll_cluster_api::Config;
use plimsoll_model::{CloudGroup, InstanceId, Name};
use plimsoll_provider::contract::{Backend, Fault};
use plimsoll_provider::{CloudOptions, Provider};
use plimsoll_tests::{Admin, ControlPlane};
use serde_json::json;

use super::controllers::Controllers;
use super::crds::{self, Release};
use super::proxy::{self, Faults};

pub async fn management_cluster() -> ControlPlane {
    let plane = ControlPlane::api_server_alone().await;
    crds::install(&plane).await;
    plane
}

pub fn connect(cluster: kube::Config, discovery: &[&str], variables: &[(&str, &str)]) -> Arc<dyn Provider> {
    let options = CloudOptions { discovery: discovery.iter().map(|it| it.to_string()).collect(), ..Default::default() };
    let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    plimsoll_cluster_api::connect(Config::new(&options, variable).unwrap(), cluster.clone(), cluster).unwrap()
}

pub struct Rig {
    controllers: Controllers,
    pub provider: Arc<dyn Provider>,
    faults: Arc<Mutex<Faults>>,
}

impl Rig {
    pub async fn new(admin: &Admin, release: Release, kind: &'static str, namespace: &'static str) -> Self {
        let (cluster, faults) = proxy::start(admin).await;
        let provider =
            connect(cluster, &[&format!("clusterapi:namespace={namespace}")], &[("CAPI_GROUP", release.group)]);
        Self { controllers: Controllers::new(admin, release, kind, namespace).await, provider, faults }
    }

    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }

    /// Makes a group with running Machines, and gives its key and its instances, oldest first.
    pub async fn full_group(&self, name: &str, size: u32) -> (Name, Vec<InstanceId>) {
        let group = self.add_group(name).await;
        self.resize(&group, size).await;
        let instances = self.settled(&group).await.1;
        (group, instances)
    }

    /// The replicas and the instances once the controllers have done all that they would.
    pub async fn settled(&self, group: &Name) -> (u32, Vec<InstanceId>) {
        for _ in 0..3 {
            self.settle(group).await;
        }
        let (replicas, instances) = Backend::truth(self, group).await;
        (replicas, instances.into_iter().collect())
    }

    pub async fn listed(&self, group: &Name) -> CloudGroup {
        self.provider.list().await.unwrap().remove(group).unwrap().unwrap()
    }

    pub fn machine_path(&self, instance: &InstanceId) -> String {
        self.path("Machine", &instance.short()[self.namespace.len() + 1..])
    }
}

impl Deref for Rig {
    type Target = Controllers;

    fn deref(&self) -> &Controllers {
        &self.controllers
    }
}

fn object_name(group: &Name) -> &str {
    group.split('.').next().unwrap()
}

#[async_trait]
impl Backend for Rig {
    fn provider(&self) -> &dyn Provider {
        &*self.provider
    }

    async fn add_group(&self, name: &str) -> Name {
        self.add(name).await;
        format!("{name}.{}.m{}", self.namespace, self.kind["Machine".len()..][..1].to_lowercase()).into()
    }

    async fn settle(&self, group: &Name) {
        self.reconcile(object_name(group)).await;
    }

    async fn truth(&self, group: &Name) -> (u32, BTreeSet<InstanceId>) {
        let (replicas, ids) = self.controllers.truth(object_name(group)).await;
        (replicas, ids.iter().map(|id| InstanceId::new(id)).collect())
    }

    async fn resize(&self, group: &Name, target: u32) {
        self.edit(object_name(group), json!({"spec": {"replicas": target}})).await;
    }

    async fn inject(&self, group: &Name, fault: Fault) {
        let message = match fault {
            Fault::LostReply => return self.faults().lose_scale_reply = true,
            Fault::StockOut => "No valid host was found. There are not enough hosts available.",
            Fault::Quota => "Quota exceeded for cores: Requested 4, but already used 20 of 20 cores",
        };
        self.failures.lock().unwrap().insert(object_name(group).into(), message);
    }
}
