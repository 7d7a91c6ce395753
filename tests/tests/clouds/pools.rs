//! The common story for an open group, on a cloud that serves it from node pools.

use std::collections::BTreeMap;
use std::process::Command;

use plimsoll_model::{InstanceId, keys};
use plimsoll_provider::contract::Launched;
use plimsoll_tests::objects::open_group;
use plimsoll_tests::{ControlPlane, assert_says};
use serde_json::{Value, json};

use crate::commands;
use crate::driver::{self, Cloud};

pub const OPEN_GROUP: &str = "any";

/// The function lets time pass, and gives the open group's machines.
struct Pools<F>(F);

impl<F: Fn() -> BTreeMap<InstanceId, Launched>> Cloud for Pools<F> {
    fn machines(&self) -> Vec<String> {
        self.0().keys().map(ToString::to_string).collect()
    }

    /// Once time has passed, all that was asked for runs.
    fn target(&self) -> u32 {
        self.0().len() as u32
    }

    fn labels(&self, provider_id: &str) -> Value {
        let Launched { offering, labels, .. } = self.0().remove(&InstanceId::new(provider_id)).unwrap();
        json!(
            labels
                .with(keys::INSTANCE_TYPE, offering.instance_type)
                .with(keys::ZONE, offering.zone)
                .with(keys::ARCH, "amd64")
        )
    }
}

/// The group copies the pool `general`, and must buy `cheapest` of the on-demand types with 4 CPUs.
pub async fn grows_then_drains(
    command: &mut Command,
    machines: impl Fn() -> BTreeMap<InstanceId, Launched>,
    cheapest: &str,
) {
    let plane = ControlPlane::start().await;
    plane.install_crds().await;
    let mut group =
        open_group(OPEN_GROUP, json!({}), json!([{"key": keys::INSTANCE_CPU, "operator": "In", "values": ["4"]}]));
    group["spec"]["like"] = "general".into();
    plane.create("/apis/plimsoll.dev/v1alpha1/nodegroups", &group).await;
    let logs = driver::grows_then_drains(&plane, plane.kubeconfig(), command, &Pools(&machines)).await.logs();

    for Launched { offering, .. } in machines().into_values() {
        assert_eq!((offering.instance_type.as_str(), offering.capacity_type.as_str()), (cheapest, "on-demand"));
    }
    let groups = plane.get("/apis/plimsoll.dev/v1alpha1/nodegroups").await;
    assert!(groups["items"].as_array().unwrap().iter().all(|it| !it["metadata"]["name"].to_string().contains("pl0")));
    assert!(["ERROR", "double-secret", "Bearer"].iter().all(|word| !logs.contains(word)), "{logs}");
}

/// `catalog` prints types from which `plan` buys `cheapest`, as it does from the cloud. `doctor` names `permission` once
/// `deny` has taken it away.
pub async fn catalog_and_doctor(cloud: &Command, cheapest: &str, deny: impl Fn(), permission: &str) {
    let plane = ControlPlane::api_server_alone().await;
    plane.install_crds().await;
    let ask = |line: &str| commands::ask(&plane, cloud, line);
    assert_says(&ask("catalog --like absent"), &["one of general"]);
    let types = ask("catalog --like general");

    // Files have no pool whose architecture to keep to.
    let mut group =
        open_group(OPEN_GROUP, json!({}), json!([{"key": keys::ARCH, "operator": "In", "values": ["amd64"]}]));
    group["spec"]["like"] = "general".into();
    group["spec"]["template"] = json!({"labels": {"team": "shop"}});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": driver::pod("3")});
    pod["spec"]["nodeSelector"] = json!({"team": "shop"});
    std::fs::write(plane.dir().join("files.yaml"), format!("{group}\n---\n{pod}\n{types}")).unwrap();
    plane.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [group, pod]}).to_string()).await;
    assert_eq!(ask("catalog"), types);
    let [live, from_files] = ["plan -o json", "plan -o json -f files.yaml"].map(|line| {
        let printed = ask(line);
        serde_json::from_str::<Value>(&printed).expect(&printed)["add"].take()
    });
    assert_eq!((&live[0]["instanceType"], &from_files), (&json!(cheapest), &live));

    assert_says(&ask("doctor"), &["ok       any: create, grow and delete node pools"]);
    deny();
    let report = ask("doctor");
    assert_says(&report, &["PROBLEM  any: create, grow and delete node pools"]);
    assert_says(&report, &[permission]);
}
