//! Which of a plan's removals may begin now.

use std::time::Duration;

use plimsoll_inventory::{Cloud, Group};
use plimsoll_model::clock::Now;
use plimsoll_model::{KeepReason, Name, NodeState, RemoveReason, Setting};
use plimsoll_planner::Removal;

use super::ScaleDown;
use super::cooldowns::CooldownEnd;
use super::drain::Drain;
use super::full_search::WaitingMove;
use super::pacing::Pacing;
use super::verdicts::{PlannedRemoval, Verdicts};
use crate::Notice;
use crate::nodes::{Doubt, StepContext};
use crate::outbox::Outbox;

const MINUTE: Duration = Duration::from_mins(1);
/// How long a node that was bought for a gang in vain is kept, in case the rest is found after all.
const LEFT_OVER_TIME: Duration = Duration::from_secs(30);

/// What every removal of one round is judged by.
#[derive(Clone, Copy)]
struct Criteria<'a> {
    context: StepContext<'a>,
    cloud: &'a Cloud,
    /// When the last cooldown that holds every group ends.
    cooldown: Option<CooldownEnd>,
}

impl ScaleDown {
    /// Returns why each of the others waits.
    pub(super) fn start_what_is_due(
        &mut self,
        verdicts: &Verdicts,
        context: StepContext,
        cloud: &Cloud,
        out: &mut Outbox,
    ) -> Vec<(Name, KeepReason)> {
        let criteria = Criteria { context, cloud, cooldown: self.cooldowns.shared_end(&context.settings.scale_down) };
        let mut pacing = Pacing::new(context, &self.drains, &self.replacements);
        let moves = verdicts.plan.moves.iter().filter(|own| !own.remove.is_empty());
        let (mut replacements, mut removals): (Vec<_>, Vec<_>) = moves.partition(|own| own.is_replacement());
        // Nodes whose replacements are being paid for already go first.
        for moves in [&mut replacements, &mut removals] {
            moves
                .sort_by_key(|own| own.remove.iter().all(|removal| self.replacements.mark_of(&removal.node).is_none()));
        }
        let mut waits = self.wait_for_search(criteria, out);
        for planned in removals {
            let mut waiting =
                WaitingMove { nodes: Vec::new(), is_repacked: planned.is_repacked, queued: None, is_due: false };
            for own in verdicts.removals_of(planned) {
                if self.drains.get(&own.node.name).is_some() {
                    continue;
                }
                let outcome = self.start_drain(own, &mut pacing, criteria, out);
                if let Err(wait) = &outcome {
                    waiting.nodes.push(own.node.name.clone());
                    if matches!(wait, KeepReason::Queued(_) | KeepReason::MinSize(_) | KeepReason::Unsure(_)) {
                        waiting.queued = Some(wait.clone());
                    }
                }
                waits.push((own.node.name.clone(), outcome.err().unwrap_or(KeepReason::Leaving)));
            }
            self.full_search.waiting.extend((!waiting.nodes.is_empty()).then_some(waiting));
        }

        let mut begun = Vec::new();
        for planned in replacements {
            let set: Vec<_> =
                verdicts.removals_of(planned).filter(|own| self.drains.get(&own.node.name).is_none()).collect();
            let nodes: Vec<_> = set.iter().map(|own| own.node.name.clone()).collect();
            let is_free = !self.replacements.is_preparing() && set.len() == planned.remove.len();
            let admit = |()| {
                set.iter().try_for_each(|own| self.rollouts.check(*own, context))?;
                if is_free { pacing.admit_replacement(&set) } else { Err(KeepReason::AwaitsNodes) }
            };
            let (wait, queued) = match self.are_due(&nodes, criteria, out).map(admit) {
                Ok(Ok(())) => {
                    begun.push(planned);
                    set.iter().for_each(|own| self.rollouts.note_move(*own, context));
                    waits.extend(nodes.into_iter().map(|node| (node, KeepReason::AwaitsNodes)));
                    continue;
                }
                Ok(Err(queued)) => (queued.clone(), Some(queued)),
                Err(wait) => (wait, None),
            };
            waits.extend(nodes.iter().map(|node| (node.clone(), wait.clone())));
            self.full_search.waiting.push(WaitingMove { nodes, is_repacked: true, queued, is_due: false });
        }

        if !begun.is_empty() {
            self.replacements.begin(&begun, verdicts.plan, context);
        }
        waits
    }

    /// Returns why the nodes that the last full search removed still wait, and asks for a plan once some need not.
    fn wait_for_search(&mut self, criteria: Criteria, out: &mut Outbox) -> Vec<(Name, KeepReason)> {
        let (mut waiting, mut waits) = (std::mem::take(&mut self.full_search.waiting), Vec::new());
        for WaitingMove { nodes, queued, is_due, .. } in &mut waiting {
            let wait = self.are_due(nodes, criteria, out).err().or(queued.clone());
            *is_due |= wait.is_none();
            if *is_due {
                out.plan_timer.plan_by(criteria.context.now.at);
            }
            waits.extend(nodes.iter().map(|node| (node.clone(), wait.clone().unwrap_or(KeepReason::AwaitsNodes))));
        }
        self.full_search.waiting = waiting;
        waits
    }

