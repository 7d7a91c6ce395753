//! The cluster's version, and the APIs that it serves.

use anyhow::Result;
use plimsoll_controller::{Api, Discovery};
use plimsoll_model::autoscaling::ScalingKind;
use plimsoll_model::{Kind, KubernetesVersion};
use plimsoll_objects::{api_of, scaling_api, versions_of};

use super::Finding;
use crate::api::text_at;
use crate::flags::Options;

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
