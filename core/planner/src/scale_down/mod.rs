//! Finds the nodes that can go, and those that cheaper ones can replace.

mod admission;
mod attrition;
mod budgets;
mod candidates;
mod eviction;
mod ledger;
mod order;
mod replacement;
mod replay;
mod search;

pub use attrition::{HIGHEST_RANK, Ranks, rank};
use candidates::{Candidate, Cause};
pub use eviction::{Turn, comes_back, eviction_blocker, eviction_turns};
use itertools::Itertools;
use ledger::Ledger;
use order::Strategy;
use plimsoll_model::{KeepReason, Kind, NodeState, Stage, Warning, demand_key};
use plimsoll_simulator::{NodeId, PodId, Presence};
use replacement::Replacer;
use rustc_hash::{FxHashMap, FxHashSet};
use search::{NodeMove, ScaleDownSearch};

use crate::cache::Requested;
use crate::state::{Origin, PlanState};
use crate::{Removal, Search, scale_up};

/// In a cluster with more pods, only the first strategy is tried.
const MOST_PODS_FOR_STRATEGIES: usize = 5000;

/// Where the underused nodes hold more pods than this, a short search leaves them out.
const MOST_PODS_IN_A_SHORT_SEARCH: usize = 500;
/// How much more a strategy must save than the one before it.
const STRATEGY_MARGIN: f64 = 1.02;

/// How often the moves are made again without those that clash, before all are given up.
const MOST_RETRIES: usize = 4;

pub struct ScaleDownPlan {
    pub moves: Vec<RemovalMove>,
    /// Why each node of a group stays, if it does.
    pub kept: Vec<Option<KeepReason>>,
    /// The nodes that a full search would have tried further.
    pub unsearched: Vec<NodeId>,
    pub warnings: Vec<Warning>,
}

/// Nodes that go together, with the pods that leave them and the nodes that are bought for those.
pub struct RemovalMove {
    pub removals: Vec<Removal>,
    pub displaced: Vec<PodId>,
    pub bought: Vec<NodeId>,
    pub awaits_nodes: bool,
    pub is_repacked: bool,
}

pub fn run(state: &mut PlanState) -> ScaleDownPlan {
    let (mut ledger, mut verdicts) = (Ledger::new(state.input.cluster), vec![None; state.snapshot.variant_count()]);
    let (mut candidates, mut kept) = (Vec::new(), Vec::with_capacity(state.planned_nodes.len()));
    for node in state.nodes() {
        let screened = candidates::screen(state, &mut ledger, &mut verdicts, node);
        kept.push(screened.and_then(|verdict| verdict.map(|candidate| candidates.push(candidate)).err()));
    }
    let idle_pods: usize = candidates.iter().filter(|own| own.is_underused()).map(|own| own.displaced.len()).sum();
    let due: FxHashSet<_> = state.input.history.due.iter().flatten().collect();
    candidates.iter_mut().for_each(|candidate| candidate.is_due = due.contains(&candidate.node.name));
    let skips_underused = state.input.history.search == Search::Short && idle_pods > MOST_PODS_IN_A_SHORT_SEARCH;
    let (start, mut moves, mut unsearched) = (state.checkpoint(), Vec::new(), Vec::new());
    for retry in 0..=MOST_RETRIES {
        let open: Vec<_> = candidates.iter().filter(|candidate| kept[candidate.id].is_none()).collect();
        if open.iter().all(|candidate| skips_underused && candidate.is_underused() && !candidate.is_due) {
            unsearched = open.iter().map(|candidate| candidate.id).collect();
            break;
        }
        let Found { moves: made, kept: stayed, unsearched: skipped } =
            find_moves(state, &mut ledger, &open, skips_underused);

        let clashing = assign_all_at_once(state, &made);
        let Some(&first) = clashing.first() else {
            (moves, unsearched) = (made, skipped);
            stayed.into_iter().for_each(|(node, reason)| kept[node] = Some(reason));
            break;
        };
        state.roll_back(start);
        let blamed = blame(state, &open, &made, &clashing);
        for candidate in open.iter().filter(|candidate| retry == MOST_RETRIES || blamed.contains(&candidate.id)) {
            let pod = candidate.displaced.iter().find(|pod| clashing.contains(pod)).unwrap_or(&first);
            kept[candidate.id] = Some(KeepReason::NoRoom { pod: state.pod(*pod).key.clone(), nearest: None });
        }
    }
    // An empty node may go during a halt. If it stays, the halt is what its owner must hear of.
    for candidate in &candidates {
        if let Some((reason, halt)) = kept[candidate.id].as_mut().zip(candidates::halt_of(&state.input, candidate.node))
        {
            *reason = halt;
        }
    }
    blame_buffers(state, &candidates, &mut kept);
    kept.resize(state.planned_nodes.len(), None);
    ScaleDownPlan { kept, unsearched, warnings: unsized_pods(state), moves: describe(state, &candidates, moves) }
}

