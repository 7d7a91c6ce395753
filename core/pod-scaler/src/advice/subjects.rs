//! Sorts the pods by the object in which their requests are written.

use std::collections::BTreeMap;

use plimsoll_model::autoscaling::Target;
use plimsoll_model::{Cluster, Container, Name, Owner, Pod, Role, keys};

use super::history::History;
use crate::ownership::owners_of;
use crate::predict::injected;

pub(super) struct Subject<'a> {
    pub target: Target,
    pub managed_by: Option<Owner>,
    pub pods: Vec<&'a Pod>,
    /// The next pod, without the containers that a webhook injects: their requests are written elsewhere.
    pub replica: Pod,
    /// Those containers, for which a pod-level request must have room.
    pub injected: Vec<Container>,
    /// The usage of each container.
    pub histories: BTreeMap<Name, History>,
}

pub(super) fn of(cluster: &Cluster) -> Vec<Subject<'_>> {
    let mut by_target = BTreeMap::<Target, (Option<Owner>, Vec<&Pod>)>::new();
    for pod in cluster.pods.values().filter(|pod| pod.policy.role != Role::Mirror) {
        if let Some((target, managed_by)) = written_in(pod, cluster) {
            by_target.entry(target).or_insert((managed_by, Vec::new())).1.push(pod);
        }
    }
    let subject = |(target, (managed_by, pods)): (Target, (_, Vec<_>))| Subject::new(target, managed_by, pods, cluster);
    by_target.into_iter().filter_map(subject).collect()
}

/// A Job that nothing makes again has none, since its template cannot be changed.
fn written_in(pod: &Pod, cluster: &Cluster) -> Option<(Target, Option<Owner>)> {
    let mut owners = owners_of(pod, cluster);
    let mut owner = owners.next()?;
    if matches!(owner.kind.as_str(), "ReplicaSet" | "Job") {
        owner = owners.next().or(Some(owner)).filter(|top| top.kind != "Job")?;
    }
    let (kind, group) = match owner.kind.as_str() {
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => (owner.kind.as_str(), "apps"),
        "CronJob" => ("CronJob", "batch"),
        kind => kind.split_once('.').unwrap_or((kind, "")),
    };
    Some((Target { group: group.into(), kind: kind.into(), key: pod.key.sibling(&owner.name) }, owners.next()))
}

/// Returns 0 if there is none.
pub(super) fn memory_limit(pod: &Pod, container: &Name) -> i64 {
    let own = pod.resources.containers.iter().find(|own| own.name == *container);
    let limits = own.map(|own| &own.limits).into_iter().chain([&pod.resources.pod_limits]);
    limits.filter_map(|own| own.get(&keys::MEMORY.into()).copied()).next().unwrap_or(0)
}

impl<'a> Subject<'a> {
    fn new(target: Target, managed_by: Option<Owner>, pods: Vec<&'a Pod>, cluster: &Cluster) -> Option<Self> {
        let newest = *pods.iter().max_by_key(|pod| (pod.is_active(), pod.created))?;
        let written = target.workload(cluster).or_else(|| cluster.controller_of(newest));
        let mut replica =
            written.map_or_else(|| newest.clone(), |own| cluster.replica_of(own, target.key.name.clone()));
        replica.resources = replica.resources.as_specified().into();
        let injected = injected(newest, &replica.resources);
        let mut subject = Self { target, managed_by, pods, replica, injected, histories: BTreeMap::new() };
        for pod in subject.pods.clone() {
            for kill in pod.incidents.iter().flat_map(|incidents| &incidents.oom_kills) {
                let (history, limit) = (subject.history_of(&kill.container), memory_limit(pod, &kill.container));
                history.into_iter().for_each(|history| history.add_oom_kill(&pod.key.name, limit));
            }
            // An evicted pod outlasts a rollout, so it counts only until the requests have been raised.
            let evicted = pod.memory_eviction().map(|own| own.above(&subject.replica.resources)).unwrap_or_default();
            for (container, used) in evicted {
                subject
                    .history_of(&container)
                    .into_iter()
                    .for_each(|history| history.add_oom_kill(&pod.key.name, used));
            }
        }
        Some(subject)
    }

    /// An empty name stands for the only container.
    pub fn history_of(&mut self, container: &Name) -> Option<&mut History> {
        let running = || self.replica.resources.running();
        let found = running().find(|own| own.name == *container || (container.is_empty() && running().count() == 1))?;
        Some(self.histories.entry(found.name.clone()).or_default())
    }
}
