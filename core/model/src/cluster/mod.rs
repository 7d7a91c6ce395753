//! The cluster as last seen, kept current one change at a time.

mod kind;
mod object;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

pub use kind::*;
pub use object::*;
use serde::{Deserialize, Serialize};

use self::stored::Stored;
use crate::{
    AttachLimits, Attachment, Budget, CapacityBuffer, CapacityQuota, Claim, Commitment, DeviceObjects, InstanceType,
    KubernetesVersion, Labels, LimitRange, Name, NamedTemplate, Node, NodeGroup, ObjectKey, OpenGroups, Owner, Pod,
    PodGroup, Pods, PriorityClass, ProvisioningRequest, Quota, RuntimeClass, StorageClass, Tracked, VolcanoJob,
    VolcanoQueue, Volume, Workload,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Put(Object),
    Delete(Kind, ObjectKey),
    /// A listing of this kind has ended. It put these objects, and all others are gone.
    Listed(Kind, BTreeSet<ObjectKey>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Cluster {
    pub version: KubernetesVersion,
    pub nodes: BTreeMap<Name, Node>,
    pub pods: Pods,
    pub node_groups: BTreeMap<Name, NodeGroup>,
    pub instance_types: BTreeMap<Name, InstanceType>,
    pub commitments: BTreeMap<Name, Commitment>,
    pub namespaces: Tracked<BTreeMap<Name, Labels>>,
    pub budgets: BTreeMap<ObjectKey, Budget>,
    pub workloads: BTreeMap<(Kind, ObjectKey), Workload>,
    pub claims: Tracked<BTreeMap<ObjectKey, Claim>>,
    pub volumes: Tracked<BTreeMap<Name, Volume>>,
    pub storage_classes: Tracked<BTreeMap<Name, StorageClass>>,
    pub attach_limits: Tracked<BTreeMap<Name, AttachLimits>>,
    pub attachments: Tracked<BTreeMap<Name, Attachment>>,
    pub limit_ranges: BTreeMap<ObjectKey, LimitRange>,
    pub quotas: BTreeMap<ObjectKey, Quota>,
    pub priority_classes: BTreeMap<Name, PriorityClass>,
    pub runtime_classes: BTreeMap<Name, RuntimeClass>,
    pub controls: BTreeMap<ObjectKey, Controls>,
    pub pod_templates: BTreeMap<ObjectKey, NamedTemplate>,
    pub pod_groups: BTreeMap<(Kind, ObjectKey), PodGroup>,
    pub volcano_jobs: BTreeMap<ObjectKey, VolcanoJob>,
    pub volcano_queues: BTreeMap<Name, VolcanoQueue>,
    pub provisioning_requests: BTreeMap<ObjectKey, ProvisioningRequest>,
    pub capacity_buffers: BTreeMap<ObjectKey, CapacityBuffer>,
    pub capacity_quotas: BTreeMap<Name, CapacityQuota>,
    pub devices: DeviceObjects,
    pub malformed: BTreeMap<(Kind, ObjectKey), Malformed>,
    /// The kinds that are known in full, so that an absent object does not exist. Files list none.
    pub listed: BTreeSet<Kind>,
    /// The API server does not send new pods to the webhook. Files are planned as if it did.
    pub lacks_webhook: bool,
}

impl Cluster {
    /// Returns whether anything changed.
    pub fn apply(&mut self, change: Change) -> bool {
        match change {
            Change::Put(object) => self.put(object),
            Change::Delete(kind, key) => self.delete(kind, key),
            Change::Listed(kind, present) => {
                let gone: Vec<_> = self.keys(kind).into_iter().filter(|key| !present.contains(key)).collect();
                gone.into_iter().fold(self.listed.insert(kind), |changed, key| self.delete(kind, key) | changed)
            }
        }
    }

    /// Returns whether anything changed.
    pub fn put(&mut self, object: Object) -> bool {
        let id = object.id();
        let mended = !matches!(object, Object::Malformed(_)) && self.malformed.remove(&id).is_some();
        let (kind, key) = id;
        let changed = match object {
            Object::Node(node) => store(&mut self.nodes, key.name, node),
            Object::Pod(pod) => self.pods.insert(pod),
            Object::NodeGroup(group) => store(&mut self.node_groups, key.name, group),
            Object::InstanceType(name, own) => store(&mut self.instance_types, name, *own),
            Object::Commitment(commitment) => store(&mut self.commitments, key.name, commitment),
            Object::Namespace(name, labels) => track(&mut self.namespaces, name, labels),
            Object::Budget(budget) => store(&mut self.budgets, key, budget),
            Object::Workload(workload) => store(&mut self.workloads, (kind, key), workload),
            Object::Claim(claim) => track(&mut self.claims, key, claim),
            Object::Volume(volume) => track(&mut self.volumes, key.name, volume),
            Object::StorageClass(class) => track(&mut self.storage_classes, key.name, class),
            Object::CsiNode(name, limits) => track(&mut self.attach_limits, name, limits),
            Object::Attachment(attachment) => track(&mut self.attachments, key.name, attachment),
            Object::LimitRange(range) => store(&mut self.limit_ranges, key, range),
            Object::Quota(quota) => store(&mut self.quotas, key, quota),
            Object::PriorityClass(class) => store(&mut self.priority_classes, key.name, class),
            Object::RuntimeClass(class) => store(&mut self.runtime_classes, key.name, class),
            Object::Controls(controls) => store(&mut self.controls, key, controls),
            Object::PodTemplate(template) => store(&mut self.pod_templates, key, template),
            Object::PodGroup(group) => store(&mut self.pod_groups, (kind, key), group),
            Object::VolcanoJob(job) => store(&mut self.volcano_jobs, key, *job),
            Object::VolcanoQueue(queue) => store(&mut self.volcano_queues, key.name, queue),
            Object::ProvisioningRequest(request) => store(&mut self.provisioning_requests, key, *request),
            Object::CapacityBuffer(buffer) => store(&mut self.capacity_buffers, key, *buffer),
            Object::CapacityQuota(quota) => store(&mut self.capacity_quotas, key.name, quota),
            Object::Device(object) => self.devices.put(*object),
            Object::Malformed(malformed) => {
                self.delete_sound(kind, &key) | store(&mut self.malformed, (kind, key), malformed)
            }
        };
        changed || mended
    }

    pub fn open_groups(&self) -> OpenGroups {
        self.node_groups.values().filter_map(|group| Some((group.name.clone(), *group.open.clone()?))).collect()
    }

    /// The workload that `owner` names in this namespace, if it is of a built-in kind and known.
    pub fn workload(&self, namespace: &Name, owner: &Owner) -> Option<&Workload> {
        self.workloads.get(&(Kind::named(&owner.kind)?, ObjectKey::new(namespace.clone(), owner.name.clone())))
    }

    /// The workloads of one kind, by namespace and name.
    pub fn workloads_of(&self, kind: Kind) -> impl Iterator<Item = &Workload> {
        let from_first = self.workloads.range((kind, ObjectKey::default())..).map(|(_, workload)| workload);
        from_first.take_while(move |workload| workload.kind == kind)
    }

    /// The workload that controls the pod, if it is of a built-in kind and known.
    pub fn controller_of(&self, pod: &Pod) -> Option<&Workload> {
        self.workload(&pod.key.namespace, pod.owner.as_ref()?)
    }

    /// The Deployment above the pod's ReplicaSet.
    pub fn deployment_of(&self, pod: &Pod) -> Option<&Workload> {
        let replica_set = self.controller_of(pod)?;
        let top = self.workload(&pod.key.namespace, replica_set.owner.as_ref()?)?;
        (top.kind == Kind::Deployment).then_some(top)
    }

    fn delete(&mut self, kind: Kind, key: ObjectKey) -> bool {
        self.delete_sound(kind, &key) | self.malformed.remove(&(kind, key)).is_some()
    }

    fn delete_sound(&mut self, kind: Kind, key: &ObjectKey) -> bool {
        match kind {
            Kind::Node => self.nodes.remove(&key.name).is_some(),
            Kind::Pod => self.pods.remove(key).is_some(),
            Kind::NodeGroup => self.node_groups.remove(&key.name).is_some(),
            Kind::InstanceType => self.instance_types.remove(&key.name).is_some(),
            Kind::Commitment => self.commitments.remove(&key.name).is_some(),
            Kind::Namespace => self.namespaces.remove(&key.name).is_some(),
            Kind::PodDisruptionBudget => self.budgets.remove(key).is_some(),
            Kind::PersistentVolumeClaim => self.claims.remove(key).is_some(),
            Kind::PersistentVolume => self.volumes.remove(&key.name).is_some(),
            Kind::StorageClass => self.storage_classes.remove(&key.name).is_some(),
            Kind::CsiNode => self.attach_limits.remove(&key.name).is_some(),
            Kind::VolumeAttachment => self.attachments.remove(&key.name).is_some(),
            Kind::LimitRange => self.limit_ranges.remove(key).is_some(),
            Kind::ResourceQuota => self.quotas.remove(key).is_some(),
            Kind::PriorityClass => self.priority_classes.remove(&key.name).is_some(),
            Kind::RuntimeClass => self.runtime_classes.remove(&key.name).is_some(),
            Kind::ConfigMap => self.controls.remove(key).is_some(),
            Kind::PodTemplate => self.pod_templates.remove(key).is_some(),
            Kind::ProvisioningRequest => self.provisioning_requests.remove(key).is_some(),
            Kind::VolcanoJob => self.volcano_jobs.remove(key).is_some(),
            Kind::VolcanoQueue => self.volcano_queues.remove(&key.name).is_some(),
            Kind::CapacityBuffer => self.capacity_buffers.remove(key).is_some(),
            Kind::CapacityQuota => self.capacity_quotas.remove(&key.name).is_some(),
            _ if kind.is_pod_group() => self.pod_groups.remove(&(kind, key.clone())).is_some(),
            _ if DeviceObjects::KINDS.contains(&kind) => self.devices.remove(kind, key),
            _ => self.workloads.remove(&(kind, key.clone())).is_some(),
        }
    }

    fn keys(&self, kind: Kind) -> Vec<ObjectKey> {
        fn global<V>(objects: &BTreeMap<Name, V>) -> Vec<ObjectKey> {
            objects.keys().cloned().map(ObjectKey::cluster_scoped).collect()
        }
        let of_kind = |(own, key): &(Kind, ObjectKey)| (*own == kind).then(|| key.clone());
        let mut keys = match kind {
            Kind::Node => global(&self.nodes),
            Kind::Pod => self.pods.keys().cloned().collect(),
            Kind::NodeGroup => global(&self.node_groups),
            Kind::InstanceType => global(&self.instance_types),
            Kind::Commitment => global(&self.commitments),
            Kind::Namespace => global(&self.namespaces),
            Kind::PodDisruptionBudget => self.budgets.keys().cloned().collect(),
            Kind::PersistentVolumeClaim => self.claims.keys().cloned().collect(),
            Kind::PersistentVolume => global(&self.volumes),
            Kind::StorageClass => global(&self.storage_classes),
            Kind::CsiNode => global(&self.attach_limits),
            Kind::VolumeAttachment => global(&self.attachments),
            Kind::LimitRange => self.limit_ranges.keys().cloned().collect(),
            Kind::ResourceQuota => self.quotas.keys().cloned().collect(),
            Kind::PriorityClass => global(&self.priority_classes),
            Kind::RuntimeClass => global(&self.runtime_classes),
            Kind::ConfigMap => self.controls.keys().cloned().collect(),
            Kind::PodTemplate => self.pod_templates.keys().cloned().collect(),
            Kind::ProvisioningRequest => self.provisioning_requests.keys().cloned().collect(),
            Kind::VolcanoJob => self.volcano_jobs.keys().cloned().collect(),
            Kind::VolcanoQueue => global(&self.volcano_queues),
            Kind::CapacityBuffer => self.capacity_buffers.keys().cloned().collect(),
            Kind::CapacityQuota => global(&self.capacity_quotas),
            _ if kind.is_pod_group() => self.pod_groups.keys().filter_map(of_kind).collect(),
            _ if DeviceObjects::KINDS.contains(&kind) => self.devices.keys(kind),
            _ => self.workloads.keys().filter_map(of_kind).collect(),
        };
        keys.extend(self.malformed.keys().filter_map(of_kind));
        keys
    }
}

/// The objects of one namespace, by name.
pub fn in_namespace<'a, T>(
    objects: &'a BTreeMap<ObjectKey, T>,
    namespace: &Name,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let namespace = namespace.clone();
    let from_first = objects.range(ObjectKey::new(namespace.clone(), "")..);
    from_first.take_while(move |(key, _)| key.namespace == namespace).map(|(_, object)| object)
}

fn store<K: Ord, V: PartialEq>(objects: &mut BTreeMap<K, V>, key: K, value: V) -> bool {
    objects.get(&key) != Some(&value) && {
        objects.insert(key, value);
        true
    }
}

/// As [`store`], with the version left as it is if nothing changes.
pub(crate) fn track<K: Ord, V: PartialEq>(objects: &mut Tracked<BTreeMap<K, V>>, key: K, value: V) -> bool {
    objects.get(&key) != Some(&value) && store(objects, key, value)
}
