//! Whether the cloud can be read and its groups used, and what a plan warns of.

use anyhow::Result;
use plimsoll_controller::{Api, find_other_autoscalers, other_autoscalers_by_group};
use plimsoll_engine::{Restraint, restraints};
use plimsoll_inventory::Inventory;
use plimsoll_model::{Listing, OpenGroups};
use plimsoll_planner::{PlanInput, plan};
use plimsoll_provider::Router;

use super::{Finding, open_groups};
use crate::clouds::Cloud;
use crate::flags::Options;
use crate::inputs::Inputs;
use crate::output::counted;

pub async fn check(api: &Api, config: &kube::Config, options: &Options) -> Vec<Finding> {
    let mut inputs = match Inputs::of_cluster(config.clone(), options, |_, _| {}).await {
        Ok(inputs) => inputs,
        Err(error) => {
            return vec![Finding::problem(error.to_string(), "run doctor as someone who may read the cluster")];
        }
    };
    let (open, mut launching) = (inputs.cluster.open_groups(), Vec::new());
    match list(api, config, options, &open).await {
        Ok(Some((router, listing))) => {
            launching = open_groups::check(&router, &open, &listing).await;
            inputs.listing = Some(listing);
        }
        Ok(None) => {}
        Err(error) => {
            return vec![Finding::problem(
                format!("{error:#}"),
                "give the provider what its page in docs/clouds lists",
            )];
        }
    }
    let (cluster, settings, now) = (&inputs.cluster, &options.settings, inputs.now);
    let inventory = inputs.inventory(settings);
    let mut findings = overview(&inventory, options.cloud);
    findings.extend(launching);

    let mut restraints = restraints(&inventory, now);
    // Without a listing, each of the cloud's groups would seem to have no template.
    restraints.retain(|restraint| options.cloud.is_some() || !is_unusable(restraint));
    findings.extend(restraints.iter().map(|restraint| {
        let finding = if is_unusable(restraint) { Finding::problem } else { Finding::warning };
        finding(format!("{}: {}", restraint.group, restraint.fact), &restraint.remedy)
    }));

    let mut warnings = plan(&PlanInput::one_off(cluster, &inventory, settings, now)).warnings;
    warnings.extend(inventory.warnings);
    warnings.sort();
    warnings.dedup();
    warnings.retain(|warning| !restraints.iter().any(|restraint| restraint.fact.ends_with(&warning.message)));
    findings.extend(warnings.iter().map(|it| Finding::remark(format!("{}: {}", it.object, it.message))));
    findings
}

/// Lists the groups as `run` would see them. A Cluster Autoscaler is left out, since it is a problem already and is
/// about to be stopped.
async fn list(
    api: &Api,
    config: &kube::Config,
    options: &Options,
    open: &OpenGroups,
) -> Result<Option<(Router, Listing)>> {
    let Some(cloud) = options.cloud else { return Ok(None) };
    let router = cloud.router(options, config).await?;
    let mut listing = router.list(open).await?;
    let mut others = find_other_autoscalers(api, &options.settings.general, &options.owner()).await.unwrap_or_default();
    others.retain(|other| other.is_plimsoll && !options.controller.dry_run);
    for (name, other) in other_autoscalers_by_group(&others, &listing) {
        if let Some(Ok(group)) = listing.get_mut(&name) {
            group.refusal = Some(other.to_string());
        }
    }
    Ok(Some((router, listing)))
}

fn is_unusable(restraint: &Restraint) -> bool {
    restraint.code == "GroupUnusable"
}

fn overview(inventory: &Inventory, cloud: Option<Cloud>) -> Vec<Finding> {
    let Some(cloud) = cloud else {
        return vec![Finding::warning(
            "the cloud was not checked",
            "pass --cloud-provider and the other flags of `run`",
        )];
    };
    let members = inventory.nodes.values().filter(|node| node.group.is_some()).count();
    let mut findings = vec![if inventory.groups.is_empty() {
        Finding::problem(
            "there is no node group",
            "create a NodeGroup, or check --node-group-auto-discovery and --nodes",
        )
    } else {
        let (groups, nodes) = (counted(inventory.groups.len(), "group"), counted(inventory.nodes.len(), "node"));
        Finding::ok(format!("{groups}, with {members} of the cluster's {nodes}"))
    }];
    #[cfg(feature = "clusterapi")]
    if cloud == Cloud::ClusterApi {
        return findings;
    }
    if !cloud.is_local() {
        findings.push(Finding::ok(
            "these cloud credentials can read; the rights to resize cannot be tried without resizing",
        ));
    }
    findings
}
