//! Finds room for the pods that want some, and buys what is missing.

mod demand;
mod ranks;
mod refusals;
mod spare;

use std::cmp::Reverse;

pub use demand::Demand;
use plimsoll_model::{AddReason, NodeState, Stage, WaitReason};
use plimsoll_simulator::{NodeId, PodId, Presence};
pub use ranks::{are_similar, by_tier};
pub use refusals::refusals_of;
pub use spare::Headrooms;

use crate::packing::{self, PackRequest};
use crate::state::{FirstFit, Origin, PlanState};

/// With more priorities than this, the lowest are bought for together.
const MOST_TIERS: usize = 16;

/// Returns the pending pods that are left without a node.
pub fn run(state: &mut PlanState, demand: &Demand) -> Vec<(PodId, WaitReason)> {
    spare::reach_minimums(state);
    let start = state.checkpoint();
    let mut left = serve(state, demand, &demand.pods, true);
    let importance = |pod: &PodId| demand.importance(*pod);
    let lowest_assigned = state.assignments.iter().map(|(pod, _)| importance(pod)).min();
    let outranks = |pod: &PodId| demand.may_buy(*pod) && lowest_assigned.is_some_and(|lowest| importance(pod) > lowest);
    let outranking: Vec<_> = left.iter().copied().filter(outranks).collect();
    if refusals::is_any_held_by_a_limit(state, &outranking) {
        state.roll_back(start);
        let mut tiers: Vec<_> = demand.pods.chunk_by(|a, b| importance(a) == importance(b)).take(MOST_TIERS).collect();
        tiers.push(&demand.pods[tiers.iter().map(|tier| tier.len()).sum()..]);
        left = tiers.into_iter().flat_map(|tier| serve(state, demand, tier, false)).collect();
    }
    for (newest, pods) in &demand.refused {
        let is_doubted = |node: &NodeId| state.is_open(*node) && state.was_there_by(*node, *newest);
        let doubted: Vec<_> = state.nodes().filter(is_doubted).collect();
        doubted.iter().for_each(|node| state.snapshot.set_presence(*node, Presence::Closed));
        left.extend(serve(state, demand, pods, true));
        doubted.iter().for_each(|node| state.snapshot.set_presence(*node, Presence::Open));
    }
    spare::restore_headroom(state);
    let waiting = refusals::reasons(state, demand, left);
    spare::hold_room_for_growth(state);
    waiting
}

/// Finds or buys room for the pods. Returns those that get none.
fn serve(state: &mut PlanState, demand: &Demand, pods: &[PodId], keeps_reservations: bool) -> Vec<PodId> {
    if pods.is_empty() {
        return Vec::new();
    }
    let mut start = state.checkpoint();
    let (mut hosts, mut left) = assign(state, pods, keeps_reservations);
    let mut recalled = nodes_to_recall(state, demand, &left);
    if !recalled.is_empty() {
        state.roll_back(start);
        (hosts, left) = state.with_room_of_terminating_pods(|state| assign(state, pods, keeps_reservations));
        state.standby.append(&mut recalled);
        recalled = nodes_to_recall(state, demand, &left);
    }
    if !recalled.is_empty() {
        state.roll_back(start);
        recalled.into_iter().for_each(|node| state.snapshot.set_presence(node, Presence::Open));
        start = state.checkpoint();
        (hosts, left) = assign(state, pods, keeps_reservations);
    }
    let (buyers, non_buying): (Vec<_>, Vec<_>) = left.into_iter().partition(|pod| demand.may_buy(*pod));
    if buyers.is_empty() {
        return non_buying;
    }
    let ranks = ranks::for_pods(state, &buyers);
    let pods: Vec<_> = state.assignments[start.assignments..].iter().map(|(pod, _)| *pod).chain(buyers).collect();
    let request = PackRequest { start, pods: &pods, hosts: &hosts, ranks: &ranks, reason: AddReason::Pods, slack: 0.0 };
    let mut left = packing::pack(state, &request);
    left.extend(FirstFit::new(state.nodes_from(start.nodes).collect()).assign(state, non_buying));
    left
}

/// Assigns pods to the nodes that there are. Returns those nodes, and the pods that are left.
fn assign(state: &mut PlanState, pods: &[PodId], keeps_reservations: bool) -> (Vec<NodeId>, Vec<PodId>) {
    let (since, hosts) = (state.assignments.len(), hosts(state, |_| true));
    if keeps_reservations {
        let reserved = state.reserved_nodes();
        let assignments: Vec<_> =
            pods.iter().filter_map(|pod| Some((*pod, *reserved.get(&state.pod(*pod).key)?))).collect();
        state.replay(assignments);
    }
    let unreserved = state.unassigned(pods, since);
    let left = FirstFit::new(hosts.clone()).minding_preferences().assign(state, unreserved);
    (hosts, left)
}

/// Returns the open nodes. Those that are ready, wanted and full come first, so that idle ones stay idle.
pub fn hosts(state: &PlanState, is_wanted: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
    let mut hosts: Vec<_> = state.nodes().filter(|node| state.is_open(*node) && is_wanted(*node)).collect();
    hosts.sort_by_cached_key(|node| {
        let planned = state.planned(*node);
        let rank = match (planned.origin, planned.stage) {
            (Origin::Existing(_, NodeState::Draining), _) => 4,
            (_, Stage::Replacing(_)) => 3,
            _ if state.is_launching(*node) => 2,
            (_, stage) => u8::from(stage != Stage::InUse),
        };

        let (free, capacity) = (state.snapshot.free(*node), state.snapshot.capacity(*node));
        let used =
            |dimension: usize| (1000.0 * (1.0 - free[dimension] as f64 / capacity[dimension].max(1) as f64)) as i64;
        (rank, Reverse(used(0).max(used(1))))
    });
    hosts
}

/// Returns the draining nodes that the pods could use. Putting one back is quicker and cheaper than buying one.
fn nodes_to_recall(state: &mut PlanState, demand: &Demand, pods: &[PodId]) -> Vec<NodeId> {
    let mut pods: Vec<_> = pods.iter().copied().filter(|pod| demand.may_buy(*pod)).collect();
    let (start, mut recalled) = (state.checkpoint(), Vec::new());
    for node in state.nodes() {
        let Origin::Existing(object, NodeState::Draining) = state.planned(node).origin else { continue };
        if pods.is_empty() || state.is_open(node) || object.condition != plimsoll_model::Condition::Ready {
            continue;
        }
        let (before, waiting) = (state.checkpoint(), pods.len());
        state.snapshot.set_presence(node, Presence::Open);
        pods = FirstFit::new(vec![node]).assign(state, pods);
        if pods.len() < waiting { recalled.push(node) } else { state.roll_back(before) }
    }
    state.roll_back(start);
    recalled
}

/// Expendable pods get what is left over when all else is planned.
pub fn assign_expendables(state: &mut PlanState, demand: &Demand) -> Vec<(PodId, WaitReason)> {
    if demand.expendable.is_empty() {
        return Vec::new();
    }
    for (node, pods) in &state.pod_sets.preemptible {
        pods.iter().for_each(|pod| state.snapshot.bind(*pod, *node));
    }
    let cutoff = state.input.settings.general.expendable_cutoff;
    let left = FirstFit::new(hosts(state, |_| true)).assign(state, demand.expendable.clone());
    left.into_iter()
        .map(|pod| (pod, WaitReason::Expendable { priority: state.pod(pod).spec.priority, cutoff }))
        .collect()
}
