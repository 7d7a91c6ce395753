//! Who else scales the cluster's nodes.

use k8s_openapi::api::coordination::v1::Lease;
use plimsoll_controller::{Api, Collection, find_other_autoscalers};
use plimsoll_model::Kind;
use serde_json::Value;

use super::Finding;
use crate::api::{key_of, running_images, select, stop_command};
use crate::flags::Options;
use crate::lease::{holder_of, lease_holder};

pub async fn check(api: &Api, options: &Options) -> Vec<Finding> {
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
    let runs = |program| running_images(deployment).any(|image| image.contains(program) && !image.contains("plimsoll"));
    let key = key_of(deployment);
    let fact = |name| format!("Deployment {key} runs {name}");
    let stop = stop_command(&key);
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
