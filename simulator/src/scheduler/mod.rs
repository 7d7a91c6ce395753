//! Where kube-scheduler would put a pod, by its default scores.
//!
//! Nodes are held as columns of `f32`, so that scoring them all is a few loops that the compiler turns
//! into vector instructions. The winner is then checked against the exact rules.

mod preferences;
mod replicas;

use std::ops::Range;

use indexmap::IndexSet;
use plimsoll_model::{KubernetesVersion, Scoring};
use replicas::Replicas;
use rustc_hash::FxBuildHasher;

use crate::catalog::{CPU, Class, MEMORY, NO_REPLICA_SET, PODS};
use crate::{DimensionId, NodeId, PodId, Snapshot};

const UNFIT: f32 = f32::NEG_INFINITY;

/// Places pods on a fixed set of nodes. Nothing else may change those nodes while it is in use.
#[derive(Clone)]
pub struct Scheduler {
    scoring: Scoring,
    version: KubernetesVersion,
    /// The nodes, sorted by zone and profile.
    nodes: Vec<NodeId>,
    /// The nodes of each profile.
    runs: Vec<Range<usize>>,
    softly_tainted: Vec<Range<usize>>,
    /// For each dimension, what each node has free.
    free: Vec<Vec<f32>>,
    /// For CPU and memory, by node: the percentage in use, and the percentage that one unit takes.
    used: [Vec<f32>; 2],
    unit: [Vec<f32>; 2],
    scores: Vec<f32>,
    replicas: Replicas,
    /// The real scores are whole numbers, and ties are broken at random. Noise below one point does both.
    noise: Vec<f32>,
    random: fastrand::Rng,
}

