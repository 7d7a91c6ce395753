//! What the end-to-end tests share.

use std::fmt::Write;

pub use plimsoll_tests::objects::*;
pub use plimsoll_tests::paths::*;
use plimsoll_tests::{ControlPlane, Plimsoll, free_port, plimsoll_command, wait_for};
pub use plimsoll_tests::{backfill, start_prometheus};
use serde_json::{Value, json};

pub fn group(name: &str, memory: &str, price: &str) -> String {
    let metadata =
        json!({"name": name, "annotations": {"plimsoll.dev/price": price, "fake.plimsoll.dev/boot-time": "2s"}});
    let spec = json!({"template": {"allocatable": {"cpu": "2", "memory": memory, "pods": "30"}}});
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "NodeGroup", "metadata": metadata, "spec": spec}).to_string()
}

pub fn deployment(name: &str, replicas: u32, resources: Value) -> Value {
    let containers = json!([{"name": "app", "image": "pause", "resources": resources}]);
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

pub async fn install(plane: &ControlPlane) {
    plane.apply(include_str!("../../../deploy/kind/pod-metrics.yaml")).await;
    plane.install_crds().await;
}

pub async fn set_load(plane: &ControlPlane, name: &str, load: &str) {
    plane
        .patch(
            &format!("{DEPLOYMENTS}/{name}"),
            &json!({"metadata": {"annotations": {"fake.plimsoll.dev/load": load}}}),
        )
        .await;
}

/// Waits until the app has just so many pods, all of them ready and as wanted.
pub async fn wait_for_pods(
    plane: &ControlPlane,
    app: &str,
    count: usize,
    is_wanted: impl Fn(&Value) -> bool,
) -> Vec<Value> {
    wait_for(&format!("{app} has {count} pods as wanted"), async || {
        let pods = plane.list(&format!("{PODS}?labelSelector=app%3D{app}")).await;
        (pods.len() == count && pods.iter().all(|pod| is_ready(pod) && is_wanted(pod))).then_some(pods)
    })
    .await
}

/// What a container used up to now: a pod's name, with `/CONTAINER` unless that is `app`, for how many hours, millicores and MiB.
pub type Used<'a> = (&'a str, i64, i64, i64);

/// cAdvisor's two series, with a sample every five minutes.
pub fn samples(all: &[Used]) -> String {
    let (mut text, now) = (String::new(), jiff::Timestamp::now().as_second());
    for name in ["container_cpu_usage_seconds_total", "container_memory_working_set_bytes"] {
        for (pod, hours, cpu, memory) in all {
            let (pod, container) = pod.split_once('/').unwrap_or((pod, "app"));
            for step in 0..=hours * 12 {
                let value =
                    if name.contains("cpu") { (step * 300 * cpu) as f64 / 1000.0 } else { (memory << 20) as f64 };
                let time = now - hours * 3600 + step * 300;
                writeln!(text, r#"{name}{{namespace="default",pod="{pod}",container="{container}"}} {value} {time}"#)
                    .unwrap();
            }
        }
    }
    text
}

pub fn recommend(arguments: &[&str]) -> String {
    let output = tokio::task::block_in_place(|| plimsoll_command().arg("recommend").args(arguments).output()).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Plimsoll with its webhook, at a pace that suits a test.
pub fn run_with_webhook(plane: &ControlPlane, more: &[&str]) -> Plimsoll {
    let port = free_port();
    let webhook = [format!("--webhook-address=127.0.0.1:{port}"), format!("--webhook-url=https://127.0.0.1:{port}/")];
    let pace = ["--scan-interval=1s", "--horizontal-pod-autoscaler-sync-period=1s", "--vpa-interval=2s"];
    let flags = [&pace[..], &["--cloud-provider=fake", "--vpa=apply", &webhook[0], &webhook[1]], more].concat();
    Plimsoll::run(plane.kubeconfig(), &flags)
}

/// Sets the pause switch, once the status ConfigMap exists.
pub async fn pause(plane: &ControlPlane, value: &str) {
    wait_for("there is a status", async || plane.try_get(STATUS_MAP).await).await;
    plane.patch(STATUS_MAP, &json!({"metadata": {"annotations": {"plimsoll.dev/paused": value}}})).await;
}

/// What `doctor` prints.
pub fn doctor(plane: &ControlPlane, flags: &[&str]) -> String {
    let mut command = plimsoll_command();
    command.args(["doctor", "--cloud-provider=fake"]).args(flags).arg("--kubeconfig").arg(plane.kubeconfig());
    String::from_utf8(tokio::task::block_in_place(|| command.output()).unwrap().stdout).unwrap()
}

pub fn has_problem(report: &str, about: &str) -> bool {
    report.lines().any(|line| line.contains("PROBLEM") && line.contains(about))
}
