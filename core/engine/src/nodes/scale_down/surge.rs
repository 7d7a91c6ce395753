//! An extra replica for a Deployment whose last Ready ones are about to be evicted.
//!
//! The old count is kept on the Deployment, so any later process can put it back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_inventory::Cloud;
use plimsoll_model::clock::Moment;
use plimsoll_model::{
    AccessModes, Change, Cluster, Kind, Name, NodeState, Object, ObjectKey, Pod, PodVolume, QuotaRoom, Stage, Warning,
    Workload,
};
use plimsoll_planner::nodes_for_one_more;

use crate::nodes::StepContext;
use crate::outbox::{Caller, Outbox};
use crate::{ApiError, ApiErrorKind, Call, Notice};

/// The time between two like writes to one Deployment, so that the watch can show the first.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Surges {
    /// Whether the last write to each Deployment raised its count, and when it ended. It is `None` during the call.
    writes: BTreeMap<ObjectKey, Option<(bool, Moment)>>,
    /// Each Deployment that has a pod to evict has one.
    attempts: BTreeMap<ObjectKey, Attempt>,
    /// The Deployments that may have an old count on them. They are searched for once, and then told by the changes.
    recorded: Option<BTreeSet<ObjectKey>>,
}

/// A Deployment demands a surge replica, and the API server does not allow it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("Deployment {deployment} may not be surged: {refusal}")]
pub struct SurgeForbidden {
    deployment: ObjectKey,
    refusal: String,
}

#[derive(Default)]
struct Attempt {
    /// How many writes have raised the count. A second one shows that someone undid the first.
    raises: u32,
    /// The watch has shown the raised count.
    was_seen: bool,
    /// The API server's refusal.
    forbidden: Option<String>,
}

impl Surges {
    pub fn note_change(&mut self, change: &Change) {
        if let (Some(recorded), Change::Put(Object::Workload(workload))) = (&mut self.recorded, change)
            && workload.surged_from.is_some()
        {
            recorded.insert(workload.key.clone());
        }
    }

