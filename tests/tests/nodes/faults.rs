//! Faults that strike in the middle of a drain.

use std::time::Duration;

use http::Method;
use plimsoll_tests::{ControlPlane, Plimsoll, holds_for, wait_for, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::*;

/// The node that takes the evicted pods.
const REFUGE: &str = "refuge";
/// One pod is evicted only when the other has stopped.
const IN_TIERS: &str = "--drain-priority-config=0:600,1000:600";
const ELECTED: [&str; 4] = [
    IN_TIERS,
    "--leader-elect-lease-duration=7s",
    "--leader-elect-renew-deadline=6s",
    "--leader-elect-retry-period=500ms",
];

#[tokio::test]
async fn a_drain_survives_a_crash_a_hand_over_and_a_restart_of_the_api_server() {
    let mut plane = ControlPlane::start().await;
    plane.install_crds().await;
    set_up(&plane).await;
    a_killed_process_is_started_again(&plane).await;
    let leader = a_frozen_leader_is_replaced(&plane).await;
    the_api_server_restarts(&mut plane, leader).await;
}

async fn a_killed_process_is_started_again(plane: &ControlPlane) {
    let flags = [IN_TIERS, "--leader-elect=false"];
    let mut plimsoll = run(plane, &flags);
    let drain = Drain::begin(plane).await;
    plimsoll.kill();
    let plimsoll = run(plane, &flags);
    drain.finish(plane, &plimsoll).await;
}

async fn a_frozen_leader_is_replaced(plane: &ControlPlane) -> Plimsoll {
    let mut first = run(plane, &ELECTED);
    metric_reaches(&first, "plimsoll_leader", 1.0).await;
    let mut second = run(plane, &ELECTED);
    second.wait_for_log("Standing by").await;
    metric_reaches(&second, "plimsoll_watches_current", 1.0).await;
    assert_eq!(second.http("/health-check").await, Some((200, "OK".into())));

    let drain = Drain::begin(plane).await;
    // On a busy machine the lead may have changed hands already.
    if second.metric("plimsoll_leader").await == Some(1.0) {
        std::mem::swap(&mut first, &mut second);
    }
    first.signal(Signal::STOP);
    metric_reaches(&second, "plimsoll_leader", 1.0).await;
    first.signal(Signal::CONT);
    first.wait_for_log("Stopped leading").await;
    metric_reaches(&first, "plimsoll_leader", 0.0).await;
    drain.finish(plane, &second).await;

    assert!(second.terminate().await.success());
    metric_reaches(&first, "plimsoll_leader", 1.0).await;
    assert!(plane.get(LEASE).await["spec"]["leaseTransitions"].as_u64() >= Some(2));
    first
}

async fn the_api_server_restarts(plane: &mut ControlPlane, mut plimsoll: Plimsoll) {
    let drain = Drain::begin(plane).await;
    plane.api_server().kill();
    metric_reaches(&plimsoll, "plimsoll_watches_current", 0.0).await;
    plane.restart_api_server().await;
    drain.finish(plane, &plimsoll).await;
    assert!(plimsoll.is_running());
}

async fn set_up(plane: &ControlPlane) {
    plane.create(GROUPS, &group("general", json!({}))).await;
    let mut refuge = node("general", REFUGE);
    refuge["metadata"]["annotations"] = json!({PROTECTED: "true"});
    plane.create(NODES, &refuge).await;

    let class = json!({"metadata": {"name": "high"}, "value": 1000});
    plane.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    let (mut slow, mut important) = (deployment("slow", 0, "500m"), deployment("important", 0, "500m"));
    slow["spec"]["template"]["metadata"]["annotations"] = json!({"fake.plimsoll.dev/stop-time": "10m"});
    slow["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(600);
    important["spec"]["template"]["spec"]["priorityClassName"] = json!("high");
    for mut deployment in [slow, important] {
        // Surge replicas would move both pods before the drain could be interrupted.
        deployment["metadata"]["annotations"] = json!({"plimsoll.dev/surge": "false"});
        plane.create(DEPLOYMENTS, &deployment).await;
    }
}

/// A node with one pod that is stopping and one that is yet to be evicted.
struct Drain {
    node: String,
    stopping: String,
}

impl Drain {
    async fn begin(plane: &ControlPlane) -> Self {
        let cordon = async |is_on: bool| {
            plane.patch(&format!("{NODES}/{REFUGE}"), &json!({"spec": {"unschedulable": is_on}})).await
        };
        cordon(true).await;
        end_at_once(plane, PODS).await;
        scale(plane, "slow", 1).await;
        scale(plane, "important", 1).await;
        let pods = running(plane, 2).await;
        let node = node_of(&pods[0]).to_owned();
        assert!(node != REFUGE && node == node_of(&pods[1]));
        cordon(false).await;

        let stopping = wait_for("a pod is evicted", async || plane.pods().await.into_iter().find(is_ending)).await;
        assert!(name(&stopping).starts_with("slow-"));
        assert!(has_taint(&plane.get(&format!("{NODES}/{node}")).await, DRAIN_TAINT));
        Self { node, stopping: name(&stopping).to_owned() }
    }

    /// The node stays while its pod stops. Then it goes, every replica runs, and nothing is left tainted.
    async fn finish(self, plane: &ControlPlane, leader: &Plimsoll) {
        wait_until("the leader has planned", async || {
            leader.metric("cluster_autoscaler_cluster_safe_to_autoscale").await == Some(1.0)
        })
        .await;
        holds_for(Duration::from_secs(3), "the node outlasts its stopping pod, and none is bought", async || {
            node_names(plane).await == [REFUGE.to_owned(), self.node.clone()].into()
        })
        .await;
        end_at_once(plane, &format!("{PODS}/{}", self.stopping)).await;
        only_nodes(plane, &[REFUGE]).await;
        assert!(running(plane, 2).await.iter().all(|pod: &Value| node_of(pod) == REFUGE));
    }
}

async fn end_at_once(plane: &ControlPlane, path: &str) {
    plane.call(Method::DELETE, &format!("{path}?gracePeriodSeconds=0"), None).await.unwrap();
}
