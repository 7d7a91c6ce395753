//! The binary, with one account for each cluster. They share an API server, but neither has the other's rights.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use plimsoll_tests::{ControlPlane, assert_says, plimsoll_command};
use serde_json::{Value, json};

use super::controllers::Controllers;
use super::crds::{self, V1BETA2};
use crate::chart;
use crate::driver::{self, Cloud};

const GROUP: &str = "workers.fleet.md";

/// The replicas and the providerIDs after the controllers' last round.
#[derive(Default)]
struct Seen(Mutex<(u32, Vec<String>)>);

impl Cloud for Seen {
    fn machines(&self) -> Vec<String> {
        self.0.lock().unwrap().1.clone()
    }

    fn target(&self) -> u32 {
        self.0.lock().unwrap().0
    }
}

#[tokio::test]
async fn a_machine_deployment_grows_from_zero_and_loses_the_drained_machine() {
    let plane = ControlPlane::start().await;
    crds::install(&plane).await;
    let controllers = Controllers::new(&plane, V1BETA2, "MachineDeployment", "fleet").await;
    controllers.add("workers").await;
    let (workload, management) = (chart::account(&plane).await, management_account(&plane).await);
    let flags = [
        "--cloud-provider=clusterapi".to_owned(),
        "--node-group-auto-discovery=clusterapi:namespace=fleet,clusterName=demo".into(),
        format!("--cloud-config={}", management.display()),
    ];
    one_off_commands(&plane, &flags, &workload).await;

    let seen = Seen::default();
    let reconcile = async {
        loop {
            controllers.reconcile("workers").await;
            let truth = controllers.truth("workers").await;
            *seen.0.lock().unwrap() = truth;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    };
    let mut command = plimsoll_command();
    command.args(&flags).args(chart::ARGUMENTS);
    tokio::select! {
        _ = driver::grows_then_drains(&plane, &workload, &mut command, &seen) => {}
        () = reconcile => unreachable!("the controllers never stop"),
    }
}

/// It has the Role that Plimsoll's chart makes for Cluster API, and no other.
async fn management_account(plane: &ControlPlane) -> PathBuf {
    let mut helm = Command::new("helm");
    helm.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", plane.dir());
    helm.args(["template", "plimsoll", concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/helm/plimsoll")]);
    let output = helm.args(["--set", "cloudProvider=clusterapi,clusterNamespace=fleet"]).output().unwrap();
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(str::from_utf8(&output.stdout).unwrap()).unwrap();
    objects.retain(|object| object["metadata"]["name"] == "plimsoll-cluster-api");
    plane.apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).await;
    plane.service_account_kubeconfig("default", "plimsoll").await
}

async fn one_off_commands(plane: &ControlPlane, flags: &[String], workload: &Path) {
    let ask = |line: &str, flags: &[String]| {
        let mut command = plimsoll_command();
        command.args(line.split(' ')).args(flags).env("KUBECONFIG", plane.kubeconfig());
        let output = command.current_dir(plane.dir()).output().unwrap();
        String::from_utf8(if output.stdout.is_empty() { output.stderr } else { output.stdout }).unwrap()
    };
    let pods = "/api/v1/namespaces/default/pods";
    plane.create(pods, &json!({"metadata": {"name": "early"}, "spec": driver::pod("3")})).await;
    std::fs::write(plane.dir().join("snapshot.json"), ask("snapshot", flags)).unwrap();
    for printed in
        [ask("plan -o json", flags), ask("plan -o json", &flags[..2]), ask("plan -o json -f snapshot.json", &[])]
    {
        assert_eq!(serde_json::from_str::<Value>(&printed).expect(&printed)["add"][0]["group"], GROUP, "{printed}");
    }
    assert_says(&ask("explain pod/early", flags), &[GROUP]);
    plane.delete(&format!("{pods}/early")).await;

    let checkup = ask("doctor", flags);
    assert_says(&checkup, &["these credentials may mark Machines for deletion"]);
    assert_says(&checkup, &["1 group, with 0 of"]);
    assert!(!checkup.contains("may not"), "{checkup}");
    let with = |flag: String| [&flags[..2], &[flag]].concat();
    let lacking = ask("doctor", &with(format!("--cloud-config={}", workload.display())));
    assert_says(&lacking, &["get,update on machinedeployments.cluster.x-k8s.io/scale in fleet"]);
    plane.service_account_kubeconfig("kube-system", "cluster-autoscaler").await;
    assert_says(
        &ask("doctor --service-account cluster-autoscaler", &flags[..2]),
        &["cluster-autoscaler may not resize them"],
    );

    assert_says(
        &ask("plan", &with("--clusterapi-cloud-config-authoritative".into())),
        &["run in a pod of the management"],
    );
    std::fs::write(plane.dir().join("broken"), "users: [{token: hunter2").unwrap();
    let refusal = ask("plan", &with("--cloud-config=broken".into()));
    assert!(refusal.contains("--cloud-config=broken") && !refusal.contains("hunter2"), "{refusal}");
}
