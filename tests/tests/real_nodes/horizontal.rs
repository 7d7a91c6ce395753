use plimsoll_tests::objects::{name, names, reference};
use plimsoll_tests::wait_until;
use serde_json::json;

use crate::cluster::{Cluster, container_created};
use crate::metrics;
use crate::workloads::*;

pub async fn real_load_moves_an_hpa_and_a_pod_scaler_and_nodes_are_asked_for_first() {
    let cluster = Cluster::up(&[]).await;
    metrics::serve(&cluster).await;
    tokio::join!(
        rise_and_fall(&cluster, "built-in", HPAS, "autoscaling/v2", "HorizontalPodAutoscaler"),
        rise_and_fall(&cluster, "own", POD_SCALERS, "plimsoll.dev/v1alpha1", "PodScaler"),
    );
}

/// A node holds two pods. One pod burns its limit of 200m, which is over the target even when it is
/// shared by three and a busy machine gives it a third of that.
async fn rise_and_fall(cluster: &Cluster, app: &str, collection: &str, version: &str, kind: &str) {
    cluster.add_group(app, app, "500m", "0.05").await;
    let mut burner = deployment(app, app, 1, "200m", BURNER);
    pod_spec(&mut burner)["containers"][0]["resources"]["limits"] = json!({"cpu": "200m"});
    cluster.create(DEPLOYMENTS, &burner).await;
    let first = cluster.ready_pods(app, 1, |_| true).await.remove(0);
    let spec = json!({
        "scaleTargetRef": reference(app),
        "maxReplicas": 3,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 8}}}],
        // The built-in controller and Plimsoll each read every 15 s, so with a window of 30 s or less they would race.
        "behavior": {"scaleUp": {"stabilizationWindowSeconds": 45}, "scaleDown": {"stabilizationWindowSeconds": 15}},
    });
    cluster
        .create(collection, &json!({"apiVersion": version, "kind": kind, "metadata": {"name": app}, "spec": spec}))
        .await;
    let has_a_metric = async || {
        cluster.get(&format!("{collection}/{app}")).await["status"]["currentMetrics"][0]["resource"].is_object()
    };
    wait_until("the idle pod is measured", has_a_metric).await;

    cluster.exec(name(&first), "touch /busy").await;
    let pods = cluster.ready_pods(app, 3, |_| true).await;
    let moved = pods.iter().find(|pod| node_of(pod) != node_of(&first)).unwrap();
    let (appeared, _) = cluster.history.first(name(moved), |_| true).unwrap();
    assert!(container_created(node_of(moved)) < appeared, "{app}: the pod came before its node was asked for");
    let mut waited = cluster.ever_pending().await;
    waited.retain(|pod| names(&pods).contains(pod) && pod != name(&first));
    println!("{kind}: {} of the new pods were ever Pending", waited.len());

    cluster.exec(name(&first), "rm /busy").await;
    cluster.ready_pods(app, 1, |_| true).await;
    wait_until("one node is left", async || cluster.containers(app).len() == 1).await;
    assert_eq!(cluster.history.names(GROUP_LABEL, app).len(), 2);
}