/// What one search has found.
struct Found {
    moves: Vec<NodeMove>,
    kept: FxHashMap<NodeId, KeepReason>,
    unsearched: Vec<NodeId>,
}

/// Makes the moves of the strategy that saves most.
fn find_moves<'a>(
    state: &mut PlanState<'a>,
    ledger: &mut Ledger<'a>,
    open: &[&Candidate<'a>],
    skips_underused: bool,
) -> Found {
    let prices_differ =
        !open.iter().filter(|candidate| candidate.evictions > 0).map(|candidate| candidate.price).all_equal();
    let (start, mut best) = (state.checkpoint(), (Strategy::Balanced, 0, f64::MIN));
    let compares = prices_differ && state.pod_sets.residents <= MOST_PODS_FOR_STRATEGIES;
    for strategy in [Strategy::Balanced, Strategy::Gentle, Strategy::Wasteful].into_iter().filter(|_| compares) {
        let mut candidates = open.to_vec();
        let search = delete(state, ledger, &mut candidates, strategy, skips_underused);
        let removed = || open.iter().filter(|it| it.can_go_now && !search.kept.contains_key(&it.id));
        // Another order is not tried if every node goes, or if none could although no pod had moved before it.
        let has_no_rival =
            search.kept.is_empty() || !removed().any(|it| it.cause > Cause::Replacing && it.evictions > 0);
        if strategy == Strategy::Balanced && has_no_rival {
            return finish(search, candidates);
        }
        // Timers that run come first, or two strategies could break each other's for ever.
        let (timers, saving) = (removed().filter(|it| it.stage != Stage::InUse).count(), search.saving().amount());
        state.roll_back(start);
        if (timers, saving) > (best.1, STRATEGY_MARGIN * best.2) {
            best = (strategy, timers, saving);
        }
    }
    let mut candidates = open.to_vec();
    finish(delete(state, ledger, &mut candidates, best.0, skips_underused), candidates)
}

/// Adds the moves that [`delete`] leaves out.
fn finish<'a>(mut search: ScaleDownSearch<'_, 'a>, candidates: Vec<&Candidate<'a>>) -> Found {
    // Nodes that cannot go yet come last, so that they take no room or budget from one that can.
    let (due, waiting): (Vec<_>, Vec<_>) = candidates.iter().copied().partition(|candidate| candidate.can_go_now);
    replace(&mut search, &due);
    waiting.iter().for_each(|candidate| search.delete(candidate));
    replace(&mut search, &waiting);
    // A node that was skipped may have been promised to a pod since.
    candidates
        .iter()
        .filter(|own| search.was_skipped_and_is_needed(own))
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|own| search.delete(own));
    let unsearched = candidates.iter().filter(|own| search.has_left_out(own)).map(|own| own.id).collect();
    Found { moves: search.moves, kept: search.kept, unsearched }
}