    /// Returns the Deployments that have an old count on them, or whose pods show a surge that they do not.
    pub fn deployments<'a>(&mut self, cluster: &'a Cluster) -> Vec<&'a Workload> {
        let all = || cluster.workloads_of(Kind::Deployment).map(|own| own.key.clone()).collect();
        let mut found = Vec::new();
        self.recorded.get_or_insert_with(all).retain(|key| {
            let deployment = cluster.workloads.get(&(Kind::Deployment, key.clone()));
            let deployment = deployment.filter(|own| own.surged_from.is_some() || has_a_pod_too_many(own, cluster));
            found.extend(deployment);
            deployment.is_some()
                || self.writes.contains_key(key)
                || self.attempts.get(key).is_some_and(|own| own.raises > 0)
        });
        found
    }

    /// Returns the first pod whose Deployment would stop serving without the nodes in `draining`, and that should wait
    /// for a surge replica. Each such Deployment is surged.
    pub fn first_uncovered<'a>(
        &mut self,
        pods: &[&'a Pod],
        draining: &BTreeSet<Name>,
        context: StepContext,
        out: &mut Outbox,
    ) -> Result<Option<&'a Pod>, SurgeForbidden> {
        let (mut uncovered, mut judged) = (None, BTreeSet::new());
        for &pod in pods.iter().filter(|pod| pod.ready) {
            let deployment = context.cluster.deployment_of(pod).filter(|own| judged.insert(&own.key));
            if let Some(deployment) = deployment.filter(|own| wants_surge(own, pod, context))
                && !serves_elsewhere(deployment, draining, context)
                && self.surge(deployment, pod, draining, context, out)?
            {
                uncovered.get_or_insert(pod);
            }
        }
        Ok(uncovered)
    }

    /// Returns whether a surge replica can be expected.
    fn surge(
        &mut self,
        deployment: &Workload,
        pod: &Pod,
        draining: &BTreeSet<Name>,
        context: StepContext,
        out: &mut Outbox,
    ) -> Result<bool, SurgeForbidden> {
        let (cluster, key) = (context.cluster, &deployment.key);
        let attempt = self.attempts.entry(key.clone()).or_default();
        if let Some(before) = deployment.surged_from {
            attempt.was_seen |= attempt.raises > 0;
            return Ok(deployment.replicas > before);
        }
        if let Some(refusal) = attempt.forbidden.as_ref().filter(|_| deployment.surge == Some(true)) {
            return Err(SurgeForbidden { deployment: key.clone(), refusal: refusal.clone() });
        }
        let can_run = || {
            attempt.raises > 0 || deployment.surge == Some(true) || can_run_beside(pod, deployment, draining, cluster)
        };
        // An HPA or a GitOps tool that has set the count back would only do so again.
        if attempt.forbidden.is_some() || attempt.was_seen || attempt.raises > 1 || !can_run() {
            return Ok(false);
        }
        self.write(deployment, deployment.replicas.saturating_add(1), Some(deployment.replicas), context.now.at, out);
        Ok(true)
    }

    /// Takes the extra replica from each Deployment that has none among `evictable` any more.
    pub fn restore<'a>(
        &mut self,
        evictable: impl Iterator<Item = &'a Pod>,
        context: StepContext,
        cloud: &Cloud,
        out: &mut Outbox,
    ) {
        let (cluster, now) = (context.cluster, context.now.at);
        self.writes.retain(|_, written| written.is_none_or(|(_, at)| now.since(at) < INTERVAL));
        let needed: BTreeSet<_> = evictable.filter_map(|pod| Some(&cluster.deployment_of(pod)?.key)).collect();
        self.attempts.retain(|deployment, _| needed.contains(deployment));
        // A second Plimsoll, with other groups, restores its own surges.
        let is_drained_by_another = |node: &Name| {
            let group = context.inventory.nodes.get(node).and_then(|status| status.group.as_ref());
            cluster.nodes.get(node).is_some_and(|node| matches!(node.marks.stage, Stage::Draining(_)))
                && !group.is_some_and(|group| cloud.is_ours(group))
        };
        for deployment in self.deployments(cluster).into_iter().filter(|own| !needed.contains(&own.key)) {
            let Some(before) = deployment.surged_from else { continue };
            if !replicas(deployment, cluster).filter_map(Pod::node).any(is_drained_by_another) {
                let to = if deployment.is_surged() { before } else { deployment.replicas };
                self.write(deployment, to, None, now, out);
                out.plan_timer.note_change();
            }
        }
    }

    fn write(&mut self, deployment: &Workload, to: u32, surged_from: Option<u32>, now: Moment, out: &mut Outbox) {
        let key = &deployment.key;
        let raises = surged_from.is_some();
        let is_repeat = |(raised, at): (bool, Moment)| raised == raises && now.since(at) < INTERVAL;
        if self.writes.get(key).is_none_or(|written| written.is_some_and(|written| !is_repeat(written))) {
            self.writes.insert(key.clone(), None);
            if let Some(recorded) = &mut self.recorded {
                recorded.insert(key.clone());
            }
            let call = Call::Surge { deployment: key.clone(), from: deployment.replicas, to, surged_from };
            out.call(Caller::Surge { deployment: key.clone(), raises, from: deployment.replicas, to }, call);
        }
    }

    pub fn on_written(
        &mut self,
        deployment: ObjectKey,
        raises: bool,
        result: Result<(), ApiError>,
        now: Moment,
        out: &mut Outbox,
    ) {
        match (self.attempts.get_mut(&deployment).filter(|_| raises), result) {
            (Some(attempt), Ok(())) => attempt.raises += 1,
            (Some(attempt), Err(ApiError { kind: ApiErrorKind::Forbidden, message })) => {
                let warning = format!("it gets no surge replica before its last Ready pod is evicted: {message}");
                out.notify(Notice::Warning(Warning::new(Kind::Deployment, &deployment, warning)));
                attempt.forbidden = Some(message);
            }
            _ => {}
        }
        self.writes.insert(deployment, Some((raises, now)));
    }
}

