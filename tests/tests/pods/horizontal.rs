use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use plimsoll_tests::{ControlPlane, PlaneOptions, Plimsoll, free_port, plimsoll_command, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test(flavor = "multi_thread")]
async fn nodes_come_before_an_hpas_pods_and_a_pod_scaler_sleeps_and_wakes() {
    let mut options = PlaneOptions::default();
    options.controllers.push("horizontal-pod-autoscaler-controller");
    options.controller_flags.push("--horizontal-pod-autoscaler-sync-period=2s".into());
    let plane = ControlPlane::start_with(options).await;
    install(&plane).await;
    plane.apply(&group("small", "4Gi", "0.1")).await;
    let queue = Arc::new(AtomicU32::new(25));
    let (mut prometheus, url) = start_prometheus(plane.dir(), &[export(queue.clone()).await]).await;
    let flags = ["--cloud-provider=fake", "--scan-interval=1s", "--horizontal-pod-autoscaler-sync-period=1s", &url];
    let mut plimsoll = Plimsoll::run(plane.kubeconfig(), &flags);

    rising_load_buys_nodes_before_any_pod_waits(&plane).await;
    pod_scaler_follows_a_query(&plane, &queue).await;
    a_pause_and_a_zero_set_by_hand_hold(&plane).await;
    a_query_reads_only_its_own_namespace(&plane).await;

    let mut explain = plimsoll_command();
    let output =
        explain.args(["explain", "podscaler/worker", &url, "--kubeconfig"]).arg(plane.kubeconfig()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("the value is 15,"), "{output:?}");
    an_invalid_spec_is_told_everywhere(&plane).await;

    prometheus.kill();
    let is_unsound =
        async || condition(&plane.get(&format!("{POD_SCALERS}/worker")).await, "MetricsSound")["status"] == "False";
    wait_until("the outage raises a condition", is_unsound).await;
    wait_until("and an Event", async || !plane.events("FailedGetPrometheusMetric").await.is_empty()).await;
    assert_eq!(plane.get(&format!("{DEPLOYMENTS}/worker")).await["spec"]["replicas"], 2);
    let series = r#"plimsoll_autoscaler_trouble{kind="PodScaler",namespace="default",name="worker",reason="FailedGetPrometheusMetric"}"#;
    wait_until("and a metric", async || plimsoll.metric(series).await == Some(1.0)).await;
    assert!(plimsoll.logs().lines().any(|line| line.contains("WARN") && line.contains("FailedGetPrometheusMetric")));
    let report = doctor(&plane, &[&url, "--hpa=own", "--vpa=apply"]);
    for about in ["cannot reach Prometheus", "the built-in controller", "the VPA's CRDs"] {
        assert!(has_problem(&report, about), "{about}: {report}");
    }

    plimsoll.kill();
    plane.patch(&format!("{POD_SCALERS}/worker"), &json!({"spec": {"minReplicas": 4}})).await;
    let dry = Plimsoll::run(plane.kubeconfig(), &[&flags[..], &["--dry-run"]].concat());
    let tells = async || dry.logs().contains("would scale default/Deployment/worker from 2 to 4");
    wait_until("a dry run says what it would do", tells).await;
    assert_eq!(plane.get(&format!("{DEPLOYMENTS}/worker")).await["spec"]["replicas"], 2);

    let owner = Plimsoll::run(plane.kubeconfig(), &[&flags[..], &["--hpa=own", "--leader-elect=false"]].concat());
    let mut load = 5;
    wait_until("--hpa=own gives way to the built-in controller", async || {
        // That controller writes a status only when the load changes.
        load = 11 - load;
        set_load(&plane, "web", &format!("cpu={load}")).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        owner.logs().contains("BuiltInControllerRuns")
    })
    .await;
}

