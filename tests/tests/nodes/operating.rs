//! Whatever stops or changes scaling is said, and the one-off commands agree with the running controller.

use std::time::Duration;

use plimsoll_tests::{ControlPlane, Plimsoll, holds_for, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test]
async fn nothing_stops_scaling_in_silence() {
    let plane = ControlPlane::start().await;
    plane.install_crds().await;
    plane.create(GROUPS, &pool("web", json!({"plimsoll.dev/price": "0.1"}))).await;
    plane.create(DEPLOYMENTS, &tenant("web", 0, "3")).await;
    let plimsoll = run(&plane, &[]);
    metric_reaches(&plimsoll, "cluster_autoscaler_cluster_safe_to_autoscale", 1.0).await;

    let dry_run = run(&plane, &["--dry-run"]);
    a_dry_run_with_the_same_flags_finds_no_difference(&plane, &dry_run).await;
    a_pause_is_told_everywhere(&plane, &plimsoll, &dry_run).await;
    drop(dry_run);
    let second = a_second_plimsoll_stands_by(&plane).await;
    a_misspelt_protection_is_told_everywhere(&plane, &plimsoll).await;
    a_shut_window_says_when_it_opens(&plane, &plimsoll).await;
    the_commands_know_of_a_back_off(&plane).await;
    a_group_below_its_minimum_is_not_healthy(&plane).await;
    a_node_for_predicted_pods_names_their_hpa(&plane, &plimsoll).await;

    assert!(!second.logs().contains("Leading"), "it took a group that was made while it waited");
    drop(plimsoll);
    assert_says(&ask(&plane, "cleanup"), &["nodegroup/web: give it up"]);
    second.wait_for_log("Leading").await;
    let owner = async || plane.get(&format!("{GROUPS}/web")).await["status"]["controller"]["lease"].take();
    wait_until("the second takes over", async || owner().await == "second/cluster-autoscaler").await;
}

#[tokio::test]
async fn a_second_plimsoll_stands_by_though_the_crd_records_no_owner() {
    let plane = ControlPlane::start().await;
    plane.install_crds().await;
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/controller";
    let patch = json!([{"op": "remove", "path": field}]).to_string();
    plane.kubectl(&["patch", "crd", "nodegroups.plimsoll.dev", "--type=json", "--patch", &patch]).await;
    plane.create(GROUPS, &pool("web", json!({}))).await;
    plane.create(DEPLOYMENTS, &tenant("web", 1, "3")).await;
    let first = run(&plane, &[]);
    first.wait_for_log("the NodeGroup CRD is out of date").await;
    let names_it =
        async || plane.try_get(STATUS_MAP).await.is_some_and(|map| map["data"].to_string().contains("name: web"));
    wait_until("the first has named its group", names_it).await;
    a_second_plimsoll_stands_by(&plane).await;
}

async fn a_dry_run_with_the_same_flags_finds_no_difference(plane: &ControlPlane, dry_run: &Plimsoll) {
    dry_run.wait_for_log("would add nothing").await;
    scale(plane, "web", 2).await;
    replicas_run(plane, "web", 2).await;
    dry_run.wait_for_log("as Plimsoll would have had it").await;
    metric_reaches(dry_run, "plimsoll_cost_per_hour", 0.2).await;
    metric_reaches(dry_run, "plimsoll_dry_run_cost_difference_per_hour", 0.0).await;
    assert_eq!(dry_run.metric("plimsoll_dry_run_purchase_difference_per_hour").await, Some(0.0));
}

