//! The main job, on the node groups and the workload of the kind walk-through.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_tests::{ControlPlane, Plimsoll, holds_for, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test]
async fn a_deployment_gets_nodes_and_gives_back_all_that_no_budget_holds() {
    let plane = ControlPlane::start().await;
    plane.install_crds().await;
    plane.apply(include_str!("../../../deploy/kind/node-groups.yaml")).await;
    plane.apply(include_str!("../../../deploy/kind/workload.yaml")).await;
    let flags = ["--logging-format=json", "--scale-down-utilization-threshold=0.9", "--emit-per-nodegroup-metrics"];
    let mut plimsoll = run(&plane, &flags);
    metric_reaches(&plimsoll, "cluster_autoscaler_cluster_safe_to_autoscale", 1.0).await;
    annotate(&plane, STATUS_MAP, "plimsoll.dev/paused", "scale-down").await;

    let pods = fifty_replicas_get_nodes(&plane, &plimsoll).await;
    the_state_is_reported(&plane, &plimsoll).await;
    let last = a_budget_holds_one_node(&plane, &plimsoll, &pods).await;
    annotations_take_effect_at_once(&plane, &plimsoll, &last).await;

    assert!(plimsoll.terminate().await.success());
    assert_eq!(plane.get(LEASE).await["spec"]["holderIdentity"], "", "the Lease is released");
    assert!(plane.try_get(STATUS_MAP).await.is_some(), "the status ConfigMap stays");
    assert!(plimsoll.logs().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "a log line is not JSON");
}

