//! Why a node stays.

use std::io::Write;

use anyhow::Result;
use plimsoll_inventory::Group;
use plimsoll_model::{
    KeepReason, Kind, Name, Node, ObjectKey, Pod, RemoveReason, Resources, Stage, format_amount, format_duration,
};
use plimsoll_planner::{Plan, Removal, eviction_blocker, plan};

use super::not_found;
use crate::output::{Out, Safe, counted, hourly, monthly};
use crate::plan::Evaluation;

pub fn explain(out: &mut Out, evaluation: &Evaluation, name: &Name) -> Result<()> {
    let cluster = &evaluation.inputs.cluster;
    if let Some(malformed) = cluster.malformed.get(&(Kind::Node, ObjectKey::cluster_scoped(name.clone()))) {
        return Ok(out.heading(format_args!("Node {name} cannot be read, so it stays: {}.", malformed.message))?);
    }
    let node =
        cluster.nodes.get(name).ok_or_else(|| not_found("node", name, cluster.nodes.keys().map(Name::as_str)))?;
    let group =
        evaluation.inventory.nodes.get(name).and_then(|member| evaluation.inventory.groups.get(member.group.as_ref()?));
    let Some(group) = group else {
        out.heading(format_args!("Node {name} is in no node group, so it is never removed."))?;
        let fix = "have the provider discover its group or, in files, label it plimsoll.dev/node-group";
        return Ok(writeln!(out, "To change that: {fix}.")?);
    };
    let pods: Vec<_> = cluster.pods.on_node(name).filter(|pod| !pod.is_finished()).collect();
    let plan = plan(&evaluation.input());
    let removal = plan.removals().find(|removal| removal.node == *name);
    let kept = plan.kept.iter().find(|kept| kept.node == *name).map(|kept| &kept.reason);

    if let Some(removal) = removal {
        out.heading(format_args!("Node {name} can go: {}.", removal.reason))?;
        writeln!(out, "{}", time_left(evaluation, node, group, removal))?;
    } else if let Some(reason) = kept {
        out.heading(format_args!("Node {name} stays ({}).", reason.code()))?;
        writeln!(out, "Why: {}.\nTo change that: {}.", Safe(reason), Safe(reason.remedy()))?;
    } else {
        out.heading(format_args!("Node {name} is already on its way out."))?;
    }
    let drift = evaluation.inventory.nodes.get(name).and_then(|status| status.drift);
    if let Some(drift) = drift.filter(|drift| removal.is_none_or(|own| own.reason != RemoveReason::Drifted(*drift))) {
        let hint = if group.settings.replace_drifted { "" } else { " plimsoll.dev/replace-drifted would replace it." };
        writeln!(out, "It has drifted: {drift}.{hint}")?;
    }
    describe(out, node, group, &pods)?;
    match removal {
        Some(_) => moves(out, &plan, &pods),
        None => other_blockers(out, evaluation, &pods, kept),
    }
}

fn time_left(evaluation: &Evaluation, node: &Node, group: &Group, removal: &Removal) -> String {
    let (settings, now) = (&group.settings, evaluation.inputs.now);
    let wait = settings.wait_before_removal(removal.reason);
    let timer = match node.marks.stage {
        Stage::Draining(since) => return format!("Its drain began {} ago.", format_duration(now.since(since))),
        Stage::Replacing(since) => {
            return format!("Its replacements were asked for {} ago.", format_duration(now.since(since)));
        }
        Stage::Unneeded(since) if now.since(since) < wait => {
            let waited = now.since(since);
            format!(
                "It has been unneeded for {}, and has {} left.",
                format_duration(waited),
                format_duration(wait - waited)
            )
        }
        Stage::Unneeded(_) => {
            "Its wait is over, so only a cooldown or its turn to be drained delays its removal.".into()
        }
        Stage::InUse | Stage::Abandoned => {
            format!("It goes once a running Plimsoll has seen it unneeded for {}.", format_duration(wait))
        }
    };
    match evaluation.shut_window(&group.name) {
        Some(window) => format!("{timer} No drain begins until {}.", Safe(window)),
        None => timer,
    }
}

fn describe(out: &mut Out, node: &Node, group: &Group, pods: &[&Pod]) -> Result<()> {
    let about = if group.price_is_estimate() { "about " } else { "" };
    let claim = group.claims.iter().find(|claim| claim.node.as_ref() == Some(&node.name));
    let price = claim.map_or(group.price(), |claim| claim.price);
    let (hour, month) = (hourly(price), monthly(price));
    writeln!(out, "\nIt is in group {} and costs {about}{hour} an hour, {month} a month.", Safe(&group.name))?;
    let mut requested = Resources::default();
    pods.iter().for_each(|pod| requested.add(&pod.spec.requests));
    let shares =
        requested.iter().filter(|(resource, _)| node.allocatable.get(resource) > 0).map(|(resource, amount)| {
            let share = 100.0 * amount as f64 / node.allocatable.get(resource) as f64;
            format!("{} {resource} ({share:.0}%)", format_amount(resource, amount))
        });
    let shares = shares.reduce(|all, next| format!("{all}, {next}")).unwrap_or("nothing".into());
    Ok(writeln!(out, "It has {}, requesting {}.", counted(pods.len(), "pod"), Safe(shares))?)
}

fn moves(out: &mut Out, plan: &Plan, pods: &[&Pod]) -> Result<()> {
    let own =
        plan.in_scheduling_order().into_iter().filter(|assignment| pods.iter().any(|pod| pod.key == assignment.pod));
    let rows: Vec<_> = own.map(|assignment| [assignment.pod.to_string(), assignment.node.to_string()]).collect();
    if !rows.is_empty() {
        writeln!(out)?;
        out.heading("Where its pods would fit")?;
        out.table(["POD", "NODE"], rows)?;
    }
    Ok(())
}

/// Lists the other pods that block the removal, so that they need not be found one at a time.
fn other_blockers(out: &mut Out, evaluation: &Evaluation, pods: &[&Pod], first: Option<&KeepReason>) -> Result<()> {
    let inputs = evaluation.inputs;
    let is_named = |pod: &Pod| matches!(first, Some(KeepReason::Pod { pod: named, .. }) if *named == pod.key);
    let blockers: Vec<_> = pods
        .iter()
        .filter(|pod| !is_named(pod))
        .filter_map(|pod| Some((&pod.key, eviction_blocker(&inputs.cluster, evaluation.settings, pod, inputs.now)?)))
        .collect();
    if !blockers.is_empty() {
        writeln!(out)?;
        out.heading("These pods would block its removal too")?;
    }
    for (pod, blocker) in blockers {
        writeln!(out, "  {} {}\n    To change that: {}", Safe(pod), Safe(&blocker), Safe(blocker.remedy()))?;
    }
    Ok(())
}
