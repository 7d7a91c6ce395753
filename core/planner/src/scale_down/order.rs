//! The order in which nodes are tried. Those that come last are the ones that take the others' pods.

use std::cmp::Reverse;

use plimsoll_model::{Name, Stage, Time, keys};
use plimsoll_simulator::NodeId;
use rustc_hash::FxHashMap;

use super::candidates::{Candidate, Cause};
use crate::state::PlanState;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// Nodes are taken from the zone with the most, and there by the saving for each eviction.
    Balanced,
    /// Nodes are taken by the saving for each eviction.
    Gentle,
    /// The nodes that cost most for what their pods need are taken first.
    Wasteful,
}

/// Returns the order in which the idle ones take pods. That of the unmarked nodes owes nothing to the others'
/// marks, so that a node which is found unneeded is found so again once it is marked.
pub fn sort(state: &PlanState, candidates: &mut Vec<&Candidate>, strategy: Strategy) -> Vec<NodeId> {
    let merit = |candidate: &Candidate| match strategy {
        Strategy::Wasteful => waste(state, candidate),
        _ => candidate.price.amount().max(1e-6) / candidate.disruption_cost.max(1e-3),
    };
    // Positive floats order as their bits do.
    candidates.sort_by_cached_key(|it| (urgency(it), Reverse(merit(it).to_bits()), load(state, it).to_bits(), it.id));
    let mut hosts = candidates.clone();
    if strategy == Strategy::Balanced {
        hosts = by_zone(state, hosts);
        hosts.sort_by_key(|candidate| urgency(candidate));
        // Marked nodes take their zones' first turns.
        let is_marked = |candidate: &&Candidate| candidate.stage != Stage::InUse;
        let marked = || hosts.iter().copied().filter(is_marked);
        let turns = by_zone(state, marked().chain(candidates.drain(..).filter(|it| !is_marked(it))).collect());
        candidates.extend(marked().chain(turns.into_iter().filter(|it| !is_marked(it))));
    }
    candidates.sort_by_key(|candidate| commitment(candidate));
    hosts.sort_by_key(|candidate| commitment(candidate));
    // A node that must go takes no pods, which would only have to move again.
    hosts.iter().rev().filter(|candidate| candidate.cause == Cause::Idle).map(|candidate| candidate.id).collect()
}

/// Orders the candidates so that each comes from the zone that has the most nodes left.
fn by_zone<'c, 'a>(state: &PlanState, candidates: Vec<&'c Candidate<'a>>) -> Vec<&'c Candidate<'a>> {
    let zone_key = Name::from(keys::ZONE);
    let zone = |node| state.snapshot.node_spec(node).labels.lookup(&zone_key);
    let mut sizes: FxHashMap<_, i64> = FxHashMap::default();
    state.nodes().filter(|node| state.is_open(*node)).for_each(|node| *sizes.entry(zone(node)).or_default() += 1);
    let mut size_at_its_turn = |candidate: &Candidate| {
        let size = sizes.entry(zone(candidate.id)).or_default();
        *size -= 1;
        *size
    };
    let mut turns: Vec<_> = candidates.into_iter().map(|candidate| (size_at_its_turn(candidate), candidate)).collect();
    turns.sort_by_key(|(size, _)| Reverse(*size));
    turns.into_iter().map(|(_, candidate)| candidate).collect()
}

fn urgency(candidate: &Candidate) -> (Cause, bool) {
    (candidate.cause, candidate.evictions > 0)
}

/// What has begun goes on, so that no timer is reset by a change of mind. Then come the empty nodes.
fn commitment(candidate: &Candidate) -> impl Ord + use<> {
    let since = match candidate.stage {
        Stage::Unneeded(since) | Stage::Replacing(since) | Stage::Draining(since) => since,
        _ => Time(i64::MAX),
    };
    (candidate.cause, since, candidate.evictions > 0)
}

fn load(state: &PlanState, candidate: &Candidate) -> f64 {
    candidate.displaced.iter().map(|pod| state.snapshot.size_of(*pod).amount()).sum::<f64>().abs()
}

pub fn waste(state: &PlanState, candidate: &Candidate) -> f64 {
    candidate.price.amount() / load(state, candidate).max(1e-6)
}