async fn fifty_replicas_get_nodes(plane: &ControlPlane, plimsoll: &Plimsoll) -> Vec<Value> {
    plane.create(DEPLOYMENTS, &deployment("huge", 1, "100")).await;
    scale(plane, "web", 50).await;
    let pods = running(plane, 50).await;

    // 50 pods of 400m fill five nodes of 9 and two of 4. A burst that is planned in parts may cost a little more.
    let nodes = node_names(plane).await.len() as f64;
    metric_reaches(plimsoll, r#"cluster_autoscaler_nodes_count{state="ready"}"#, nodes).await;
    metric_reaches(plimsoll, "cluster_autoscaler_scaled_up_nodes_total", nodes).await;
    let cost = plimsoll.metric("plimsoll_cost_per_hour").await.unwrap();
    assert!((1.1..1.4).contains(&cost), "the nodes cost {cost}");

    assert_says(&event(plane, "TriggeredScaleUp", "Pod", "web-").await, &["pod triggered scale-up", "(max: 20)"]);
    assert_says(&event(plane, "NotTriggerScaleUp", "Pod", "huge-").await, &["pod didn't trigger scale-up"]);
    event(plane, "ScaledUpGroup", "ConfigMap", "cluster-autoscaler-status").await;
    metric_reaches(plimsoll, r#"cluster_autoscaler_unschedulable_pods_count{type="unschedulable"}"#, 1.0).await;
    scale(plane, "huge", 0).await;
    pods
}

async fn the_state_is_reported(plane: &ControlPlane, plimsoll: &Plimsoll) {
    let nodes = node_names(plane).await;
    let medium = nodes.iter().filter(|name| name.starts_with("medium-")).count();
    let status = wait_for("the NodeGroup's status counts its nodes", async || {
        Some(plane.get(&format!("{GROUPS}/medium")).await["status"].take()).filter(|status| status["ready"] == medium)
    })
    .await;
    assert_eq!([&status["size"], &status["max"], &status["health"]], [&json!(medium), &json!(20), &json!("Healthy")]);
    metric_reaches(plimsoll, r#"cluster_autoscaler_node_group_target_count{node_group="medium"}"#, medium as f64).await;

    let status = wait_for("the status ConfigMap counts the nodes", async || {
        let status: Value = serde_saphyr::from_str(plane.get(STATUS_MAP).await["data"]["status"].as_str()?).unwrap();
        (status["clusterWide"]["health"]["nodeCounts"]["registered"]["ready"] == nodes.len()).then_some(status)
    })
    .await;
    assert_eq!(status["autoscalerStatus"], "Running");
    assert_eq!(status["message"], "Scale-down is paused");
    assert_eq!(status["nodeGroups"][1]["health"]["cloudProviderTarget"], medium);
    assert_eq!(plimsoll.http("/health-check").await, Some((200, "OK".into())));
}

/// Returns the one node that is left in the end.
async fn a_budget_holds_one_node(plane: &ControlPlane, plimsoll: &Plimsoll, pods: &[Value]) -> String {
    let one_per_node: BTreeMap<_, _> = pods.iter().map(|pod| (node_of(pod), name(pod))).collect();
    let survivors: Vec<_> = one_per_node.into_iter().take(4).collect();
    let [(refuge, _), (held_node, held_pod), ..] = survivors[..] else { unreachable!() };
    for (_, pod) in &survivors {
        annotate(plane, &format!("{PODS}/{pod}"), "controller.kubernetes.io/pod-deletion-cost", "1").await;
    }
    annotate(plane, &format!("{NODES}/{refuge}"), PROTECTED, "true").await;
    plane.patch(&format!("{PODS}/{held_pod}"), &json!({"metadata": {"labels": {"held": "yes"}}})).await;
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"held": "yes"}}});
    plane.create(BUDGETS, &json!({"metadata": {"name": "last-one"}, "spec": spec})).await;
    let bought = node_names(plane).await.len() as f64;
    scale(plane, "web", 4).await;
    running(plane, 4).await;
    annotate(plane, STATUS_MAP, "plimsoll.dev/paused", Value::Null).await;

    only_nodes(plane, &[refuge, held_node]).await;
    assert!(running(plane, 4).await.iter().any(|pod| name(pod) == held_pod));
    assert_says(&event(plane, "ScaleDownBlocked", "Node", held_node).await, &["PodDisruptionBudget default/last-one"]);
    event(plane, "ScaleDown", "Pod", survivors[2].1).await;
    event(plane, "ScaleDown", "Node", survivors[2].0).await;
    metric_reaches(plimsoll, r#"cluster_autoscaler_scaled_down_nodes_total{reason="empty"}"#, bought - 4.0).await;
    metric_reaches(plimsoll, r#"cluster_autoscaler_scaled_down_nodes_total{reason="underutilized"}"#, 2.0).await;
    holds_for(Duration::from_secs(4), "the budget holds its node", async || {
        !is_marked(&plane.get(&format!("{NODES}/{held_node}")).await)
    })
    .await;

    plane.delete(&format!("{BUDGETS}/last-one")).await;
    only_nodes(plane, &[refuge]).await;
    assert!(running(plane, 4).await.iter().all(|pod| node_of(pod) == refuge));
    refuge.to_owned()
}

async fn annotations_take_effect_at_once(plane: &ControlPlane, plimsoll: &Plimsoll, last: &str) {
    let (small, high_memory) = (format!("{GROUPS}/small"), format!("{GROUPS}/high-memory"));
    annotate(plane, &small, "plimsoll.dev/max-sise", "3").await;
    assert_says(&event(plane, "AutoscalerWarning", "NodeGroup", "small").await, &["max-sise", "max-size"]);
    let mut broken = group("broken", json!({}));
    broken["spec"]["template"]["allocatable"]["cpu"] = json!("plenty");
    plane.create(GROUPS, &broken).await;
    assert_says(&event(plane, "AutoscalerWarning", "NodeGroup", "broken").await, &["cpu", "plenty"]);

    annotate(plane, &high_memory, "plimsoll.dev/priority", "10").await;
    annotate(plane, &high_memory, "plimsoll.dev/max-size", "5").await;
    wait_until("the new maximum is in use", async || plane.get(&high_memory).await["status"]["max"] == 5).await;
    scale(plane, "web", 12).await;
    let pods = running(plane, 12).await;
    assert!(pods.iter().all(|pod| node_of(pod) == last || node_of(pod).starts_with("high-memory-")));
    assert_eq!(plimsoll.logs().matches("max-sise").count(), 1, "a warning is logged once");
}
