//! The API server: the store, and the calls that the engine makes.

mod capacity;
mod eviction;
mod gpus;
mod marks;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use indexmap::IndexSet;
use plimsoll_engine::{ApiError, ApiErrorKind, Inspection};
use plimsoll_model::{
    Change, Cluster, Kind, Labels, Name, Node, Object, ObjectKey, Placement, Pod, Selector, Workload,
};
use rustc_hash::FxHashMap;

use crate::controllers::Rollout;
use crate::scheduler::Cache;

pub(crate) type WorkloadId = (Kind, ObjectKey);

#[derive(Default)]
pub(crate) struct Api {
    pub cluster: Cluster,
    /// The engine's record in the status ConfigMap.
    pub memory: Option<String>,
    pub down_until: Duration,
    pub unpublished: Vec<(Kind, Change)>,
    pub stale: Stale,
    /// Pods that wait for the scheduler, each with its place in the order of arrival.
    pub queue: BTreeMap<ObjectKey, u64>,
    pub scheduler_cache: Cache,
    /// The rollouts that are under way, by Deployment.
    pub rollouts: BTreeMap<ObjectKey, Rollout>,
    /// How many more of its pods must succeed, for each Job that ends.
    pub completions_left: BTreeMap<ObjectKey, u32>,
    pub used_gpus: gpus::UsedGpus,
    /// By budget, the disruptions that were granted for pods that then stayed.
    debits: BTreeMap<ObjectKey, u32>,
    versions: BTreeMap<ObjectKey, u64>,
    by_node: BTreeMap<Name, BTreeSet<ObjectKey>>,
    by_owner: BTreeMap<WorkloadId, BTreeSet<ObjectKey>>,
    /// Pods by namespace and labels, so that a selector is tried once for all replicas. Its order is arbitrary.
    by_labels: FxHashMap<(Name, Labels), BTreeSet<ObjectKey>>,
    serial: u64,
}

/// The objects that the controllers have yet to sync.
#[derive(Default)]
pub(crate) struct Stale {
    /// Workloads are synced in the order in which they changed, so replacements follow the order of evictions.
    pub workloads: IndexSet<WorkloadId>,
    pub budgets: BTreeSet<ObjectKey>,
    pub nodes: BTreeSet<Name>,
    /// The pods with claims that have come or ended.
    pub claimants: BTreeSet<ObjectKey>,
    pub queue: bool,
}

pub(crate) fn owner_of(pod: &Pod) -> Option<WorkloadId> {
    let owner = pod.owner.as_ref()?;
    Some((Kind::named(&owner.kind)?, pod.key.sibling(&owner.name)))
}