    fn are_due(&self, nodes: &[Name], criteria: Criteria, out: &mut Outbox) -> Result<(), KeepReason> {
        let is_due = |node: &Name| {
            let group = criteria.context.inventory.group_of(node).ok_or(KeepReason::RecentFailure)?;
            self.is_due(node, group, criteria, out)
        };
        // Each node is asked, so that each sets its timer.
        nodes.iter().map(is_due).collect::<Vec<_>>().into_iter().collect()
    }

    fn start_drain(
        &mut self,
        own: PlannedRemoval,
        pacing: &mut Pacing,
        criteria: Criteria,
        out: &mut Outbox,
    ) -> Result<(), KeepReason> {
        let (PlannedRemoval { planned, removal, node, group }, context) = (own, criteria.context);
        let is_replaced = self.replacements.is_launched(&node.name);
        has_current_watches(context)?;
        if !is_replaced {
            self.is_due(&node.name, group, criteria, out)?;
        }
        if planned.awaits_nodes || (!is_replaced && self.replacements.mark_of(&node.name).is_some()) {
            return Err(KeepReason::AwaitsNodes);
        }
        let instance = node.instance.as_ref().ok_or_else(|| KeepReason::Unsure("its instance is not known".into()))?;
        if !criteria.cloud.runs(&group.name, instance) {
            return Err(KeepReason::Unsure("the cloud does not list its instance".into()));
        }
        if !is_replaced {
            self.rollouts.check(own, context)?;
        }
        pacing.admit(own, self.replacements.reason_for(removal))?;
        self.rollouts.note_move(own, context);
        self.replacements.end(&node.name);
        let drain = Drain::new(node, instance.clone(), group, context.now.stamp(), context.settings, context.now.at);
        self.drains.insert(drain);
        let Removal { node, group, reason, evictions, .. } = removal.clone();
        out.notify(Notice::DrainBegan { node, group, reason, evictions });
        Ok(())
    }

    /// Succeeds if the node has waited long enough, and nothing holds its group.
    fn is_due(&self, node: &Name, group: &Group, criteria: Criteria, out: &mut Outbox) -> Result<(), KeepReason> {
        let Criteria { context, cloud, cooldown } = criteria;
        let (now, settings) = (context.now.at, &context.settings.scale_down);
        let timer = self.idle.get(node).ok_or(KeepReason::RecentFailure)?;
        if let Some(hold) = &group.hold {
            return Err(hold.clone());
        }
        let is_unready = context.state_of(node) == Some(NodeState::Unready);
        let reason = if is_unready { RemoveReason::Unready } else { timer.reason };
        let is_left_over = reason == RemoveReason::Empty && self.left_over.contains(node);
        let wait = group.settings.wait_before_removal(reason);
        let due = timer.since + if is_left_over { wait.min(LEFT_OVER_TIME) } else { wait };
        if !out.has_come_or_plan(due, now) {
            return Err(KeepReason::Waiting(due.since(now)));
        }
        // Such a node is not surplus, so the pauses that keep purchases and removals apart do not concern it.
        let cooldown = match reason {
            RemoveReason::Drifted(_) | RemoveReason::AtRisk => self.cooldowns.failure_end(&group.name, settings),
            _ if is_left_over => self.cooldowns.failure_end(&group.name, settings),
            _ => cooldown.max(self.cooldowns.own_end(&group.name, settings)),
        };
        if let Some((end, flag)) = cooldown.filter(|(end, _)| !out.has_come_or_plan(*end, now)) {
            return Err(KeepReason::Cooldown { flag, left: end.since(now) });
        }
        is_open(group, reason, context.now).inspect_err(|_| {
            let into_minute =
                Duration::from_millis(context.now.wall.0.rem_euclid(MINUTE.as_millis() as i64).unsigned_abs());
            out.plan_timer.plan_by(now + (MINUTE - into_minute));
        })?;
        has_current_watches(context)?;
        if !cloud.is_readable(&group.name) {
            return Err(KeepReason::Unsure("its group cannot be read from the cloud".into()));
        }
        Ok(())
    }
}

fn has_current_watches(context: StepContext) -> Result<(), KeepReason> {
    if context.is_current { Ok(()) } else { Err(Doubt::StaleWatches.keep_reason()) }
}

/// Succeeds unless the group's window is shut, or its budget for this reason is zero at present.
pub(super) fn is_open(group: &Group, reason: RemoveReason, now: Now) -> Result<(), KeepReason> {
    match group.settings.disruption_window.as_ref().filter(|window| !window.is_open(now.wall)) {
        Some(closed) => Err(KeepReason::OutsideWindow(closed.to_string())),
        None if group.settings.stated_disruptions(group.size, reason, now.wall) == Some(0) => {
            Err(KeepReason::Queued(Setting::DisruptionBudget))
        }
        None => Ok(()),
    }
}
