//! Price-aware packing of any size: it buys the node that holds the most for its price, again and again.
//!
//! Each pod is weighed by what it is expected to cost. After each pass that is corrected towards what the pod did cost,
//! so that awkward pods are placed earlier next time, while there are still others to fill the gaps.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::problem::{CapUsage, Item, PackedNode, Problem, fits, placed};
use crate::ids::{BinId, ItemId};
use crate::state::RemainingLimits;

/// How hard to try.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Passes go on until about this many pods have been weighed.
    pub work: usize,
    pub most_passes: usize,
    /// A node is bought if it is at least this share as efficient as any other may be.
    pub good_enough: f64,
}

/// How many items compete for each place on a node. The rest only fill what is left.
const SHORTLIST: usize = 96;

/// How much a large pod is preferred to small ones of the same density. Passes take these in turn.
const SIZE_BIASES: [f64; 3] = [0.1, 0.4, 0.02];

/// Places as many pods as it can, and those cheaply.
pub fn cheapest(problem: &Problem, remaining: &RemainingLimits, effort: Effort) -> Vec<PackedNode> {
    let ranked = |packed: &[PackedNode]| (Reverse(placed(packed)), problem.cost(packed), packed.len());
    let better = |best: Vec<PackedNode>, next: Vec<PackedNode>| if ranked(&next) < ranked(&best) { next } else { best };
    passes(problem, remaining, effort).fold(Vec::new(), better)
}

fn passes<'p>(
    problem: &'p Problem,
    remaining: &'p RemainingLimits,
    effort: Effort,
) -> impl Iterator<Item = Vec<PackedNode>> + 'p {
    let count =
        (effort.work / (problem.pod_count() * problem.items.len().clamp(1, 12)).max(1)).clamp(2, effort.most_passes);
    let mut pod_costs = estimated_pod_costs(problem);
    SIZE_BIASES.into_iter().cycle().take(count).map(move |size_bias| {
        let packed = Pass::new(problem, &pod_costs, size_bias).run(remaining.clone(), effort.good_enough);
        for (paid, pod_cost) in paid_for(problem, &pod_costs, &packed).into_iter().zip(&mut pod_costs) {
            *pod_cost = 0.6 * *pod_cost + 0.4 * paid;
        }
        packed
    })
}

/// Returns, for each item, the least that a pod's share of a node costs. The share is between its mean and its largest.
fn estimated_pod_costs(problem: &Problem) -> Vec<f64> {
    let pod_cost = |item: &Item| {
        let bins = problem.bins.iter().zip(&item.allowed).filter(|(_, allowed)| **allowed);
        let costs = bins.map(|(bin, _)| {
            let share = |at: usize| item.demand[at] as f64 / bin.room[at].max(1) as f64;
            let largest = (0..bin.room.len()).map(share).fold(0.0, f64::max);
            bin.price * (largest + (share(0) + share(1)) / 2.0) / 2.0
        });
        costs.fold(f64::MAX, f64::min)
    };
    problem.items.iter().map(pod_cost).collect()
}

/// Returns, for each item, what a pod paid when each node's price is shared among its pods. An unplaced pod pays
/// double.
fn paid_for(problem: &Problem, pod_costs: &[f64], packed: &[PackedNode]) -> Vec<f64> {
    let (counts, mut paid) = (problem.counts(), vec![0.0; pod_costs.len()]);
    let mut left = counts.clone();
    for packed_node in packed {
        let markup = problem.bins[packed_node.bin].price / cost_of_pods(&packed_node.items, pod_costs);
        for &(item, count) in &packed_node.items {
            paid[item] += f64::from(count) * pod_costs[item] * markup;
            left[item] -= count;
        }
    }
    (0..pod_costs.len())
        .map(|at| (paid[at] + 2.0 * pod_costs[at] * f64::from(left[at])) / f64::from(counts[at]))
        .collect()
}

fn cost_of_pods(items: &[(ItemId, u32)], pod_costs: &[f64]) -> f64 {
    items.iter().map(|(item, count)| pod_costs[*item] * f64::from(*count)).sum()
}

