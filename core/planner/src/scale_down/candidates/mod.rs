//! Whether a node may go at all, judged on its own.

mod pods;
mod utilization;

use plimsoll_inventory::Group;
use plimsoll_model::{Condition, KeepReason, Node, NodeState, Price, RemoveReason, Setting, Stage};
use plimsoll_simulator::{NodeId, PodId};
use pods::Verdicts;

use super::ledger::{Charge, Ledger};
use crate::PlanInput;
use crate::ids::{GroupId, OfferingId};
use crate::state::{Origin, PlanState};

pub struct Candidate<'a> {
    pub id: NodeId,
    pub node: &'a Node,
    pub offering: OfferingId,
    pub group: GroupId,
    pub price: Price,
    pub stage: Stage,
    pub cause: Cause,
    /// Why it must go although it works.
    pub renewal: Option<RemoveReason>,
    /// The pods that need room elsewhere, the largest first.
    pub displaced: Vec<PodId>,
    pub evictions: u32,
    /// It has one charge for each account that its evictions draw on, with the first pod that does.
    pub charges: Vec<(PodId, Charge<'a>)>,
    /// Its group's disruption window is open, and its disruption budget is not zero.
    pub can_go_now: bool,
    /// What its evictions weigh: one each, and more for a higher priority.
    pub disruption_cost: f64,
    /// Cheaper nodes may be bought in its place.
    pub is_replaceable: bool,
    /// It is among [`crate::History::due`].
    pub is_due: bool,
}

impl<'a> Candidate<'a> {
    /// Returns whether it would go only because its pods fit elsewhere.
    pub fn is_underused(&self) -> bool {
        self.cause == Cause::Idle && !self.displaced.is_empty()
    }

    /// Returns the hourly saving that would repay its evictions. Without consolidation, the threshold decides instead.
    pub fn least_saving(&self, state: &PlanState) -> f64 {
        let is_optional = self.is_replaceable && self.cause == Cause::Idle;
        let stay = || state.input.history.lifetimes.nodes.get(&self.node.name);
        if is_optional { state.cost.of_evictions(self.offering, self.disruption_cost, stay()) } else { 0.0 }
    }

    /// Returns whether it would rather stay than be replaced by the offering.
    pub fn avoids(&self, state: &PlanState, offering: OfferingId) -> bool {
        matches!(self.cause, Cause::Idle | Cause::AtRisk)
            && state.input.inventory.risky.contains(&state.offerings[offering].offering.name)
    }

    /// Returns why it goes, in a move that `buys` nodes or not.
    pub fn reason(&self, buys: bool) -> RemoveReason {
        match self.renewal {
            _ if self.cause == Cause::Unready || self.node.condition != Condition::Ready => RemoveReason::Unready,
            Some(reason) => reason,
            None if buys || matches!(self.stage, Stage::Replacing(_)) => RemoveReason::Replaced,
            None if self.evictions == 0 => RemoveReason::Empty,
            None => RemoveReason::Underutilized,
        }
    }
}

/// Why a node is tried, in the order in which nodes are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Draining,
    Replacing,
    Unready,
    AtRisk,
    Drifted,
    Expired,
    Idle,
}

impl Cause {
    /// Returns whether new nodes are bought for the node's pods, at whatever price, if they fit nowhere else.
    pub fn forces_replacement(self) -> bool {
        match self {
            Self::Unready | Self::AtRisk | Self::Drifted | Self::Expired => true,
            Self::Draining | Self::Replacing | Self::Idle => false,
        }
    }
}

/// Returns the node as a candidate, or why it stays. Returns `None` for a node that is in no group, or is gone.
pub fn screen<'a>(
    state: &PlanState<'a>,
    ledger: &mut Ledger<'a>,
    verdicts: &mut Verdicts<'a>,
    id: NodeId,
) -> Option<Result<Candidate<'a>, KeepReason>> {
    let planned = state.planned(id);
    let Origin::Existing(node, node_state) = planned.origin else { return None };
    let offering = planned.offering.filter(|_| node_state != NodeState::Gone)?;
    let group = state.offerings[offering].group;
    let renewal = renewal(state, group, node, id);
    let candidate = |(cause, renewal)| {
        let (displaced, charges) = Default::default();
        let is_replaceable = group.settings.consolidation;
        Candidate {
            can_go_now: true,
            id,
            node,
            offering,
            group: state.offerings[offering].group_id,
            price: state.cost.of_keeping(&planned),
            stage: planned.stage,
            cause,
            renewal,
            displaced,
            evictions: 0,
            charges,
            disruption_cost: 0.0,
            is_replaceable,
            is_due: false,
        }
    };
    Some(cause(state, group, node, node_state, planned.stage, renewal).map(candidate).and_then(|mut candidate| {
        utilization::check(state, group, &mut candidate)?;
        pods::check(state, ledger, verdicts, &mut candidate)?;
        if candidate.is_underused() && state.cost.is_prepaid(&planned) {
            return Err(KeepReason::Prepaid);
        }
        if candidate.price.amount() < candidate.least_saving(state) {
            return Err(KeepReason::NotRepaid(candidate.evictions));
        }
        let (settings, now) = (&group.settings, state.input.now);
        candidate.can_go_now = candidate.cause <= Cause::Replacing
            || (settings.disruption_window.as_ref().is_none_or(|window| window.is_open(now))
                && settings.allowed_disruptions(group.size, candidate.reason(false), now) > 0);
        Ok(candidate)
    }))
}