impl Api {
    /// Returns a number that was never given before.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn new_uid(&mut self) -> Name {
        format!("uid-{}", self.next_serial()).into()
    }

    pub fn put(&mut self, object: Object) {
        let (kind, key) = object.id();
        let old = (kind == Kind::Pod).then(|| self.cluster.pods.get(&key).cloned()).flatten();
        if !self.cluster.put(object.clone()) {
            return;
        }
        match &object {
            Object::Pod(pod) => self.index(old.as_ref(), Some(pod)),
            _ if kind == Kind::Pod => self.index(old.as_ref(), None),
            _ => self.touch(kind, key),
        }
        self.unpublished.push((kind, Change::Put(object)));
    }

    pub fn delete(&mut self, kind: Kind, key: &ObjectKey) {
        let old = (kind == Kind::Pod).then(|| self.cluster.pods.get(key).cloned()).flatten();
        let change = Change::Delete(kind, key.clone());
        if !self.cluster.apply(change.clone()) {
            return;
        }
        match kind {
            Kind::Pod => self.index(old.as_ref(), None),
            _ => self.touch(kind, key.clone()),
        }
        self.unpublished.push((kind, change));
    }

    pub fn edit_pod(&mut self, key: &ObjectKey, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.cluster.pods.get(key).cloned() {
            edit(&mut pod);
            self.put(Object::Pod(pod));
        }
    }

    pub fn edit_node(&mut self, name: &Name, edit: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.cluster.nodes.get(name).cloned() {
            edit(&mut node);
            self.put(Object::Node(node));
        }
    }

    pub fn edit_workload(&mut self, id: &WorkloadId, edit: impl FnOnce(&mut Workload)) {
        if let Some(mut workload) = self.cluster.workloads.get(id).cloned() {
            edit(&mut workload);
            self.put(Object::Workload(workload));
        }
    }

    pub fn pod(&self, key: &ObjectKey) -> Result<&Pod, ApiError> {
        self.cluster.pods.get(key).ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, "no such pod"))
    }

    pub fn pods_on(&self, node: &Name) -> impl Iterator<Item = &Pod> + use<'_> {
        self.by_node.get(node).into_iter().flatten().filter_map(|key| self.cluster.pods.get(key))
    }

    pub fn pods_of(&self, owner: &WorkloadId) -> impl Iterator<Item = &Pod> + use<'_> {
        self.by_owner.get(owner).into_iter().flatten().filter_map(|key| self.cluster.pods.get(key))
    }

    pub fn replica_sets_of(&self, deployment: &ObjectKey) -> impl Iterator<Item = &Workload> {
        let first = (Kind::ReplicaSet, ObjectKey::new(deployment.namespace.clone(), ""));
        let sets = self.cluster.workloads.range(first..).map(|(_, set)| set);
        sets.take_while(|set| set.kind == Kind::ReplicaSet && set.key.namespace == deployment.namespace).filter(|set| {
            set.owner.as_ref().is_some_and(|owner| owner.kind == "Deployment" && owner.name == deployment.name)
        })
    }

    pub fn version_of(&self, pod: &ObjectKey) -> String {
        self.versions.get(pod).copied().unwrap_or_default().to_string()
    }

    pub fn inspect(&self, name: &Name) -> Result<Inspection, ApiError> {
        let node = self.cluster.nodes.get(name).ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, "no such node"))?;
        if let Some(unreadable) = self.cluster.malformed.values().find(|object| object.node.as_ref() == Some(name)) {
            return Err(ApiError::new(ApiErrorKind::Uncertain, &unreadable.message));
        }
        let pods = self.pods_on(name).map(|pod| (pod.clone(), self.version_of(&pod.key))).collect();
        Ok(Inspection { node: node.clone(), pods })
    }

    pub fn nominate(&mut self, key: &ObjectKey, uid: &Name, node: &Name) -> Result<(), ApiError> {
        let pod = self.cluster.pods.get(key).filter(|pod| pod.uid == *uid);
        match pod.ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, "no such pod"))?.placement {
            Placement::Unjudged | Placement::Unschedulable => {}
            _ => return Err(ApiError::new(ApiErrorKind::Conflict, "the pod has a node or a nomination")),
        }
        self.edit_pod(key, |pod| pod.placement = Placement::Steered(node.clone()));
        Ok(())
    }

    pub fn surge(&mut self, key: &ObjectKey, from: u32, to: u32, surged_from: Option<u32>) -> Result<(), ApiError> {
        let id = (Kind::Deployment, key.clone());
        let found =
            self.cluster.workloads.get(&id).ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, "no such Deployment"));
        if found?.replicas != from {
            return Err(ApiError::new(ApiErrorKind::Conflict, "the Deployment's replicas have changed"));
        }
        self.edit_workload(&id, |deployment| (deployment.replicas, deployment.surged_from) = (to, surged_from));
        Ok(())
    }

    fn touch(&mut self, kind: Kind, key: ObjectKey) {
        match kind {
            Kind::Node => {
                self.update_cached_node(&key.name);
                self.stale.nodes.insert(key.name);
                self.stale.queue = true;
            }
            Kind::PodDisruptionBudget => drop(self.stale.budgets.insert(key)),
            Kind::DaemonSet => {
                self.stale.nodes.extend(self.cluster.nodes.keys().cloned());
                self.stale.workloads.insert((kind, key));
            }
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::Job | Kind::ReplicationController => {
                let neighbours = self.cluster.budgets.keys().filter(|budget| budget.namespace == key.namespace);
                self.stale.budgets.extend(neighbours.cloned());
                self.mark_deployment_stale(Some(&(kind, key.clone())));
                self.stale.workloads.insert((kind, key));
            }
            Kind::ResourceClaim => {
                self.used_gpus.update_claim(&key, &self.cluster);
                self.stale.queue = true;
            }
            _ => self.stale.queue = true,
        }
    }

    fn mark_deployment_stale(&mut self, set: Option<&WorkloadId>) {
        let Some((_, key)) = set.filter(|(kind, _)| *kind == Kind::ReplicaSet) else { return };
        let owner = set.and_then(|id| self.cluster.workloads.get(id)?.owner.as_ref());
        let deployment = owner.map(|owner| key.sibling(&owner.name)).filter(|key| self.rollouts.contains_key(key));
        self.stale.workloads.extend(deployment.map(|key| (Kind::Deployment, key)));
    }

    fn update_cached_node(&mut self, name: &Name) {
        let Some(node) = self.cluster.nodes.get(name) else { return self.scheduler_cache.remove_node(name) };
        // Only bound pods can be older than their node's entry: a nomination is made for a node that has one.
        let pods = self.by_node.get(name).into_iter().flatten().filter_map(|key| self.cluster.pods.get(key));
        self.scheduler_cache.put_node(node, pods);
    }

    fn index(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let Some(key) = new.or(old).map(|pod| &pod.key) else { return };
        let serial = self.next_serial();
        match new {
            Some(_) => self.versions.insert(key.clone(), serial),
            None => self.versions.remove(key),
        };

        self.scheduler_cache.update_pod(old, new);
        self.used_gpus.update_pod(old, new);
        let is_alive = |pod: Option<&Pod>| pod.is_some_and(|pod| !pod.is_finished());
        if is_alive(old) != is_alive(new) && new.or(old).is_some_and(|pod| self.cluster.wants_devices(&pod.spec)) {
            self.stale.claimants.insert(key.clone());
        }
        let waits = |pod: &Pod| {
            !matches!(pod.placement, Placement::Bound(_) | Placement::Gated)
                && !pod.is_finished()
                && pod.deleting.is_none()
        };
        if !new.is_some_and(waits) {
            self.queue.remove(key);
        } else if !self.queue.contains_key(key) {
            self.queue.insert(key.clone(), serial);
            self.stale.queue = true;
        }

        if let Some(node) = old.and_then(Pod::node).filter(|_| new.is_none_or(Pod::is_finished)) {
            self.stale.nodes.insert(node.clone());
            self.stale.queue = true;
        }
        // Room also comes free when a pod shrinks, or gives up its nomination.
        let is_nominated = |pod: &&Pod| matches!(pod.placement, Placement::Nominated(_) | Placement::Steered(_));
        self.stale.queue |= old.zip(new).is_some_and(|(old, new)| old.spec != new.spec)
            || old.filter(is_nominated).is_some_and(|old| new.is_none_or(|new| new.placement != old.placement));
        self.refile_labels(old, new);
        refile(&mut self.by_node, key, old.and_then(Pod::node).cloned(), new.and_then(Pod::node).cloned());
        let (old_owner, new_owner) = (old.and_then(owner_of), new.and_then(owner_of));
        if old.map(Pod::is_active) != new.map(Pod::is_active) {
            self.stale.workloads.extend(new_owner.clone().or(old_owner.clone()));
        }
        // A rollout goes on as pods turn ready or go.
        if old.map(|pod| pod.ready) != new.map(|pod| pod.ready) {
            self.mark_deployment_stale(new_owner.as_ref().or(old_owner.as_ref()));
        }
        refile(&mut self.by_owner, key, old_owner, new_owner);
        for pod in [old, new].into_iter().flatten() {
            let budgets = eviction::budgets_over(&self.cluster, pod).map(|budget| budget.key.clone());
            self.stale.budgets.extend(budgets);
        }
    }

    fn refile_labels(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        if old.map(|pod| &pod.labels) == new.map(|pod| &pod.labels) {
            return;
        }
        let entry = |pod: &Pod| (pod.key.namespace.clone(), pod.labels.clone());
        if let Some(old) = old
            && self.by_labels.get_mut(&entry(old)).is_some_and(|pods| pods.remove(&old.key) && pods.is_empty())
        {
            self.by_labels.remove(&entry(old));
        }
        if let Some(new) = new {
            self.by_labels.entry(entry(new)).or_default().insert(new.key.clone());
        }
    }

    /// Returns the pods of the namespace that the selector matches, in no particular order.
    pub fn pods_selected<'a>(&'a self, namespace: &'a Name, selector: &'a Selector) -> impl Iterator<Item = &'a Pod> {
        let sets = self.by_labels.iter().filter(move |((own, labels), _)| own == namespace && selector.matches(labels));
        sets.flat_map(|(_, keys)| keys).filter_map(|key| self.cluster.pods.get(key))
    }
}

