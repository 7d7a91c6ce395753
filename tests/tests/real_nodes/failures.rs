use std::time::Duration;

use plimsoll_tests::objects::{is_ready, name};
use plimsoll_tests::{holds_for, wait_until};
use serde_json::json;

use crate::cluster::{Cluster, docker};
use crate::workloads::*;

/// Each pod needs a node of its own, and leaves a lost one after 5 s.
async fn start(replicas: u32) -> (Cluster, Vec<String>) {
    let cluster = Cluster::up(&["extraArgs.scale-down-unready-time=30s"]).await;
    cluster.add_group("apps", "apps", "500m", "0.05").await;
    let mut app = deployment("app", "apps", replicas, "300m", IDLE);
    let brief = ["not-ready", "unreachable"]
        .map(|key| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}));
    pod_spec(&mut app)["tolerations"].as_array_mut().unwrap().extend(brief);
    pod_spec(&mut app)["terminationGracePeriodSeconds"] = json!(5);
    cluster.create(DEPLOYMENTS, &app).await;
    let pods = cluster.ready_pods("app", replicas as usize, |_| true).await;
    (cluster, pods.iter().map(|pod| node_of(pod).into()).collect())
}

/// The rules are in the node's own network namespace. `change` is `--insert` or `--delete`.
fn firewall(node: &str, change: &str) {
    for chain in ["INPUT", "FORWARD"] {
        docker(&["exec", node, "iptables", "--wait", change, chain, "--in-interface=eth0", "--jump=DROP"]);
    }
    docker(&["exec", node, "iptables", "--wait", change, "OUTPUT", "--out-interface=eth0", "--jump=DROP"]);
}

pub async fn a_node_that_is_frozen_cut_off_or_killed_is_replaced_once() {
    let (cluster, mut nodes) = start(1).await;
    let faults: [fn(&str); 3] = [
        |node| drop(docker(&["pause", node])),
        |node| firewall(node, "--insert"),
        |node| drop(docker(&["kill", node])),
    ];
    for fault in faults {
        let lost = nodes.last().unwrap().clone();
        fault(&lost);
        let replacement = node_of(&cluster.ready_pods("app", 1, |pod| node_of(pod) != lost).await[0]).to_owned();
        cluster.wait_until_removed(&lost).await;
        assert_eq!(cluster.containers("apps"), [replacement.as_str()]);
        nodes.push(replacement);
        assert_eq!(cluster.history.names(GROUP_LABEL, "apps"), nodes.iter().cloned().collect());
    }
}

pub async fn cutting_off_most_nodes_removes_none() {
    let (cluster, nodes) = start(4).await;
    let count_ready = async || {
        cluster.nodes().await.iter().filter(|node| nodes.iter().any(|own| own == name(node)) && is_ready(node)).count()
    };
    nodes.iter().for_each(|node| firewall(node, "--insert"));
    wait_until("they are all lost", async || count_ready().await == 0).await;
    holds_for(Duration::from_secs(90), "no node is drained", async || !cluster.nodes().await.iter().any(is_draining))
        .await;

    nodes.iter().for_each(|node| firewall(node, "--delete"));
    // They come back one by one, and may be empty by then, so the first may be gone before the last is Ready.
    wait_until("one is back", async || count_ready().await > 0).await;
    wait_until("no node is lost", async || cluster.nodes().await.iter().all(is_ready)).await;
    cluster.ready_pods("app", 4, |_| true).await;
}
