//! The cluster's version, its APIs, and who else scales it.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use plimsoll_controller::{Api, Collection, Discovery, Failure, find_other_autoscalers};
use plimsoll_model::autoscaling::ScalingKind;
use plimsoll_model::{Kind, KubernetesVersion, Time};
use plimsoll_objects::{api_of, scaling_api, versions_of};
use serde_json::Value;

use super::Finding;
use crate::api::{items_at, key_of, select, text_at};
use crate::flags::Options;
use crate::inputs::present;

/// These are minor versions of Kubernetes 1.
const OLDEST: u32 = 30;
const MODELLED: u32 = 37;

/// Fails if the API server cannot be reached at all.
pub async fn version(api: &Api) -> Result<Finding> {
    let reply = api.find_url("/version").await.map_err(|failure| api.explain(failure))?.unwrap_or_default();
    Ok(judge_version(text_at(&reply, "/gitVersion")))
}

fn judge_version(version: &str) -> Finding {
    match version.parse().ok().map(|KubernetesVersion(minor)| minor) {
        Some(OLDEST..=MODELLED) => Finding::ok(format!("version {version}")),
        Some(..OLDEST) => {
            Finding::problem(format!("version {version} is too old"), format!("upgrade to 1.{OLDEST} or later"))
        }
        _ => Finding::warning(
            format!("version {version} may schedule by rules that 1.{MODELLED}, the newest modelled, lacks"),
            "run with --dry-run first, and upgrade Plimsoll when you can",
        ),
    }
}

const OWN_API: &str = "/apis/plimsoll.dev/v1alpha1";

/// Whether the server has any version of the kind.
async fn serves_kind(discovery: &Discovery<'_>, kind: Kind) -> bool {
    for version in versions_of(kind) {
        if discovery.serves(api_of(kind).group, version, kind.as_str()).await {
            return true;
        }
    }
    false
}

pub async fn serves_scaling(discovery: &Discovery<'_>, kind: ScalingKind) -> bool {
    let api = scaling_api(kind);
    discovery.serves(api.group, api.version, kind.as_str()).await
}

/// Returns the kinds of which the server has no version.
pub async fn unserved_kinds(discovery: &Discovery<'_>) -> Vec<Kind> {
    let mut unserved = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|kind| api_of(*kind).group.contains('.') && *kind != Kind::NodeGroup) {
        if !serves_kind(discovery, kind).await {
            unserved.push(kind);
        }
    }
    unserved
}

/// Whether the CRDs are of a release that has open groups.
pub async fn has_open_groups(discovery: &Discovery<'_>) -> bool {
    serves_kind(discovery, Kind::Commitment).await
}

pub async fn apis(api: &Api, discovery: &Discovery<'_>, options: &Options) -> Vec<Finding> {
    let serves = async |path| matches!(api.find_url(path).await, Ok(Some(_)));
    let install = "plimsoll crds | kubectl apply -f -";
    let crds = match options.cloud {
        _ if has_open_groups(discovery).await => Finding::ok("Plimsoll's CRDs are installed"),
        _ if serves(OWN_API).await => {
            Finding::warning("the CRDs are an earlier release's, and lack open groups and commitments", install)
        }
        Some(cloud) if cloud.is_local() => {
            Finding::problem("the CRDs are missing, and this provider needs NodeGroups", install)
        }
        _ => Finding::warning("the CRDs are missing, so groups are set by tags and flags alone", install),
    };
    let metrics = if serves("/apis/metrics.k8s.io/v1beta1").await {
        Finding::ok("metrics.k8s.io is served")
    } else {
        Finding::warning(
            "metrics.k8s.io is not served: nodes are scaled, but no pod by CPU or memory",
            "install metrics-server",
        )
    };
    vec![crds, metrics]
}

/// Who holds the Lease, unless it has run out.
pub async fn lease_holder(api: &Api, options: &Options) -> Result<Option<String>, Failure> {
    let lease = api.find(&options.lease().1).await?.unwrap_or_default();
    Ok(holder_of(&lease).map(str::to_owned))
}

