//! A PodScaler that sets the count and the CPU of pods with a sidecar, on a real control plane.

use plimsoll_tests::{ControlPlane, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

/// Choosing a size takes days, so the status holds one, as an earlier process would have left it.
#[tokio::test(flavor = "multi_thread")]
async fn pods_and_their_sidecars_take_the_stored_size_and_the_count_follows() {
    let plane = ControlPlane::start().await;
    install(&plane).await;
    plane.apply(&group("small", "4Gi", "0.1")).await;
    let mut web = deployment("web", 2, json!({"requests": {"cpu": "600m", "memory": "64Mi"}}));
    let init = |name: &str| json!({"name": name, "image": "pause", "resources": {"requests": {"cpu": "200m", "memory": "64Mi"}}});
    let mut sidecar = init("proxy");
    sidecar["restartPolicy"] = json!("Always");
    web["spec"]["template"]["spec"]["initContainers"] = json!([init("setup"), sidecar]);
    plane.create(DEPLOYMENTS, &web).await;
    set_load(&plane, "web", "cpu=800m,memory=10Mi").await;

    let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}});
    let policy = json!({"containerName": "*", "controlledResources": ["cpu"], "memoryAggregationIntervalCount": 3});
    let vertical = json!({
        "withReplicas": true,
        "followPeaks": true,
        "updatePolicy": {"updateMode": "InPlace", "evictAfterOOMSeconds": 60},
        "resourcePolicy": {"containerPolicies": [policy]},
    });
    let spec = json!({"scaleTargetRef": reference("web"), "minReplicas": 2, "maxReplicas": 4, "metrics": [metric], "vertical": vertical});
    assert_eq!(plane.create(POD_SCALERS, &pod_scaler("web", spec.clone())).await["spec"], spec);
    let sizes = [("app", "300m"), ("proxy", "100m")].map(|(name, cpu)| {
        let cpu = json!({"cpu": cpu});
        json!({"containerName": name, "target": cpu, "lowerBound": cpu, "upperBound": cpu, "uncappedTarget": cpu})
    });
    let status = json!({"status": {"recommendation": {"containerRecommendations": sizes}}});
    plane.patch(&format!("{POD_SCALERS}/web/status"), &status).await;

    let _plimsoll = run_with_webhook(&plane, &[]);
    let is_sized = |pod: &Value| {
        let paths = ["containers/0", "initContainers/0", "initContainers/1"];
        json!(paths.map(|path| pod.pointer(&format!("/spec/{path}/resources/requests/cpu"))))
            == json!(["300m", "200m", "100m"])
    };
    wait_for_pods(&plane, "web", 4, is_sized).await;
    assert!(!plane.events("ResizedPod").await.is_empty());

    let mut pod = web["spec"]["template"].take();
    let set = &plane.list("/apis/apps/v1/namespaces/default/replicasets").await[0]["metadata"];
    pod["metadata"]["name"] = json!("trial");
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set["name"], "uid": set["uid"], "controller": true}]);
    let is_admitted_sized = async || is_sized(&plane.create("/api/v1/namespaces/default/pods?dryRun=All", &pod).await);
    wait_until("the webhook sizes the sidecar too", is_admitted_sized).await;
}
