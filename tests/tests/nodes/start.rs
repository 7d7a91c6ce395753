//! What stops the controller from starting is said in one line, with the fix.

use std::path::Path;

use plimsoll_tests::{ControlPlane, Plimsoll};
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn each_obstacle_to_starting_names_its_fix() {
    let mut plane = ControlPlane::api_server_alone().await;
    let admin = plane.kubeconfig().to_owned();
    assert_refuses(&admin, &[], &["CRD", "plimsoll crds | kubectl apply -f -"]).await;

    plane.install_crds().await;

    let read = |resources| json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]}]);
    let half_blind = plane.account_with("half-blind", read(json!(["nodes", "nodegroups", "pods"]))).await;
    assert_refuses(&half_blind, &["--leader-elect=false"], &["poddisruptionbudgets", "plimsoll doctor"]).await;
    let reader = plane.account_with("reader", read(json!(["*"]))).await;
    assert_refuses(&reader, &[], &["Lease", "--leader-elect=false"]).await;
    assert_refuses(&admin, &["--namespace=nowhere"], &["\"nowhere\" not found", "check the namespace"]).await;
    assert_refuses(&admin, &["--leader-elect-renew-deadline=1m"], &["renew deadline < lease duration"]).await;

    let real = json!({"metadata": {"name": "real"}, "spec": {"providerID": "aws:///us-east-1a/i-0123"}});
    plane.create(NODES, &real).await;
    assert_refuses(&admin, &[], &["node real", "--fake-allow-cloud-nodes"]).await;
    metric_reaches(&run(&plane, &["--fake-allow-cloud-nodes"]), "plimsoll_leader", 1.0).await;

    plane.api_server().kill();
    assert_refuses(&admin, &[], &["cannot reach the Kubernetes API server at https://127.0.0.1:", "--kubeconfig"])
        .await;
}

async fn assert_refuses(kubeconfig: &Path, flags: &[&str], parts: &[&str]) {
    let mut plimsoll = Plimsoll::run(kubeconfig, &[&BRISK, flags].concat());
    assert_eq!(plimsoll.exited().await.code(), Some(1));
    let logs = plimsoll.logs();
    let errors: Vec<_> = logs.lines().filter(|line| line.contains("ERROR")).collect();
    assert_eq!(errors.len(), 1, "{logs}");
    assert_says(errors[0], parts);
}
