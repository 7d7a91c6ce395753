//! Nodes that no pod asks for: minimum sizes, CapacityBuffers and headroom.

use std::cmp::Reverse;

use plimsoll_inventory::is_from_a_handler;
use plimsoll_model::{AddReason, Headroom, keys};
use plimsoll_simulator::{NodeId, Presence, Snapshot};
use rustc_hash::FxHashMap;

use super::serve::{Reserved, Scope, room_on, serve};
use super::{Demand, refusals};
use crate::ids::{GroupId, OfferingId};
use crate::state::PlanState;
use crate::{BufferPlan, Room};

fn may_buy(state: &PlanState) -> bool {
    state.input.buying_stopped().is_none()
}

pub fn reach_minimums(state: &mut PlanState) {
    if !state.input.settings.scale_up.enforce_min_size || !may_buy(state) {
        return;
    }
    for offering in state.groups().filter_map(|group| state.default_offering(group)).collect::<Vec<_>>() {
        let group = state.offerings[offering].group;
        buy(state, offering, group.min.saturating_sub(group.size), AddReason::MinSize);
    }
}

/// Finds or buys room for the buffers' pods, once every pod that exists or is predicted has its own.
pub fn fill_buffers(state: &mut PlanState, demand: &Demand, reserved: &Reserved) -> Vec<BufferPlan> {
    let (since, mut pods) = (state.assignments.len(), demand.buffers.values().flatten().copied().collect::<Vec<_>>());
    state.sort_largest_first(&mut pods);
    let left = serve(state, demand, &pods, &Scope::anywhere(reserved, AddReason::Buffer));
    let missing: FxHashMap<_, _> = refusals::reasons_within(state, demand, &left, None).into_iter().collect();
    let nodes: FxHashMap<_, _> = state.assignments[since..].iter().copied().collect();
    let plans = demand.buffers.iter().map(|(key, pods)| {
        let room = match pods.iter().find_map(|pod| missing.get(pod)) {
            Some(reason) => Room::Missing(reason.clone()),
            None => room_on(state, pods.iter().filter_map(|pod| nodes.get(pod).copied())),
        };
        BufferPlan { key: key.clone(), pods: pods.len() as u32, room }
    });
    plans.collect()
}

pub fn restore_headroom(state: &mut PlanState) {
    // Without their reservations, pods would take the nodes that were bought as headroom.
    if !may_buy(state) || state.input.history.awaiting_before.is_some() {
        return;
    }
    for mut wanted in Headrooms::new(state).0 {
        while wanted.buy_some(state) {}
    }
}

fn buy(state: &mut PlanState, offering: OfferingId, count: u32, reason: AddReason) {
    if count > 0 {
        (0..count.min(state.remaining().room(offering))).for_each(|_| _ = state.launch(offering, reason));
    }
}

/// The groups that hold spare capacity.
pub struct Headrooms<'a>(Vec<GroupHeadroom<'a>>);

struct GroupHeadroom<'a> {
    group: GroupId,
    offering: OfferingId,
    headroom: &'a Headroom,
    nodes: Vec<NodeId>,
}

impl<'a> Headrooms<'a> {
    pub fn new(state: &PlanState<'a>) -> Self {
        let wanted = |group: GroupId| {
            let offering = state.default_offering(group)?;
            let headroom = state.offerings[offering].group.settings.headroom.as_ref()?;
            Some(GroupHeadroom {
                group,
                offering,
                headroom,
                nodes: state
                    .nodes()
                    .filter(|node| state.group_of(*node) == Some(group) && takes_pods(state, *node))
                    .collect(),
            })
        };
        Self(state.groups().filter_map(wanted).collect())
    }

    /// Returns how much each of these groups lacks of each resource when the plan's nodes are filled as in `snapshot`.
    /// `first_new` is the first node bought since the groups were listed.
    pub fn missing(&self, state: &PlanState, snapshot: &Snapshot, first_new: usize) -> Vec<(OfferingId, f64)> {
        let of_group = |wanted: &GroupHeadroom| {
            let new = state.nodes_from(first_new).filter(|node| state.group_of(*node) == Some(wanted.group));
            let nodes: Vec<_> = wanted.nodes.iter().copied().chain(new).collect();
            wanted
                .shortfalls(snapshot, &nodes)
                .into_iter()
                .map(|amount| (wanted.offering, amount.max(0.0)))
                .collect::<Vec<_>>()
        };
        self.0.iter().flat_map(of_group).collect()
    }
}

/// Room on a node that a termination handler has tainted is no headroom.
fn takes_pods(state: &PlanState, node: NodeId) -> bool {
    !state
        .snapshot
        .node_spec(node)
        .taints
        .iter()
        .any(|taint| is_from_a_handler(&taint.key, &state.input.settings.health))
}

impl GroupHeadroom<'_> {
    /// Buys the offering that makes up the shortfall most cheaply. Returns whether another must give the rest.
    fn buy_some(&mut self, state: &mut PlanState) -> bool {
        let before = self.shortfalls(&state.snapshot, &self.nodes);
        if before.iter().all(|short| *short <= 0.0) {
            return false;
        }
        let (remaining, offerings) = (state.remaining(), state.offerings_of(self.group).collect::<Vec<_>>());
        let purchase = |offering: OfferingId| {
            let start = state.checkpoint();
            let node = state.launch(offering, AddReason::Headroom)?;
            let after = self.shortfalls(&state.snapshot, &[&self.nodes[..], &[node]].concat());
            state.roll_back(start);
            // More nodes cannot supply what one node does not help with.
            let helped = || before.iter().zip(&after).filter(|(before, after)| **before > 0.0 && after < before);
            let count =
                helped().map(|(before, after)| (before / (before - after) - 1e-9).ceil()).fold(0.0, f64::max) as u32;
            // What is prepaid is used as far as it goes.
            let own = &state.offerings[offering];
            let falls_short =
                count > remaining.room(offering) && own.prepaid_by.is_none() && own.offering.available.is_none();
            let lacks = (Reverse(helped().count()), own.omitted.len(), falls_short);
            Some(((lacks, state.cost.of_launch(offering) * count, count), offering, count))
        };
        let best = offerings.into_iter().filter(|own| remaining.room(*own) > 0).filter_map(purchase).min();
        let (Some((_, offering, count)), first) = (best, state.planned_nodes.len()) else { return false };
        buy(state, offering, count, AddReason::Headroom);
        self.nodes.extend(state.nodes_from(first));
        count > remaining.room(offering)
    }

    /// Returns, for each resource, what is wanted less what is free.
    fn shortfalls(&self, snapshot: &Snapshot, nodes: &[NodeId]) -> Vec<f64> {
        let total = |amount: &dyn Fn(NodeId) -> i64| {
            nodes
                .iter()
                .filter(|node| snapshot.presence(**node) == Presence::Open)
                .map(|node| amount(*node).max(0) as f64)
                .sum::<f64>()
        };
        let allocatable = |resource: &str| total(&|node| snapshot.node_spec(node).allocatable.get(resource));
        let free = |resource: &str| match snapshot.dimension_of(resource) {
            Some(dimension) => total(&|node| snapshot.free(node)[dimension]),
            None => allocatable(resource),
        };
        match self.headroom {
            Headroom::Amount(amounts) => {
                amounts.iter().map(|(resource, amount)| amount as f64 - free(resource)).collect()
            }
            Headroom::Percent(percent) => [keys::CPU, keys::MEMORY]
                .map(|resource| allocatable(resource) * percent / 100.0 - free(resource))
                .into(),
        }
    }
}