/// Makes the moves that buy nodes.
fn replace<'a>(search: &mut ScaleDownSearch<'_, 'a>, candidates: &[&Candidate<'a>]) {
    let must_go = |candidate: &&&Candidate| candidate.cause.forces_replacement();
    let overdue: Vec<_> =
        candidates.iter().filter(must_go).filter(|candidate| search.is_still_kept(candidate)).collect();
    let is_full = search.state.input.history.search == Search::Full;
    let consolidates = candidates.iter().any(|candidate| candidate.is_replaceable && (is_full || candidate.is_due));

    let has_work = !overdue.is_empty() || consolidates;
    let most_drifted = search.state.input.history.most_drifted.unwrap_or(usize::MAX);
    let (mut drifted, mut deferred) = (FxHashMap::default(), Vec::new());
    if let Some(mut replacer) = has_work.then(|| Replacer::new(search)).flatten() {
        for candidate in overdue {
            let renewed = drifted.entry(candidate.group).or_insert(0);
            if candidate.cause != Cause::Drifted {
                replacer.renew(candidate);
            } else if *renewed < most_drifted {
                *renewed += usize::from(replacer.renew(candidate));
            } else {
                deferred.push(candidate.id);
            }
        }
        match (consolidates, is_full) {
            (true, true) => replacer.consolidate(candidates),
            (true, false) => replacer.replace_due(candidates),
            (false, _) => {}
        }
    }
    search.kept.extend(deferred.into_iter().map(|node| (node, KeepReason::AwaitsTrial)));
}

/// Makes the moves that buy nothing and can begin now.
fn delete<'t, 'a>(
    state: &'t mut PlanState<'a>,
    ledger: &'t mut Ledger<'a>,
    candidates: &mut Vec<&Candidate<'a>>,
    strategy: Strategy,
    skips_underused: bool,
) -> ScaleDownSearch<'t, 'a> {
    let idle = order::sort(state, candidates, strategy);
    let ids: FxHashSet<_> = candidates.iter().map(|candidate| candidate.id).collect();
    let mut hosts = scale_up::hosts(state, |node| !ids.contains(&node) && !state.is_launching(node));
    hosts.extend(idle);
    // Otherwise the order, which marks change, would decide whether a move costs headroom.
    hosts.sort_by_cached_key(|node| state.holds_headroom(*node));
    let (begun, rest) =
        candidates.split_at(candidates.partition_point(|candidate| candidate.cause <= Cause::Replacing));
    let reserved = if begun.is_empty() { FxHashMap::default() } else { state.reserved_nodes() };
    let mut search = ScaleDownSearch::new(state, ledger, hosts, skips_underused);
    for candidate in begun {
        if let Err(reason) = search.hand_over(&[candidate], &reserved) {
            search.kept.insert(candidate.id, reason);
        }
    }
    rest.iter().filter(|candidate| candidate.can_go_now).for_each(|candidate| search.delete(candidate));
    search
}

/// Each move was sound in its turn, but drains overlap. So spread and affinity are checked again with every old node
/// gone and every new one there. Returns the pods whose assignments do not hold.
fn assign_all_at_once(state: &mut PlanState, moves: &[NodeMove]) -> Vec<PodId> {
    if moves.is_empty() {
        return Vec::new();
    }
    let (order_dependent, order_free): (Vec<_>, Vec<_>) = final_assignments(state)
        .into_iter()
        .partition(|(pod, _)| state.snapshot.is_order_dependent(state.snapshot.class_of(*pod)));
    let as_made = std::mem::replace(&mut state.assignments, order_free);
    order_dependent.iter().for_each(|(pod, node)| state.snapshot.evict(*pod, *node));
    moves.iter().flat_map(|made| &made.nodes).for_each(|node| state.snapshot.set_presence(*node, Presence::Absent));
    let clashing = state.with_room_of_terminating_pods(|state| state.replay(order_dependent));
    if !clashing.is_empty() {
        state.assignments = as_made;
    }
    clashing
}

/// A buffer's placeholder that has left a node has two assignments, of which the last counts.
fn final_assignments(state: &PlanState) -> Vec<(PodId, NodeId)> {
    if state.input.cluster.capacity_buffers.is_empty() {
        return state.assignments.clone();
    }
    let mut last: Vec<_> = state.assignments.iter().rev().copied().unique_by(|(pod, _)| *pod).collect();
    last.reverse();
    last
}

