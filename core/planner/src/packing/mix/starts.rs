//! Where the search begins: at the cheapest packing, or at a [`Blend`] of one or two shapes.
//!
//! The scheduler gives small pods the largest nodes. Where that strands many, nodes that are much alike do better
//! than any mix near the cheapest, and no small step leads to them.

use itertools::Itertools;

use super::blends::{self, Blend};
use super::genome::{Genome, NO_CUTS};
use super::search::Search;
use crate::packing::problem::Fill;

const SLACK: f64 = 1.01;
const RESERVE: f64 = 0.15;
/// Ways to defer nodes, as cuts and a reserve. Blends try the first two.
const DEFERRALS: [([f64; 2], f64); 6] = [
    (NO_CUTS, RESERVE),
    ([0.7, 0.9], 0.0),
    ([0.35, 0.7], 0.0),
    ([0.35, 0.95], 0.0),
    ([0.88, 0.96], 0.0),
    (NO_CUTS, 0.0),
];
/// How many blends are played, of one shape and of two.
const SINGLES: usize = 3;
const PAIRS: usize = 2;
/// So many of a kind of start are played again, in so many orders of pods.
const SHORTLIST: usize = 2;
const REPLAYS: u64 = 4;

/// The best with the cheapest packing's shapes and the best blend, with their bills, the lower first.
pub fn promising(search: &mut Search, packed: &[Fill], worths: &[f64], may_defer: bool) -> Vec<(f64, Genome)> {
    let ways = if may_defer { &DEFERRALS[..] } else { &[(NO_CUTS, 0.0)] };
    let deferred = |genome: Genome, count: usize| {
        ways.iter().take(count).map(move |&(cuts, reserve)| Genome { cuts, reserve, ..genome.clone() })
    };
    let ranked = blends::ranked(search.problem, &search.shapes, worths);
    let (single, paired): (Vec<_>, Vec<_>) = ranked.iter().partition(|blend| blend.money[0].0 == blend.money[1].0);
    let blends = single.into_iter().take(SINGLES).chain(paired.into_iter().take(PAIRS));
    let kinds = [
        deferred(genome(search, packed, worths, None), ways.len()).collect_vec(),
        blends.flat_map(|blend| deferred(genome(search, packed, worths, Some(blend)), 2)).collect_vec(),
    ];
    kinds.into_iter().filter_map(|genomes| best_of(search, genomes)).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect()
}

/// With its bill.
fn best_of(search: &mut Search, genomes: Vec<Genome>) -> Option<(f64, Genome)> {
    // Each needs a slack of its own, which the first play shows.
    let bills = search.mean_bills(&genomes, 0..1);
    let topped_up = genomes.iter().zip(&bills).map(|(genome, bill)| Genome {
        total: genome.total + (bill - genome.total).clamp(0.0, 0.2 * genome.total) / 2.0,
        ..genome.clone()
    });
    let topped_up = topped_up.collect_vec();
    let second_tries = search.mean_bills(&topped_up, 0..1).into_iter().zip(topped_up);
    let tries =
        bills.into_iter().zip(genomes).zip(second_tries).map(|((a, lean), (b, ample))| (a.min(b), [lean, ample]));
    let shortlist =
        tries.sorted_by(|a, b| a.0.total_cmp(&b.0)).take(SHORTLIST).flat_map(|(_, both)| both).collect_vec();
    search.mean_bills(&shortlist, 1..1 + REPLAYS).into_iter().zip(shortlist).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// The items that the blend does not cover keep their share of the packed nodes.
fn genome(search: &Search, packed: &[Fill], worths: &[f64], blend: Option<&Blend>) -> Genome {
    let problem = search.problem;
    let mut by_bin = vec![0.0; problem.bins.len()];
    for fill in packed {
        let worth = |(item, count): &(usize, u32)| worths[*item] * f64::from(*count);
        let is_left = |(item, _): &&(usize, u32)| blend.is_none_or(|blend| !blend.covers[*item]);
        let left: f64 = fill.items.iter().filter(is_left).map(worth).sum();
        by_bin[fill.bin] += problem.bins[fill.bin].price * left / fill.items.iter().map(worth).sum::<f64>();
    }
    let mut money: Vec<f64> = search.shapes.iter().map(|bins| bins.iter().map(|bin| by_bin[*bin]).sum()).collect();
    blend.into_iter().flat_map(|blend| blend.money).for_each(|(shape, amount)| money[shape] += amount);
    let total: f64 = money.iter().sum();
    Genome {
        weights: money.iter().map(|money| money / total).collect(),
        total: SLACK * total.max(search.floor),
        cuts: NO_CUTS,
        reserve: 0.0,
    }
}