async fn reports(plane: &ControlPlane, name: &str, kind: &str, reason: &str) -> Value {
    wait_for(&format!("{name} reports {reason}"), async || {
        let scaler = plane.get(&format!("{POD_SCALERS}/{name}")).await;
        Some(condition(&scaler, kind).clone()).filter(|condition| condition["reason"] == reason)
    })
    .await
}

async fn an_invalid_spec_is_told_everywhere(plane: &ControlPlane) {
    let schedules = json!([{"window": "Sat,Sun Europe/Berln", "minReplicas": 1}]);
    let spec = json!({"scaleTargetRef": reference("typo"), "maxReplicas": 2, "schedules": schedules});
    plane.create(POD_SCALERS, &pod_scaler("typo", spec)).await;
    reports(plane, "typo", "ScalingActive", "InvalidSpec").await;
    let report = doctor(plane, &[]);
    assert!(report.contains("PodScaler default/typo: InvalidSpec: "), "{report}");
    let mut explain = plimsoll_command();
    let output = explain.args(["explain", "podscaler/typo", "--kubeconfig"]).arg(plane.kubeconfig()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("its spec is invalid") && text.contains("window"), "{output:?}");
    plane.delete(&format!("{POD_SCALERS}/typo")).await;
}

/// It begins and ends with two workers.
async fn a_pause_and_a_zero_set_by_hand_hold(plane: &ControlPlane) {
    let worker = format!("{DEPLOYMENTS}/worker");
    reports(plane, "worker", "ScaledToZero", "NotScaledToZero").await;
    plane.patch(&worker, &json!({"spec": {"replicas": 0}})).await;
    reports(plane, "worker", "ScalingActive", "ScalingDisabled").await;
    assert_eq!(plane.get(&worker).await["spec"]["replicas"], 0);

    pause(plane, "all").await;
    let is_paused =
        async || plane.events("Paused").await.iter().any(|own| own["involvedObject"]["kind"] == "ConfigMap");
    wait_until("the pause is seen", is_paused).await;
    plane.patch(&worker, &json!({"spec": {"replicas": 1}})).await;
    reports(plane, "worker", "AbleToScale", "Paused").await;
    assert_eq!(plane.get(&worker).await["spec"]["replicas"], 1);
    pause(plane, "false").await;
    wait_for_pods(plane, "worker", 2, |_| true).await;
}

async fn a_query_reads_only_its_own_namespace(plane: &ControlPlane) {
    let ask = async |query: &str| {
        let source =
            json!({"query": query, "emptyIsZero": true, "target": {"type": "AverageValue", "averageValue": 10}});
        let metrics = json!([{"type": "Prometheus", "prometheus": source}]);
        plane.patch(&format!("{POD_SCALERS}/worker"), &json!({"spec": {"metrics": metrics}})).await;
    };
    // The second would be empty in this namespace, which must not pass for idle.
    for query in [r#"sum(queue_length{namespace="bank"})"#, "sum(payments)"] {
        ask(query).await;
        let refusal = reports(plane, "worker", "MetricsSound", "FailedGetPrometheusMetric").await;
        assert!(refusal["message"].as_str().unwrap().contains("--prometheus-trusted-namespaces"), "{refusal}");
        ask(r#"sum({__name__=~"queue_length|payments"})"#).await;
        reports(plane, "worker", "MetricsSound", "AllMetricsRead").await;
        assert_eq!(plane.get(&format!("{DEPLOYMENTS}/worker")).await["spec"]["replicas"], 2);
    }
}

/// Serves the queue's length to Prometheus, and returns the address.
async fn export(queue: Arc<AtomicU32>) -> String {
    let address = format!("127.0.0.1:{}", free_port());
    let listener = tokio::net::TcpListener::bind(&address).await.unwrap();
    let metrics = async move || {
        let others = "queue_length{namespace=\"bank\"} 900\npayments{namespace=\"bank\"} 900";
        format!("queue_length{{namespace=\"default\"}} {}\n{others}\n", queue.load(Ordering::Relaxed))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(metrics)).into_future());
    address
}