struct Pass<'p> {
    problem: &'p Problem,
    pod_costs: &'p [f64],
    size_bias: f64,
    /// How many of each item's pods have no node yet.
    left: Vec<u32>,
    /// The items that have such pods, the dearest first.
    live: Vec<ItemId>,
    /// This shifts the shortlist at each node, so that every item gets onto it.
    turn: usize,
    /// Every item, as it competes for a place.
    contenders: Vec<Contender>,
    /// It is empty between nodes, and kept for its memory.
    shortlist: Vec<Contender>,
}

/// CPU, memory and pods.
const COMMON_DIMENSIONS: usize = 3;

#[derive(Clone, Copy)]
struct Contender {
    item: ItemId,
    demand: [f64; COMMON_DIMENSIONS],
    cost: f64,
    /// It takes some other dimension too, or has a cap.
    has_other_limits: bool,
}

impl<'p> Pass<'p> {
    fn new(problem: &'p Problem, pod_costs: &'p [f64], size_bias: f64) -> Self {
        let mut live: Vec<_> = ItemId::all(pod_costs.len()).collect();
        live.sort_by(|a, b| pod_costs[*b].total_cmp(&pod_costs[*a]));
        let contender = |(item, own): (ItemId, &Item)| Contender {
            item,
            demand: std::array::from_fn(|at| own.demand[at] as f64),
            cost: pod_costs[item],
            has_other_limits: !own.caps.is_empty() || own.demand[COMMON_DIMENSIONS..].iter().any(|amount| *amount > 0),
        };
        let contenders = ItemId::enumerate(&problem.items).map(contender).collect();
        Self { problem, pod_costs, size_bias, left: problem.counts(), live, turn: 0, contenders, shortlist: Vec::new() }
    }

    fn run(mut self, mut remaining: RemainingLimits, good_enough: f64) -> Vec<PackedNode> {
        let (bins, mut packed, mut spent) = (&self.problem.bins, Vec::new(), 0.0);
        // This is the cheapest way yet seen to put all that is left on one last node, with its cost and the nodes
        // before it.
        let mut ending: Option<(f64, usize, PackedNode)> = None;
        // A bin only gets worse as items run out, so one that still beats the others' old figures is the best.
        // Positive floats order as their bits do.
        let mut queue: BinaryHeap<_> = BinId::all(bins.len()).map(|bin| (f64::MAX.to_bits(), Reverse(bin))).collect();
        let mut has_changed = true;
        while let Some((_, Reverse(bin))) = queue.pop().filter(|_| !self.live.is_empty()) {
            if let Some(last) = std::mem::take(&mut has_changed).then(|| self.last_node(&remaining)).flatten() {
                let cost = spent + bins[last.bin].price;
                ending = ending.filter(|(best, ..)| *best <= cost).or(Some((cost, packed.len(), last)));
            }
            let items = if remaining.room(bins[bin].offering) > 0 { self.fill(bin) } else { Vec::new() };
            let Some(repeats) = items.iter().map(|(item, count)| self.left[*item] / count).min() else { continue };
            let efficiency = cost_of_pods(&items, self.pod_costs) / bins[bin].price;
            if queue.peek().is_none_or(|(next, _)| efficiency >= good_enough * f64::from_bits(*next)) {
                for _ in 0..repeats.div_ceil(2).min(remaining.room(bins[bin].offering)) {
                    remaining.take(bins[bin].offering);
                    items.iter().for_each(|(item, count)| self.left[*item] -= count);
                    spent += bins[bin].price;
                    packed.push(PackedNode { bin, items: items.clone() });
                }
                self.live.retain(|item| self.left[*item] > 0);
                has_changed = true;
            }
            queue.push((efficiency.to_bits(), Reverse(bin)));
        }
        if let Some((_, before, last)) = ending.filter(|(cost, ..)| *cost <= spent || !self.live.is_empty()) {
            packed.truncate(before);
            packed.push(last);
        }
        packed
    }

    /// Returns the cheapest node that holds all that is left.
    fn last_node(&self, remaining: &RemainingLimits) -> Option<PackedNode> {
        let (problem, bins) = (self.problem, &self.problem.bins);
        (self.live.len() <= SHORTLIST).then_some(())?;
        let items: Vec<_> = self.live.iter().map(|item| (*item, self.left[*item])).collect();
        let load = problem.load(&items)?;
        let holding = BinId::all(bins.len())
            .filter(|bin| problem.holds(*bin, &items, &load) && remaining.room(bins[*bin].offering) > 0);
        Some(PackedNode { bin: holding.min_by(|a, b| bins[*a].price.total_cmp(&bins[*b].price))?, items })
    }

