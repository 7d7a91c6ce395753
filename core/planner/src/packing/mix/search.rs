//! An evolution strategy that moves money between shapes.

use std::ops::Range;

use itertools::Itertools;

use super::genome::{Genome, Purchase};
use super::rehearsal::{Rehearsal, Stranded};
use crate::packing::problem::Problem;

pub const OFFSPRING: usize = 16;
const PARENTS: usize = 4;
const FINALISTS: usize = 2;
const FINAL_PLAYS: u32 = 8;
/// Beyond those that the search has been fitted to.
const FRESH_SEEDS: u64 = 1000;

/// What a stranded pod costs, as a multiple of its share of a node: top-ups are small, and pack worse.
const TOP_UP_MARKUP: f64 = 1.15;
/// The share of pods that may wait for a second wave, and the cost of more, as a multiple of the bill.
const TOLERATED_SHARE: f64 = 0.03;
const IMPATIENCE: f64 = 2.0;
/// Taints are written only to save this share of the bill.
const COST_OF_DEFERRING: f64 = 0.005;

/// A start that costs this much more than the best has no hope.
const HANDICAP: f64 = 1.05;
/// This near to the floor, the order of the pods matters more than anything that a search could gain.
const GOOD_ENOUGH: f64 = 1.05;

/// The step size at the first and the last generation, as shares of the bill.
const STEPS: (f64, f64) = (0.04, 0.008);

pub struct Search<'r, 'a> {
    pub problem: &'r Problem,
    pub rehearsal: Rehearsal<'r, 'a>,
    pub shapes: Vec<Vec<usize>>,
    /// What the cheapest packing costs. Less than that cannot hold the pods.
    pub floor: f64,
    pub random: fastrand::Rng,
}

impl Search<'_, '_> {
    /// Races the starts, and goes on from the winner. Returns what the starts and the last generations would buy.
    pub fn run(&mut self, starts: Vec<(f64, Genome)>, generations: usize) -> Vec<Purchase> {
        let best = starts.first().map_or(self.floor, |(bill, _)| *bill);
        let (generations, most) =
            if best <= GOOD_ENOUGH * self.floor { (0, best) } else { (generations, HANDICAP * best) };
        let mut starts = starts.into_iter().filter(|(bill, _)| *bill <= most).map(|(_, start)| start).collect_vec();
        let heat = if starts.len() > 1 { generations / (2 * starts.len()) } else { 0 };
        let mut finalists: Vec<_> = starts.iter().map(|start| start.purchase(self.problem, &self.shapes, 1)).collect();
        let mut seeds = 1..;
        for seed in seeds.by_ref().take(heat) {
            starts = starts.iter().map(|mean| self.evolve(mean, STEPS.0, seed)).collect();
        }
        let winner = starts.iter().zip(self.mean_bills(&starts, 0..2)).min_by(|a, b| a.1.total_cmp(&b.1));
        let Some(mut mean) = winner.map(|(genome, _)| genome.clone()) else { return finalists };
        let left = generations - heat * starts.len();
        for (generation, seed) in (0..left).zip(seeds) {
            mean = self.evolve(&mean, STEPS.0 * (STEPS.1 / STEPS.0).powf(generation as f64 / left as f64), seed);
            if generation + FINALISTS >= left {
                finalists.push(mean.purchase(self.problem, &self.shapes, 1));
            }
        }
        finalists
    }

    fn evolve(&mut self, mean: &Genome, step: f64, seed: u64) -> Genome {
        let pairs = (0..OFFSPRING / 2).flat_map(|_| mean.mirrored_pair(step, self.floor, &mut self.random));
        let offspring: Vec<_> = pairs.collect();
        // One order of pods for the whole generation, so that luck does not choose the parents.
        let bills = self.mean_bills(&offspring, seed..seed + 1);
        let best = (0..OFFSPRING).sorted_by(|a, b| bills[*a].total_cmp(&bills[*b])).take(PARENTS);
        Genome::mean(&best.map(|at| &offspring[at]).collect_vec(), step)
    }

    /// What each is expected to cost, over the orders of pods that the seeds give.
    pub fn mean_bills(&mut self, genomes: &[Genome], seeds: Range<u64>) -> Vec<f64> {
        let purchase = |genome: &Genome| genome.purchase(self.problem, &self.shapes, self.rehearsal.stride);
        let bills = self.play(&genomes.iter().map(purchase).cartesian_product(seeds.clone()).collect_vec());
        bills.chunks(seeds.count()).map(|own| own.iter().sum::<f64>() / own.len() as f64).collect()
    }

    fn play(&mut self, plays: &[(Purchase, u64)]) -> Vec<f64> {
        let outcomes = self.rehearsal.play(plays);
        plays.iter().zip(outcomes).map(|((purchase, _), stranded)| self.bill(purchase, stranded)).collect()
    }

    /// What the pods are expected to cost in the end, if the played nodes are bought first.
    fn bill(&self, played: &Purchase, stranded: Stranded) -> f64 {
        let first_wave = played.cost(self.problem) * self.rehearsal.stride as f64;
        let impatience = IMPATIENCE * (stranded.share - TOLERATED_SHARE).max(0.0);
        let taints = if played.deferrals.iter().any(|level| *level > 0.0) { COST_OF_DEFERRING } else { 0.0 };
        first_wave + TOP_UP_MARKUP * stranded.worth + (impatience + taints) * self.floor
    }

    /// Each is judged on the same several orders of pods.
    pub fn best(&mut self, purchases: Vec<Purchase>) -> Option<Purchase> {
        let stride = self.rehearsal.stride as u32;
        let mut expected_bill = |purchase: &Purchase| {
            let sample = |seed: u32| {
                let part = |(count, bin): (&u32, u32)| (count + (seed * stride / FINAL_PLAYS + bin) % stride) / stride;
                let counts = purchase.counts.iter().zip(0..).map(part).collect();
                (Purchase { counts, ..purchase.clone() }, FRESH_SEEDS + u64::from(seed))
            };
            self.play(&(0..FINAL_PLAYS).map(sample).collect_vec()).into_iter().sum::<f64>()
        };
        let billed = purchases.into_iter().dedup().map(|purchase| (expected_bill(&purchase), purchase));
        billed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, purchase)| purchase)
    }
}
