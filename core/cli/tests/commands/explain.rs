//! `explain` on files.

use super::*;

#[test]
fn a_waiting_pod_is_told_each_groups_rule_and_the_smallest_change() {
    plimsoll(&format!("explain pod/import-0 {CLUSTER}")).says(&[
        "Pod default/import-0 gets no node",
        "general ($0.192 an hour): not enough cpu: it requests 6 and 3920m is free",
        "To change that: general: request 2080m less cpu",
        "small ($0.096 an hour)",
        "gpu ($0.526 an hour)",
    ]);
    plimsoll(&format!("explain pod search-0 {GROUPS} -f examples/shop.yaml"))
        .says(&["gets a new node of group general", "nvidia.com/gpu:NoSchedule"]);
}

#[test]
fn a_node_is_told_what_holds_it_by_name() {
    plimsoll(&format!("explain node/general-2 {CLUSTER}")).says(&[
        "stays",
        "default/db-0",
        "PodDisruptionBudget default/db",
    ]);
    plimsoll(&format!("explain no/general-1 {CLUSTER}")).says(&["64% of its CPU", "turn consolidation on"]);
    plimsoll(&format!("explain pod/default/db-0 {CLUSTER}")).says(&["is not waiting", "It holds that node"]);
}

#[test]
fn an_unneeded_node_is_told_the_time_left() {
    plimsoll(&format!("explain node/general-3 {CLUSTER}")).says(&["can go", "unneeded for 10m", "default/web-0"]);
    let mut idle = node("idle", json!({"plimsoll.dev/node-group": "general"}));
    idle["metadata"]["annotations"] =
        json!({"plimsoll.dev/stage": "unneeded", "plimsoll.dev/stage-since": "2026-01-01T00:00:00Z"});
    with_input(&format!("explain node/idle {GROUPS} -f - --now 2026-01-01T00:04:00Z"), &idle.to_string())
        .says(&["unneeded for 4m, and has 6m left"]);
}

#[test]
fn a_wrong_name_gets_the_nearest_right_one() {
    plimsoll(&format!("explain node/generl-2 {CLUSTER}")).fails(1, &["did you mean general-2?"]);
    plimsoll(&format!("explain pod/db-0 -n shop {CLUSTER}")).fails(1, &["did you mean -n default?"]);
    plimsoll("explain hpa/web -n shop -f examples/autoscaled.yaml").fails(1, &["did you mean -n default?"]);
    plimsoll("explain podgroup/llama -n shop -f examples/volcano.yaml").fails(1, &["did you mean -n default?"]);
    plimsoll(&format!("explain service/db {CLUSTER}")).fails(2, &["pod/NAME", "node/NAME"]);
}

#[test]
fn a_drifted_node_is_shown_with_its_cause() {
    let input = |replaces: &str| {
        let metadata = json!({"name": "any", "annotations": {"plimsoll.dev/replace-drifted": replaces}});
        let spec = json!({"requirements": [], "template": {"labels": {"team": "shop"}}});
        let offered = json!({"allocatable": {"cpu": "4", "memory": "16Gi"}, "offerings": [{"price": 0.2}]});
        list([
            json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "NodeGroup", "metadata": metadata, "spec": spec}),
            json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "InstanceType", "metadata": {"name": "m"}, "spec": offered}),
            node("old", json!({"plimsoll.dev/node-group": "any", "node.kubernetes.io/instance-type": "m"})),
            pod("web-0", "3", Some("old")),
        ])
    };
    let cause = "it lacks a label of its group's template";
    let plan = with_input("plan -f - -o json", &input("true")).json();
    assert_eq!(plan["remove"], json!([{"node": "old", "group": "any", "reason": "drifted", "drift": cause}]));
    assert_eq!(plan["add"][0]["reason"], "replacement");
    with_input("plan -f -", &input("true")).says(&[cause]);
    with_input("explain node/old -f -", &input("true")).says(&["can go: it has drifted", cause]);
    with_input("explain node/old -f -", &input("false")).says(&["stays", cause, "replace-drifted"]);
}

#[test]
fn volcano_jobs_get_nodes_before_they_have_pods_as_far_as_their_queue_allows() {
    let snapshot = plimsoll("snapshot -f examples/volcano.yaml").text();
    with_input("explain podgroup/llama -f -", &snapshot).says(&["gets room for 8 pods with new nodes"]);
    with_input("explain podgroup/whisper -f -", &snapshot)
        .says(&["capability of the Queue research in nvidia.com/gpu"]);
    assert_eq!(with_input("plan -f - -o json", &snapshot).json()["costPerHour"]["after"], 11.344);
}

#[test]
fn the_long_namespace_flag_is_the_autoscalers_only_beside_the_short_one() {
    let metadata =
        json!({"namespace": "ops", "name": "cluster-autoscaler-status", "annotations": {"plimsoll.dev/paused": "all"}});
    let input = list([json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})]);
    for (flags, is_paused) in [
        ("-n default --namespace=ops", true),
        ("--namespace=default --autoscaler-namespace=ops", true),
        ("-n default --namespace=ops --autoscaler-namespace=kube-system", false),
        ("--namespace=default", false),
    ] {
        let text = with_input(&format!("explain pod/import-0 {CLUSTER} -f - {flags}"), &input).text();
        assert_eq!(text.contains("At present"), is_paused, "{flags}: {text}");
    }
    plimsoll(&format!("explain pod/import-0 {CLUSTER} --namespace=ops")).fails(1, &["did you mean -n default?"]);
}
