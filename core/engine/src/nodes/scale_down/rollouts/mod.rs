//! The replacement of a group's drifted nodes: one as a trial, then as many as its budget allows, and none after a failure.

mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_inventory::{Group, MOST_ENTRIES, bounded, digest};
use plimsoll_model::clock::Moment;
use plimsoll_model::{Halt, KeepReason, Name, NodeClaimId, NodeState, RemoveReason};
use serde::{Deserialize, Serialize};
use step::{Outcome, Step};

use super::verdicts::PlannedRemoval;
use crate::Notice;
use crate::memory::Record;
use crate::nodes::StepContext;
use crate::outbox::Outbox;

/// A rollout is over once its group has had no drifted node for this long.
const MEMORY: Duration = Duration::from_hours(1);
/// How often the new nodes may drift in their turn. Once can be a second change of image.
const TOLERATED_REPEATS: u32 = 1;

#[derive(Default)]
pub struct Rollouts(BTreeMap<Name, Rollout>);

/// It is stored in the memory record, so no field is ever renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// A digest of what the user has asked of the group's nodes. The rollout begins anew when it changes.
    revision: u64,
    halt: Option<Halt>,
    /// By old node, until the pods that left it are Ready.
    steps: BTreeMap<Name, Step>,
    /// The nodes that were launched for it, and how often such nodes have drifted themselves.
    launched: BTreeSet<NodeClaimId>,
    repeats: u32,
    /// A new process makes a trial of its own.
    #[serde(skip)]
    has_passed_trial: bool,
    #[serde(skip)]
    idle_since: Option<Moment>,
}

impl Rollouts {
    /// Judges the steps under way, before a plan is made. Returns the groups that are halted.
    pub fn review(
        &mut self,
        is_moving: impl Fn(&Name) -> bool,
        context: StepContext,
        out: &mut Outbox,
    ) -> BTreeMap<Name, Halt> {
        self.0.retain(|name, rollout| {
            let group = context.inventory.groups.get(name);
            // No node counts as drifted while its group is in doubt.
            if group.is_some_and(|group| group.hold.is_some()) {
                return true;
            }
            if let Some(halt) = group.and_then(|group| rollout.review(group, &is_moving, context, out)) {
                rollout.stop(name, halt, out);
            }
            let mut nodes = context.inventory.nodes.values();
            if !rollout.steps.is_empty() || nodes.any(|own| own.drift.is_some() && own.group.as_ref() == Some(name)) {
                rollout.idle_since = None;
                return true;
            }
            rollout.has_passed_trial = false;
            context.now.since(*rollout.idle_since.get_or_insert(context.now.at)) < MEMORY
        });
        self.0.iter().filter_map(|(group, rollout)| Some((group.clone(), rollout.halt.clone()?))).collect()
    }

    /// Succeeds unless the removal is for drift, and must wait for the outcome of earlier ones.
    pub fn check(&self, own: PlannedRemoval, context: StepContext) -> Result<(), KeepReason> {
        let PlannedRemoval { removal, group, .. } = own;
        let Some(rollout) = self.0.get(&group.name).filter(|_| is_a_step(own)) else { return Ok(()) };
        let most = match rollout.has_passed_trial {
            true => group.settings.allowed_disruptions(group.size, removal.reason, context.now.wall).max(1),
            false => 1,
        };
        let has_place = rollout.steps.contains_key(&removal.node) || rollout.steps.len() < most as usize;
        if has_place { Ok(()) } else { Err(KeepReason::AwaitsTrial) }
    }

    /// The node's replacement or its drain has begun, or goes on.
    pub fn note_move(&mut self, own: PlannedRemoval, context: StepContext) {
        if is_a_step(own) {
            let new = || Rollout { revision: revision_of(own.group, context), ..Rollout::default() };
            let steps = &mut self.0.entry(own.group.name.clone()).or_insert_with(new).steps;
            steps.entry(own.node.name.clone()).or_insert_with(|| Step::new(&own.node.name, context));
        }
    }

    /// The node's drain was given up, because a surge replica never became Ready.
    pub fn note_failed_surge(&mut self, node: &Name, group: &Name, halt: Halt, out: &mut Outbox) {
        if let Some(rollout) = self.0.get_mut(group).filter(|rollout| rollout.steps.contains_key(node)) {
            rollout.stop(group, halt, out);
        }
    }

    pub fn save(&self, record: &mut Record) {
        record.rollouts = bounded(self.0.iter().map(|(group, rollout)| (group.clone(), rollout.clone())));
    }

    pub fn restore(&mut self, record: &Record) {
        self.0 = record.rollouts.clone();
    }
}

impl Rollout {
    /// Returns why it must halt, if it must now.
    fn review(
        &mut self,
        group: &Group,
        is_moving: impl Fn(&Name) -> bool,
        context: StepContext,
        out: &mut Outbox,
    ) -> Option<Halt> {
        let revision = revision_of(group, context);
        if revision != self.revision {
            *self = Self { revision, ..Self::default() };
        }
        if self.halt.is_some() {
            return None;
        }
        self.note_launches(group, context);
        let mut nodes = context.inventory.nodes.iter().filter(|(_, status)| status.drift.is_some());
        if let Some((node, _)) = nodes.find(|(_, own)| own.claim.is_some_and(|id| self.launched.contains(&id))) {
            (self.repeats, self.has_passed_trial) = (self.repeats + 1, false);
            self.launched.clear();
            if self.repeats > TOLERATED_REPEATS {
                return Some(Halt::DriftedAgain(node.clone()));
            }
        }

        let (mut halt, is_trial) = (None, !self.has_passed_trial);
        self.steps.retain(|node, step| {
            match step.judge(node, is_moving(node), is_trial, group, context, out) {
                Outcome::Open => return true,
                Outcome::Passed => self.has_passed_trial = true,
                Outcome::Inconclusive => {}
                Outcome::Failed(cause) => halt = Some(cause),
            }
            false
        });
        halt
    }

    /// Any node that is on its way while an old one waits is taken to be its replacement.
    fn note_launches(&mut self, group: &Group, context: StepContext) {
        let is_waiting = |node: &Name| context.state_of(node) == Some(NodeState::Ready);
        for claim in group.claims.iter().filter(|claim| claim.state.is_on_its_way()) {
            let is_known = self.steps.values().any(|step| step.awaited.contains(&claim.id));
            for (_, step) in self.steps.iter_mut().filter(|(node, step)| is_waiting(node) && step.may_await_more()) {
                step.awaited.insert(claim.id);
                self.launched.extend((!is_known).then_some(claim.id));
            }
        }
        while self.launched.len() > MOST_ENTRIES {
            self.launched.pop_first();
        }
    }

    fn stop(&mut self, group: &Name, halt: Halt, out: &mut Outbox) {
        out.notify(Notice::DriftHalted { group: group.clone(), halt: halt.clone() });
        self.steps.clear();
        self.halt = Some(halt);
    }
}

/// Removing an empty node that nothing replaces puts nothing to the test.
fn is_a_step(PlannedRemoval { planned, removal, .. }: PlannedRemoval) -> bool {
    matches!(removal.reason, RemoveReason::Drifted(_)) && (removal.evictions > 0 || planned.awaits_nodes)
}

fn revision_of(group: &Group, context: StepContext) -> u64 {
    let object = context.cluster.node_groups.get(&group.name);
    let (template, open) = (object.and_then(|own| own.template.as_ref()), object.and_then(|own| own.open.as_ref()));
    digest(&(template, open, &group.settings.resume_drifted))
}
