//! Pods with ResourceClaims, under the real scheduler and claim controller. The test plays the DRA driver.

use std::time::Duration;

use plimsoll_tests::{ControlPlane, PlaneOptions, Plimsoll, holds_for, plimsoll_command, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

const API: &str = "/apis/resource.k8s.io/v1";
const DRIVER: &str = "gpu.example.com";

/// Adds a Deployment whose pods each claim one device of this model.
async fn claimants(plane: &ControlPlane, name: &str, replicas: u32, model: &str) {
    let expression = format!("device.attributes['{DRIVER}'].?model.orValue('declared') in [{model}]");
    let request = json!({"name": "card", "exactly": {"deviceClassName": "gpu", "selectors": [{"cel": {"expression": expression}}]}});
    let template = json!({"metadata": {"name": name}, "spec": {"spec": {"devices": {"requests": [request]}}}});
    plane.create(&format!("{API}/namespaces/default/resourceclaimtemplates"), &template).await;
    let mut workload = deployment(name, replicas, "100m");
    workload["spec"]["template"]["spec"]["resourceClaims"] =
        json!([{"name": "gpu", "resourceClaimTemplateName": name}]);
    plane.create(DEPLOYMENTS, &workload).await;
}

/// Waits for so many nodes, and publishes two devices for each that has none.
async fn publish_on(plane: &ControlPlane, count: usize) {
    let nodes = wait_for("the nodes", async || Some(plane.nodes().await).filter(|nodes| nodes.len() == count)).await;
    holds_for(Duration::from_secs(3), "nothing more is bought", async || plane.nodes().await.len() == count).await;
    for name in nodes.iter().map(|node| node["metadata"]["name"].as_str().unwrap()) {
        let device = |at: u32| {
            let attributes = json!({"model": {"string": "real"}, "uuid": {"string": format!("GPU-{name}-{at}")}});
            json!({"name": format!("gpu-{at}"), "attributes": attributes})
        };
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": DRIVER, "nodeName": name, "pool": pool, "devices": [device(0), device(1)]});
        if plane.try_get(&format!("{API}/resourceslices/{name}")).await.is_none() {
            plane.create(&format!("{API}/resourceslices"), &json!({"metadata": {"name": name}, "spec": spec})).await;
        }
    }
}

/// A cluster with a class, and an empty group whose nodes declare two devices.
async fn start() -> ControlPlane {
    let mut options = PlaneOptions::default();
    options.controllers.extend(["resourceclaim-controller", "garbage-collector-controller"]);
    let plane = ControlPlane::start_with(options).await;
    plane.install_crds().await;
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
    plane
        .create(
            &format!("{API}/deviceclasses"),
            &json!({"metadata": {"name": "gpu"}, "spec": {"selectors": selectors}}),
        )
        .await;
    let mut gpus = group("gpus", json!({"fake.plimsoll.dev/boot-time": "1s"}));
    gpus["spec"]["template"]["devices"] =
        json!([{"driver": DRIVER, "count": 2, "attributes": {"cuda": {"version": "9.0.0"}}}]);
    plane.create(GROUPS, &gpus).await;
    plane
}

#[tokio::test]
async fn claims_buy_nodes_from_zero_and_what_those_publish_is_remembered() {
    let plane = start().await;
    claimants(&plane, "train", 3, "'declared', 'real'").await;
    claimants(&plane, "picky", 1, "'real'").await;
    let picky =
        wait_for("the pod", async || plane.list(&format!("{PODS}?labelSelector=app%3Dpicky")).await.pop()).await;
    let why = ask(&plane, &format!("explain pod/{}", picky["metadata"]["name"].as_str().unwrap()));
    assert_says(&why, &["the request card has the selector", "in ['real']`"]);

    let mut plimsoll = run(&plane, &[]);
    publish_on(&plane, 2).await;
    replicas_run(&plane, "train", 3).await;
    replicas_run(&plane, "picky", 1).await;
    scale(&plane, "picky", 2).await;
    publish_on(&plane, 3).await;
    replicas_run(&plane, "picky", 2).await;
    a_snapshot_knows_which_devices_are_taken(&plane);

    for name in ["train", "picky"] {
        scale(&plane, name, 0).await;
    }
    wait_until("every node is gone", async || plane.nodes().await.is_empty()).await;
    assert!(plimsoll.terminate().await.success());
    plane.delete(&format!("{API}/resourceslices")).await;
    let record = plane.get(STATUS_MAP).await.to_string();
    assert!(record.contains(DRIVER) && !record.contains("GPU-"), "{record}");

    // Only what was learned says that the group has this model.
    let _restarted = run(&plane, &[]);
    scale(&plane, "picky", 2).await;
    publish_on(&plane, 1).await;
    replicas_run(&plane, "picky", 2).await;
}

/// Five of the six devices are taken, so three more pods need one more node.
fn a_snapshot_knows_which_devices_are_taken(plane: &ControlPlane) {
    let taken = plimsoll_command().env("KUBECONFIG", plane.kubeconfig()).args(["snapshot", BRISK[0]]).output().unwrap();
    let mut more = deployment("more", 3, "100m");
    (more["apiVersion"], more["kind"]) = (json!("apps/v1"), json!("Deployment"));
    more["spec"]["template"]["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "picky"}]);
    let file = plane.dir().join("snapshot.json");
    std::fs::write(&file, [taken.stdout, more.to_string().into_bytes()].concat()).unwrap();
    let planned = plimsoll_command().args(["plan", "-o", "json", "-f"]).arg(file).output().unwrap();
    let plan: Value = serde_json::from_slice(&planned.stdout).unwrap();
    assert_eq!(plan["add"].as_array().map(Vec::len), Some(1), "{plan}");
}

#[tokio::test]
async fn without_the_right_to_read_claims_only_other_pods_buy_nodes() {
    let plane = start().await;
    let builtin = ["apps", "autoscaling", "batch", "policy", "", "plimsoll.dev"].map(String::from);
    let others = ["coordination", "node", "scheduling", "storage"].map(|own| format!("{own}.k8s.io"));
    let rules = json!([{"apiGroups": ([&builtin[..], &others].concat()), "resources": ["*"], "verbs": ["*"]}]);
    let plimsoll = Plimsoll::run(&plane.account_with("older", rules).await, &BRISK);
    plimsoll.wait_for_log("Pods with ResourceClaims buy no node").await;

    claimants(&plane, "train", 3, "'declared'").await;
    assert_says(&event(&plane, "NotTriggerScaleUp", "Pod", "train").await, &["cannot be known"]);
    assert!(plane.nodes().await.is_empty());
    plane.create(DEPLOYMENTS, &deployment("web", 1, "1")).await;
    replicas_run(&plane, "web", 1).await;
}

#[tokio::test]
async fn a_server_without_the_api_scales_as_before_and_says_nothing_of_it() {
    let api_server_flags = vec!["--runtime-config=resource.k8s.io/v1=false".into()];
    // The scheduler would wait for that API, so the pods buy without its verdict.
    let options = PlaneOptions { scheduler: false, api_server_flags, ..PlaneOptions::default() };
    let plane = ControlPlane::start_with(options).await;
    assert!(plane.try_get(API).await.is_none());
    plane.install_crds().await;
    plane.create(GROUPS, &group("plain", json!({"fake.plimsoll.dev/boot-time": "1s"}))).await;
    plane.create(DEPLOYMENTS, &deployment("web", 2, "3")).await;
    wait_until("the pods", async || plane.list(PODS).await.len() == 2).await;
    let plimsoll = run(&plane, &["--bypassed-scheduler-names=default-scheduler"]);
    wait_until("two nodes", async || plane.nodes().await.len() == 2).await;
    let said = ["plan", "snapshot", "doctor"].map(|command| ask(&plane, command));
    assert_says(&said[0], &["2 pending pods placed"]);

    scale(&plane, "web", 0).await;
    wait_until("every node is gone", async || plane.nodes().await.is_empty()).await;
    for text in said.iter().chain([&plimsoll.logs()]).map(|text| text.to_lowercase()) {
        assert!(!["resourceclaim", "deviceclass", "volcano"].iter().any(|word| text.contains(word)), "{text}");
    }
}
