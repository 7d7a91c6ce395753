//! Well-known names of labels, annotations, taints and resources.

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const LEGACY_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const LEGACY_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const NODE_GROUP: &str = "plimsoll.dev/node-group";
pub const CAPACITY_TYPE: &str = "plimsoll.dev/capacity-type";
pub const INSTANCE_FAMILY: &str = "plimsoll.dev/instance-family";
pub const INSTANCE_SIZE: &str = "plimsoll.dev/instance-size";
pub const INSTANCE_CPU: &str = "plimsoll.dev/instance-cpu";
/// Its value is in MiB.
pub const INSTANCE_MEMORY: &str = "plimsoll.dev/instance-memory";
/// It is `true` on a type whose cores are not all its own.
pub const BURSTABLE: &str = "plimsoll.dev/burstable";
pub const KARPENTER_CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// This annotation on a pod names the autoscaler whose recommendation the webhook has applied.
pub const SIZED_BY: &str = "plimsoll.dev/sized-by";
/// This annotation on a pod says how many of its workload's replicas stay off spot nodes.
pub const MIN_ON_DEMAND: &str = "plimsoll.dev/min-on-demand";
/// This label is `true` on a pod that the webhook keeps off spot nodes.
pub const PINNED: &str = "plimsoll.dev/pinned-to-on-demand";

/// Labels by which CSI drivers know a node's zone. They equal the zone label.
pub const CSI_ZONES: [&str; 3] =
    ["topology.ebs.csi.aws.com/zone", "topology.gke.io/zone", "topology.disk.csi.azure.com/zone"];

/// The labels, with their values, by which the clouds mark spot nodes.
pub const SPOT_LABELS: [(&str, &str); 4] = [
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

/// Labels that promise a GPU before its driver has advertised it.
pub const GPU_LABELS: [&str; 4] = [
    "k8s.amazonaws.com/accelerator",
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
    "cluster-api/accelerator",
];

/// GKE sets this to `true` on a node whose GPUs come through a DRA driver, and so never show in its allocatable.
pub const GPU_DRA_LABEL: &str = "cloud.google.com/gke-gpu-dra-driver";

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";

pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const DISK_PRESSURE_TAINT: &str = "node.kubernetes.io/disk-pressure";
pub const MEMORY_PRESSURE_TAINT: &str = "node.kubernetes.io/memory-pressure";
pub const PID_PRESSURE_TAINT: &str = "node.kubernetes.io/pid-pressure";
pub const NETWORK_UNAVAILABLE_TAINT: &str = "node.kubernetes.io/network-unavailable";
pub const TO_BE_DELETED_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub const DELETION_CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
/// Soft taints. A node with the first is filled after those with none, and one with both last.
pub const FILL_ORDER_TAINTS: [&str; 2] = ["plimsoll.dev/fill-later", "plimsoll.dev/fill-last"];

/// The prefix of a node group's settings.
pub const SETTING_PREFIX: &str = "plimsoll.dev/";

/// A kubelet refuses to start with any other label in Kubernetes' own domains.
pub fn kubelet_may_set(key: &str) -> bool {
    const BETA: [&str; 3] = ["beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type"];
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    !(is_under("kubernetes.io") || is_under("k8s.io"))
        || is_under("node.kubernetes.io")
        || is_under("kubelet.kubernetes.io")
        || [HOSTNAME, ARCH, OS, ZONE, REGION, LEGACY_ZONE, LEGACY_REGION].contains(&key)
        || BETA.contains(&key)
}

pub const PRIORITY_EXPANDER_MAP: &str = "cluster-autoscaler-priority-expander";
