//! The tuning flags. Where Cluster Autoscaler has the same flag, the default is its default.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::autoscaling::PodSettings;
use crate::{GroupSettings, Kind, Name, ObjectKey};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// For groups that do not say otherwise.
    pub groups: GroupSettings,
    pub scale_up: ScaleUpSettings,
    pub limits: ClusterLimits,
    pub scale_down: ScaleDownSettings,
    pub drain: DrainSettings,
    pub health: HealthSettings,
    pub general: GeneralSettings,
    pub pods: PodSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GeneralSettings {
    /// `--namespace`
    pub namespace: Name,
    /// `--status-config-map-name`
    pub status_config_map: Name,
    /// `--scan-interval`
    pub scan_interval: Duration,
    /// `--expendable-pods-priority-cutoff`: a strictly lower priority is expendable.
    pub expendable_cutoff: i32,
    /// `--scheduler-scoring`
    pub scoring: Scoring,
    /// `--kubernetes-version`, or else the API server's own. It sets [`crate::Cluster::version`].
    pub kubernetes: Option<crate::KubernetesVersion>,
    /// `--enable-provisioning-requests`
    pub provisioning_requests: bool,
    /// `--check-capacity-processor-instance`
    pub processor_instance: Name,
    /// `--capacity-buffer-pod-injection-enabled`
    pub capacity_buffers: bool,
    /// `--capacity-quotas-enabled`
    pub capacity_quotas: bool,
}

impl GeneralSettings {
    /// Returns the key of the ConfigMap that holds the status, the record and the pause.
    pub fn status_map(&self) -> ObjectKey {
        ObjectKey::new(self.namespace.clone(), self.status_config_map.clone())
    }

    /// Returns whether the kind is read from a live cluster. Two autoscalers must not both answer a request, so some
    /// kinds wait for their flags.
    pub fn reads(&self, kind: Kind) -> bool {
        match kind {
            Kind::ProvisioningRequest => self.provisioning_requests,
            Kind::CapacityBuffer => self.capacity_buffers,
            Kind::CapacityQuota => self.capacity_quotas,
            Kind::PodTemplate => self.provisioning_requests || self.capacity_buffers,
            _ => true,
        }
    }
}

impl Default for GeneralSettings {
    fn default() -> Self {
        Self {
            namespace: "kube-system".into(),
            status_config_map: "cluster-autoscaler-status".into(),
            scan_interval: Duration::from_secs(10),
            expendable_cutoff: -10,
            scoring: Scoring::LeastAllocated,
            kubernetes: None,
            provisioning_requests: false,
            processor_instance: Name::default(),
            capacity_buffers: false,
            capacity_quotas: false,
        }
    }
}

/// How the cluster's scheduler scores nodes by their resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scoring {
    /// It spreads, as kube-scheduler does by default.
    #[default]
    LeastAllocated,
    /// It packs.
    MostAllocated,
}

impl std::str::FromStr for Scoring {
    type Err = crate::BadValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().replace('-', "").as_str() {
            "leastallocated" => Ok(Self::LeastAllocated),
            "mostallocated" => Ok(Self::MostAllocated),
            _ => Err(crate::BadValue::new(text, "LeastAllocated or MostAllocated")),
        }
    }
}

/// One step of an `--expander` chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expander {
    Random,
    MostPods,
    LeastNodes,
    LeastWaste,
    Price,
    Priority,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleUpSettings {
    /// `--expander`. Empty means the cheapest plan.
    pub expanders: Vec<Expander>,
    /// `--max-nodes-per-scaleup`
    pub max_nodes_at_once: u32,
    /// `--new-pod-scale-up-delay`
    pub new_pod_delay: Duration,
    /// `--enforce-node-group-min-size`
    pub enforce_min_size: bool,
    /// `--scale-up-from-zero`: act when no node is ready.
    pub from_zero: bool,
    /// `--cordon-new-nodes`
    pub cordon_new_nodes: bool,
    /// `--defer-new-nodes`
    pub defers_nodes: bool,
    /// `--buy-whole-gangs`
    pub whole_gangs: bool,
    /// `--balance-similar-node-groups`
    pub balance_similar_groups: bool,
    /// `--balancing-ignore-label`
    pub balancing_ignored_labels: Vec<Name>,
    /// `--balancing-label`
    pub balancing_labels: Vec<Name>,
    /// `--bypassed-scheduler-names`: their pods buy nodes without waiting for a verdict.
    pub bypassed_schedulers: Vec<Name>,
    /// `--allowed-scheduler-names`: if any, only their pods buy nodes.
    pub allowed_schedulers: Vec<Name>,
    /// `--initial-node-group-backoff-duration`
    pub initial_backoff: Duration,
    /// `--max-node-group-backoff-duration`
    pub max_backoff: Duration,
    /// `--node-group-backoff-reset-timeout`
    pub backoff_reset: Duration,
}

impl Default for ScaleUpSettings {
    fn default() -> Self {
        Self {
            expanders: Vec::new(),
            max_nodes_at_once: 1000,
            new_pod_delay: Duration::ZERO,
            enforce_min_size: false,
            from_zero: true,
            cordon_new_nodes: true,
            defers_nodes: true,
            whole_gangs: true,
            balance_similar_groups: false,
            balancing_ignored_labels: Vec::new(),
            balancing_labels: Vec::new(),
            bypassed_schedulers: Vec::new(),
            allowed_schedulers: Vec::new(),
            initial_backoff: Duration::from_mins(5),
            max_backoff: Duration::from_mins(30),
            backoff_reset: Duration::from_hours(3),
        }
    }
}

