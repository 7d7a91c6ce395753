//! Stands in for metrics-server: it serves the kubelets' own figures as PodMetrics.

use std::time::Duration;

use http::Method;
use plimsoll_tests::Admin;
use plimsoll_tests::objects::name;
use serde_json::{Value, json};

const POD_METRICS: &str = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods";

/// It goes on until the test ends.
pub async fn serve(admin: &Admin) {
    admin.apply(include_str!("../../../deploy/kind/pod-metrics.yaml")).await;
    admin.kubectl(&["wait", "--for=condition=Established", "crd/pods.metrics.k8s.io"]).await;
    let admin = admin.clone();
    tokio::spawn(async move {
        while copy(&admin).await.is_some() {
            tokio::time::sleep(Duration::from_secs(4)).await;
        }
    });
}

async fn copy(admin: &Admin) -> Option<()> {
    let items = |list: &Value, field| list[field].as_array().cloned().unwrap_or_default();
    let pods = items(&admin.try_get(crate::workloads::PODS).await?, "items");
    for node in items(&admin.try_get("/api/v1/nodes").await?, "items") {
        let path = format!("/api/v1/nodes/{}/proxy/stats/summary?only_cpu_and_memory=true", name(&node));
        let Ok(Some(summary)) = tokio::time::timeout(Duration::from_secs(5), admin.try_get(&path)).await else {
            continue;
        };
        for stats in items(&summary, "pods") {
            let pod = pods.iter().find(|pod| pod["metadata"]["uid"] == stats["podRef"]["uid"]);
            if let Some(metrics) = pod.and_then(|pod| pod_metrics(pod, &items(&stats, "containers"))) {
                let path = format!("{POD_METRICS}/{}", name(&metrics));
                if admin.call(Method::PATCH, &path, Some(&metrics)).await.is_err() {
                    admin.call(Method::POST, POD_METRICS, Some(&metrics)).await.ok();
                }
            }
        }
    }
    Some(())
}

fn pod_metrics(pod: &Value, containers: &[Value]) -> Option<Value> {
    let container = |stats: &Value| {
        let (cpu, memory) = (stats["cpu"]["usageNanoCores"].as_u64()?, stats["memory"]["workingSetBytes"].as_u64()?);
        Some(json!({"name": stats["name"], "usage": {"cpu": format!("{cpu}n"), "memory": memory.to_string()}}))
    };
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name(pod), "uid": pod["metadata"]["uid"]});
    Some(json!({
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": name(pod), "labels": pod["metadata"]["labels"], "ownerReferences": [owner]},
        "timestamp": containers.first()?["cpu"]["time"],
        "window": "10s",
        "containers": containers.iter().map(container).collect::<Option<Vec<_>>>()?,
    }))
}
