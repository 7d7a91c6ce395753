//! Plimsoll and kube-controller-manager each take the same situations, through the same metrics double.
//! An observed HPA must be predicted to get the same count. An owned one must get the same first status, where its
//! pods are regular.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum_server::tls_rustls::RustlsConfig;
use futures::{AsyncBufReadExt, StreamExt, stream};
use http::{StatusCode, Uri};
use plimsoll_model::Time;
use plimsoll_tests::{ControlPlane, Plimsoll, Process, free_port, plimsoll_command, wait_for};
use serde_json::{Value, json};

use crate::cluster::{DEPLOYMENTS, HPAS, PODS, condition, milli};
use crate::situations::{CPU_INITIALIZATION, Situation, situation};

const SITUATIONS: u64 = 240;
const APIS: [(&str, &str, &str); 3] = [
    ("metrics.k8s.io", "v1beta1", "PodMetricsList"),
    ("custom.metrics.k8s.io", "v1beta2", "MetricValueList"),
    ("external.metrics.k8s.io", "v1beta1", "ExternalMetricValueList"),
];
/// Both take these. With the usual window, neither would shrink anything at first sight.
const FLAGS: [&str; 3] = [
    CPU_INITIALIZATION,
    "--horizontal-pod-autoscaler-downscale-stabilization=0s",
    "--horizontal-pod-autoscaler-sync-period=5s",
];

#[tokio::test(flavor = "multi_thread")]
async fn plimsoll_agrees_with_kube_controller_manager() {
    let plane = ControlPlane::api_server_alone().await;
    plane.install_crds().await;
    let now = Time::from_seconds(jiff::Timestamp::now().as_second());
    let situations = Arc::new(Vec::from_iter((0..SITUATIONS).map(|seed| situation(seed, now))));
    let paths = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.selector"});
    plane.define("Widget", "example.com", json!({"scale": paths})).await;
    serve_metrics(&plane, situations.clone()).await;
    stream::iter(situations.iter()).for_each_concurrent(8, |own| create(&plane, own)).await;

    let (flags, mut plan) = ([&FLAGS[..], &["--cloud-provider=fake", "--max-metric-age=1h"]].concat(), Value::Null);
    let plan_then_own = || {
        let mut command = plimsoll_command();
        let output = command.args(["plan", "-o", "json"]).args(&flags).arg("--kubeconfig").arg(plane.kubeconfig());
        plan = serde_json::from_slice(&tokio::task::block_in_place(|| output.output()).unwrap().stdout).unwrap();
        Plimsoll::run(plane.kubeconfig(), &[&flags[..], &["--hpa=own"]].concat())
    };
    let ours = first_statuses(&plane, &situations, plan_then_own).await;
    let mut manager = Command::new("kube-controller-manager");
    manager
        .args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"])
        .args(FLAGS);
    manager.args(["--controllers=horizontal-pod-autoscaler-controller", "--kubeconfig"]).arg(plane.kubeconfig());
    let theirs = first_statuses(&plane, &situations, || Process::spawn(&mut manager)).await;

    let differing = situations.iter().filter(|own| own.is_regular() && ours[&own.name] != theirs[&own.name]);
    let report =
        |own: &Situation| format!("{}\n  ours:   {}\n  theirs: {}\n", own.hpa, ours[&own.name], theirs[&own.name]);
    let reports: Vec<_> = differing.map(report).collect();
    assert!(reports.is_empty(), "{} situations differ:\n{}", reports.len(), reports.concat());

    let is_mispredicted = |own: &&Situation| {
        let target = format!("default/{}/{}", own.target["kind"].as_str().unwrap(), own.name);
        let row = plan["replicas"].as_array().unwrap().iter().find(|row| row["target"] == target).unwrap();
        let count = Some(&theirs[&own.name]["rescaledTo"]).filter(|count| !count.is_null());
        row["desired"] != *count.unwrap_or(&own.target["spec"]["replicas"])
    };
    let planned = || situations.iter().filter(|own| own.can_be_planned());
    assert_eq!(Vec::from_iter(planned().filter(is_mispredicted).map(report)), [""; 0]);
    let (regular, planned) = (situations.iter().filter(|own| own.is_regular()).count(), planned().count());
    eprintln!("{regular} statuses and {planned} predicted counts were compared");
    assert!(regular >= 40 && planned >= 120, "too few were compared");

    let reasons: BTreeSet<_> =
        theirs.values().flat_map(|own| own["reasons"].as_array().unwrap()).filter_map(Value::as_str).collect();
    let rescales = theirs.values().filter(|own| !own["rescaledTo"].is_null()).count();
    assert!(reasons.len() >= 15 && rescales >= 60, "the situations are too alike: {rescales} rescales, {reasons:?}");
}

fn targets_of(situation: &Situation) -> &'static str {
    if situation.target["kind"] == "Widget" { "/apis/example.com/v1/namespaces/default/widgets" } else { DEPLOYMENTS }
}

