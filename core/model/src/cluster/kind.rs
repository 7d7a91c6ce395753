use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// The kinds of object that decisions read.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
pub enum Kind {
    Node,
    Pod,
    NodeGroup,
    Namespace,
    PodDisruptionBudget,
    DaemonSet,
    Deployment,
    ReplicaSet,
    StatefulSet,
    Job,
    ReplicationController,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    #[strum(serialize = "CSINode")]
    CsiNode,
    VolumeAttachment,
    LimitRange,
    ResourceQuota,
    PriorityClass,
    RuntimeClass,
    ConfigMap,
    InstanceType,
    Commitment,
    PodTemplate,
    ProvisioningRequest,
    CapacityBuffer,
    CapacityQuota,
    #[strum(serialize = "PodGroup.scheduling.x-k8s.io")]
    CoschedulingPodGroup,
    #[strum(serialize = "PodGroup.scheduling.volcano.sh")]
    VolcanoPodGroup,
    #[strum(serialize = "PodGroup.scheduling.k8s.io")]
    NativePodGroup,
    #[strum(serialize = "Workload.scheduling.k8s.io")]
    NativeWorkload,
    DeviceClass,
    ResourceSlice,
    ResourceClaim,
    ResourceClaimTemplate,
    DeviceTaintRule,
    #[strum(serialize = "Job.batch.volcano.sh")]
    VolcanoJob,
    #[strum(serialize = "Queue.scheduling.volcano.sh")]
    VolcanoQueue,
}

impl Kind {
    pub const ALL: [Kind; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// Returns the name as an object spells it. Where API groups share a name, `Display` and [`Self::named`] add the group.
    pub fn as_str(self) -> &'static str {
        let name: &str = self.into();
        name.split_once('.').map_or(name, |(kind, _)| kind)
    }

    /// Returns whether objects of this kind are kept as a [`crate::Workload`]. A Volcano Job is not.
    pub fn is_workload(self) -> bool {
        use Kind::*;
        matches!(self, DaemonSet | Deployment | ReplicaSet | StatefulSet | Job | ReplicationController)
    }

    pub fn is_pod_group(self) -> bool {
        matches!(self, Self::CoschedulingPodGroup | Self::VolcanoPodGroup | Self::NativePodGroup | Self::NativeWorkload)
    }

    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}
