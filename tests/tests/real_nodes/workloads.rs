//! Groups and workloads. Each belongs to a pool, whose taint keeps the others off its nodes.

pub use plimsoll_tests::objects::node_of;
use plimsoll_tests::objects::{is_ready, name};
pub use plimsoll_tests::paths::*;
use plimsoll_tests::{wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::Cluster;

pub const GROUP_LABEL: &str = "plimsoll.dev/node-group";
/// A first process that ends on SIGTERM.
pub const IDLE: &str = "trap exit TERM; sleep inf & wait";
/// It uses all the CPU that it may while the file `/busy` exists.
pub const BURNER: &str = "trap exit TERM; while :; do while [ -e /busy ]; do :; done; sleep 1; done";

pub fn deployment(name: &str, pool: &str, replicas: u32, cpu: &str, script: &str) -> Value {
    let container = json!({
        "name": "app",
        "image": "plimsoll-sample:local",
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", script],
        "resources": {"requests": {"cpu": cpu, "memory": "32Mi"}},
    });
    let tolerations = json!([{"key": "pool", "value": pool}]);
    let spec = json!({"containers": [container], "nodeSelector": {"pool": pool}, "tolerations": tolerations});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

pub fn pod_spec(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]
}

pub fn is_draining(node: &Value) -> bool {
    node["metadata"]["annotations"]["plimsoll.dev/stage"] == "draining"
}

impl Cluster {
    pub async fn add_group(&self, name: &str, pool: &str, cpu: &str, price: &str) {
        let template = json!({
            "labels": {"pool": pool},
            "taints": [{"key": "pool", "value": pool, "effect": "NoSchedule"}],
            "allocatable": {"cpu": cpu, "memory": "1Gi", "pods": "12"},
        });
        self.add_group_of(name, template, price).await;
    }

    pub async fn add_group_of(&self, name: &str, template: Value, price: &str) {
        let metadata = json!({"name": name, "annotations": {"plimsoll.dev/price": price}});
        let group = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "NodeGroup", "metadata": metadata, "spec": {"template": template}});
        self.create(GROUPS, &group).await;
    }

    /// One of the app's pods may be unavailable at a time.
    pub async fn add_budget(&self, app: &str) {
        let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}});
        let budget = json!({"metadata": {"name": app}, "spec": spec});
        self.create(BUDGETS, &budget).await;
    }

    pub async fn scale(&self, deployment: &str, replicas: u32) {
        self.patch(&format!("{DEPLOYMENTS}/{deployment}"), &json!({"spec": {"replicas": replicas}})).await;
    }

    /// Those that are not terminating.
    pub async fn pods_of(&self, app: &str) -> Vec<Value> {
        let mut pods = self.list(&format!("{PODS}?labelSelector=app%3D{app}")).await;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// Waits until the app has just so many pods, all of them ready and as wanted.
    pub async fn ready_pods(&self, app: &str, count: usize, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        wait_for(&format!("{app} has {count} ready pods as wanted"), async || {
            let pods = self.pods_of(app).await;
            (pods.len() == count && pods.iter().all(|pod| is_ready(pod) && is_wanted(pod))).then_some(pods)
        })
        .await
    }

    pub async fn wait_until_removed(&self, node: &str) {
        wait_until(&format!("{node} is removed"), async || self.nodes().await.iter().all(|own| name(own) != node))
            .await;
    }
}
