//! With the default settings a drain ends, and costs no work. Each scene has a pool of its own.

use std::time::Duration;

use plimsoll_tests::{ControlPlane, PlaneOptions, Plimsoll, holds_for, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test]
async fn a_drain_costs_no_work_and_leaves_no_mark_behind() {
    let mut options = PlaneOptions::default();
    options.controllers.push("job-controller");
    let plane = ControlPlane::start_with(options).await;
    plane.install_crds().await;
    let plimsoll = run(&plane, &[]);
    a_lone_replica_gets_a_surge_replica(&plane).await;
    a_budget_of_one_moves_two_replicas_in_turn(&plane).await;
    a_job_with_no_retry_left_keeps_its_node(&plane).await;
    the_nodes_of_a_deleted_group_are_released(&plane, &plimsoll).await;
}

/// Waits for the pool's pods on a new node, then adds a second node that stays. Returns the first.
async fn offer_a_refuge(plane: &ControlPlane, name: &str, replicas: usize) -> String {
    let pods = replicas_run(plane, name, replicas).await;
    assert!(pods.iter().all(|pod| node_of(pod) == node_of(&pods[0])));
    let mut refuge = node(name, &format!("refuge-{name}"));
    refuge["metadata"]["labels"]["pool"] = json!(name);
    refuge["metadata"]["annotations"] = json!({PROTECTED: "true"});
    plane.create(NODES, &refuge).await;
    node_of(&pods[0]).to_owned()
}

/// Its pods take long enough to start for a gap in service to be seen.
fn slow_to_start(name: &str, replicas: u32) -> Value {
    let mut deployment = tenant(name, replicas, "500m");
    deployment["spec"]["template"]["metadata"]["annotations"] = json!({"fake.plimsoll.dev/start-time": "3s"});
    deployment
}

async fn one_replica_serves_until_the_node_is_gone(plane: &ControlPlane, app: &str, node: &str) {
    wait_until(&format!("{node} is gone"), async || {
        let pods = plane.list(&format!("{PODS}?labelSelector=app%3D{app}")).await;
        assert!(pods.iter().any(|pod| pod["status"]["phase"] == "Running" && !is_ending(pod)), "{app} is down");
        !node_names(plane).await.contains(node)
    })
    .await;
}

async fn a_lone_replica_gets_a_surge_replica(plane: &ControlPlane) {
    plane.create(GROUPS, &pool("lone", json!({}))).await;
    plane.create(DEPLOYMENTS, &slow_to_start("lone", 1)).await;
    let node = offer_a_refuge(plane, "lone", 1).await;
    one_replica_serves_until_the_node_is_gone(plane, "lone", &node).await;
    assert_eq!(node_of(&replicas_run(plane, "lone", 1).await[0]), "refuge-lone");
    wait_until("the count is put back", async || {
        let deployment = plane.get(&format!("{DEPLOYMENTS}/lone")).await;
        deployment["spec"]["replicas"] == 1
            && deployment["metadata"]["annotations"]["plimsoll.dev/surged-from"].is_null()
    })
    .await;
}

async fn a_budget_of_one_moves_two_replicas_in_turn(plane: &ControlPlane) {
    plane.create(GROUPS, &pool("pair", json!({}))).await;
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "pair"}}});
    plane.create(BUDGETS, &json!({"metadata": {"name": "pair"}, "spec": spec})).await;
    let mut pair = slow_to_start("pair", 2);
    pair["metadata"]["annotations"] = json!({"plimsoll.dev/surge": "false"});
    plane.create(DEPLOYMENTS, &pair).await;
    let node = offer_a_refuge(plane, "pair", 2).await;
    one_replica_serves_until_the_node_is_gone(plane, "pair", &node).await;
    assert!(replicas_run(plane, "pair", 2).await.iter().all(|pod| node_of(pod) == "refuge-pair"));
    assert_eq!(plane.events("ScaleDownFailed").await, [Value::Null; 0]);
}

async fn a_job_with_no_retry_left_keeps_its_node(plane: &ControlPlane) {
    plane.create(GROUPS, &pool("batch", json!({}))).await;
    let mut template = tenant("batch", 1, "500m")["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let job = json!({"metadata": {"name": "batch"}, "spec": {"backoffLimit": 0, "template": template}});
    plane.create("/apis/batch/v1/namespaces/default/jobs", &job).await;
    let node = offer_a_refuge(plane, "batch", 1).await;
    assert_says(&event(plane, "ScaleDownBlocked", "Node", &node).await, &["Job"]);
    let is_left_alone = async || !is_marked(&plane.get(&format!("{NODES}/{node}")).await);
    holds_for(Duration::from_secs(5), "the Job keeps its node", is_left_alone).await;

    let pod = format!("{PODS}/{}/status", name(&replicas_run(plane, "batch", 1).await[0]));
    plane.patch(&pod, &json!({"status": {"phase": "Succeeded"}})).await;
    wait_until("the node goes once the Job has ended", async || !node_names(plane).await.contains(&node)).await;
}

async fn the_nodes_of_a_deleted_group_are_released(plane: &ControlPlane, plimsoll: &Plimsoll) {
    const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
    plane
        .create(
            GROUPS,
            &pool("old", json!({"plimsoll.dev/load-balancer-drain-time": "10m", "plimsoll.dev/price": "100"})),
        )
        .await;
    plane.create(DEPLOYMENTS, &tenant("old", 1, "500m")).await;
    replicas_run(plane, "old", 1).await;
    scale(plane, "old", 0).await;
    let is_excluded = |node: &Value| node["metadata"]["labels"][EXCLUDED].is_string();
    wait_for("the drain begins", async || nodes_of(plane, "old").await.into_iter().find(is_excluded)).await;

    plane.delete(&format!("{GROUPS}/old")).await;
    wait_until("the node is released", async || {
        let node = nodes_of(plane, "old").await.remove(0);
        !is_marked(&node) && !is_excluded(&node) && node["metadata"]["annotations"]["plimsoll.dev/stage"].is_null()
    })
    .await;
    let warning = event(plane, "AutoscalerWarning", "NodeGroup", "old").await;
    assert_says(&warning, &["still run"]);
    plimsoll.wait_for_log(&warning).await;
    // Doctor knows of the group from the stored record, which follows the log by up to a second.
    wait_until("doctor warns too", async || ask(plane, "doctor").contains(&warning)).await;
    assert!(plimsoll.metric("plimsoll_cost_per_hour").await >= Some(100.0));
}