/// Names the buffer for a node that stays because one of its placeholders has nowhere else to go.
fn blame_buffers(state: &PlanState, candidates: &[Candidate], kept: &mut [Option<KeepReason>]) {
    for candidate in candidates.iter().take_while(|_| !state.input.cluster.capacity_buffers.is_empty()) {
        if let Some(KeepReason::NoRoom { pod: key, .. }) = &kept[candidate.id]
            && let Some(pod) = candidate.displaced.iter().map(|pod| state.pod(*pod)).find(|pod| pod.key == *key)
            && let Some((_, buffer)) = pod.placeholder_of()
        {
            kept[candidate.id] = Some(KeepReason::Buffer(buffer));
        }
    }
}

/// Returns the nodes that the clashing pods came from. Failing that, it returns those whose pods they might count, or
/// else all.
fn blame(state: &PlanState, candidates: &[&Candidate], moves: &[NodeMove], clashing: &[PodId]) -> FxHashSet<NodeId> {
    let moved: FxHashSet<_> = moves.iter().flat_map(|made| &made.nodes).copied().collect();
    let (pods, namespaces): (FxHashSet<_>, FxHashSet<_>) =
        clashing.iter().map(|pod| (*pod, &state.pod(*pod).key.namespace)).unzip();
    let holding = |test: &dyn Fn(&PodId) -> bool| -> FxHashSet<_> {
        let holders =
            candidates.iter().filter(|candidate| moved.contains(&candidate.id) && candidate.displaced.iter().any(test));
        holders.map(|candidate| candidate.id).collect()
    };
    let suspects =
        [holding(&|pod| pods.contains(pod)), holding(&|pod| namespaces.contains(&state.pod(*pod).key.namespace))];
    suspects.into_iter().find(|nodes| !nodes.is_empty()).unwrap_or(moved)
}

fn describe(state: &PlanState, candidates: &[Candidate], moves: Vec<NodeMove>) -> Vec<RemovalMove> {
    let candidate = |node: &NodeId| candidates.get(candidates.binary_search_by_key(node, |own| own.id).ok()?);
    let describe = |NodeMove { nodes, bought, awaits_nodes, is_repacked }| {
        let removal = |candidate: &Candidate| {
            let (Candidate { node, evictions, .. }, group) = (candidate, state.offerings[candidate.offering].group);
            let reason = candidate.reason(!bought.is_empty());
            Removal {
                node: node.name.clone(),
                group: group.name.clone(),
                price: state.planned(candidate.id).price,
                reason,
                evictions: *evictions,
            }
        };
        let leaving = || nodes.iter().filter_map(candidate);
        let displaced = leaving().flat_map(|candidate| &candidate.displaced).copied().collect();
        RemovalMove { removals: leaving().map(removal).collect(), displaced, bought, awaits_nodes, is_repacked }
    };
    moves.into_iter().map(describe).collect()
}

/// Returns one warning for each controller whose pods keep consolidation off a node.
fn unsized_pods(state: &PlanState) -> Vec<Warning> {
    let consolidates = |node: &NodeId| {
        let planned = state.planned(*node);
        matches!(planned.origin, Origin::Existing(_, NodeState::Ready))
            && planned.offering.is_some_and(|offering| state.offerings[offering].group.settings.consolidation)
    };
    let pods = state
        .nodes()
        .filter(|node| consolidates(node) && state.cache.nodes[*node].requested.has_unsized_pod)
        .flat_map(|node| state.snapshot.pods_on(node))
        .map(|pod| state.pod(*pod));
    let message = "it requests no CPU or memory, so it looks free; its node is left to the utilisation threshold";
    let sizeless = pods.filter(|pod| Requested::is_unsized(pod)).unique_by(|pod| demand_key(pod));
    sizeless.map(|pod| Warning::new(Kind::Pod, &pod.key, message)).collect()
}
