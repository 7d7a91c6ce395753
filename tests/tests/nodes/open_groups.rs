//! An open group's life, from its first purchase to the deletion of its NodeGroup.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_tests::objects::{instance_type, open_group};
use plimsoll_tests::{ControlPlane, Plimsoll, holds_for, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

const ANY: &str = "/apis/plimsoll.dev/v1alpha1/nodegroups/any";
/// No node goes unless a scene takes it.
const FLAGS: [&str; 2] = ["--leader-elect=false", "--scale-down-unneeded-time=1h"];

#[tokio::test]
async fn an_open_group_buys_what_fits_falls_back_and_outlives_a_crash() {
    let plane = ControlPlane::start().await;
    plane.install_crds().await;
    for (name, cpu, memory, price) in [("small", "2", "16Gi", 0.1), ("large", "8", "8Gi", 0.4)] {
        let offerings = json!([
            {"zone": "a", "price": price},
            {"zone": "b", "price": price * 1.1},
            {"zone": "a", "capacityType": "spot", "price": price / 4.0},
        ]);
        plane.create(TYPES, &instance_type(name, cpu, memory, offerings)).await;
    }
    plane.create(GROUPS, &open_group("any", json!({"plimsoll.dev/consolidation": "false"}), json!([]))).await;
    plane.create(DEPLOYMENTS, &deployment("big", 1, "7")).await;
    // Each pod fits only one type, so the scheduler has no choice.
    let mut web = deployment("web", 1, "1500m");
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["memory"] = json!("12Gi");
    plane.create(DEPLOYMENTS, &web).await;

    the_commands_see_it_before_it_runs(&plane).await;
    let mut plimsoll = run(&plane, &FLAGS);
    running(&plane, 2).await;
    assert_eq!(offerings(&plane).await, ["large/a/on-demand", "small/a/on-demand"]);
    a_stock_out_falls_back_to_another_zone(&plane).await;
    let plimsoll = a_crash_in_mid_launch_buys_nothing_twice(&plane, &mut plimsoll).await;
    an_interrupted_node_is_replaced(&plane).await;
    a_second_plimsoll_stands_by(&plane).await;
    its_machines_outlast_its_node_group(&plane, &plimsoll).await;
}

async fn offerings(plane: &ControlPlane) -> Vec<String> {
    let keys = ["node.kubernetes.io/instance-type", "topology.kubernetes.io/zone", "plimsoll.dev/capacity-type"];
    let offering = |node: &Value| keys.map(|key| node["metadata"]["labels"][key].as_str().unwrap()).join("/");
    let mut offerings: Vec<_> = plane.nodes().await.iter().map(offering).collect();
    offerings.sort();
    offerings
}

async fn the_commands_see_it_before_it_runs(plane: &ControlPlane) {
    let spec = json!({"discount": "25%"});
    let discount = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Commitment", "metadata": {"name": "deal"}, "spec": spec});
    plane.create("/apis/plimsoll.dev/v1alpha1/commitments", &discount).await;
    wait_until("the pods exist", async || plane.pods().await.len() == 2).await;
    let (snapshot, file) = (ask(plane, "snapshot"), plane.dir().join("snapshot.json"));
    assert_says(&snapshot, &[r#""kind":"InstanceType""#, r#""discount":"25%""#]);
    std::fs::write(&file, snapshot).unwrap();
    let [live, replayed] = [String::new(), format!("-f {}", file.display())].map(|source| {
        let mut plan: Value = serde_json::from_str(&ask(plane, &format!("plan -o json {source}"))).unwrap();
        plan["millis"].take();
        plan
    });
    let bought: BTreeSet<_> = live["add"].as_array().unwrap().iter().map(|it| it["instanceType"].as_str()).collect();
    assert_eq!(bought, [Some("large"), Some("small")].into(), "{live}");
    assert_eq!(live, replayed);

    assert_says(&ask(plane, "doctor"), &["ok       any is open, and may launch 2 of the 2 types, in 4 offerings"]);
    let nowhere = json!([{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["c"]}]);
    plane.create(GROUPS, &open_group("none", json!({}), nowhere)).await;
    assert_says(&ask(plane, "doctor"), &["PROBLEM  none is open, and none of the 2 types meets"]);
    plane.delete(&format!("{GROUPS}/none")).await;
}

async fn a_stock_out_falls_back_to_another_zone(plane: &ControlPlane) {
    annotate(plane, ANY, "fake.plimsoll.dev/sold-out", "*/a").await;
    scale(plane, "web", 2).await;
    running(plane, 3).await;
    assert_eq!(offerings(plane).await, ["large/a/on-demand", "small/a/on-demand", "small/b/on-demand"]);
    wait_until("what failed is given up", async || plane.get(ANY).await["status"]["size"] == 3).await;
    annotate(plane, ANY, "fake.plimsoll.dev/sold-out", Value::Null).await;
}

async fn a_crash_in_mid_launch_buys_nothing_twice(plane: &ControlPlane, first: &mut Plimsoll) -> Plimsoll {
    annotate(plane, ANY, "fake.plimsoll.dev/boot-time", "15s").await;
    scale(plane, "big", 4).await;
    wait_until("a machine is made", async || plane.nodes().await.len() > 3).await;
    first.kill();
    let made = node_names(plane).await;
    let second = run(plane, &FLAGS);
    running(plane, 6).await;
    let nodes = node_names(plane).await;
    assert!(nodes.len() == 6 && nodes.is_superset(&made), "{made:?} became {nodes:?}");
    annotate(plane, ANY, "fake.plimsoll.dev/boot-time", Value::Null).await;
    second
}

async fn an_interrupted_node_is_replaced(plane: &ControlPlane) {
    let doomed = node_of(&replicas_run(plane, "big", 4).await[0]).to_owned();
    annotate(plane, &format!("{NODES}/{doomed}"), "fake.plimsoll.dev/interrupt", "5s").await;
    wait_until("the node is taken back", async || !node_names(plane).await.contains(&doomed)).await;
    wait_until("its pod runs elsewhere", async || running(plane, 6).await.iter().all(|pod| node_of(pod) != doomed))
        .await;
    assert_eq!(plane.nodes().await.len(), 6);
}

async fn a_second_plimsoll_stands_by(plane: &ControlPlane) {
    let owner = async || plane.get(ANY).await["status"]["controller"]["configMap"].as_str().map(String::from);
    let first = wait_for("the group has an owner", owner).await;
    let second = run(plane, &["--namespace=default"]);
    second.wait_for_log("Standing by, and not scaling group any: another Plimsoll controls it").await;
    assert_eq!(owner().await, Some(first));
}

async fn its_machines_outlast_its_node_group(plane: &ControlPlane, plimsoll: &Plimsoll) {
    assert_says(&ask(plane, "cleanup --dry-run"), &["the open group any has 6 machines"]);
    let nodes = node_names(plane).await;
    plane.delete(ANY).await;
    plane.delete(DEPLOYMENTS).await;
    plimsoll.wait_for_log("its NodeGroup is gone").await;
    holds_for(Duration::from_secs(4), "the machines stay, and no NodeGroup comes back", async || {
        node_names(plane).await == nodes && plane.list(GROUPS).await.is_empty()
    })
    .await;
}
