//! The controllers that keep a number of replicas. A Job also counts its pods' successes and failures.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_model::{DeletionCost, Kind, Name, ObjectKey, Phase, Pod, Retries, Workload};

use crate::api::{WorkloadId, owner_of};
use crate::{Fact, World};

impl World {
    pub(crate) fn sync_workload(&mut self, id: &WorkloadId) {
        let Some(workload) = self.api.cluster.workloads.get(id).cloned() else { return };
        match workload.kind {
            Kind::DaemonSet => {}
            Kind::Deployment => self.sync_deployment(workload),
            Kind::StatefulSet => self.sync_ordinals(id, &workload),
            _ => self.sync_replicas(id, &workload),
        }
    }

    /// Counts a pod that is being evicted against its Job, which fails if it has no retry left.
    pub(crate) fn count_failure(&mut self, pod: &ObjectKey) {
        let job = self.api.cluster.pods.get(pod).and_then(|pod| self.api.cluster.controller_of(pod));
        let Some((id, retries)) = job.and_then(|job| Some(((job.kind, job.key.clone()), job.retries?))) else { return };
        match retries.left.checked_sub(1) {
            Some(left) => self.api.edit_workload(&id, |job| job.retries = Some(Retries { left, ..retries })),
            None => {
                self.record(Fact::JobFailed(id.1.clone()));
                self.api.edit_workload(&id, |job| job.replicas = 0);
            }
        }
    }

    /// The pod stays on its node as `Succeeded`, and its Job wants no more pods at once than it has completions left.
    pub(super) fn complete_pod(&mut self, key: &ObjectKey) {
        self.api.edit_pod(key, |pod| (pod.phase, pod.ready) = (Phase::Succeeded, false));
        let Some(job) = self.api.cluster.pods.get(key).and_then(owner_of) else { return };
        let Some(left) = self.api.completions_left.get_mut(&job.1) else { return };
        *left = left.saturating_sub(1);
        let left = *left;
        self.api.edit_workload(&job, |job| job.replicas = job.replicas.min(left));
    }

    /// Deletes a workload with everything that it owns.
    pub(crate) fn delete_workload(&mut self, id: &WorkloadId) {
        if id.0 == Kind::Deployment {
            self.api.rollouts.remove(&id.1);
            let sets: Vec<_> = self.api.replica_sets_of(&id.1).map(|set| (set.kind, set.key.clone())).collect();
            sets.iter().for_each(|set| self.delete_workload(set));
        }
        self.api.delete(id.0, &id.1);
        let pods: Vec<_> =
            self.api.pods_of(id).filter(|pod| pod.deleting.is_none()).map(|pod| pod.key.clone()).collect();
        pods.iter().for_each(|key| self.stop_pod(key, None));
    }

    fn sync_replicas(&mut self, id: &WorkloadId, workload: &Workload) {
        let mut pods: Vec<_> = self.api.pods_of(id).filter(|pod| pod.is_active()).collect();
        let (have, want) = (pods.len(), workload.replicas as usize);
        if have > want {
            let mut per_node = BTreeMap::<Option<&Name>, u32>::new();
            pods.iter().for_each(|pod| *per_node.entry(pod.node()).or_default() += 1);
            // The ReplicaSet controller's order: the least started, the cheapest, the most crowded, the youngest.
            pods.sort_by_cached_key(|pod| {
                let progress = (pod.node().is_some(), pod.phase == Phase::Running, pod.ready);
                let cost = if let DeletionCost::Ours(cost) = pod.policy.deletion_cost { cost } else { 0 };
                (progress, cost, Reverse(per_node.get(&pod.node())), Reverse(pod.created))
            });
            let surplus: Vec<_> = pods.iter().take(have - want).map(|pod| pod.key.clone()).collect();
            surplus.iter().for_each(|key| self.stop_pod(key, None));
        } else if have < want {
            let model = self.api.cluster.replica_of(workload, "");
            for _ in have..want {
                let key = self.unused_pod_key(&workload.key);
                self.create_pod(Pod { key, ..model.clone() });
            }
        }
    }

    fn sync_ordinals(&mut self, id: &WorkloadId, set: &Workload) {
        let ordinal = |pod: &Pod| pod.key.name.rsplit('-').next()?.parse::<u32>().ok();
        let wanted = set.first_ordinal..set.first_ordinal.saturating_add(set.replicas);
        let is_surplus = |pod: &&Pod| ordinal(pod).is_some_and(|own| !wanted.contains(&own));
        let surplus = self.api.pods_of(id).filter(|pod| pod.is_active()).filter(is_surplus);
        for key in surplus.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
            self.stop_pod(&key, None);
        }
        for ordinal in wanted {
            let name = Name::from(format!("{}-{ordinal}", set.key.name));
            if !self.api.cluster.pods.contains_key(&set.key.sibling(&name)) {
                self.create_pod(self.api.cluster.replica_of(set, name));
            }
        }
    }

    pub(crate) fn unused_pod_key(&mut self, workload: &ObjectKey) -> ObjectKey {
        loop {
            let suffix: String = std::iter::repeat_with(|| self.random.digit(36)).take(5).collect();
            let key = workload.sibling(&format!("{}-{suffix}", workload.name).into());
            if !self.api.cluster.pods.contains_key(&key) {
                return key;
            }
        }
    }
}
