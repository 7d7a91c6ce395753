//! Objects and observations that the tests share.

use std::collections::BTreeSet;

pub use plimsoll_tests::assert_says;
pub use plimsoll_tests::objects::{name, node_of};
pub use plimsoll_tests::paths::*;
use plimsoll_tests::{ControlPlane, Plimsoll, plimsoll_command, wait_for, wait_until};
use serde_json::{Value, json};

pub const DRAIN_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub const PROTECTED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/// The fake provider, with waits of seconds in place of minutes.
pub const BRISK: [&str; 7] = [
    "--cloud-provider=fake",
    "--scan-interval=1s",
    "--scale-down-unneeded-time=2s",
    "--scale-down-delay-after-add=2s",
    "--scale-down-delay-after-failure=2s",
    "--unremovable-node-recheck-timeout=2s",
    "--node-delete-delay-after-taint=1s",
];

pub fn run(plane: &ControlPlane, flags: &[&str]) -> Plimsoll {
    Plimsoll::run(plane.kubeconfig(), &[&BRISK, flags].concat())
}

/// All that a one-off command prints, whatever its status.
pub fn ask(plane: &ControlPlane, line: &str) -> String {
    let mut command = plimsoll_command();
    let output =
        command.env("KUBECONFIG", plane.kubeconfig()).args(line.split_whitespace()).args(BRISK).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Of nodes with 4 CPUs.
pub fn group(name: &str, annotations: Value) -> Value {
    json!({
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "NodeGroup",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"template": {"allocatable": room()}},
    })
}

/// A ready node of a [`group`].
pub fn node(group: &str, name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"plimsoll.dev/node-group": group, "kubernetes.io/hostname": name}},
        "spec": {"providerID": format!("fake://{group}/{name}")},
        "status": {"capacity": room(), "allocatable": room(), "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn room() -> Value {
    json!({"cpu": "4", "memory": "16Gi", "pods": "110"})
}

pub fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let container = json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}});
    json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
        },
    })
}

/// A [`group`] whose nodes are labelled `pool=NAME`.
pub fn pool(name: &str, annotations: Value) -> Value {
    let mut group = group(name, annotations);
    group["spec"]["template"]["labels"] = json!({"pool": name});
    group
}

/// A [`deployment`] that runs only in the [`pool`] of its name.
pub fn tenant(name: &str, replicas: u32, cpu: &str) -> Value {
    let mut deployment = deployment(name, replicas, cpu);
    deployment["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": name});
    deployment
}

pub async fn nodes_of(plane: &ControlPlane, pool: &str) -> Vec<Value> {
    plane.list(&format!("{NODES}?labelSelector=pool%3D{pool}")).await
}

/// Waits until exactly this many pods of a workload run and none is ending.
pub async fn replicas_run(plane: &ControlPlane, app: &str, count: usize) -> Vec<Value> {
    wait_for(&format!("{count} pods of {app} run"), async || {
        let pods = plane.list(&format!("{PODS}?labelSelector=app%3D{app}")).await;
        let all_run = pods.iter().all(|pod| pod["status"]["phase"] == "Running" && !is_ending(pod));
        (all_run && pods.len() == count).then_some(pods)
    })
    .await
}

pub async fn scale(plane: &ControlPlane, deployment: &str, replicas: u32) {
    plane.patch(&format!("{DEPLOYMENTS}/{deployment}"), &json!({"spec": {"replicas": replicas}})).await;
}

/// A null value removes the annotation.
pub async fn annotate(plane: &ControlPlane, path: &str, key: &str, value: impl Into<Value>) {
    plane.patch(path, &json!({"metadata": {"annotations": {key: value.into()}}})).await;
}

pub fn is_ending(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

pub fn has_taint(node: &Value, key: &str) -> bool {
    node["spec"]["taints"].as_array().into_iter().flatten().any(|taint| taint["key"] == key)
}

/// Whether it has a taint or a cordon of an autoscaler's.
pub fn is_marked(node: &Value) -> bool {
    has_taint(node, DRAIN_TAINT)
        || has_taint(node, "DeletionCandidateOfClusterAutoscaler")
        || node["spec"]["unschedulable"] == true
}

pub async fn node_names(plane: &ControlPlane) -> BTreeSet<String> {
    plane.nodes().await.iter().map(|node| name(node).to_owned()).collect()
}

/// Waits until exactly this many pods run and none is ending.
pub async fn running(plane: &ControlPlane, count: usize) -> Vec<Value> {
    wait_for(&format!("{count} pods run"), async || {
        let mut pods = plane.pods().await;
        let is_calm = !pods.iter().any(is_ending);
        pods.retain(|pod| pod["status"]["phase"] == "Running");
        (is_calm && pods.len() == count).then_some(pods)
    })
    .await
}

/// Waits until these are all the nodes, and none is marked.
pub async fn only_nodes(plane: &ControlPlane, names: &[&str]) {
    let wanted = BTreeSet::from_iter(names.iter().copied());
    wait_until(&format!("the nodes are {names:?}, with no taint or cordon left"), async || {
        let nodes = plane.nodes().await;
        nodes.iter().map(name).collect::<BTreeSet<_>>() == wanted && !nodes.iter().any(is_marked)
    })
    .await;
}

/// Waits for an Event on an object whose name starts so, and returns its message.
pub async fn event(plane: &ControlPlane, reason: &str, kind: &str, name: &str) -> String {
    let is_about = |object: &Value| object["kind"] == kind && object["name"].as_str().unwrap().starts_with(name);
    let event = wait_for(&format!("an Event {reason} on {kind} {name}"), async || {
        plane.events(reason).await.into_iter().find(|event| is_about(&event["involvedObject"]))
    })
    .await;
    assert_eq!(event["source"]["component"], "cluster-autoscaler");
    event["message"].as_str().unwrap().to_owned()
}

pub async fn metric_reaches(plimsoll: &Plimsoll, series: &str, value: f64) {
    wait_until(&format!("{series} is {value}"), async || plimsoll.metric(series).await == Some(value)).await;
}
