//! Karpenter's objects in files.

use super::*;

const EXAMPLE: &str = "examples/karpenter.yaml";

/// The example's documents of the kinds that `keep` picks.
fn example(keep: impl Fn(&str) -> bool) -> String {
    let text = std::fs::read_to_string(root().join(EXAMPLE)).unwrap();
    let is_kept = |document: &&str| document.lines().filter_map(|line| line.strip_prefix("kind: ")).any(&keep);
    text.split("---\n").filter(is_kept).map(|document| format!("---\n{document}")).collect()
}

fn decisions(input: &str) -> [Value; 4] {
    let plan = with_input("plan -f - --settle -o json", input).json();
    ["add", "remove", "place", "costPerHour"].map(|key| plan[key].clone())
}

#[test]
fn a_plan_replaces_karpenters_nodes_at_the_discounted_prices_and_so_does_one_of_a_snapshot() {
    let found = decisions(&example(|_| true));
    let [add, remove, _, cost] = &found;
    assert_eq!((&add[0]["group"], &add[0]["instanceType"]), (&json!("general"), &json!("m7g.xlarge")));
    assert_eq!((add.as_array().unwrap().len(), remove.as_array().unwrap().len()), (1, 2));
    for (when, list_price) in [("before", 2.0 * 0.384), ("after", 0.1632)] {
        assert!((cost[when].as_f64().unwrap() - 0.9 * list_price).abs() < 1e-3, "{cost}");
    }
    assert_eq!(decisions(&plimsoll(&format!("snapshot -f {EXAMPLE}")).text()), found);
    plimsoll(&format!("explain node/general-1 -f {EXAMPLE}")).says(&["general"]);
    let simulated = plimsoll(&format!("simulate {EXAMPLE} --timeline"));
    assert_holds(&simulated.stderr, &["`run` never acts on them"]);
    simulated.says(&["Cost per hour at the end   $0.147"]);
}

#[test]
fn what_is_imported_plans_as_the_node_pools_did() {
    let imported = plimsoll(&format!("import karpenter -f {EXAMPLE} --like system"));
    assert_holds(
        &imported.stderr,
        &["requirements[1].minValues has no equivalent, and is ignored", "EC2NodeClass/default: new nodes copy"],
    );
    let both = imported.text() + &example(|kind| kind != "NodeOverlay");
    assert_eq!(decisions(&both), decisions(&example(|_| true)));
    assert!(!with_input("plan -f -", &both).text().contains("never acts"));
}

#[test]
fn without_instance_types_the_running_ones_serve_and_the_plan_says_how_to_get_more() {
    let input = example(|kind| kind != "InstanceType");
    with_input("plan -f -", &input).says(&["only the types of the running nodes", "plimsoll catalog"]);
    assert_eq!(decisions(&input)[1].as_array().unwrap().len(), 1);
    with_input("plan -f -", &example(|kind| kind == "NodePool")).says(&["no instance type is known"]);
}

#[test]
fn a_mistake_in_a_node_pool_is_bad_input() {
    let input = example(|_| true).replace("consolidateAfter: 5m", "consolidateAfter: 5 minutes");
    for command in ["plan -f -", "snapshot -f -", "simulate -", "import karpenter -f -"] {
        with_input(command, &input).fails(2, &["NodePool/general: spec.disruption.consolidateAfter", "5 minutes"]);
    }
    with_input("plan -f -", &input.replace("kind: NodePool", "kind: Nodepool")).fails(2, &["did you mean NodePool?"]);
    plimsoll(&format!("import karpenter {GROUPS}")).fails(1, &["there is no NodePool"]);
    plimsoll("import karpenter --adopt").fails(2, &["--cloud-provider"]);
}

#[test]
fn a_pod_that_moves_twice_counts_as_two_evictions() {
    plimsoll(&format!("plan --settle -f {EXAMPLE}")).says(&["2 pods moved, 3 evictions in all."]);
    plimsoll(&format!("plan -f {EXAMPLE}")).says(&["1 pod moved, 1 node kept."]);
}
