//! The API paths that several suites use. Workloads are in `default`, and Plimsoll's own objects in `kube-system`.

pub const NODES: &str = "/api/v1/nodes";
pub const GROUPS: &str = "/apis/plimsoll.dev/v1alpha1/nodegroups";
pub const TYPES: &str = "/apis/plimsoll.dev/v1alpha1/instancetypes";

pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
pub const HPAS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
pub const POD_SCALERS: &str = "/apis/plimsoll.dev/v1alpha1/namespaces/default/podscalers";

pub const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
pub const STATUS_MAP: &str = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";
