//! `recommend` on a real control plane and a real Prometheus.

use std::fmt::Write;
use std::path::Path;

use plimsoll_tests::{ControlPlane, Plimsoll, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

/// How many queries Prometheus says that it has answered.
async fn queries_answered(flag: &str) -> u64 {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let url = format!("{}/metrics", flag.split_once('=').unwrap().1);
    let text = client.get(url).send().await.unwrap().text().await.unwrap();
    let counts = text
        .lines()
        .filter(|line| line.starts_with("prometheus_http_requests_total") && line.contains("/api/v1/query"));
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// Returns the flag of a kubeconfig that may list everything that is not secret, and do nothing else.
async fn reader(plane: &ControlPlane) -> String {
    let core = json!(["nodes", "pods", "namespaces", "limitranges", "resourcequotas"]);
    let groups = json!(["apps", "batch", "policy", "autoscaling", "plimsoll.dev", "metrics.k8s.io"]);
    let rules = [(json!([""]), core), (groups, json!(["*"]))]
        .map(|(groups, resources)| json!({"apiGroups": groups, "resources": resources, "verbs": ["list"]}));
    format!("--kubeconfig={}", plane.account_with("reader", json!(rules)).await.display())
}

fn write_history(dir: &Path) {
    let killed = "cache-5d4f8c7b9d-x2x7k";
    let mut text = samples(&[
        ("web-5d4f8c7b9d-x2x7k", 48, 200, 300),
        ("web-gateway-5d4f8c7b9d-x2x7k", 48, 1900, 3000),
        (killed, 48, 80, 250),
        ("new-5d4f8c7b9d-x2x7k", 3, 10, 10),
    ]);
    let labels = format!(r#"namespace="default",pod="{killed}",container="app",reason="OOMKilled""#);
    let time = jiff::Timestamp::now().as_second() - 3600;
    writeln!(text, "kube_pod_container_status_last_terminated_reason{{{labels}}} 1 {time}").unwrap();
    backfill(dir, text);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_is_told_the_saving_and_the_patches_bring_it() {
    let plane = ControlPlane::start().await;
    install(&plane).await;
    plane.apply(&group("small", "4Gi", "0.1")).await;
    write_history(plane.dir());
    let (_prometheus, url) = start_prometheus(plane.dir(), &[]).await;
    let mut running = Plimsoll::run(plane.kubeconfig(), &["--cloud-provider=fake", "--scan-interval=1s"]);
    for (name, replicas, resources) in [
        ("web", 4, json!({"requests": {"cpu": "1500m", "memory": "1Gi"}})),
        ("cache", 1, json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "256Mi"}})),
        ("new", 1, json!({"requests": {"cpu": "300m", "memory": "256Mi"}})),
    ] {
        plane.create(DEPLOYMENTS, &deployment(name, replicas, resources)).await;
        wait_for_pods(&plane, name, replicas as usize, |_| true).await;
    }
    let reader = reader(&plane).await;
    let result: Value = recommend(&[&reader, &url, "-o", "json"]).parse().unwrap();
    let row = |own: &Value| json!([own["name"], own["state"], own["containers"][0]["recommended"]]);
    let expected = json!([
        ["cache", "OOM-killed", {"requests": {"cpu": "100m", "memory": "350Mi"}, "limits": {"memory": "350Mi"}}],
        ["web", "oversized", {"requests": {"cpu": "250m", "memory": "363Mi"}, "limits": {}}],
        ["new", "too little history", {"requests": {"cpu": "300m", "memory": "256Mi"}, "limits": {}}],
    ]);
    assert_eq!(result["workloads"].as_array().unwrap().iter().map(row).collect::<Value>(), expected);
    let nodes = ["present", "repacked", "recommended"].map(|state| &result["bill"][state]["nodes"]);
    assert_eq!((json!(nodes), &result["bill"]["savingPerHour"]), (json!([4, 4, 1]), &json!(0.3)));
    assert_eq!((queries_answered(&url).await, &result["usage"]["prometheusQueries"]), (3, &json!(3)));

    set_load(&plane, "new", "cpu=900m,memory=10Mi").await;
    let has_samples = async || !plane.list("/apis/metrics.k8s.io/v1beta1/pods").await.is_empty();
    wait_until("the metrics API has a sample", has_samples).await;
    let table = recommend(&[&reader]);
    assert!(["1 starved, 2 no usage", "nothing smaller"].iter().all(|part| table.contains(part)), "{table}");

    let scalers = plane.dir().join("scalers.yaml");
    std::fs::write(&scalers, recommend(&[&reader, &url, "-o", "podscalers"])).unwrap();
    plane.kubectl(&["apply", "--dry-run=server", "--validate=strict", "-f", scalers.to_str().unwrap()]).await;
    plane.apply(&recommend(&[&reader, &url, "-o", "patches"])).await;
    let requests =
        |pod: &Value, resource: &str| pod["spec"]["containers"][0]["resources"]["requests"][resource].clone();
    wait_for_pods(&plane, "web", 4, |pod| requests(pod, "cpu") == "250m").await;
    wait_for_pods(&plane, "cache", 1, |pod| requests(pod, "memory") == "350Mi").await;
    running.kill();
    let again: Value = recommend(&[&reader, &url, "-o", "json"]).parse().unwrap();
    assert!(again["workloads"].as_array().unwrap().iter().all(|own| own["changes"] == false), "{again}");
    assert_eq!(again["bill"]["repacked"]["nodes"], 1);
}

/// Every workload has history, but only an hour of it, since storing more is slow. The queries span eight days anyway.
#[tokio::test(flavor = "multi_thread")]
async fn five_thousand_workloads_take_seventeen_queries() {
    let dir = tempfile::tempdir().unwrap();
    let pods: Vec<_> = (0..5000).map(|number| format!("app-{number}-5d4f8c7b9d-x2x7k")).collect();
    backfill(dir.path(), samples(&Vec::from_iter(pods.iter().map(|pod| (pod.as_str(), 1, 200, 50)))));
    let (_prometheus, url) = start_prometheus(dir.path(), &[]).await;
    let requests = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    let items: Value = (0..5000).map(|number| deployment(&format!("app-{number}"), 1, requests.clone())).collect();
    let file = dir.path().join("workloads.json");
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();

    let result: Value = recommend(&["-f", file.to_str().unwrap(), &url, "-o", "json"]).parse().unwrap();
    let starved = result["workloads"].as_array().unwrap().iter().filter(|own| own["state"] == "starved");
    assert_eq!((starved.count(), queries_answered(&url).await), (5000, 17));
}
