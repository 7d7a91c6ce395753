//! Plays a purchase through the scheduler's scoring, to see which pods it would strand.

use std::cmp::Reverse;
use std::f64::consts::GOLDEN_RATIO;

use plimsoll_simulator::{PodId, Scheduler, Snapshot};
use rayon::prelude::*;

use super::params::Purchase;
use crate::fill_order_of;
use crate::packing::problem::Problem;
use crate::state::PlanState;

/// With more pods than this, an even sample of them is played on proportionally fewer nodes.
const MOST_PODS: usize = 3200;

/// The scheduler tries a stranded pod again when others are bound, which may satisfy its spread or affinity.
const TRIES: usize = 3;

pub struct ScaleUpReplay<'r, 'a> {
    state: &'r PlanState<'a>,
    problem: &'r Problem,
    /// Each thread has a snapshot of its own.
    snapshots: Vec<Snapshot<'a>>,
    /// The pods and their expected costs, the most urgent and then the oldest first.
    pods: Vec<(PodId, f64)>,
    /// One pod in this many is played.
    pub stride: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Unplaced {
    /// The share of all pods that found no node.
    pub share: f64,
    pub pod_cost: f64,
}

impl<'r, 'a> ScaleUpReplay<'r, 'a> {
    pub fn new(state: &'r PlanState<'a>, problem: &'r Problem, pod_costs: &[f64]) -> Self {
        let stride = problem.pod_count().div_ceil(MOST_PODS).max(1);
        let pods = problem
            .items
            .iter()
            .zip(pod_costs)
            .flat_map(|(item, pod_cost)| item.pods.iter().map(|pod| (*pod, *pod_cost)));
        let mut snapshot = state.snapshot.fork();
        if stride == 1 {
            problem.existing.iter().for_each(|(pod, node)| snapshot.place(*pod, *node));
        }
        let snapshots = vec![snapshot; rayon::current_num_threads().min(4)];
        let with_followers = |(pod, pod_cost): (PodId, f64)| {
            let followers = problem.followers.get(&pod).map_or(&[][..], Vec::as_slice);
            let share = pod_cost / (1 + followers.len()) as f64;
            [pod].into_iter().chain(followers.iter().copied()).map(move |pod| (pod, share))
        };
        let mut pods: Vec<_> = pods.skip(stride / 2).step_by(stride).flat_map(with_followers).collect();
        pods.sort_by_key(|(pod, _)| (Reverse(state.pod(*pod).spec.priority), state.pod(*pod).created));
        Self { state, problem, snapshots, pods, stride }
    }

    /// Returns about how many nodes one play scores.
    pub fn work(&self, nodes: usize) -> usize {
        self.pods.len() * (nodes / self.stride + 200)
    }

    /// Plays each purchase with the pods in the order that its seed gives.
    pub fn play(&mut self, purchases: &[(Purchase, u64)]) -> Vec<Unplaced> {
        let mut snapshots = std::mem::take(&mut self.snapshots);
        let shares = purchases.par_chunks(purchases.len().div_ceil(snapshots.len()).max(1)).zip(&mut snapshots);
        let play_share = |(share, snapshot): (&[(Purchase, u64)], &mut Snapshot<'a>)| {
            share.iter().map(|(nodes, seed)| self.play_one(snapshot, nodes, *seed)).collect::<Vec<_>>()
        };
        let outcomes = shares.flat_map_iter(play_share).collect();
        self.snapshots = snapshots;
        outcomes
    }

    /// The scheduler goes round its waiting pods by priority and then by age, which is known only to the second.
    /// Nodes open wherever in that round it happens to be. Successive seeds spread that point evenly.
    fn queue(&self, seed: u64) -> Vec<(PodId, f64)> {
        let (mut queue, mut random) = (self.pods.clone(), fastrand::Rng::with_seed(seed));
        let pod = |(id, _): &(PodId, f64)| self.state.pod(*id);
        let start = (seed as f64 * GOLDEN_RATIO).fract();
        for peers in queue.chunk_by_mut(|a, b| pod(a).spec.priority == pod(b).spec.priority) {
            peers
                .chunk_by_mut(|a, b| pod(a).created == pod(b).created)
                .for_each(|equivalent| random.shuffle(equivalent));
            peers.rotate_left((start * peers.len() as f64) as usize);
        }
        queue
    }

    fn play_one(&self, snapshot: &mut Snapshot<'a>, purchase: &Purchase, seed: u64) -> Unplaced {
        let mark = snapshot.mark();
        let (first, mut nodes, mut levels) = (snapshot.node_count(), Vec::new(), Vec::new());
        for ((bin, count), mean) in self.problem.bins.iter().zip(&purchase.counts).zip(&purchase.fill_orders) {
            for (number, node) in
                (0..*count).filter_map(|at| Some((at, self.state.offerings[bin.offering].launch(snapshot)?)))
            {
                nodes.push(node);
                levels.push(fill_order_of(*mean, number));
            }
        }
        let pods: Vec<_> = self.pods.iter().map(|(pod, _)| *pod).collect();
        let general = &self.state.input.settings.general;
        let mut scheduler =
            Scheduler::new(snapshot, nodes, &pods, general.scoring, self.state.input.cluster.version, seed);
        scheduler.add_soft_taints(|node| levels[node.index() - first]);
        let mut queue = self.queue(seed);
        for attempt in 0..TRIES {
            queue.retain(|(pod, _)| {
                (attempt > 0 && !snapshot.is_order_dependent(snapshot.class_of(*pod)))
                    || scheduler.schedule(snapshot, *pod).is_none()
            });
        }
        snapshot.roll_back(mark);
        let pod_cost = queue.iter().map(|(_, pod_cost)| pod_cost).sum::<f64>() * self.stride as f64;
        Unplaced { share: queue.len() as f64 / self.pods.len().max(1) as f64, pod_cost }
    }
}