async fn a_pause_is_told_everywhere(plane: &ControlPlane, plimsoll: &Plimsoll, dry_run: &Plimsoll) {
    const PAUSED: &str = "all scaling is paused";
    annotate(plane, STATUS_MAP, "plimsoll.dev/paused", "all").await;
    plimsoll.wait_for_log(PAUSED).await;
    dry_run.wait_for_log(PAUSED).await;
    scale(plane, "web", 3).await;
    let pod =
        wait_for("a pod waits", async || plane.pods().await.into_iter().find(|pod| node_of(pod).is_empty())).await;
    assert_says(&ask(plane, "plan"), &["would change no node", PAUSED]);
    assert_says(&ask(plane, &format!("explain pod/{}", name(&pod))), &["gets no node (Paused)", PAUSED]);
    assert_says(&ask(plane, "doctor"), &[&format!("warning  {PAUSED}")]);
    assert_says(&ask(plane, "snapshot"), &[r#""plimsoll.dev/paused":"all""#]);

    plane.delete(STATUS_MAP).await;
    plimsoll.wait_for_log("Scaling is resumed").await;
    replicas_run(plane, "web", 3).await;
}

async fn a_second_plimsoll_stands_by(plane: &ControlPlane) -> Plimsoll {
    const RIVAL: &str = "another Plimsoll controls it, the one whose status is in ConfigMap kube-system/";
    plane.create("/api/v1/namespaces", &json!({"metadata": {"name": "second"}})).await;
    let second = run(plane, &["--namespace=second"]);
    second.wait_for_log(RIVAL).await;
    metric_reaches(&second, "plimsoll_rival_groups", 1.0).await;
    assert_says(&ask(plane, "doctor --namespace=second"), &["PROBLEM  web: ", RIVAL]);
    assert_says(&ask(plane, "doctor"), &["holds Lease second/cluster-autoscaler"]);
    scale(plane, "web", 5).await;
    replicas_run(plane, "web", 5).await;
    holds_for(Duration::from_secs(3), "each pod got one node", async || plane.nodes().await.len() == 5).await;
    assert!(!second.logs().contains("Leading"));
    second
}

async fn a_misspelt_protection_is_told_everywhere(plane: &ControlPlane, plimsoll: &Plimsoll) {
    let node = name(&plane.nodes().await[0]).to_owned();
    let (path, key) = (format!("{NODES}/{node}"), "plimsoll.dev/scale-down-disable");
    annotate(plane, &path, key, "true").await;
    let message = event(plane, "AutoscalerWarning", "Node", &node).await;
    for text in [message, plimsoll.logs(), ask(plane, "doctor"), ask(plane, &format!("explain node/{node}"))] {
        assert_says(&text, &[&format!("Node/{node}"), "plimsoll.dev/scale-down-disabled"]);
    }
    metric_reaches(plimsoll, "plimsoll_warnings", 1.0).await;
    annotate(plane, &path, key, Value::Null).await;
}

async fn a_shut_window_says_when_it_opens(plane: &ControlPlane, plimsoll: &Plimsoll) {
    let day = jiff::Timestamp::now() + Duration::from_hours(72);
    let window = day.strftime("%a UTC").to_string();
    let opening = format!("the disruption window {window} opens at {}", day.strftime("%FT00:00:00Z"));
    annotate(plane, &format!("{GROUPS}/web"), "plimsoll.dev/disruption-window", window).await;
    plimsoll.wait_for_log(&opening).await;
    scale(plane, "web", 4).await;
    metric_reaches(plimsoll, r#"plimsoll_node_group_restrained{node_group="web",reason="OutsideWindow"}"#, 1.0).await;
    metric_reaches(plimsoll, r#"plimsoll_kept_nodes{reason="OutsideWindow"}"#, 1.0).await;
    assert_says(&ask(plane, "plan"), &["would remove 1 node", &opening]);
    assert_says(&ask(plane, "doctor"), &[&opening]);
}

async fn the_commands_know_of_a_back_off(plane: &ControlPlane) {
    plane.create(GROUPS, &pool("scarce", json!({"fake.plimsoll.dev/stock-out": "true"}))).await;
    plane.create(DEPLOYMENTS, &tenant("scarce", 1, "1")).await;
    let is_stored = async || plane.get(STATUS_MAP).await["data"]["plimsoll-memory"].to_string().contains("StockOut");
    wait_until("the back-off is stored", is_stored).await;
    let file = plane.dir().join("snapshot.json");
    std::fs::write(&file, ask(plane, "snapshot")).unwrap();
    for line in ["plan".into(), "doctor".into(), format!("plan -f {}", file.display())] {
        assert_says(&ask(plane, &line), &["scarce: the group is backed off"]);
    }
}

async fn a_group_below_its_minimum_is_not_healthy(plane: &ControlPlane) {
    plane.create(GROUPS, &pool("small", json!({"plimsoll.dev/min-size": "2"}))).await;
    let status = wait_for("the group is shown below its minimum", async || {
        Some(plane.get(&format!("{GROUPS}/small")).await["status"].take()).filter(|it| it["health"] == "BelowMinimum")
    })
    .await;
    for text in [status["reason"].to_string(), ask(plane, "doctor")] {
        assert_says(&text, &["--enforce-node-group-min-size"]);
    }
}

/// No controller acts on the HPA here, so its pods stay predicted.
async fn a_node_for_predicted_pods_names_their_hpa(plane: &ControlPlane, plimsoll: &Plimsoll) {
    plane.create(GROUPS, &pool("shop", json!({}))).await;
    plane.create(DEPLOYMENTS, &tenant("shop", 1, "3")).await;
    replicas_run(plane, "shop", 1).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"});
    let hpa =
        json!({"metadata": {"name": "shop"}, "spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 2}});
    let hpa = plane.create("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers", &hpa).await;

    const CAUSE: &str =
        "size set to 2 instead of 1, because more pods are expected from HorizontalPodAutoscaler/default/shop";
    assert_says(&event(plane, "TriggeredScaleUp", "HorizontalPodAutoscaler", "shop").await, &[CAUSE]);
    let events = plane.events("TriggeredScaleUp").await;
    assert!(events.iter().any(|event| event["involvedObject"]["uid"] == hpa["metadata"]["uid"]));
    plimsoll.wait_for_log(CAUSE).await;
    let series =
        r#"plimsoll_predicted_scale_ups_total{kind="HorizontalPodAutoscaler",namespace="default",name="shop"}"#;
    metric_reaches(plimsoll, series, 1.0).await;
}
