//! The status after each round, and notices of what changed in it.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_inventory::{Group, Inventory};
use plimsoll_model::clock::Moment;
use plimsoll_model::{KeepReason, Name, NodeState, ObjectKey, Refusal, Time};
use plimsoll_planner::{CostSplit, Plan};
use rustc_hash::FxHashMap;

use super::{Doubt, NodeScaling, StepContext, health};
use crate::outbox::Outbox;
use crate::{GroupStatus, KeptNodes, NodeCounts, Notice, Status};

const REMINDER: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Reporter {
    status: Status,
    /// What each waiting pod was last told, and when.
    told: BTreeMap<ObjectKey, (&'static str, Moment)>,
}

pub struct RoundResult {
    pub plan: Plan,
    /// Why each node that the plan removes is still there.
    pub waits: Vec<(Name, KeepReason)>,
    pub doubt: Option<Doubt>,
}

impl Reporter {
    pub fn status(&self) -> &Status {
        &self.status
    }

    pub fn note_evaluated(&mut self, wall: Time) {
        self.status.evaluated = Some(wall);
    }

    pub fn note_costs(&mut self, costs: CostSplit, wall: Time) {
        self.status.costs = Some((wall, costs));
    }

    /// Reports that no round can run.
    pub fn report_no_round(&mut self, doubt: &Doubt, out: &mut Outbox) {
        let why = doubt.to_string();
        if self.status.unsure.as_ref() != Some(&why) {
            out.notify(Notice::Unsure(why.clone()));
            self.status.unsure = Some(why);
            self.status.revision += 1;
        }
    }

    pub fn report(&mut self, result: RoundResult, context: StepContext, nodes: &NodeScaling, out: &mut Outbox) {
        let RoundResult { plan, waits, doubt } = result;
        let (paused, unsure) = (context.inventory.pause, doubt.map(|doubt| doubt.to_string()));
        self.tell_pods(&plan, context, out);

        if paused != self.status.paused {
            out.notify(Notice::Paused(paused));
        }
        if let Some(why) = unsure.as_ref().filter(|_| self.status.unsure.is_none()) {
            out.notify(Notice::Unsure(why.clone()));
        }
        let mut warnings = [plan.warnings, context.inventory.warnings.clone()].concat();
        warnings.sort();
        warnings.dedup();
        let new_warnings = warnings.iter().filter(|warning| self.status.warnings.binary_search(warning).is_err());
        new_warnings.for_each(|warning| out.notify(Notice::Warning(warning.clone())));

        // Of several reasons for one node the last counts, so a node that was not tried keeps the one that it had.
        let untried = plan.unsearched.into_iter().filter(|node| nodes.down.idle.get(node).is_none());
        let earlier = untried.filter_map(|node| Some((node.clone(), self.status.kept.get(&node)?.clone())));
        let reasons = earlier.chain(plan.kept.into_iter().map(|kept| (kept.node, kept.reason))).chain(waits);
        let mut kept = in_order_of_names(reasons, context.inventory);
        nodes.down.drains.iter().for_each(|drain| kept.set(&drain.node, KeepReason::Leaving));
        let cooldown = nodes.down.cooldowns.last_end(&context.settings.scale_down);
        let unschedulable = context.cluster.pods.unbound().filter(|pod| pod.is_unschedulable());

        let mut status = Status {
            evaluated: self.status.evaluated,
            costs: self.status.costs.clone(),
            revision: self.status.revision,
            unsure,
            paused,
            in_cooldown: cooldown.is_some_and(|(end, _)| context.now.at < end),
            cost: plan.cost_before + context.inventory.orphans_cost_per_hour(),
            unschedulable_pods: unschedulable.count() as u32,
            groups: context
                .inventory
                .groups
                .values()
                .map(|group| (group.name.clone(), describe(group, context, nodes)))
                .collect(),
            waiting: plan.unplaced.into_iter().map(|unplaced| (unplaced.pod, unplaced.reason)).collect(),
            kept,
            warnings,
            ..Status::default()
        };
        count_nodes(&mut status, context, nodes);
        status.revision += u64::from(status != self.status);
        self.status = status;
    }

    fn tell_pods(&mut self, plan: &Plan, context: StepContext, out: &mut Outbox) {
        let mut told = std::mem::take(&mut self.told);
        for unplaced in plan.unplaced.iter().filter(|unplaced| context.cluster.pods.contains_key(&unplaced.pod)) {
            let code = unplaced.reason.code();
            let earlier =
                told.remove(&unplaced.pod).filter(|(last, at)| *last == code && context.now.since(*at) < REMINDER);
            if earlier.is_none() {
                out.notify(Notice::PodWaits { pod: unplaced.pod.clone(), reason: unplaced.reason.clone() });
            }
            self.told.insert(unplaced.pod.clone(), earlier.unwrap_or((code, context.now.at)));
        }
    }
}

/// The inventory has the nodes in that order, which spares sorting them.
fn in_order_of_names(reasons: impl Iterator<Item = (Name, KeepReason)>, inventory: &Inventory) -> KeptNodes {
    let mut slots = vec![None; inventory.nodes.len()];
    for (node, reason) in reasons {
        if let Some(at) = inventory.nodes.get_index_of(&node) {
            slots[at] = Some((node, reason));
        }
    }
    KeptNodes::from_sorted(slots.into_iter().flatten())
}

fn describe(group: &Group, context: StepContext, nodes: &NodeScaling) -> GroupStatus {
    GroupStatus {
        id: group.id.clone(),
        min: group.min,
        max: group.max,
        target: nodes.cloud.group(&group.name).map_or(group.size, |listed| listed.target),
        nodes: NodeCounts {
            unregistered: group.upcoming().count() as u32,
            long_unregistered: group.claims.iter().filter(|claim| claim.state.is_overdue()).count() as u32,
            ..NodeCounts::default()
        },
        price: group.price(),
        price_is_estimate: group.price_is_estimate(),
        problem: match &group.refusal {
            Some(Refusal::Unusable(why)) => Some(why.clone()),
            _ => None,
        },
        backoff: nodes.tracker.backoff_of(group, context.now),
        boot_time: nodes.tracker.boot_time(&group.name),
    }
}

fn count_nodes(status: &mut Status, context: StepContext, NodeScaling { down, .. }: &NodeScaling) {
    let mut groups: FxHashMap<_, _> = status.groups.iter_mut().map(|(name, group)| (name, &mut group.nodes)).collect();
    for (node, own) in context.nodes() {
        let group = own.group.as_ref().and_then(|group| groups.get_mut(group));
        let is_unneeded = down.idle.get(&node.name).is_some() && down.drains.get(&node.name).is_none();
        for counts in group.map(|counts| &mut **counts).into_iter().chain([&mut status.nodes]) {
            counts.unneeded += u32::from(is_unneeded);
            *match own.state {
                NodeState::Ready => &mut counts.ready,
                NodeState::Booting => &mut counts.booting,
                NodeState::Unready => &mut counts.unready,
                _ => &mut counts.leaving,
            } += 1;
        }
        if own.state != NodeState::Gone {
            let machine = if node.capacity.is_empty() { &node.allocatable } else { &node.capacity };
            status.cores = status.cores.saturating_add((machine.cpu + 999) / 1000);
            status.memory_bytes = status.memory_bytes.saturating_add(machine.memory);
        }
    }

    for group in status.groups.values_mut() {
        let NodeCounts { ready, booting, unready, unregistered, long_unregistered, .. } = group.nodes;
        status.nodes.unregistered = status.nodes.unregistered.saturating_add(unregistered);
        status.nodes.long_unregistered += long_unregistered;
        let total = ready + booting + unready;
        if (unready > 0 && unready == total) || health::are_too_many_unready(unready, total, &context.settings.health) {
            group.problem.get_or_insert(match (unready, total) {
                (1, 1) => "its only node is not ready".into(),
                (1, _) => format!("1 of its {total} nodes is not ready"),
                _ => format!("{unready} of its {total} nodes are not ready"),
            });
        }
    }
}
