//! A second cluster, in which evicted pods go where the scheduler's scores send them.
//!
//! That pods fit elsewhere is not enough: the scheduler must find the room without being shown.

use plimsoll_model::KeepReason;
use plimsoll_simulator::{NodeId, PodId, Presence, Scheduler, Snapshot, VariantId};
use rustc_hash::FxHashMap;

use crate::state::{PlanState, is_expendable};

/// One plan may score this many pods and nodes. The first moves are the ones acted on, and the rest get their turn
/// later.
const WORK: usize = 1_000_000;

/// Ties fall at random and drains overlap, so a move must work in this many orders.
const PLAYS: u64 = 3;

pub struct DrainReplay<'a> {
    /// Whether the pods of each variant get a surge replica.
    surges: FxHashMap<VariantId, bool>,
    snapshot: Snapshot<'a>,
    work: usize,
}

impl<'a> DrainReplay<'a> {
    pub fn of(state: &PlanState<'a>) -> Self {
        Self { snapshot: state.snapshot.fork(), work: WORK, surges: FxHashMap::default() }
    }

    /// Drains the nodes, after adding those that the plan has gained. With a `check`, a drain that fails it or strands
    /// a pod is undone and refused.
    pub fn drain(
        &mut self,
        state: &PlanState<'a>,
        nodes: &[NodeId],
        hosts: &[NodeId],
        check: Option<impl Fn(&Snapshot) -> Result<(), KeepReason>>,
    ) -> Result<(), KeepReason> {
        if self.work == 0 {
            return Ok(());
        }
        let start = self.snapshot.mark();
        let (evicted, open) = self.evict(state, nodes, hosts);
        let (pods, drained) = (evicted.concat(), self.snapshot.mark());
        let work = state.pod_sets.residents + open.len() * pods.len();
        let general = &state.input.settings.general;
        let scheduler = (!pods.is_empty())
            .then(|| Scheduler::new(&self.snapshot, open, &pods, general.scoring, state.input.cluster.version, 0));
        for pod in &pods {
            self.surges.entry(state.snapshot.variant_of(*pod)).or_insert_with(|| gets_surge_replica(state, *pod));
        }
        let plays = if check.is_some() && scheduler.is_some() { PLAYS } else { 1 };
        for seed in (0..plays).rev() {
            self.snapshot.roll_back(drained);
            let mut queue = in_order(&evicted, seed);
            queue.sort_by_key(|pod| !self.surges[&state.snapshot.variant_of(*pod)]);
            if let Some(mut scheduler) = scheduler.as_ref().map(|own| own.with_seed(seed)) {
                self.work = self.work.saturating_sub(work);
                // A second try lets in the pods whose spread or affinity waited for others.
                (0..2).for_each(|_| queue.retain(|pod| scheduler.schedule(&mut self.snapshot, *pod).is_none()));
            }
            if let Some(check) = &check {
                let verdict = if queue.is_empty() { check(&self.snapshot) } else { Err(KeepReason::TightFit) };
                verdict.inspect_err(|_| self.snapshot.roll_back(start))?;
            }
        }
        Ok(())
    }

    /// Returns each node's evicted pods, the largest first, and the nodes that may take them.
    fn evict(&mut self, state: &PlanState<'a>, nodes: &[NodeId], hosts: &[NodeId]) -> (Vec<Vec<PodId>>, Vec<NodeId>) {
        let snapshot = &mut self.snapshot;
        let first_new = snapshot.node_count();
        for offering in state.planned_nodes[first_new..].iter().filter_map(|planned| planned.offering) {
            state.offerings[offering].launch(snapshot);
        }
        let moves = |pod: &PodId| {
            let pod = state.pod(*pod);
            !pod.is_node_local() && pod.deleting.is_none() && !is_expendable(state.input.settings, pod)
        };
        let evict = |&node: &NodeId| {
            let mut pods: Vec<_> = snapshot.pods_on(node).iter().copied().filter(moves).collect();
            state.sort_largest_first(&mut pods);
            pods.iter().for_each(|pod| snapshot.evict(*pod, node));
            snapshot.set_presence(node, Presence::Draining);
            pods
        };
        let evicted: Vec<_> = nodes.iter().map(evict).collect();
        if evicted.iter().all(Vec::is_empty) {
            return (evicted, Vec::new());
        }
        let open = hosts.iter().copied().filter(|node| node.index() < first_new).chain(state.nodes_from(first_new));
        let mut open: Vec<_> = open.filter(|node| snapshot.presence(*node) == Presence::Open).collect();
        open.sort_unstable();
        (evicted, open)
    }
}

/// Returns the pods node by node. Any seed but zero shuffles the nodes.
fn in_order(evicted: &[Vec<PodId>], seed: u64) -> Vec<PodId> {
    let mut nodes: Vec<_> = evicted.iter().collect();
    if seed > 0 {
        fastrand::Rng::with_seed(seed).shuffle(&mut nodes);
    }
    nodes.into_iter().flatten().copied().collect()
}

/// A Deployment's only replica is replaced before any pod is evicted, so it has the first choice of a node.
fn gets_surge_replica(state: &PlanState<'_>, pod: PodId) -> bool {
    state.input.cluster.deployment_of(state.pod(pod)).is_some_and(|own| {
        own.replicas == 1 && own.surge.unwrap_or(state.input.settings.drain.surge && !own.forbids_surge)
    })
}
