use std::time::Duration;

use jiff::Timestamp;
use plimsoll_tests::objects::{pod_scaler, reference};
use plimsoll_tests::{Plimsoll, start_prometheus, wait_up_to};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::workloads::*;

/// A forecast starts after 15 minutes. Plimsoll runs outside the cluster, where it can reach Prometheus.
pub async fn a_forecast_raises_the_count_of_pods_that_are_slow_to_start() {
    let cluster = Cluster::without_plimsoll().await;
    cluster.install_crds().await;
    let (_prometheus, url) = start_prometheus(&cluster.state(), &[]).await;
    let _plimsoll = Plimsoll::run(cluster.kubeconfig(), &["--cloud-provider=docker", &url]);
    let mut slow = deployment("slow", "none", 1, "10m", IDLE);
    let spec = pod_spec(&mut slow);
    (spec["nodeSelector"], spec["tolerations"]) = (json!({}), json!([{"operator": "Exists"}]));
    spec["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["true"]}, "initialDelaySeconds": 240, "periodSeconds": 30});
    cluster.create(DEPLOYMENTS, &slow).await;

    // The load rises by one a second, and a pod carries 200.
    let began = Timestamp::now().as_second();
    let query =
        json!({"query": format!("vector(time() - {began})"), "target": {"type": "AverageValue", "averageValue": 200}});
    let metrics = json!([{"type": "Prometheus", "prometheus": query}]);
    let spec =
        json!({"scaleTargetRef": reference("slow"), "maxReplicas": 20, "metrics": metrics, "forecastReplicas": true});
    cluster.create(POD_SCALERS, &pod_scaler("slow", spec)).await;

    let is_by_forecast = |event: &Value| event["message"].as_str().unwrap().contains("forecast");
    wait_up_to(Duration::from_mins(25), "the count is a pod ahead of the load", async || {
        tokio::time::sleep(Duration::from_secs(5)).await;
        let count = cluster.get(&format!("{DEPLOYMENTS}/slow")).await["spec"]["replicas"].as_i64().unwrap();
        ((count - 1) * 200 > Timestamp::now().as_second() - began).then_some(())
    })
    .await;
    assert!(cluster.events("SuccessfulRescale").await.iter().any(is_by_forecast));
}
