//! Where the API server keeps each kind.

use plimsoll_model::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Api {
    /// This is empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

impl Api {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The collection's path. With no namespace it spans them all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.namespaced).map(|name| format!("/namespaces/{name}"));
        format!("/{root}/{}{}/{}", self.api_version(), scope.unwrap_or_default(), self.plural)
    }
}

/// Returns the versions in which a cluster may serve the kind, the newest first. They agree in all that is read.
pub fn versions_of(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::NodeGroup | Kind::InstanceType | Kind::Commitment => &["v1alpha1"],
        Kind::CoschedulingPodGroup | Kind::NativeWorkload | Kind::VolcanoJob => &["v1alpha1"],
        Kind::VolcanoPodGroup | Kind::VolcanoQueue => &["v1beta1"],
        Kind::NativePodGroup => &["v1beta1", "v1alpha3", "v1alpha2"],
        Kind::ProvisioningRequest => &["v1", "v1beta1"],
        Kind::CapacityBuffer | Kind::CapacityQuota => &["v1beta1", "v1alpha1"],
        Kind::DeviceTaintRule => &["v1", "v1beta2", "v1alpha3"],
        _ => &["v1"],
    }
}

/// Returns the group of an `apiVersion`. That of the core API is empty.
pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Returns the kind that is spelled so, in any case. Of namesakes it picks the one in this version's group.
pub fn kind_of(api_version: &str, name: &str) -> Option<Kind> {
    let group = group_of(api_version);
    let namesakes = Kind::ALL.into_iter().filter(|kind| kind.as_str().eq_ignore_ascii_case(name));
    namesakes.min_by_key(|kind| api_of(*kind).group != group)
}

/// It has the kind's newest version.
pub fn api_of(kind: Kind) -> Api {
    let (group, plural, namespaced) = match kind {
        Kind::Node => ("", "nodes", false),
        Kind::Pod => ("", "pods", true),
        Kind::NodeGroup => ("plimsoll.dev", "nodegroups", false),
        Kind::InstanceType => ("plimsoll.dev", "instancetypes", false),
        Kind::Commitment => ("plimsoll.dev", "commitments", false),
        Kind::Namespace => ("", "namespaces", false),
        Kind::PodDisruptionBudget => ("policy", "poddisruptionbudgets", true),
        Kind::DaemonSet => ("apps", "daemonsets", true),
        Kind::Deployment => ("apps", "deployments", true),
        Kind::ReplicaSet => ("apps", "replicasets", true),
        Kind::StatefulSet => ("apps", "statefulsets", true),
        Kind::Job => ("batch", "jobs", true),
        Kind::ReplicationController => ("", "replicationcontrollers", true),
        Kind::PersistentVolumeClaim => ("", "persistentvolumeclaims", true),
        Kind::PersistentVolume => ("", "persistentvolumes", false),
        Kind::StorageClass => ("storage.k8s.io", "storageclasses", false),
        Kind::CsiNode => ("storage.k8s.io", "csinodes", false),
        Kind::VolumeAttachment => ("storage.k8s.io", "volumeattachments", false),
        Kind::LimitRange => ("", "limitranges", true),
        Kind::ResourceQuota => ("", "resourcequotas", true),
        Kind::PriorityClass => ("scheduling.k8s.io", "priorityclasses", false),
        Kind::RuntimeClass => ("node.k8s.io", "runtimeclasses", false),
        Kind::ConfigMap => ("", "configmaps", true),
        Kind::PodTemplate => ("", "podtemplates", true),
        Kind::ProvisioningRequest => ("autoscaling.x-k8s.io", "provisioningrequests", true),
        Kind::CapacityBuffer => ("autoscaling.x-k8s.io", "capacitybuffers", true),
        Kind::CapacityQuota => ("autoscaling.x-k8s.io", "capacityquotas", false),
        Kind::CoschedulingPodGroup => ("scheduling.x-k8s.io", "podgroups", true),
        Kind::VolcanoPodGroup => ("scheduling.volcano.sh", "podgroups", true),
        Kind::VolcanoQueue => ("scheduling.volcano.sh", "queues", false),
        Kind::VolcanoJob => ("batch.volcano.sh", "jobs", true),
        Kind::NativePodGroup => ("scheduling.k8s.io", "podgroups", true),
        Kind::NativeWorkload => ("scheduling.k8s.io", "workloads", true),
        Kind::DeviceClass => ("resource.k8s.io", "deviceclasses", false),
        Kind::ResourceSlice => ("resource.k8s.io", "resourceslices", false),
        Kind::ResourceClaim => ("resource.k8s.io", "resourceclaims", true),
        Kind::ResourceClaimTemplate => ("resource.k8s.io", "resourceclaimtemplates", true),
        Kind::DeviceTaintRule => ("resource.k8s.io", "devicetaintrules", false),
    };
    Api { group, version: versions_of(kind)[0], plural, namespaced }
}