/// The annotation decides. Without it, the flag holds wherever a second replica can run beside this one.
fn wants_surge(deployment: &Workload, pod: &Pod, context: StepContext) -> bool {
    let is_shareable = |volume: &PodVolume| match volume {
        PodVolume::Claim(name) => context.cluster.claims.get(&pod.key.sibling(name)).is_some_and(|claim| {
            claim.access.includes(AccessModes::READ_WRITE_MANY) || claim.access.includes(AccessModes::READ_ONLY_MANY)
        }),
        PodVolume::Ephemeral { .. } => true,
        _ => false,
    };
    let is_possible = !deployment.forbids_surge && pod.volumes.iter().all(is_shareable);
    deployment.replicas > 0 && deployment.surge.unwrap_or(context.settings.drain.surge && is_possible)
}

/// The plan has found room for the pod once it has left. A surge replica must be admitted, and fit before that.
fn can_run_beside(pod: &Pod, deployment: &Workload, draining: &BTreeSet<Name>, cluster: &Cluster) -> bool {
    let (spec, replica) = (&pod.spec, cluster.replica_of(deployment, ""));
    let minds_other_pods =
        spec.spread.iter().any(|own| own.required) || !spec.affinity.is_empty() || !spec.anti_affinity.is_empty();
    QuotaRoom::of(cluster, &pod.key.namespace).take(&replica, 1, cluster) == 1
        && (!(minds_other_pods || cluster.wants_devices(spec))
            || nodes_for_one_more(cluster, pod).iter().any(|node| !draining.contains(node)))
}

/// Returns for each surged Deployment the pod that is one too many: the one on a draining node or, once that is
/// evicted, its successor, which goes when the count is restored.
pub fn surplus_pods<'a>(
    deployments: &[&'a Workload],
    cluster: &'a Cluster,
    is_draining: impl Fn(&Name) -> bool,
) -> Vec<ObjectKey> {
    let surged = deployments.iter().copied().filter(|own| own.is_surged() || has_a_pod_too_many(own, cluster));
    let first = |deployment| {
        let leaving = replicas(deployment, cluster).find(|pod| pod.node().is_some_and(&is_draining));
        leaving.or_else(|| replicas(deployment, cluster).find(|pod| pod.node().is_none()))
    };
    surged.filter_map(first).map(|pod| pod.key.clone()).collect()
}

/// Pods and Deployments have watches of their own, so a surge replica may be seen before its count, or outlast it. In a
/// rollout an extra pod is wanted, and has another owner.
fn has_a_pod_too_many(deployment: &Workload, cluster: &Cluster) -> bool {
    let owners: Vec<_> = replicas(deployment, cluster).map(|pod| &pod.owner).collect();
    owners.len() > deployment.replicas as usize && owners.iter().all_equal()
}

fn serves_elsewhere(deployment: &Workload, draining: &BTreeSet<Name>, context: StepContext) -> bool {
    let stays = |node: &Name| {
        !draining.contains(node) && !matches!(context.state_of(node), Some(NodeState::Leaving | NodeState::Gone))
    };
    replicas(deployment, context.cluster).any(|pod| pod.ready && pod.node().is_some_and(stays))
}

/// Returns the Deployment's pods that are not terminating.
fn replicas<'a>(deployment: &'a Workload, cluster: &'a Cluster) -> impl Iterator<Item = &'a Pod> {
    // The selector is far quicker to try than the chain of owners.
    let is_selected = |pod: &&Pod| deployment.selector.as_ref().is_none_or(|selector| selector.matches(&pod.labels));
    let is_own = |pod: &&Pod| cluster.deployment_of(pod).is_some_and(|own| own.key == deployment.key);
    let neighbours = cluster.pods.in_namespace(&deployment.key.namespace);
    neighbours.filter(|pod| pod.is_active()).filter(is_selected).filter(is_own)
}