pub fn holder_of(lease: &Value) -> Option<&str> {
    let term = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0));
    let is_live = text_at(lease, "/spec/renewTime").parse().is_ok_and(|renewed: Time| present() < renewed + term);
    Some(text_at(lease, "/spec/holderIdentity")).filter(|holder| is_live && !holder.is_empty())
}

pub async fn other_autoscalers(api: &Api, options: &Options) -> Vec<Finding> {
    let (mut findings, owner) = (Vec::new(), options.owner());
    match find_other_autoscalers(api, &options.settings.general, &owner).await {
        Ok(others) => findings.extend(others.iter().map(|other| {
            let who =
                if other.is_plimsoll { "another Plimsoll" } else { "a Cluster Autoscaler, your own or a managed one," };
            let fact = format!("{who} is writing ConfigMap {}", other.config_map);
            let fix = "stop it, or take from it the groups that this one should scale, or use --dry-run";
            match (options.controller.dry_run, other.is_plimsoll) {
                (true, _) => Finding::ok(format!("{fact}; a dry run can run beside it")),
                // Each group that both want is a problem of its own.
                (false, true) => Finding::warning(fact, fix),
                (false, false) => Finding::problem(fact, fix),
            }
        })),
        Err(error) => findings.push(Finding::unchecked("ConfigMaps and NodeGroups", error)),
    }
    // An autoscaler on standby writes nothing but its Lease. The chart does not grant the right to list those.
    let is_namesake = |lease: &Value| {
        let key = key_of(lease);
        key.name == *options.election.name && key.to_string() != owner.lease && holder_of(lease).is_some()
    };
    if findings.is_empty() && !options.controller.dry_run {
        let leases = select(api, &Collection::typed::<Lease>(None), is_namesake).await.unwrap_or_default();
        findings.extend(leases.iter().map(|lease| {
            let fact = format!("another Plimsoll or Cluster Autoscaler holds Lease {}", key_of(lease));
            Finding::warning(fact, "stop it, unless it has groups of its own")
        }));
    }
    match select(api, &Collection::of(Kind::Deployment, None), |found| other_autoscaler_in(found, options).is_some())
        .await
    {
        Ok(found) => findings.extend(found.iter().filter_map(|deployment| other_autoscaler_in(deployment, options))),
        Err(failure) => findings.push(Finding::unchecked("Deployments", failure)),
    }
    if findings.is_empty() {
        findings.push(Finding::ok("none was found"));
    }
    if let Ok(Some(holder)) = lease_holder(api, options).await {
        findings.push(Finding::ok(format!("{holder} holds the Lease; another replica would stand by")));
    }
    findings
}

fn other_autoscaler_in(deployment: &Value, options: &Options) -> Option<Finding> {
    let runs = |program| {
        let mut images = items_at(deployment, "/spec/template/spec/containers").map(|it| text_at(it, "/image"));
        deployment["spec"]["replicas"] != 0
            && images.any(|image| image.contains(program) && !image.contains("plimsoll"))
    };
    let key = key_of(deployment);
    let fact = |name| format!("Deployment {key} runs {name}");
    let stop = format!("kubectl -n {} scale deployment/{} --replicas=0", key.namespace, key.name);
    if options.controller.dry_run {
        None
    } else if runs("cluster-autoscaler") {
        Some(Finding::warning(fact("Cluster Autoscaler"), stop))
    } else if runs("karpenter") {
        Some(Finding::warning(
            fact("Karpenter, which buys for the same pending pods"),
            format!("keep their pods apart by taints, or {stop}"),
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::super::Severity;
    use super::*;

    #[test]
    fn versions_are_judged_in_the_spellings_of_managed_services() {
        let cases = [
            ("v1.34.3", Severity::Ok),
            ("v1.30.4-eks-a737599", Severity::Ok),
            ("v1.29.8-gke.1211000", Severity::Problem),
            ("v1.37.0-rc.1", Severity::Ok),
            ("v1.38.0", Severity::Warning),
            ("", Severity::Warning),
        ];
        for (version, severity) in cases {
            assert!(judge_version(version).severity == severity, "{version}");
        }
    }
}
