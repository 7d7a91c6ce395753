//! Buys one larger node in place of a few small ones, where the pods that keep arriving would soon fill it.
//!
//! Pods that come a few at a time would otherwise each get a small node, which loses more to DaemonSets and to gaps.

use super::problem::{PackedNode, Problem};
use crate::ids::BinId;
use crate::state::PlanState;

/// Only this many of the cheapest nodes of a purchase are considered.
const MOST_MERGED: usize = 8;

pub fn for_growth(state: &PlanState, problem: &Problem, packed: &mut Vec<PackedNode>) {
    if !state.cost.expects_growth() {
        return;
    }
    let net_cost = |node: &PackedNode| {
        let (bin, load) = (&problem.bins[node.bin], problem.load(&node.items)?);
        let free = std::array::from_fn(|at| (bin.room[at] - load[at]) as f64);
        problem.holds(node.bin, &node.items, &load).then(|| bin.price - state.cost.worth_of_room(bin.offering, free))
    };
    let mut remaining = problem.remaining.clone();
    packed.iter().for_each(|node| remaining.take(problem.bins[node.bin].offering));
    let mut cheapest: Vec<_> = (0..packed.len()).collect();
    cheapest.sort_by(|a, b| problem.bins[packed[*a].bin].price.total_cmp(&problem.bins[packed[*b].bin].price));
    cheapest.truncate(MOST_MERGED);

    let merge_into = |bin: BinId| {
        let (mut large, mut merged, mut before) = (PackedNode { bin, items: Vec::new() }, Vec::new(), 0.0);
        for &at in &cheapest {
            let fuller = PackedNode { bin, items: [&large.items[..], &packed[at].items].concat() };
            if net_cost(&fuller).is_some() {
                (large, before) = (fuller, before + net_cost(&packed[at])?);
                merged.push(at);
            }
        }
        let gain = before - net_cost(&large)?;
        (!merged.is_empty() && gain > 1e-9).then_some((gain, large, merged))
    };
    // Room that no pod needs yet must not use up the last of a limit.
    let bins = BinId::all(problem.bins.len()).filter(|bin| remaining.room(problem.bins[*bin].offering) > 1);
    if let Some((_, large, merged)) = bins.filter_map(merge_into).max_by(|a, b| a.0.total_cmp(&b.0)) {
        let others = packed.drain(..).enumerate().filter(|(at, _)| !merged.contains(at));
        *packed = others.map(|(_, node)| node).chain([large]).collect();
    }
}
