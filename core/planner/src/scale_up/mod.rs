//! Finds room for the pods that want some, and buys what is missing.

mod demand;
mod gangs;
mod growth;
mod ranks;
mod refusals;
mod serve;
mod short_jobs;
mod spare;

use std::cmp::Reverse;

pub use demand::Demand;
use gangs::GangPlanner;
use plimsoll_model::{AddReason, GangId, NodeState, Stage, Time, WaitReason};
use plimsoll_simulator::{NodeId, PodId, Presence};
pub use ranks::{are_similar, by_tier};
pub use refusals::refusals_of;
use rustc_hash::FxHashMap;
use serve::{Reserved, Scope, serve};
pub use spare::Headrooms;

use crate::state::{FirstFit, Origin, PlanState};
use crate::{BufferPlan, GangPlan};

/// With more priorities than this, the lowest are bought for together.
const MOST_PRIORITIES: usize = 16;

#[derive(Default)]
pub struct ScaleUpPlan {
    /// The pending pods that are left without a node.
    pub waiting: Vec<(PodId, WaitReason)>,
    pub gangs: Vec<GangPlan>,
    pub bought_for_gangs: FxHashMap<NodeId, GangId>,
    pub buffers: Vec<BufferPlan>,
}

pub fn run(state: &mut PlanState, demand: &Demand) -> ScaleUpPlan {
    spare::reach_minimums(state);
    let wants_room = !(demand.pods.is_empty() && demand.gangs.is_empty() && demand.buffers.is_empty());
    let reserved = if wants_room { state.reserved_nodes() } else { Reserved::default() };
    let (mut plan, mut gangs) = (ScaleUpPlan::default(), GangPlanner::new(demand, &reserved));
    let (mut singles, mut left) = (&demand.pods[..], Vec::new());
    for gang in &demand.gangs {
        let outranks = |pod: &PodId| demand.importance(*pod) > (true, gang.priority);
        let (first, rest) = singles.split_at(singles.partition_point(outranks));
        left.extend(serve_by_importance(state, demand, first, &reserved));
        gangs.serve(state, gang, &mut plan);
        singles = rest;
    }
    left.extend(serve_by_importance(state, demand, singles, &reserved));
    for (newest, pods) in &demand.refused {
        left.extend(without_doubted_nodes(state, Some(*newest), |state| {
            let reserved = state.reserved_nodes();
            serve(state, demand, pods, &Scope::anywhere(&reserved, AddReason::Pods))
        }));
    }
    plan.buffers = spare::fill_buffers(state, demand, &reserved);
    spare::restore_headroom(state);
    plan.waiting.extend(refusals::reasons(state, demand, left));
    growth::hold_room(state);
    plan
}

/// Serves the pods all at once, or else the most important first if room or a limit runs short. Returns those that are
/// left.
fn serve_by_importance(state: &mut PlanState, demand: &Demand, pods: &[PodId], reserved: &Reserved) -> Vec<PodId> {
    let start = state.checkpoint();
    let left = serve(state, demand, pods, &Scope::anywhere(reserved, AddReason::Pods));
    let importance = |pod: &PodId| demand.importance(*pod);
    let lowest_assigned = state.assignments[start.assignments..].iter().map(|(pod, _)| importance(pod)).min();
    let outranks = |pod: &PodId| demand.may_buy(*pod) && lowest_assigned.is_some_and(|lowest| importance(pod) > lowest);
    let outranking: Vec<_> = left.iter().copied().filter(outranks).collect();
    if !refusals::is_any_held_by_a_limit(state, &outranking) {
        return left;
    }
    state.roll_back(start);
    let mut levels: Vec<_> = pods.chunk_by(|a, b| importance(a) == importance(b)).take(MOST_PRIORITIES).collect();
    levels.push(&pods[levels.iter().map(|level| level.len()).sum()..]);
    let none = Reserved::default();
    for level in levels {
        // A new node is an empty domain, which can break the spread of pods of a higher priority.
        let spreads = |(pod, _): &(PodId, NodeId)| state.pod(*pod).spec.spread.iter().any(|own| own.required);
        let rechecked_from = state.assignments[start.assignments..].iter().any(spreads).then_some(start);
        serve(state, demand, level, &Scope { rechecked_from, ..Scope::anywhere(&none, AddReason::Pods) });
    }
    state.unassigned(pods, start.assignments)
}

/// Closes the nodes that were there by `newest` for as long as `plan` runs: see [`Demand::refused`].
fn without_doubted_nodes<T>(state: &mut PlanState, newest: Option<Time>, plan: impl FnOnce(&mut PlanState) -> T) -> T {
    let Some(newest) = newest else { return plan(state) };
    let is_doubted = |node: &NodeId| state.is_open(*node) && state.was_there_by(*node, newest);
    let doubted: Vec<_> = state.nodes().filter(is_doubted).collect();
    doubted.iter().for_each(|node| state.snapshot.set_presence(*node, Presence::Closed));
    let outcome = plan(state);
    doubted.iter().for_each(|node| state.snapshot.set_presence(*node, Presence::Open));
    outcome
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
