//! Moving over from Cluster Autoscaler: beside it, waiting for it, and after it.
//!
//! The test plays Cluster Autoscaler by writing what it writes. The suite `clouds` runs under its chart's rights.

use std::time::Duration;

use plimsoll_tests::{ControlPlane, Plimsoll, holds_for, wait_until};
use serde_json::json;

use crate::cluster::*;

const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
const RIVALS_STATUS: &str = "autoscalerStatus: Running\nnodeGroups:\n- name: cheap\n- name: dear\n";

#[tokio::test]
async fn plimsoll_shadows_cluster_autoscaler_and_then_takes_its_place() {
    let plane = ControlPlane::start().await;
    plane.install_crds().await;
    plane.create(GROUPS, &group("cheap", json!({"plimsoll.dev/price": "0.1"}))).await;
    plane.create(GROUPS, &group("dear", json!({"plimsoll.dev/price": "0.3"}))).await;
    plane.create(DEPLOYMENTS, &deployment("web", 1, "3")).await;
    let status = json!({"metadata": {"name": "cluster-autoscaler-status"}, "data": {"status": RIVALS_STATUS}});
    plane.create(CONFIG_MAPS, &status).await;

    a_dry_run_compares_and_writes_nothing(&plane).await;
    let mut plimsoll = the_lease_and_the_groups_stay_with_a_live_rival(&plane).await;
    its_leftovers_and_priorities_are_taken_over(&plane).await;
    a_stock_out_falls_back(&plane).await;

    plimsoll.kill();
    the_back_off_outlives_the_process(&plane).await;
}

async fn a_dry_run_compares_and_writes_nothing(plane: &ControlPlane) {
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let reader = plane.account_with("reader", rules).await;
    let plimsoll = Plimsoll::run(&reader, &[&BRISK[..], &["--dry-run"]].concat());
    plimsoll.wait_for_log("would add 1 of cheap").await;
    metric_reaches(&plimsoll, "plimsoll_dry_run_cost_difference_per_hour", 0.1).await;

    plane.create(NODES, &node("dear", "bought")).await;
    plimsoll.wait_for_log("the cluster grew by 1 of dear").await;
    metric_reaches(&plimsoll, "plimsoll_dry_run_purchase_difference_per_hour", -0.2).await;
    assert!(!plimsoll.http("/metrics").await.unwrap().1.contains("cluster_autoscaler_"));
    assert!(!plimsoll.logs().contains("forbidden"), "it tried to write");
    assert_eq!(plane.try_get(LEASE).await, None);
}

async fn the_lease_and_the_groups_stay_with_a_live_rival(plane: &ControlPlane) -> Plimsoll {
    let half_drained =
        json!({"unschedulable": true, "taints": [{"key": DRAIN_TAINT, "value": "1", "effect": "NoSchedule"}]});
    wait_until("the pod is bound", async || plane.pods().await.iter().any(|pod| node_of(pod) == "bought")).await;
    plane.patch(&format!("{NODES}/bought"), &json!({"spec": half_drained})).await;
    let spec = json!({"holderIdentity": "cluster-autoscaler-0", "leaseDurationSeconds": 3600});
    plane.create(LEASES, &json!({"metadata": {"name": "cluster-autoscaler"}, "spec": spec})).await;
    let priorities = json!({"priorities": "10:\n  - .*\n50:\n  - ^de\n"});
    let map = json!({"metadata": {"name": "cluster-autoscaler-priority-expander"}, "data": priorities});
    plane.create(CONFIG_MAPS, &map).await;
    scale(plane, "web", 2).await;

    let plimsoll = run(plane, &["--expander=priority"]);
    plimsoll.wait_for_log("cluster-autoscaler-0 holds Lease cluster-autoscaler").await;

    // A managed autoscaler holds no Lease that Plimsoll can see, and shows only in the status.
    let now = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string();
    annotate(plane, STATUS_MAP, LAST_UPDATED, now).await;
    plane.patch(LEASE, &json!({"spec": {"leaseDurationSeconds": 1}})).await;
    plimsoll.wait_for_log("a live Cluster Autoscaler controls it").await;
    holds_for(Duration::from_secs(4), "the rival's groups and status are left alone", async || {
        let nodes = plane.nodes().await;
        let is_untouched = nodes.len() == 1 && has_taint(&nodes[0], DRAIN_TAINT);
        is_untouched && plane.get(STATUS_MAP).await["data"]["status"] == RIVALS_STATUS
    })
    .await;
    plimsoll
}

async fn its_leftovers_and_priorities_are_taken_over(plane: &ControlPlane) {
    // As Cluster Autoscaler does on SIGTERM.
    plane.delete(STATUS_MAP).await;
    let pods = running(plane, 2).await;
    let new = pods.iter().map(node_of).find(|host| *host != "bought").unwrap();
    assert!(new.starts_with("dear-"), "{new} is not of the group with the higher priority");
    only_nodes(plane, &["bought", new]).await;
    event(plane, "ClusterAutoscalerCleanup", "Node", "bought").await;
}

async fn a_stock_out_falls_back(plane: &ControlPlane) {
    annotate(plane, &format!("{GROUPS}/dear"), "fake.plimsoll.dev/stock-out", "true").await;
    scale(plane, "web", 3).await;
    assert!(running(plane, 3).await.iter().any(|pod| node_of(pod).starts_with("cheap-")));
    assert_says(&event(plane, "FailedToScaleUpGroup", "ConfigMap", "").await, &["dear", "backed off"]);
    wait_until("the back-off is shown and stored", async || {
        let record = plane.get(STATUS_MAP).await["data"]["plimsoll-memory"].to_string();
        record.contains("StockOut") && plane.get(&format!("{GROUPS}/dear")).await["status"]["health"] == "BackedOff"
    })
    .await;
}

async fn the_back_off_outlives_the_process(plane: &ControlPlane) {
    annotate(plane, &format!("{GROUPS}/dear"), "fake.plimsoll.dev/stock-out", "false").await;
    scale(plane, "web", 4).await;
    let plimsoll = run(plane, &["--expander=priority", "--leader-elect=false"]);
    assert_eq!(running(plane, 4).await.iter().filter(|pod| node_of(pod).starts_with("cheap-")).count(), 2);
    metric_reaches(&plimsoll, r#"plimsoll_node_group_backed_off{node_group="dear"}"#, 1.0).await;
}
