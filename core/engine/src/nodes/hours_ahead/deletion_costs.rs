//! Has a ReplicaSet that scales in lose first the pods on the nodes that are least worth keeping.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{Change, Cluster, DeletionCost, Kind, Name, Object, ObjectKey, Pod, Stage, Warning, keys};

use crate::nodes::StepContext;
use crate::outbox::{Caller, Outbox};
use crate::{ApiError, ApiErrorKind, Notice, PodCall};

/// The most pods that are written at one appraisal.
const MOST_WRITES: usize = 200;
/// How long nothing is written after the API server has refused.
const PAUSE: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct DeletionCosts {
    /// Only the pods of workloads that have been seen to scale in are written to.
    scaled_in: BTreeSet<(Kind, ObjectKey)>,
    in_flight: usize,
    refused_at: Option<Moment>,
}

impl DeletionCosts {
    /// `cluster` must not show the change yet.
    pub fn note_change(&mut self, change: &Change, cluster: &Cluster) {
        if let Change::Put(Object::Workload(after)) = change
            && (after.kind == Kind::Deployment || (after.kind == Kind::ReplicaSet && after.owner.is_none()))
            && let id = (after.kind, after.key.clone())
            && cluster.workloads.get(&id).is_some_and(|before| before.replicas > after.replicas && !before.is_surged())
        {
            self.scaled_in.insert(id);
        }
    }

    /// `rank_of` says how soon a node should lose its pods.
    pub fn write(&mut self, rank_of: impl Fn(&Name) -> u8, context: StepContext, out: &mut Outbox) {
        let cluster = context.cluster;
        self.scaled_in.retain(|id| cluster.workloads.contains_key(id));
        if self.in_flight > 0 || self.refused_at.is_some_and(|at| context.now.since(at) < PAUSE) {
            return;
        }
        let mut changes = Vec::new();
        for mut pods in self.replica_sets(cluster).into_values() {
            pods.sort_by_cached_key(|(pod, node)| (rank_of(node), pod.policy.deletion_cost.rank()));
            let spared = last_replicas(&pods, cluster);
            for (at, (pod, node)) in pods.into_iter().enumerate() {
                let (before, rank) = (pod.policy.deletion_cost, if spared.contains(&at) { 0 } else { rank_of(node) });
                // A write would make the eviction of a pod that has just been checked fail.
                let stage = context.stage_of(node);
                let is_ours = before != DeletionCost::Theirs && !pod.policy.busy && !pod.is_pinned();
                if is_ours && rank != before.rank() && !stage.is_some_and(Stage::has_hard_taint) {
                    changes.push((rank.abs_diff(before.rank()), pod, before.with_rank(rank)));
                }
            }
        }
        changes.sort_by_key(|(difference, ..)| std::cmp::Reverse(*difference));
        for (_, pod, cost) in changes.into_iter().take(MOST_WRITES) {
            let call = PodCall::SetDeletionCost { pod: pod.key.clone(), uid: pod.uid.clone(), cost };
            out.call(Caller::DeletionCost(pod.key.clone()), call.into());
            self.in_flight += 1;
        }
    }

    /// Returns the running pods, with their nodes, of each ReplicaSet that scales in or has a cost from before.
    fn replica_sets<'a>(&self, cluster: &'a Cluster) -> BTreeMap<(&'a Name, &'a Name), Vec<(&'a Pod, &'a Name)>> {
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        for pod in cluster.pods.values().filter(|pod| pod.is_active()) {
            if let Some((owner, node)) = pod.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet").zip(pod.node()) {
                sets.entry((&pod.key.namespace, &owner.name)).or_default().push((pod, node));
            }
        }
        let scales_in = |pod: &Pod| {
            let workload = cluster.deployment_of(pod).or_else(|| cluster.controller_of(pod));
            workload.is_some_and(|own| self.scaled_in.contains(&(own.kind, own.key.clone())))
        };
        sets.retain(|_, pods| scales_in(pods[0].0) || pods.iter().any(|(pod, _)| pod.policy.deletion_cost.rank() > 0));
        sets
    }

    pub fn on_written(&mut self, pod: &ObjectKey, result: Result<(), ApiError>, now: Moment, out: &mut Outbox) {
        self.in_flight = self.in_flight.saturating_sub(1);
        if let Err(error @ ApiError { kind: ApiErrorKind::Forbidden, .. }) = result
            && self.refused_at.replace(now).is_none()
        {
            let message = format!("pods get no deletion cost, so nodes empty more slowly: {error}");
            out.notify(Notice::Warning(Warning::new(Kind::Pod, pod, message)));
        }
    }
}

/// Returns the positions of two pods that get no cost, so that scaling in never gathers a workload on one node, or in
/// one zone. The pods are in the order in which they should stay.
fn last_replicas(pods: &[(&Pod, &Name)], cluster: &Cluster) -> [usize; 2] {
    let zone = |node: &Name| cluster.nodes.get(node).and_then(|node| node.labels.get(keys::ZONE));
    let (first, mut nodes) = (pods[0].1, pods.iter().map(|(_, node)| *node));
    let elsewhere = nodes.clone().position(|node| zone(node) != zone(first));
    [0, elsewhere.or_else(|| nodes.position(|node| node != first)).unwrap_or(0)]
}
