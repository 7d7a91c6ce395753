//! The findings as manifests for Git: patches that set the requests once, or PodScalers that keep them right.

use std::io::{self, Write};

use plimsoll_model::autoscaling::{ScalingKind, Target};
use plimsoll_objects::{scaling_api, sizes_patch, yaml_document};
use plimsoll_pod_scaler::advice::{Advice, ContainerAdvice};
use serde_json::{Value, json};

use super::{Findings, words};
use crate::output::{Out, Safe};

/// Manifests are in the order of their names and hold no date, so that the next run makes a small diff.
pub fn write(out: &mut Out, findings: &Findings, manifest: fn(&Advice, &str) -> Value) -> io::Result<()> {
    writeln!(out, "# {}", Safe(findings.headline()))?;
    let mut changing: Vec<_> = findings.advice.iter().filter(|own| own.changes()).collect();
    changing.sort_by_key(|own| (&own.target.key, &own.target.kind));
    for advice in changing {
        let (state, risk) = (words::state(advice.state), words::risk(advice.risk()));
        let about = [format!("{}: {state}, risk {risk}", advice.target)].into_iter().chain(words::remarks(advice));
        let comment: String = about.map(|line| format!("# {}\n", Safe(line))).collect();
        match patchable_version(advice) {
            Some(version) => {
                write!(out, "{}", yaml_document(&manifest(advice, version)).replacen('\n', &format!("\n{comment}"), 1))?
            }
            None => writeln!(out, "{comment}# It is left out, because a custom controller writes its pods' requests.")?,
        }
    }
    Ok(())
}

/// The workload's API version, unless a custom controller writes its pods' requests.
pub fn patchable_version(advice: &Advice) -> Option<&'static str> {
    api_version(&advice.target).filter(|_| advice.managed_by.is_none())
}

fn api_version(target: &Target) -> Option<&'static str> {
    match (target.group.as_str(), target.kind.as_str()) {
        ("apps", _) => Some("apps/v1"),
        ("batch", _) => Some("batch/v1"),
        ("", "ReplicationController") => Some("v1"),
        _ => None,
    }
}

/// It serves as a strategic merge patch, and for a server-side apply.
pub fn patch(advice: &Advice, api_version: &str) -> Value {
    let (Target { kind, key, .. }, spec) =
        (&advice.target, json!({"template": {"spec": sizes_patch(&advice.changed_amounts())}}));
    json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"namespace": key.namespace, "name": key.name},
        "spec": if kind == "CronJob" { json!({"jobTemplate": {"spec": spec}}) } else { spec },
    })
}

/// As in a patch, limits stay unless they must grow, and injected containers are left alone.
pub fn pod_scaler(advice: &Advice, api_version: &str) -> Value {
    let policy = |own: &ContainerAdvice| {
        let limits_grow = advice.pod.iter().chain([own]).any(|own| own.new_limits().next().is_some());
        let values = if limits_grow { "RequestsAndLimits" } else { "RequestsOnly" };
        json!({"containerName": own.after.name, "controlledValues": values})
    };
    let others = json!({"containerName": "*", "mode": "Off"});
    let policies: Value = advice.containers.iter().map(policy).chain([others]).collect();
    let Target { kind, key, .. } = &advice.target;
    // A PodScaler that sets the count may have the workload's own name.
    let name = format!("{}-{}-size", key.name, kind.to_lowercase());
    json!({
        "apiVersion": scaling_api(ScalingKind::PodScaler).api_version(),
        "kind": ScalingKind::PodScaler.as_str(),
        "metadata": {"namespace": key.namespace, "name": name},
        "spec": {
            "scaleTargetRef": {"apiVersion": api_version, "kind": kind, "name": key.name},
            "vertical": {"resourcePolicy": {"containerPolicies": policies}},
        },
    })
}