/// Returns why the node is not replaced, if it has drifted and its group has halted.
pub fn halt_of(input: &PlanInput, node: &Node) -> Option<KeepReason> {
    let group = (!input.history.halted.is_empty()).then(|| input.inventory.group_of(&node.name)).flatten()?;
    input.inventory.nodes.get(&node.name)?.drift.filter(|_| group.settings.replace_drifted)?;
    input.history.halted.get(&group.name).cloned().map(KeepReason::DriftHalted)
}

/// Returns why the node must go although it works, or why it must not.
fn renewal(state: &PlanState, group: &Group, node: &Node, id: NodeId) -> Result<Option<RemoveReason>, KeepReason> {
    let (input, settings) = (&state.input, &group.settings);
    let status = input.inventory.nodes.get(&node.name);
    let drift = status.and_then(|status| status.drift).filter(|_| settings.replace_drifted);
    let has_workload = state.cache.nodes[id].requested.has_workload;
    // Whatever the reason for moving its pods, they would land on nodes like those that have failed.
    if let Some(halt) = halt_of(input, node) {
        return if has_workload { Err(halt) } else { Ok(None) };
    }
    let reasons = [
        drift.map(RemoveReason::Drifted),
        status.is_some_and(|status| status.is_at_risk).then_some(RemoveReason::AtRisk),
        settings.has_expired(node, input.now).then_some(RemoveReason::Expired),
    ];
    // A budget of zero for one reason does not keep the node from going for another.
    let is_allowed = |reason: &RemoveReason| settings.allowed_disruptions(group.size, *reason, input.now) > 0;
    let as_idle = if has_workload { RemoveReason::Underutilized } else { RemoveReason::Empty };
    let mut reasons = reasons.into_iter().flatten();
    Ok(reasons.clone().find(is_allowed).or_else(|| reasons.find(|_| !is_allowed(&as_idle))))
}

fn cause(
    state: &PlanState,
    group: &Group,
    node: &Node,
    node_state: NodeState,
    stage: Stage,
    renewal: Result<Option<RemoveReason>, KeepReason>,
) -> Result<(Cause, Option<RemoveReason>), KeepReason> {
    let (input, settings) = (&state.input, &state.input.settings.scale_down);
    let cause = match node_state {
        NodeState::Leaving => Err(KeepReason::Leaving),
        _ if !settings.enabled => Err(KeepReason::Disabled(Setting::ScaleDownEnabled)),
        _ if let Some(hold) = &group.hold => Err(hold.clone()),
        _ if group.settings.scale_down_disabled => Err(KeepReason::Disabled(Setting::ScaleDownDisabled)),
        _ if let Some(annotation) = &node.protection => Err(KeepReason::Protected(annotation.clone())),
        _ if let Some(reason) = input.inventory.held.get(&node.name) => Err(reason.clone()),
        NodeState::Booting => Err(KeepReason::Booting),
        NodeState::Draining => Ok(Cause::Draining),
        NodeState::Unready if !settings.unready_enabled => Err(KeepReason::Disabled(Setting::ScaleDownUnreadyEnabled)),
        _ if matches!(stage, Stage::Replacing(_)) => Ok(Cause::Replacing),
        NodeState::Unready => Ok(Cause::Unready),
        _ => Ok(match renewal {
            Ok(Some(RemoveReason::AtRisk)) => Cause::AtRisk,
            Ok(Some(RemoveReason::Drifted(_))) => Cause::Drifted,
            Ok(Some(_)) => Cause::Expired,
            _ => Cause::Idle,
        }),
    };
    Ok((cause?, renewal?))
}
