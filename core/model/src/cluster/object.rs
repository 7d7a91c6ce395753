//! One object of any kind, as translation gives it.

use serde::{Deserialize, Serialize};

use crate::{
    AttachLimits, Attachment, Budget, CapacityBuffer, CapacityQuota, Claim, Commitment, DeviceObject, InstanceType,
    Kind, Labels, LimitRange, Name, NamedTemplate, Node, NodeGroup, ObjectKey, Pod, PodGroup, PriorityClass,
    ProvisioningRequest, Quota, RuntimeClass, StorageClass, VolcanoJob, VolcanoQueue, Volume, Workload,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Node(Node),
    Pod(Pod),
    NodeGroup(NodeGroup),
    /// The name is the object's.
    InstanceType(Name, Box<InstanceType>),
    Commitment(Commitment),
    Namespace(Name, Labels),
    Budget(Budget),
    Workload(Workload),
    Claim(Claim),
    Volume(Volume),
    StorageClass(StorageClass),
    CsiNode(Name, AttachLimits),
    Attachment(Attachment),
    LimitRange(LimitRange),
    Quota(Quota),
    PriorityClass(PriorityClass),
    RuntimeClass(RuntimeClass),
    Controls(Controls),
    PodTemplate(NamedTemplate),
    PodGroup(PodGroup),
    VolcanoJob(Box<VolcanoJob>),
    VolcanoQueue(VolcanoQueue),
    ProvisioningRequest(Box<ProvisioningRequest>),
    CapacityBuffer(Box<CapacityBuffer>),
    CapacityQuota(CapacityQuota),
    Device(Box<DeviceObject>),
    Malformed(Malformed),
}

/// What a ConfigMap in the autoscaler's namespace has to say to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Controls {
    pub key: ObjectKey,
    /// The `plimsoll.dev/paused` annotation, as written.
    pub paused: Option<String>,
    /// The priority expander's `priorities`: for each priority, regular expressions on a group's id.
    pub priorities: Vec<(i64, Vec<String>)>,
}

/// An object that could not be translated. Whatever it might protect is left alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Malformed {
    pub kind: Kind,
    pub key: ObjectKey,
    /// The node that it is bound to, if it is a pod.
    pub node: Option<Name>,
    /// The message names the field and the value.
    pub message: String,
}

impl Object {
    pub fn id(&self) -> (Kind, ObjectKey) {
        let global = |kind, name: &Name| (kind, ObjectKey::cluster_scoped(name.clone()));
        match self {
            Self::Node(node) => global(Kind::Node, &node.name),
            Self::Pod(pod) => (Kind::Pod, pod.key.clone()),
            Self::NodeGroup(group) => global(Kind::NodeGroup, &group.name),
            Self::InstanceType(name, _) => global(Kind::InstanceType, name),
            Self::Commitment(commitment) => global(Kind::Commitment, &commitment.name),
            Self::Namespace(name, _) => global(Kind::Namespace, name),
            Self::Budget(budget) => (Kind::PodDisruptionBudget, budget.key.clone()),
            Self::Workload(workload) => (workload.kind, workload.key.clone()),
            Self::Claim(claim) => (Kind::PersistentVolumeClaim, claim.key.clone()),
            Self::Volume(volume) => global(Kind::PersistentVolume, &volume.name),
            Self::StorageClass(class) => global(Kind::StorageClass, &class.name),
            Self::CsiNode(name, _) => global(Kind::CsiNode, name),
            Self::Attachment(attachment) => global(Kind::VolumeAttachment, &attachment.name),
            Self::LimitRange(range) => (Kind::LimitRange, range.key.clone()),
            Self::Quota(quota) => (Kind::ResourceQuota, quota.key.clone()),
            Self::PriorityClass(class) => global(Kind::PriorityClass, &class.name),
            Self::RuntimeClass(class) => global(Kind::RuntimeClass, &class.name),
            Self::Controls(controls) => (Kind::ConfigMap, controls.key.clone()),
            Self::PodTemplate(template) => (Kind::PodTemplate, template.key.clone()),
            Self::PodGroup(group) => (group.kind, group.key.clone()),
            Self::VolcanoJob(job) => (Kind::VolcanoJob, job.key.clone()),
            Self::VolcanoQueue(queue) => global(Kind::VolcanoQueue, &queue.name),
            Self::ProvisioningRequest(request) => (Kind::ProvisioningRequest, request.key.clone()),
            Self::CapacityBuffer(buffer) => (Kind::CapacityBuffer, buffer.key.clone()),
            Self::CapacityQuota(quota) => global(Kind::CapacityQuota, &quota.name),
            Self::Device(object) => object.id(),
            Self::Malformed(malformed) => (malformed.kind, malformed.key.clone()),
        }
    }
}
