//! Buys short jobs nodes of their own, where that is cheaper over the hours ahead.
//!
//! A node goes only when its last pod has. One that short jobs share with lasting pods is left half empty.

use itertools::Itertools;
use plimsoll_simulator::{NodeId, PodId};

use crate::packing::{self, PackRequest};
use crate::state::{FirstFit, PlanState};

/// Packs like [`packing::pack`]. `buyers` are the request's pods that are unassigned.
pub fn pack(state: &mut PlanState, request: &PackRequest, buyers: &[PodId]) -> Vec<PodId> {
    let (short, lasting): (Vec<_>, Vec<_>) = buyers.iter().partition(|pod| hours_of(state, **pod).is_some());
    // Pods that are packed again together with an earlier purchase are short of room, which matters more.
    if short.is_empty() || lasting.is_empty() || state.checkpoint().nodes > request.start.nodes {
        return packing::pack(state, request);
    }
    let (assigned, earlier) = (state.checkpoint(), state.assignments[request.start.assignments..].to_vec());
    let is_whole = pack_apart(state, request, &lasting, &short).is_empty();
    let apart = cost_over_horizon(state, request);
    state.roll_back(assigned);
    let left = packing::pack(state, request);
    if !is_whole || cost_over_horizon(state, request) <= apart {
        return left;
    }
    state.roll_back(request.start);
    earlier.into_iter().for_each(|(pod, node)| state.assign(pod, node));
    pack_apart(state, request, &lasting, &short)
}

/// The short jobs still take what room the lasting pods leave. Returns the pods that get none.
fn pack_apart(state: &mut PlanState, request: &PackRequest, lasting: &[PodId], short: &[PodId]) -> Vec<PodId> {
    let mut left = packing::pack(state, &PackRequest { start: state.checkpoint(), pods: lasting, ..*request });
    let hosts: Vec<_> = request.hosts.iter().copied().chain(state.nodes_from(request.start.nodes)).collect();
    let start = state.checkpoint();
    FirstFit::new(hosts.clone()).assign(state, short.to_vec());
    left.extend(packing::pack(state, &PackRequest { start, pods: short, hosts: &hosts, ..*request }));
    left
}

fn cost_over_horizon(state: &PlanState, request: &PackRequest) -> f64 {
    let pods = state.assignments[request.start.assignments..].iter().map(|(pod, node)| (*node, *pod)).into_group_map();
    let cost = |node: NodeId| {
        let stays = pods.get(&node)?.iter().map(|pod| hours_of(state, *pod));
        Some(state.cost.over_horizon(state.planned(node).offering?, stays))
    };
    state.nodes_from(request.start.nodes).filter_map(cost).sum()
}

fn hours_of(state: &PlanState, pod: PodId) -> Option<f64> {
    state.input.history.lifetimes.of_short_job(state.pod(pod), state.input.cluster)
}