async fn rising_load_buys_nodes_before_any_pod_waits(plane: &ControlPlane) {
    plane.create(DEPLOYMENTS, &deployment("web", 2, json!({"requests": {"cpu": "450m"}}))).await;
    set_load(plane, "web", "cpu=450m").await;
    let first = names(&wait_for_pods(plane, "web", 2, |_| true).await);
    // The window holds the built-in controller back until the test lets it go, however slow the machine is.
    let policies = json!([{"type": "Pods", "value": 10, "periodSeconds": 15}]);
    let window = |seconds: u32| json!({"scaleUp": {"stabilizationWindowSeconds": seconds, "policies": policies}});
    let metrics = json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}]);
    let spec =
        json!({"scaleTargetRef": reference("web"), "maxReplicas": 10, "metrics": metrics, "behavior": window(3600)});
    plane.create(HPAS, &json!({"metadata": {"name": "web"}, "spec": spec})).await;
    let hpa = format!("{HPAS}/web");
    wait_until("the built-in controller reads the load", async || {
        condition(&plane.get(&hpa).await, "ScalingActive")["status"] == "True"
    })
    .await;
    assert_eq!(plane.nodes().await.len(), 1);

    set_load(plane, "web", "cpu=5").await;
    let is_usable = |node: &&Value| is_ready(node) && node["spec"]["taints"].as_array().is_none_or(Vec::is_empty);
    wait_until("there are nodes for ten pods", async || plane.nodes().await.iter().filter(is_usable).count() == 3)
        .await;
    assert_eq!(names(&plane.pods().await), first);

    plane.patch(&hpa, &json!({"spec": {"behavior": window(0)}})).await;
    wait_for_pods(plane, "web", 10, |_| true).await;
    assert!(plane.ever_pending().await.is_subset(&first));
    assert_eq!((plane.nodes().await.len(), condition(&plane.get(&hpa).await, "MetricsSound")), (3, &Value::Null));
}

async fn pod_scaler_follows_a_query(plane: &ControlPlane, queue: &AtomicU32) {
    plane.create(DEPLOYMENTS, &deployment("worker", 1, json!({"requests": {"cpu": "10m"}}))).await;
    let query = json!({"query": "sum(queue_length)", "activationValue": 5, "target": {"type": "AverageValue", "averageValue": 10}});
    let scaler = |name: &str| {
        let spec = json!({
            "scaleTargetRef": reference(name),
            "minReplicas": 0,
            "maxReplicas": 5,
            "metrics": [{"type": "Prometheus", "prometheus": query}],
            "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
        });
        pod_scaler(name, spec)
    };
    plane.create(POD_SCALERS, &scaler("worker")).await;
    plane.create(POD_SCALERS, &scaler("web")).await;
    reports(plane, "web", "ScalingActive", "TargetAlreadyScaled").await;

    let busy = wait_for_pods(plane, "worker", 3, |_| true).await[1]["metadata"]["name"].clone();
    let path = format!("/api/v1/namespaces/default/pods/{}", busy.as_str().unwrap());
    let mark =
        async |busy: &str| plane.patch(&path, &json!({"metadata": {"annotations": {"plimsoll.dev/busy": busy}}})).await;
    mark("true").await;
    // That is below the `activationValue`.
    queue.store(3, Ordering::Relaxed);
    wait_for_pods(plane, "worker", 1, |pod| pod["metadata"]["name"] == busy).await;
    reports(plane, "worker", "ScalingLimited", "BusyPods").await;
    mark("false").await;
    wait_for_pods(plane, "worker", 0, |_| true).await;
    reports(plane, "worker", "ScaledToZero", "ScaledToZero").await;

    queue.store(15, Ordering::Relaxed);
    wait_for_pods(plane, "worker", 2, |_| true).await;
    assert_eq!(plane.get(&format!("{DEPLOYMENTS}/web")).await["spec"]["replicas"], 10);
}
