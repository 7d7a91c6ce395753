//! Keeps free room for the pods that keep arriving, where the waits that it avoids are worth its price.

use plimsoll_model::Stage;
use plimsoll_simulator::NodeId;
use rustc_hash::FxHashMap;

use crate::state::{FirstFit, PlanState};

/// Puts the spare pods where there is room, which then is not given to evicted pods or removed. Groups with
/// consolidation or their own headroom hold none, and no move of pods that has begun is stopped for them.
pub fn hold_room(state: &mut PlanState) {
    let has_begun = |node| match state.planned(node).stage {
        Stage::Draining(_) => state.cache.nodes[node].requested.has_workload,
        stage => matches!(stage, Stage::Replacing(_)),
    };
    if state.pod_sets.spare.is_empty() || state.nodes().any(has_begun) {
        return;
    }
    let (mut pods, assigned) = (state.pod_sets.spare.clone(), state.assignments.len());
    let waits = state.input.history.outlook.spare_pods.iter().map(|(_, waits)| *waits);
    let waits_avoided: FxHashMap<_, _> = pods.iter().copied().zip(waits).collect();
    // Predicted pods stand for the same growth.
    let predicted = state.input.predicted.iter().filter(|pod| pod.placeholder_of().is_none());
    pods.truncate(pods.len().saturating_sub(predicted.count()));
    state.sort_largest_first(&mut pods);

    // Each node that would be paid for only to hold room is judged on its own.
    for hosts in hosts(state).chunk_by(|a, b| a.price == 0.0 && b.price == 0.0) {
        let start = state.checkpoint();
        let left = FirstFit::new(hosts.iter().map(|host| host.node).collect()).assign(state, pods.clone());
        let waits = state.assignments[start.assignments..].iter().map(|(pod, _)| waits_avoided[pod]).sum();
        if state.cost.of_waits(waits) >= hosts[0].price { pods = left } else { state.roll_back(start) }
    }
    state.assignments.truncate(assigned);
}

struct Host {
    node: NodeId,
    /// What holding room there adds to the hourly bill, which is nothing unless the node is empty.
    price: f64,
}

/// Returns the nodes that may hold room. Those whose timers run come last, and the cheapest first.
fn hosts(state: &PlanState) -> Vec<Host> {
    let settings_of = |node| Some(&state.offerings[state.planned(node).offering?].group.settings);
    let may_hold = |node| settings_of(node).is_none_or(|own| !own.consolidation && own.headroom.is_none());
    let host = |node: NodeId| {
        let is_empty = !state.is_launching(node) && !state.cache.nodes[node].requested.has_workload;
        let could_go = is_empty && settings_of(node).is_some();
        Host { node, price: if could_go { state.cost.of_keeping(&state.planned(node)).amount() } else { 0.0 } }
    };
    let mut hosts: Vec<_> = super::hosts(state, may_hold).into_iter().map(host).collect();
    // Positive floats order as their bits do.
    hosts.sort_by_key(|host| (state.planned(host.node).stage != Stage::InUse, host.price.to_bits()));
    hosts
}
