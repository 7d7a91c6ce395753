//! Seats for the pods on a chosen mix of nodes.

use itertools::Itertools;

use crate::packing::greedy;
use crate::packing::problem::{Crowd, Fill, Item, Problem, fits, placed};

const WORK: usize = 150_000;
/// Pods times nodes.
const MOST_PAIRS_TO_LEVEL: usize = 4_000_000;

/// Packs as many pods as it can on just these nodes, given by bin.
pub fn seat(problem: &Problem, counts: Vec<u32>) -> Vec<Fill> {
    let worths = greedy::estimated_worths(problem);
    let is_small = problem.pod_count() * nodes(&counts).count() <= MOST_PAIRS_TO_LEVEL;
    let mut fills = if is_small { level(problem, &worths, &counts) } else { Vec::new() };
    if placed(&fills) < problem.pod_count() {
        let mut allowance = problem.allowance.clone();
        problem.bins.iter().zip(&counts).for_each(|(bin, count)| allowance.cap(bin.offer, *count));
        let worth = |fills: &[Fill]| fills.iter().map(|fill| greedy::worth_of(&fill.items, &worths)).sum::<f64>();
        let packed = greedy::fullest(problem, &allowance, WORK);
        fills = std::cmp::max_by(fills, packed, |a, b| worth(a).total_cmp(&worth(b)));
    }
    use_spare_nodes(problem, fills, counts)
}

/// The bin of each node.
fn nodes(counts: &[u32]) -> impl Iterator<Item = usize> {
    counts.iter().enumerate().flat_map(|(bin, count)| std::iter::repeat_n(bin, *count as usize))
}

/// Gives each pod, the dearest first, the node that it leaves least full. Nodes that are much alike then
/// all get the same mix of pods, and run out of every resource together.
fn level(problem: &Problem, worths: &[f64], counts: &[u32]) -> Vec<Fill> {
    let open = |bin| (Fill { bin, items: Vec::new() }, problem.bins[bin].room.clone(), Crowd::default());
    let mut nodes = nodes(counts).map(open).collect_vec();
    for at in (0..worths.len()).sorted_by(|a, b| worths[*b].total_cmp(&worths[*a])) {
        let item = &problem.items[at];
        let spare = |(fill, free, crowd): &(Fill, Vec<i64>, Crowd)| {
            let takes_it = item.allowed[fill.bin] && fits(&item.demand, free) && crowd.room_for(item) > 0;
            takes_it.then(|| least_share_left(item, free, &problem.bins[fill.bin].room))
        };
        let mut spares = nodes.iter().map(spare).collect_vec();
        for _ in &item.pods {
            let takers = spares.iter().enumerate().filter_map(|(node, spare)| Some((node, (*spare)?)));
            let Some((node, _)) = takers.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let (fill, free, crowd) = &mut nodes[node];
            free.iter_mut().zip(&item.demand).for_each(|(free, amount)| *free -= amount);
            crowd.add(item, 1);
            match fill.items.last_mut().filter(|(last, _)| *last == at) {
                Some((_, count)) => *count += 1,
                None => fill.items.push((at, 1)),
            }
            spares[node] = spare(&nodes[node]);
        }
    }
    nodes.into_iter().map(|(fill, ..)| fill).filter(|fill| !fill.items.is_empty()).collect()
}

fn least_share_left(item: &Item, free: &[i64], room: &[i64]) -> f64 {
    let asked = item.demand.iter().zip(free).zip(room).filter(|((amount, _), _)| **amount > 0);
    asked.map(|((amount, free), room)| (free - amount) as f64 / *room as f64).fold(1.0, f64::min)
}

/// The scheduler will use the spare nodes too, so each is shown with a pod.
fn use_spare_nodes(problem: &Problem, mut fills: Vec<Fill>, mut counts: Vec<u32>) -> Vec<Fill> {
    fills.iter().for_each(|fill| counts[fill.bin] -= 1);
    let mut donor = 0;
    for bin in nodes(&counts) {
        let may_move = |item: usize| {
            problem.items[item].allowed[bin] && fits(&problem.items[item].demand, &problem.bins[bin].room)
        };
        let gift = (0..fills.len()).map(|at| (donor + at) % fills.len()).find_map(|at| {
            let place = fills[at].items.iter().position(|(item, _)| may_move(*item))?;
            (placed(&fills[at..=at]) > 1).then_some((at, place))
        });
        let Some((at, place)) = gift else { continue };
        let (item, count) = &mut fills[at].items[place];
        let moved = Fill { bin, items: vec![(*item, 1)] };
        *count -= 1;
        fills[at].items.retain(|(_, count)| *count > 0);
        fills.push(moved);
        donor = at + 1;
    }
    fills
}