fn refile<K: Ord>(index: &mut BTreeMap<K, BTreeSet<ObjectKey>>, pod: &ObjectKey, from: Option<K>, to: Option<K>) {
    if from == to {
        return;
    }
    if let Some(from) = from
        && index.get_mut(&from).is_some_and(|pods| pods.remove(pod) && pods.is_empty())
    {
        index.remove(&from);
    }
    if let Some(to) = to {
        index.entry(to).or_default().insert(pod.clone());
    }
}

/// Returns every object. Pods come last, so that whatever they refer to exists first.
pub(crate) fn objects_of(cluster: &Cluster) -> impl Iterator<Item = Object> {
    let namespaces = cluster.namespaces.iter().map(|(name, labels)| Object::Namespace(name.clone(), labels.clone()));
    namespaces
        .chain(cluster.instance_types.iter().map(|(name, own)| Object::InstanceType(name.clone(), own.clone().into())))
        .chain(cluster.commitments.values().cloned().map(Object::Commitment))
        .chain(cluster.node_groups.values().cloned().map(Object::NodeGroup))
        .chain(cluster.nodes.values().cloned().map(Object::Node))
        .chain(cluster.attach_limits.iter().map(|(node, limits)| Object::CsiNode(node.clone(), limits.clone())))
        .chain(cluster.budgets.values().cloned().map(Object::Budget))
        .chain(cluster.workloads.values().cloned().map(Object::Workload))
        .chain(cluster.claims.values().cloned().map(Object::Claim))
        .chain(cluster.volumes.values().cloned().map(Object::Volume))
        .chain(cluster.attachments.values().cloned().map(Object::Attachment))
        .chain(cluster.storage_classes.values().cloned().map(Object::StorageClass))
        .chain(cluster.limit_ranges.values().cloned().map(Object::LimitRange))
        .chain(cluster.quotas.values().cloned().map(Object::Quota))
        .chain(cluster.priority_classes.values().cloned().map(Object::PriorityClass))
        .chain(cluster.runtime_classes.values().cloned().map(Object::RuntimeClass))
        .chain(cluster.controls.values().cloned().map(Object::Controls))
        .chain(cluster.pod_templates.values().cloned().map(Object::PodTemplate))
        .chain(cluster.pod_groups.values().cloned().map(Object::PodGroup))
        .chain(cluster.volcano_jobs.values().map(|own| Object::VolcanoJob(own.clone().into())))
        .chain(cluster.volcano_queues.values().cloned().map(Object::VolcanoQueue))
        .chain(cluster.provisioning_requests.values().map(|own| Object::ProvisioningRequest(own.clone().into())))
        .chain(cluster.capacity_buffers.values().map(|own| Object::CapacityBuffer(own.clone().into())))
        .chain(cluster.capacity_quotas.values().cloned().map(Object::CapacityQuota))
        .chain(cluster.devices.clone().into_objects().map(Object::from))
        .chain(cluster.malformed.values().cloned().map(Object::Malformed))
        .chain(cluster.pods.values().cloned().map(Object::Pod))
}
