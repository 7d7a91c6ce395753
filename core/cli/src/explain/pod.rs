//! Why a pod waits.

use std::io::Write;

use anyhow::Result;
use plimsoll_model::{Kind, Name, ObjectKey, Placement, Pod, PodClaim};
use plimsoll_planner::{Plan, eviction_blocker, explain_pod, plan};

use super::{check_namesakes, not_found};
use crate::output::{Out, Safe, hourly};
use crate::plan::Evaluation;

pub fn explain(out: &mut Out, evaluation: &Evaluation, key: &ObjectKey) -> Result<()> {
    let cluster = &evaluation.inputs.cluster;
    if let Some(malformed) = cluster.malformed.get(&(Kind::Pod, key.clone())) {
        return Ok(out.heading(format_args!("Pod {key} cannot be read, so it buys no node: {}.", malformed.message))?);
    }
    let Some(pod) = cluster.pods.get(key) else {
        check_namesakes("pod", key, cluster.pods.keys())?;
        let neighbours = cluster.pods.keys().filter(|other| other.namespace == key.namespace);
        return Err(not_found(
            &format!("pod in {} named", Safe(&key.namespace)),
            &key.name,
            neighbours.map(|key| &*key.name),
        ));
    };
    let state = match &pod.placement {
        _ if pod.is_finished() => "has finished, and needs no node".into(),
        _ if pod.deleting.is_some() => "is being deleted, and needs no node".into(),
        Placement::Bound(node) => return running(out, evaluation, pod, node),
        Placement::Gated => "has a scheduling gate, and buys no node until that is lifted".into(),
        Placement::Nominated(node) if cluster.nodes.contains_key(node) => {
            format!("buys no node: the scheduler is making room for it on {node}")
        }
        _ if pod.is_node_local() => "belongs to one node, and buys no other".into(),
        _ => return pending(out, evaluation, pod),
    };
    Ok(out.heading(format_args!("Pod {key} {state}."))?)
}

fn running(out: &mut Out, evaluation: &Evaluation, pod: &Pod, node: &str) -> Result<()> {
    out.heading(format_args!("Pod {} is not waiting: it is on node {node}.", pod.key))?;
    let inputs = evaluation.inputs;
    if let Some(blocker) = eviction_blocker(&inputs.cluster, evaluation.settings, pod, inputs.now) {
        writeln!(out, "It holds that node, because it {}.", Safe(&blocker))?;
        writeln!(out, "To change that: {}.", Safe(blocker.remedy()))?;
    }
    Ok(writeln!(out, "`plimsoll explain node/{}` tells whether the node could go.", Safe(node))?)
}

fn pending(out: &mut Out, evaluation: &Evaluation, pod: &Pod) -> Result<()> {
    let input = evaluation.input();
    verdict(out, &plan(&input), &pod.key)?;
    let requests = &pod.spec.requests;
    if requests.is_empty() {
        writeln!(out, "It requests nothing.")?;
    } else {
        writeln!(out, "It requests {}.", Safe(requests))?;
    }
    for claim in &pod.spec.claims {
        match claim {
            PodClaim::Named(name) => writeln!(out, "It uses the ResourceClaim {}.", Safe(name))?,
            PodClaim::Templated { entry, template } => {
                writeln!(out, "Its claim {} is made from the ResourceClaimTemplate {}.", Safe(entry), Safe(template))?;
            }
        }
    }

    let mut verdicts = explain_pod(&input, pod);
    // An open group that refuses has no one price.
    let price = |name: &Name| {
        let is_open = evaluation.inventory.groups.get(name).is_some_and(|group| group.is_open());
        evaluation.inventory.offering(name).filter(|_| !is_open).map(|offering| offering.price)
    };
    verdicts.sort_by_cached_key(|(name, verdict)| (verdict.is_err(), price(name)));
    if !verdicts.is_empty() {
        writeln!(out)?;
        out.heading("On a new node of each group")?;
    }
    for (name, verdict) in &verdicts {
        let price = price(name).map(|price| format!(" ({} an hour)", hourly(price)));
        write!(out, "  {}{}: ", Safe(name), price.unwrap_or_default())?;
        match verdict {
            Ok(()) => writeln!(out, "it fits")?,
            Err(refusal) => writeln!(out, "{}\n    To change that: {}", Safe(refusal), Safe(refusal.remedy()))?,
        }
    }
    Ok(())
}

fn verdict(out: &mut Out, plan: &Plan, key: &ObjectKey) -> Result<()> {
    if let Some(left) = plan.unplaced.iter().find(|left| left.pod == *key) {
        out.heading(format_args!("Pod {key} gets no node ({}).", left.reason.code()))?;
        writeln!(out, "Why: {}.\nTo change that: {}.", Safe(&left.reason), Safe(left.reason.remedy()))?;
    } else if let Some(assignment) = plan.assignments().find(|assignment| assignment.pod == *key) {
        let bought = plan.launches().find(|launch| launch.node == assignment.node);
        let fate = match (bought, &assignment.launching) {
            (Some(launch), _) if launch.offering != launch.group => {
                format!("gets a new node of {}", launch.offering)
            }
            (Some(launch), _) => format!("gets a new node of group {}", launch.group),
            (None, Some(group)) => format!("waits for a node of group {group} that is on its way"),
            (None, None) => format!("fits on node {}, so nothing is bought for it", assignment.node),
        };
        out.heading(format_args!("Pod {key} {fate}."))?;
    } else {
        out.heading(format_args!("Pod {key} is not planned for."))?;
    }
    Ok(())
}
