//! Whether Karpenter has stopped, and will stay so.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::Lease;
use plimsoll_controller::{Api, Collection};
use plimsoll_model::Kind;
use serde_json::Value;

use crate::api::{items_at, key_of, select, stop_command, text_at};
use crate::lease::holder_of;

const LEASE: &str = "karpenter-leader-election";

/// Fails while Karpenter leads, or while a Deployment would start it.
pub async fn expect_no_leader(api: &Api) -> Result<()> {
    let would_run = |it: &Value| it["spec"]["replicas"] != 0 && is_karpenter(&it["spec"]["template"]);
    let deployments = select(api, &Collection::of(Kind::Deployment, None), would_run).await;
    if let Some(key) = deployments.context("cannot check whether Karpenter is deployed")?.first().map(key_of) {
        bail!("Deployment {key} runs Karpenter; suspend whatever syncs it, then: {}", stop_command(&key));
    }
    let leases = Collection::typed::<Lease>(None).with_fields(format!("metadata.name={LEASE}"));
    let leases = select(api, &leases, |_| true).await.context("cannot check Karpenter's Lease")?;
    if let Some((key, holder)) = leases.iter().find_map(|lease| Some((key_of(lease), holder_of(lease)?))) {
        bail!("Karpenter still holds Lease {key}, as {holder:?}; stop it, and wait for the Lease to run out");
    }
    Ok(())
}

/// Also fails while it has a pod, since one on standby holds no Lease. That takes a list of every pod.
pub async fn expect_stopped(api: &Api) -> Result<()> {
    expect_no_leader(api).await?;
    let may_run = |pod: &Value| is_karpenter(pod) && !["Succeeded", "Failed"].contains(&text_at(pod, "/status/phase"));
    let pods = select(api, &Collection::of(Kind::Pod, None), may_run).await;
    if let Some(key) = pods.context("cannot check Karpenter's pods")?.first().map(key_of) {
        bail!("Pod {key} runs Karpenter, and could take the lead; wait until it is gone");
    }
    Ok(())
}

/// `pod` is a pod or a template of one. Dashboards and exporters that are named after Karpenter do not count.
fn is_karpenter(pod: &Value) -> bool {
    let mut images = items_at(pod, "/spec/containers").map(|container| text_at(container, "/image"));
    pod["metadata"]["labels"]["app.kubernetes.io/name"] == "karpenter"
        || images.any(|image| image.contains("karpenter/controller") || is_named_karpenter(image))
}

fn is_named_karpenter(image: &str) -> bool {
    let name = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next()).unwrap_or_default();
    ["karpenter", "karpenter-controller"].contains(&name) || name.starts_with("karpenter-provider-")
}
