//! Known times on a real control plane, with its own CronJob and Job controllers.

use jiff::{Timestamp, ToSpan};
use plimsoll_tests::{ControlPlane, PlaneOptions, Plimsoll, free_port, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

fn scaler_up_to_five(name: &str, mut spec: Value) -> Value {
    (spec["scaleTargetRef"], spec["maxReplicas"]) = (reference(name), json!(5));
    pod_scaler(name, spec)
}

/// KEDA does not run, so only its CRD is there.
async fn define_scaled_objects(plane: &ControlPlane) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
    let names = json!({"kind": "ScaledObject", "plural": "scaledobjects"});
    let spec = json!({"group": "keda.sh", "scope": "Namespaced", "names": names, "versions": versions});
    let crd = json!({"metadata": {"name": "scaledobjects.keda.sh"}, "spec": spec});
    plane.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_are_ready_for_a_window_a_cron_job_and_a_cron_trigger_and_a_dead_metric_falls_back() {
    let mut options = PlaneOptions::default();
    options.controllers.extend(["cronjob-controller", "job-controller"]);
    let plane = ControlPlane::start_with(options).await;
    define_scaled_objects(&plane).await;
    install(&plane).await;
    plane.apply(&group("small", "4Gi", "0.1")).await;
    let nobody = format!("--prometheus-url=http://127.0.0.1:{}", free_port());
    let flags = ["--cloud-provider=fake", "--scan-interval=1s", "--horizontal-pod-autoscaler-sync-period=1s", &nobody];
    let _plimsoll = Plimsoll::run(plane.kubeconfig(), &flags);
    let whole_node = json!({"requests": {"cpu": "1500m"}});
    for (name, replicas, resources) in
        [("desk", 1, &whole_node), ("billing", 0, &whole_node), ("worker", 1, &json!({}))]
    {
        plane.create(DEPLOYMENTS, &deployment(name, replicas, resources.clone())).await;
        wait_for_pods(&plane, name, replicas as usize, |_| true).await;
    }
    let first = plane.ever_pending().await;
    let report = doctor(&plane, &["--service-account=default/nobody"]);
    assert!(has_problem(&report, "account default/nobody does not exist") && !report.contains("may not"), "{report}");
    plane.service_account_kubeconfig("default", "nobody").await;
    let report = doctor(&plane, &["--service-account=default/nobody"]);
    assert!(!report.contains("act on PodScalers"), "{report}");
    assert!(report.contains("grant list,watch on scaledobjects.keda.sh"), "{report}");

    // It is the first whole minute that is 30 seconds away, on a clock that is not UTC.
    let due = Timestamp::from_second((Timestamp::now().as_second() + 90) / 60 * 60).unwrap();
    let [start, end] = [due, due + 1.hour()].map(|time| time.in_tz("Asia/Kathmandu").unwrap());
    let [from, to] = [&start, &end].map(|time| time.strftime("%-M %-H * * *").to_string());
    let window = format!("{}-{} Asia/Kathmandu", start.strftime("%H:%M"), end.strftime("%H:%M"));
    plane
        .create(POD_SCALERS, &scaler_up_to_five("desk", json!({"schedules": [{"window": window, "minReplicas": 3}]})))
        .await;
    let mut template = deployment("reports", 0, whole_node)["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let job = json!({"spec": {"parallelism": 2, "template": template}});
    let spec = json!({"schedule": from, "timeZone": "Asia/Kathmandu", "jobTemplate": job});
    plane
        .create("/apis/batch/v1/namespaces/default/cronjobs", &json!({"metadata": {"name": "reports"}, "spec": spec}))
        .await;
    let trigger = json!({"timezone": "Asia/Kathmandu", "start": from, "end": to, "desiredReplicas": "1"});
    let spec = json!({"scaleTargetRef": {"name": "billing"}, "triggers": [{"type": "cron", "metadata": trigger}]});
    let scaled = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "billing"}, "spec": spec});
    plane.create("/apis/keda.sh/v1alpha1/namespaces/default/scaledobjects", &scaled).await;

    let query =
        json!({"query": "sum(queue)", "activationValue": 5, "target": {"type": "AverageValue", "averageValue": 10}});
    let spec = json!({"metrics": [{"type": "Prometheus", "prometheus": query}], "fallback": {"replicas": 2, "afterSeconds": 2}});
    let stored = plane.create(POD_SCALERS, &scaler_up_to_five("worker", spec)).await;
    assert_eq!(stored["spec"]["metrics"][0]["prometheus"]["activationValue"], 5);
    wait_for_pods(&plane, "worker", 2, |_| true).await;

    wait_until("the time has come", async || Timestamp::now() >= due).await;
    plane.patch(&format!("{DEPLOYMENTS}/billing"), &json!({"spec": {"replicas": 1}})).await;
    for (name, count) in [("desk", 3), ("reports", 2), ("billing", 1)] {
        let pods = wait_for_pods(&plane, name, count, |_| true).await;
        let is_early =
            |pod: &&Value| pod["metadata"]["creationTimestamp"].as_str().unwrap().parse::<Timestamp>().unwrap() < due;
        assert_eq!(pods.iter().filter(is_early).count(), usize::from(name == "desk"), "{name}");
    }
    assert!(plane.ever_pending().await.is_subset(&first));
    assert_eq!(plane.nodes().await.len(), 6);
    assert_eq!(condition(&plane.get(&format!("{POD_SCALERS}/worker")).await, "ScalingLimited")["reason"], "Fallback");
    let report = doctor(&plane, &["--service-account=default/nobody"]);
    assert!(has_problem(&report, "may not act on PodScalers") && report.contains("podScalers: true"), "{report}");
}
