//! The story that every cloud goes through.

use std::path::Path;
use std::process::Command;

use plimsoll_tests::paths::{DEPLOYMENTS, PODS};
use plimsoll_tests::{ControlPlane, Plimsoll, wait_for, wait_until};
use serde_json::{Value, json};

use crate::kubelet;

pub const BRISK: [&str; 3] = ["--scan-interval=1s", "--scale-down-unneeded-time=2s", "--scale-down-delay-after-add=0s"];

/// A stand-in with one empty group, of machines with 4 CPUs and 16 GiB, that may grow to five or more.
pub trait Cloud {
    /// Lets time pass, and gives the providerIDs of the machines that run, oldest first.
    fn machines(&self) -> Vec<String>;

    fn target(&self) -> u32;

    /// Those of a new Node, beside its hostname.
    fn labels(&self, _provider_id: &str) -> Value {
        json!({})
    }
}

/// Three pending pods grow the group from zero to three. Then the middle node has only a pod that can move, so it
/// is drained and its instance deleted. A cloud that picked the victim would take the oldest or the newest.
///
/// `command` is the binary with its cloud's flags and variables. Gives the controller, still running.
pub async fn grows_then_drains(
    plane: &ControlPlane,
    kubeconfig: &Path,
    command: &mut Command,
    cloud: &impl Cloud,
) -> Plimsoll {
    for number in 0..3 {
        plane.create(PODS, &json!({"metadata": {"name": format!("large-{number}")}, "spec": pod("2500m")})).await;
    }
    let plimsoll = Plimsoll::spawn(kubeconfig, command.args(BRISK));
    tokio::select! {
        () = story(plane, cloud) => plimsoll,
        () = kubelet::play(plane, cloud) => unreachable!("the kubelet never stops"),
    }
}

async fn story(plane: &ControlPlane, cloud: &impl Cloud) {
    let large = running(plane, "large-", 3).await;
    let mut machines = cloud.machines();
    assert_eq!((cloud.target(), machines.len()), (3, 3));
    wait_until("a TriggeredScaleUp event", async || !plane.events("TriggeredScaleUp").await.is_empty()).await;

    let middle = kubelet::node_name(&machines.remove(1));
    plane.create(DEPLOYMENTS, &deployment_drawn_to(&middle)).await;
    assert_eq!(running(plane, "web-", 1).await[0]["spec"]["nodeName"], middle);
    let neighbour = large.iter().find(|pod| pod["spec"]["nodeName"] == middle).unwrap();
    plane.delete(&format!("{PODS}/{}", neighbour["metadata"]["name"].as_str().unwrap())).await;

    wait_until("a Node is gone", async || plane.nodes().await.len() < 3).await;
    assert_ne!(running(plane, "web-", 1).await[0]["spec"]["nodeName"], middle);
    let is_about_the_node = |event: &Value| event["involvedObject"]["name"] == middle;
    wait_until("a ScaleDown event", async || plane.events("ScaleDown").await.iter().any(is_about_the_node)).await;
    running(plane, "large-", 2).await;
    assert_eq!((cloud.target(), cloud.machines()), (2, machines));
}

pub async fn running(plane: &ControlPlane, prefix: &str, count: usize) -> Vec<Value> {
    wait_for(&format!("{count} pods named {prefix}* run"), async || {
        let mut pods = plane.pods().await;
        pods.retain(|pod| pod["metadata"]["name"].as_str().unwrap().starts_with(prefix));
        (pods.len() == count && pods.iter().all(|pod| pod["status"]["phase"] == "Running")).then_some(pods)
    })
    .await
}

pub fn pod(cpu: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]})
}

fn deployment_drawn_to(node: &str) -> Value {
    let there = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let mut spec = pod("200m");
    spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
        json!([{"weight": 100, "preference": there}]);
    let labels = json!({"app": "web"});
    json!({
        "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}