    /// Fills one node, always with the pod that costs most for the share that it takes of the room left.
    fn fill(&mut self, bin: BinId) -> Vec<(ItemId, u32)> {
        let (problem, stride) = (self.problem, self.live.len().div_ceil(SHORTLIST).max(1));
        let mut node =
            OpenNode { free: problem.bins[bin].room.clone(), cap_usage: CapUsage::default(), items: Vec::new() };
        let is_allowed = |item: &ItemId| problem.items[*item].allowed[bin];
        self.turn += 1;
        let mut shortlist = std::mem::take(&mut self.shortlist);
        for item in self.live.iter().skip(self.turn % stride).step_by(stride) {
            if is_allowed(item) {
                shortlist.push(self.contenders[*item]);
            }
        }
        while let Some(best) = self.best_for(&node, &mut shortlist) {
            let item = shortlist[best].item;
            self.put(&mut node, item, 3);
            if self.left[item] == 0 {
                shortlist.remove(best);
            }
        }
        self.shortlist = shortlist;

        if stride > 1 {
            for at in 0..self.live.len() {
                let item = self.live[at];
                if fits(&problem.items[item].demand, &node.free) && is_allowed(&item) {
                    self.put(&mut node, item, 1);
                }
            }
        }
        node.items.iter().for_each(|(item, count)| self.left[*item] += count);
        node.items
    }

    /// Drops the contenders that no longer fit, and returns the position of the best of the others. Packing spends
    /// most of its time here.
    fn best_for(&self, node: &OpenNode, shortlist: &mut Vec<Contender>) -> Option<usize> {
        let free: [f64; COMMON_DIMENSIONS] = std::array::from_fn(|at| node.free[at] as f64);
        let scale = free.map(|free| 1.0 / free.max(1.0));
        let (mut best, mut best_score, mut kept) = (None, 0.0, 0);
        for at in 0..shortlist.len() {
            let contender @ Contender { demand, cost, .. } = shortlist[at];
            if (demand[0] > free[0]) | (demand[1] > free[1]) | (demand[2] > free[2]) {
                continue;
            }
            let [a, b, c] = [demand[0] * scale[0], demand[1] * scale[1], demand[2] * scale[2]];
            let mut squared_size = a * a + b * b + c * c;
            if contender.has_other_limits {
                let item = &self.problem.items[contender.item];
                if !fits(&item.demand, &node.free) || node.cap_usage.room_for(item) == 0 {
                    continue;
                }
                for (amount, free) in item.demand.iter().zip(&node.free).skip(COMMON_DIMENSIONS) {
                    squared_size += (*amount as f64 * (1.0 / (*free).max(1) as f64)).powi(2);
                }
            }
            // Most contenders are ruled out by squares, which spares a root and a division.
            let to_beat = best_score - cost * self.size_bias;
            if to_beat <= 0.0 || cost * cost * (1.0 + 1e-9) >= to_beat * to_beat * squared_size {
                let score = cost * (1.0 / squared_size.sqrt() + self.size_bias);
                if score > best_score {
                    (best, best_score) = (Some(kept), score);
                }
            }
            shortlist[kept] = contender;
            kept += 1;
        }
        shortlist.truncate(best.map_or(0, |_| kept));
        best
    }

    /// Puts on the node one in `part` of the item's pods that would fit.
    fn put(&mut self, node: &mut OpenNode, at: ItemId, part: u32) {
        let item = &self.problem.items[at];
        let fitting = item.demand.iter().zip(&node.free).filter_map(|(amount, free)| free.checked_div(*amount)).min();
        let fitting = fitting.unwrap_or(0).min(u32::MAX.into()) as u32;
        let count = fitting.div_ceil(part).min(self.left[at]).min(node.cap_usage.room_for(item));
        if count == 0 {
            return;
        }
        node.free.iter_mut().zip(&item.demand).for_each(|(free, amount)| *free -= amount * i64::from(count));
        node.cap_usage.add(item, count);
        self.left[at] -= count;
        match node.items.iter_mut().find(|(own, _)| *own == at) {
            Some((_, present)) => *present += count,
            None => node.items.push((at, count)),
        }
    }
}

struct OpenNode {
    free: Vec<i64>,
    cap_usage: CapUsage,
    items: Vec<(ItemId, u32)>,
}
