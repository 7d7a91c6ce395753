//! Whether pod scaling can work: its sources, competing controllers, and what the running controller says of each autoscaler.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use plimsoll_controller::names::{POD_WEBHOOK, WEBHOOK_CONFIGURATION};
use plimsoll_controller::{Api, Collection, Discovery, probe_prometheus};
use plimsoll_model::autoscaling::{HpaMode, INVALID_SPEC, SCALING_DISABLED, ScalingKind, VpaMode, is_trouble};
use plimsoll_model::{Kind, ObjectKey};
use plimsoll_objects::{scaling_api, translate_scaling};
use serde_json::Value;

use super::Finding;
use super::cluster::serves_scaling;
use crate::api::{items_at, key_of, running_images, select, stop_command, text_at};
use crate::flags::Options;
use crate::output::and_more;

pub async fn check(api: &Api, discovery: &Discovery<'_>, options: &Options) -> Vec<Finding> {
    let settings = &options.settings.pods;
    // A missing right is a finding of its own.
    let list = async |kind| select(api, &Collection::of_scaling(kind, None), |_| true).await.unwrap_or_default();
    let (hpas, pod_scalers) = (list(ScalingKind::Hpa).await, list(ScalingKind::PodScaler).await);
    let mut findings = Vec::from_iter(prometheus(options, &pod_scalers).await);
    findings.extend(reported_problems(ScalingKind::PodScaler, &pod_scalers));
    if settings.hpa != HpaMode::Off {
        findings.extend(reported_problems(ScalingKind::Hpa, &hpas));
    }
    if settings.hpa == HpaMode::Own {
        findings.push(built_in_controller(&hpas));
    }
    if settings.vpa != VpaMode::Off {
        findings.push(vpa_crds(discovery).await);
        findings.extend(vpa_controllers(api).await);
        findings.extend(reported_problems(ScalingKind::Vpa, &list(ScalingKind::Vpa).await));
    }
    if settings.serves_webhook() {
        findings.extend(webhook(api).await);
    }
    findings
}

async fn prometheus(options: &Options, pod_scalers: &[Value]) -> Option<Finding> {
    let asks = |own: &&Value| items_at(own, "/spec/metrics").any(|metric| metric["type"] == "Prometheus");
    Some(match (probe_prometheus(&options.controller.pods).await, pod_scalers.iter().find(asks)) {
        (Some(Ok(())), _) => Finding::ok("Prometheus answers"),
        (Some(Err(error)), asking) => {
            let error = error.to_string();
            let fix = "check Prometheus and --prometheus-url. If only the cluster can reach it, run doctor there";
            if asking.is_some() { Finding::problem(error, fix) } else { Finding::warning(error, fix) }
        }
        (None, asking) => Finding::problem(
            format!("PodScaler {} has a query, and there is no Prometheus to ask", key_of(asking?)),
            "set --prometheus-url",
        ),
    })
}

/// Returns one finding for each reason that the statuses give. Specs are judged here, since no Plimsoll may be running.
fn reported_problems(kind: ScalingKind, autoscalers: &[Value]) -> Vec<Finding> {
    let mut by_reason = BTreeMap::<_, BTreeMap<_, _>>::new();
    for autoscaler in autoscalers {
        for condition in items_at(autoscaler, "/status/conditions") {
            let [type_, reason, message] = ["/type", "/reason", "/message"].map(|field| text_at(condition, field));
            let is_at_zero = kind == ScalingKind::PodScaler && reason == SCALING_DISABLED;
            if is_at_zero || is_trouble(type_, condition["status"] == "True", reason) {
                by_reason.entry(reason).or_default().insert(key_of(autoscaler), message.to_owned());
            }
        }
        if let (_, Err(error)) = translate_scaling(kind, &autoscaler.to_string()) {
            by_reason.entry(INVALID_SPEC).or_default().insert(key_of(autoscaler), error.to_string());
        }
    }
    let finding = |(reason, all): (&str, BTreeMap<_, _>)| {
        let (key, message): (&ObjectKey, _) = all.first_key_value()?;
        Some(Finding::warning(
            format!("{} {}: {reason}: {message}", kind.as_str(), and_more(key, all.len())),
            format!("kubectl -n {} describe {}/{}", key.namespace, scaling_api(kind).plural, key.name),
        ))
    };
    by_reason.into_iter().filter_map(finding).collect()
}

/// Nothing in the API says which controllers run, so this goes by who last wrote an HPA's status.
fn built_in_controller(hpas: &[Value]) -> Finding {
    let fix =
        "give kube-controller-manager --controllers=*,-horizontal-pod-autoscaler-controller, or use --hpa=observe";
    let writes = hpas.iter().flat_map(|hpa| items_at(hpa, "/metadata/managedFields").map(move |write| (hpa, write)));
    let of_statuses = writes.filter(|(_, write)| write["subresource"] == "status");
    let is_built_in = |write: &Value| write["manager"] == "kube-controller-manager";
    match of_statuses.max_by_key(|(_, write)| (text_at(write, "/time"), is_built_in(write))) {
        Some((hpa, write)) if is_built_in(write) => Finding::problem(
            format!(
                "--hpa=own would fight the built-in controller, which wrote the status of HPA {} at {}",
                key_of(hpa),
                text_at(write, "/time")
            ),
            fix,
        ),
        Some(_) => Finding::ok("the built-in controller does not write HPAs' statuses"),
        None => Finding::warning(
            "--hpa=own needs the built-in controller off. It is on by default, and no HPA's status shows otherwise",
            fix,
        ),
    }
}

async fn vpa_crds(discovery: &Discovery<'_>) -> Finding {
    let mut missing = Vec::new();
    for kind in [ScalingKind::Vpa, ScalingKind::Checkpoint] {
        missing.extend((!serves_scaling(discovery, kind).await).then_some(kind.as_str()));
    }
    if missing.is_empty() {
        return Finding::ok("the VPA's CRDs are installed");
    }
    Finding::problem(
        format!("--vpa needs the VPA's CRDs, and the cluster has none for {}", missing.join(" or ")),
        "install the CRDs of the vertical-pod-autoscaler project, without its controllers",
    )
}

async fn vpa_controllers(api: &Api) -> Vec<Finding> {
    let is_vpa_controller = |deployment: &Value| {
        let programs = ["vpa-recommender", "vpa-updater", "vpa-admission-controller"];
        running_images(deployment).any(|image| programs.iter().any(|own| image.contains(own)))
    };
    let finding = |deployment: &Value| {
        let key = key_of(deployment);
        Finding::warning(
            format!("Deployment {key} runs one of the VPA's own controllers, which may act on the same VPAs"),
            stop_command(&key),
        )
    };
    select(api, &Collection::of(Kind::Deployment, None), is_vpa_controller)
        .await
        .unwrap_or_default()
        .iter()
        .map(finding)
        .collect()
}

/// The leader has pods sent to the webhook only while its probe gets through.
async fn webhook(api: &Api) -> Option<Finding> {
    let configuration = api
        .find(&Collection::typed::<MutatingWebhookConfiguration>(None).object(WEBHOOK_CONFIGURATION))
        .await
        .ok()??;
    Some(if items_at(&configuration, "/webhooks").any(|own| own["name"] == POD_WEBHOOK) {
        Finding::ok("the API server sends new pods to the webhook")
    } else {
        Finding::problem(
            "the API server does not reach the webhook, so new pods are neither sized nor pinned to on-demand nodes",
            "let the control plane in to the webhook's port, or choose a port that the firewall admits",
        )
    })
}