/// The least and the most, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterLimits {
    /// `--max-nodes-total`, where 0 is `None`.
    pub max_nodes: Option<u32>,
    /// `--cores-total`
    pub cores: Bounds,
    /// `--memory-total`, in GiB.
    pub memory: Bounds,
    /// `--gpu-total`, by the value of the node's accelerator label or by the resource's name.
    pub gpus: Vec<(Name, Bounds)>,
}

impl Default for ClusterLimits {
    fn default() -> Self {
        let up_to = |max| Bounds { min: 0, max };
        Self { max_nodes: None, cores: up_to(320_000), memory: up_to(6_400_000), gpus: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleDownSettings {
    /// `--scale-down-enabled`
    pub enabled: bool,
    /// `--scale-down-unready-enabled`
    pub unready_enabled: bool,
    /// `--scale-down-delay-after-add`. Unless it is set, only the group that has grown waits.
    pub delay_after_add: Option<Duration>,
    /// `--scale-down-delay-after-delete`
    pub delay_after_delete: Duration,
    /// `--scale-down-delay-after-failure`
    pub delay_after_failure: Duration,
    /// `--scale-down-delay-type-local`: the three delays hold only the group concerned.
    pub delays_are_local: bool,
    /// `--unremovable-node-recheck-timeout`: how long a node is left alone after a failed attempt.
    pub recheck_timeout: Duration,
    /// `--ignore-mirror-pods-utilization`
    pub ignore_mirror_pods_utilization: bool,
    /// `--skip-nodes-with-system-pods`
    pub skip_system_pods: bool,
    /// `--blocking-system-pod-distruption-timeout`
    pub system_pod_timeout: Duration,
    /// `--skip-nodes-with-local-storage`
    pub skip_local_storage: bool,
    /// `--skip-nodes-with-custom-controller-pods`
    pub skip_custom_controllers: bool,
    /// `--min-replica-count`
    pub min_replica_count: u32,
    /// `--consolidation-min-saving`: the least share of the touched nodes' cost that a replacement must save.
    pub min_saving: f64,
    /// `--eviction-cost`: an eviction is taken to cost as much as running an average pod for this long.
    pub eviction_cost: Duration,
    /// `--attrition`
    pub attrition: bool,
    /// `--hold-room-for-growth`
    pub holds_room_for_growth: bool,
}

impl Default for ScaleDownSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            unready_enabled: true,
            delay_after_add: None,
            delay_after_delete: Duration::ZERO,
            delay_after_failure: Duration::from_mins(3),
            delays_are_local: false,
            recheck_timeout: Duration::from_mins(5),
            ignore_mirror_pods_utilization: false,
            skip_system_pods: true,
            system_pod_timeout: Duration::from_hours(1),
            skip_local_storage: true,
            skip_custom_controllers: true,
            min_replica_count: 0,
            min_saving: 0.05,
            eviction_cost: Duration::from_hours(8),
            attrition: true,
            holds_room_for_growth: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainSettings {
    /// `--max-scale-down-parallelism`: nodes on their way out at once, empty ones included.
    pub max_removals: u32,
    /// `--max-drain-parallelism`: of those, nodes with pods to evict.
    pub max_drains: u32,
    /// `--max-bulk-soft-taint-count`: idle marks being written at once. Zero turns the soft taint off.
    pub max_soft_taints: u32,
    /// `--max-pod-eviction-time`
    pub max_eviction_time: Duration,
    /// `--node-delete-delay-after-taint`
    pub delay_after_taint: Duration,
    /// `--node-deletion-delay-timeout`
    pub deletion_delay_timeout: Duration,
    /// `--cordon-node-before-terminating`
    pub cordon: bool,
    /// `--daemonset-eviction-for-empty-nodes`
    pub evict_daemons_from_empty: bool,
    /// `--daemonset-eviction-for-occupied-nodes`
    pub evict_daemons_from_occupied: bool,
    /// `--drain-priority-config`: pods of at least this priority get at most this long. Lower tiers go first.
    pub priority_tiers: Vec<(i32, Duration)>,
    /// `--surge`: add a replica to a Deployment before evicting its last Ready ones.
    pub surge: bool,
}

impl Default for DrainSettings {
    fn default() -> Self {
        Self {
            max_removals: 10,
            max_drains: 1,
            max_soft_taints: 10,
            max_eviction_time: Duration::from_mins(2),
            delay_after_taint: Duration::from_secs(5),
            deletion_delay_timeout: Duration::from_mins(2),
            cordon: true,
            evict_daemons_from_empty: false,
            evict_daemons_from_occupied: true,
            priority_tiers: Vec::new(),
            surge: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthSettings {
    /// `--max-node-startup-time`: how long a registered node may take to become ready.
    pub max_startup_time: Duration,
    /// `--ok-total-unready-count`
    pub ok_unready_count: u32,
    /// `--max-total-unready-percentage`
    pub max_unready_percent: f64,
    /// `--startup-taint` and `--ignore-taint`
    pub startup_taints: Vec<Name>,
    /// `--startup-taint-prefix`
    pub startup_taint_prefixes: Vec<Name>,
    /// `--status-taint`
    pub status_taints: Vec<Name>,
    /// `--termination-taint`, beside those of the well-known termination handlers.
    pub termination_taints: Vec<Name>,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            max_startup_time: Duration::from_mins(15),
            ok_unready_count: 3,
            max_unready_percent: 45.0,
            startup_taints: Vec::new(),
            startup_taint_prefixes: Vec::new(),
            status_taints: Vec::new(),
            termination_taints: Vec::new(),
        }
    }
}