async fn create(plane: &ControlPlane, situation: &Situation) {
    plane.create(targets_of(situation), &situation.target).await;
    if targets_of(situation) == DEPLOYMENTS {
        plane
            .patch(&format!("{DEPLOYMENTS}/{}/status", situation.name), &json!({"status": situation.target["status"]}))
            .await;
    }
    for pod in &situation.pods {
        let path = format!("{PODS}/{}", pod["metadata"]["name"].as_str().unwrap());
        plane.create(PODS, pod).await;
        plane.patch(&format!("{path}/status"), &json!({"status": pod["status"]})).await;
        if !pod["metadata"]["finalizers"].is_null() {
            plane.delete(&path).await;
        }
    }
}

/// Sets every situation up afresh, and runs a controller until it has reported on each.
async fn first_statuses<T>(
    plane: &ControlPlane,
    situations: &[Situation],
    start: impl FnOnce() -> T,
) -> BTreeMap<String, Value> {
    plane.delete(HPAS).await;
    let reset = async |own: &Situation| {
        plane
            .patch(
                &format!("{}/{}", targets_of(own), own.name),
                &json!({"spec": {"replicas": own.target["spec"]["replicas"]}}),
            )
            .await;
        plane.create(HPAS, &own.hpa).await;
    };
    stream::iter(situations).for_each_concurrent(8, reset).await;
    let request = http::Request::get(format!("{HPAS}?watch=true")).body(Vec::new()).unwrap();
    let mut lines = std::pin::pin!(plane.client().request_stream(request).await.unwrap().lines());
    let (_controller, mut firsts) = (start(), BTreeMap::new());
    let gather = async {
        while firsts.len() < situations.len() {
            let event: Value = lines.next().await.unwrap().unwrap().parse().unwrap();
            let hpa = &event["object"];
            if hpa["status"]["conditions"].is_array() {
                firsts.entry(hpa["metadata"]["name"].as_str().unwrap().to_owned()).or_insert_with(|| gist(hpa));
            }
        }
    };
    tokio::time::timeout(Duration::from_mins(3), gather).await.unwrap();
    firsts
}

/// The new count, the reasons of the three standard conditions, and each metric's value.
fn gist(hpa: &Value) -> Value {
    let reasons = ["AbleToScale", "ScalingActive", "ScalingLimited"].map(|kind| &condition(hpa, kind)["reason"]);
    let value = |metric: &Value| {
        let current = &metric.as_object()?.values().find(|field| field.is_object())?["current"];
        current["averageUtilization"].as_i64().or(milli(&current["averageValue"])).or(milli(&current["value"]))
    };
    let metrics = hpa["status"]["currentMetrics"].as_array().filter(|_| *reasons[1] == "ValidMetricFound");
    let count = (*reasons[0] == "SucceededRescale").then(|| &hpa["status"]["desiredReplicas"]);
    json!({"rescaledTo": count, "reasons": reasons, "values": metrics.map(|all| Vec::from_iter(all.iter().map(value)))})
}

fn answer(situations: &[Situation], uri: &Uri) -> Option<Value> {
    let path = uri.path().replace("%2A", "*");
    let (group, version, kind) = APIS.into_iter().find(|(group, ..)| path.starts_with(&format!("/apis/{group}/")))?;
    let api_version = format!("{group}/{version}");
    if path == format!("/apis/{api_version}") {
        return Some(
            json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": []}),
        );
    }
    let items: Vec<_> = if kind == "PodMetricsList" {
        let selected = uri.query().and_then(|query| query.strip_prefix("labelSelector=app%3D"));
        situations
            .iter()
            .filter(|own| selected.is_none_or(|name| name == own.name))
            .flat_map(|own| &own.usage)
            .collect()
    } else {
        situations.iter().flat_map(|own| &own.series).find(|(own, _)| *own == path)?.1.iter().collect()
    };
    Some(json!({"kind": kind, "apiVersion": api_version, "metadata": {}, "items": items}))
}

async fn serve_metrics(plane: &ControlPlane, situations: Arc<Vec<Situation>>) {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let tls =
        RustlsConfig::from_pem(identity.cert.pem().into(), identity.signing_key.serialize_pem().into()).await.unwrap();
    let routes = axum::Router::new()
        .fallback(async move |uri: Uri| answer(&situations, &uri).map(Json).ok_or(StatusCode::NOT_FOUND));
    let port = free_port();
    tokio::spawn(
        axum_server::bind_rustls(SocketAddr::from(([127, 0, 0, 1], port)), tls).serve(routes.into_make_service()),
    );

    let service =
        json!({"metadata": {"name": "metrics"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    plane.create("/api/v1/namespaces/default/services", &service).await;
    for (group, version, _) in APIS {
        let spec = json!({
            "group": group,
            "version": version,
            "service": {"namespace": "default", "name": "metrics", "port": port},
            "insecureSkipTLSVerify": true,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        });
        let registration = json!({"metadata": {"name": format!("{version}.{group}")}, "spec": spec});
        plane.create("/apis/apiregistration.k8s.io/v1/apiservices", &registration).await;
        wait_for("the double is reached", async || plane.try_get(&format!("/apis/{group}/{version}")).await).await;
    }
}
