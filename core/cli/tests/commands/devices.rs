//! Pods with ResourceClaims, on files.

use super::*;

const EXAMPLE: &str = "examples/devices.yaml";

#[test]
fn claims_buy_the_cheapest_groups_that_have_their_devices_and_survive_a_snapshot() {
    let snapshot = plimsoll(&format!("snapshot -f {EXAMPLE}")).text();
    for plan in [plimsoll(&format!("plan -f {EXAMPLE} -o json")), with_input("plan -f - -o json", &snapshot)] {
        let plan = plan.json();
        assert_eq!(json!([plan["costPerHour"]["after"], plan["unplaced"]]), json!([15.6, []]));
    }
}

#[test]
fn a_pod_is_told_which_selector_a_group_fails() {
    plimsoll(&format!("explain pod/finetune-0 -f {EXAMPLE}")).says(&[
        "gets a new node of group a100",
        "the request card",
        "isGreaterThan(quantity('32Gi'))",
    ]);
}

#[test]
fn a_simulation_buys_and_removes_nodes_as_claims_come_and_go() {
    let scenario = "{apiVersion: plimsoll.dev/v1alpha1, kind: Scenario, metadata: {name: s}, spec: {duration: 3h, \
        load: [{workload: serve, steps: [{at: 30m, replicas: 5}, {at: 90m, replicas: 0}]}]}}";
    let result = with_input(&format!("simulate {EXAMPLE} - -o json"), scenario).json();
    let nodes = [100, 300, 719].map(|at| &result["runs"][0]["samples"][at]["nodes"]);
    assert_eq!(json!(nodes), json!([{"a100": 1, "l4": 2}, {"a100": 1, "l4": 4}, {"a100": 1, "l4": 0}]));
}