impl Scheduler {
    /// Only the pods of `queue` may be scheduled.
    pub fn new(
        snapshot: &Snapshot<'_>,
        mut nodes: Vec<NodeId>,
        queue: &[PodId],
        scoring: Scoring,
        version: KubernetesVersion,
        seed: u64,
    ) -> Self {
        // The numbers of zones and profiles depend on the cache's past, so each is ranked by its first node.
        let (mut zones, mut ranks) =
            (IndexSet::<_, FxBuildHasher>::default(), vec![None; snapshot.catalog.node_specs.profiles.len()]);
        for (at, node) in nodes.iter().enumerate() {
            ranks[snapshot.profile_of(*node)]
                .get_or_insert_with(|| (zones.insert_full(snapshot.profile(*node).zone).0, at));
        }
        nodes.sort_by_cached_key(|node| ranks[snapshot.profile_of(*node)]);

        let mut runs: Vec<Range<usize>> = Vec::new();
        for alike in nodes.chunk_by(|a, b| snapshot.profile_of(*a) == snapshot.profile_of(*b)) {
            let start = runs.last().map_or(0, |run| run.end);
            runs.push(start..start + alike.len());
        }
        let column = |value: &dyn Fn(NodeId) -> f32| nodes.iter().map(|node| value(*node)).collect::<Vec<_>>();
        let unit = |node, dimension: DimensionId| 100.0 / snapshot.capacity(node)[dimension].max(1) as f32;
        let used = |node, dimension| snapshot.node(node).scored[dimension] as f32 * unit(node, dimension);

        let is_softly_tainted =
            |run: &Range<usize>| snapshot.profile(nodes[run.start]).taints.iter().any(|taint| !taint.is_hard());
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            scoring,
            version,
            free: (0..snapshot.dimensions()).map(|at| column(&|node| snapshot.free(node)[at] as f32)).collect(),
            used: [CPU, MEMORY].map(|dimension| column(&|node| used(node, dimension))),
            unit: [CPU, MEMORY].map(|dimension| column(&|node| unit(node, dimension))),
            scores: vec![0.0; nodes.len()],
            replicas: Replicas::new(snapshot, &nodes, queue),
            softly_tainted: runs.iter().filter(|run| is_softly_tainted(run)).cloned().collect(),
            noise: (0..2 * nodes.len()).map(|_| random.f32()).collect(),
            random,
            runs,
            nodes,
        }
    }

    /// Returns a copy that breaks ties as one made with this seed would.
    pub fn with_seed(&self, seed: u64) -> Self {
        let mut copy = Self { random: fastrand::Rng::with_seed(seed), ..self.clone() };
        copy.noise.fill_with(|| copy.random.f32());
        copy
    }

    /// Places the pod on the best node that takes it, if any does.
    pub fn schedule(&mut self, snapshot: &mut Snapshot<'_>, pod: PodId) -> Option<NodeId> {
        let id = snapshot.class_of(pod);
        let replica_set = Some(snapshot.catalog.pods.replica_set[pod]).filter(|own| *own != NO_REPLICA_SET);
        let class = snapshot.catalog.class(id);
        self.score_resources(snapshot, class);
        self.score_preferences(snapshot, class);
        self.replicas.select(replica_set);
        if replica_set.is_some() && class.spec.spread.is_empty() {
            self.replicas.score(&mut self.scores);
        }
        let mut at = best(&self.scores)?;
        if snapshot.check(id, self.nodes[at]).is_err() {
            for (score, node) in self.scores.iter_mut().zip(&self.nodes) {
                if *score > UNFIT && snapshot.check(id, *node).is_err() {
                    *score = UNFIT;
                }
            }
            at = best(&self.scores)?;
        }
        let (node, requests) = (self.nodes[at], class.scored.map(|amount| amount as f32));
        snapshot.place(pod, node);
        for (column, free) in self.free.iter_mut().zip(snapshot.free(node)) {
            column[at] = *free as f32;
        }
        for dimension in [CPU, MEMORY] {
            self.used[dimension][at] += requests[dimension] * self.unit[dimension][at];
        }
        self.replicas.add(at);
        Some(node)
    }

    /// `NodeResourcesFit` and `NodeResourcesBalancedAllocation`. With `c` and `m` the percentages in use, they
    /// give `100 - (c + m) / 2` (or `(c + m) / 2` when packing) and `100 - |c - m| / 2`, so up to a constant
    /// their sum is `-max(c, m)` (or `min(c, m)`). Newer versions halve the second, and take it relative to what it was
    /// without the pod.
    fn score_resources(&mut self, snapshot: &Snapshot<'_>, class: &Class) {
        let count = self.nodes.len();
        let wanted = |requested: i64| if requested > 0 { requested as f32 } else { f32::MIN };
        let (cpu, memory) = (wanted(class.spec.requests.cpu), wanted(class.spec.requests.memory));
        let [scored_cpu, scored_memory] = class.scored.map(|amount| amount as f32);
        let packs = class.is_packed || self.scoring == Scoring::MostAllocated;
        let scores_change = self.version.scores_change_of_balance();
        let noise = &self.noise[self.random.usize(..=count)..][..count];
        let scores = &mut self.scores[..count];
        let [free_cpu, free_memory, free_pods] = [CPU, MEMORY, PODS].map(|dimension| &self.free[dimension][..count]);
        let [used_cpu, used_memory] = self.used.each_ref().map(|column| &column[..count]);
        let [unit_cpu, unit_memory] = self.unit.each_ref().map(|column| &column[..count]);
        for at in 0..count {
            let (c, m) = (used_cpu[at] + scored_cpu * unit_cpu[at], used_memory[at] + scored_memory * unit_memory[at]);
            let correction = ((c - m).abs() + (used_cpu[at] - used_memory[at]).abs()) / 4.0;
            let score = if packs { c + m } else { 0.0 } - larger(c, m) + noise[at];
            let score = if scores_change { score + correction } else { score };
            let fits = (free_cpu[at] >= cpu) & (free_memory[at] >= memory) & (free_pods[at] >= 1.0);
            scores[at] = if fits { score } else { UNFIT };
        }
        for &(dimension, amount) in class.demand.iter().filter(|(dimension, _)| *dimension > PODS) {
            for (score, free) in scores.iter_mut().zip(&self.free[dimension]) {
                *score = if *free >= amount as f32 { *score } else { UNFIT };
            }
        }
        for run in self.runs.iter().filter(|run| !snapshot.profile_may_take(class, self.nodes[run.start])) {
            scores[run.clone()].fill(UNFIT);
        }
    }
}

/// Returns the larger value. Unlike `f32::max` it takes no care of NaN, which makes it one instruction.
#[inline]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

const LANES: usize = 8;

fn highest(values: &[f32]) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let lanes =
        chunks.iter().fold([UNFIT; LANES], |lanes, chunk| std::array::from_fn(|at| larger(lanes[at], chunk[at])));
    lanes.iter().chain(rest).fold(UNFIT, |most, value| larger(most, *value))
}

fn best(scores: &[f32]) -> Option<usize> {
    let top = Some(highest(scores)).filter(|top| *top > UNFIT)?;
    let lacks_top = |chunk: &&[f32; LANES]| chunk.iter().fold(true, |lacks, score| lacks & (*score != top));
    let start = LANES * scores.as_chunks().0.iter().take_while(lacks_top).count();
    scores[start..].iter().position(|score| *score == top).map(|at| start + at)
}
