//! Flags that bear on what is decided.

use plimsoll_model::{KubernetesVersion, Name, Scoring};

use super::Form::{Repeated, Switch, Value};
use super::*;
use crate::flags::values::*;

#[rustfmt::skip]
pub const SCALE_UP: &[Flag] = &[
    flag!("scan-interval", DURATION, "10s", settings.general.scan_interval = period, "The longest time between two looks at the cluster. A new unschedulable pod does not wait for it."),
    flag!("expander", Value("LIST"), "", settings.scale_up.expanders = compat::expanders, "A chain of least-waste, least-nodes, most-pods, priority, price and random. Without it, or with price, the cheapest mix of groups is bought."),
    flag!("scheduler-scoring", Value("STRATEGY"), "LeastAllocated", settings.general.scoring = str::parse::<Scoring>, "How your scheduler scores nodes. With MostAllocated, plans are tighter."),
    flag!("kubernetes-version", Value("VERSION"), "", settings.general.kubernetes = str::parse::<KubernetesVersion>, "Whose scheduler to model. Without it: the API server's or the snapshot's version, and 1.34 for other files."),
    flag!("cordon-new-nodes", Switch, "true", settings.scale_up.cordon_new_nodes = switch, "Cordon a booting node until its DaemonSets' pods are on it, so that other pods leave them their room."),
    flag!("defer-new-nodes", Switch, "true", settings.scale_up.defers_nodes = switch, "Keep the nodes of a scale-up cordoned until their pods are nominated to them, so that they are filled as planned."),
    flag!("headroom", Value("AMOUNT"), "", group setting, "Spare capacity to keep free in each group: `cpu=4,memory=8Gi` or `10%`."),
    flag!("max-nodes-per-scaleup", COUNT, "1000", |options, text| limit(text).map(|limit| options.settings.scale_up.max_nodes_at_once = limit.unwrap_or(u32::MAX)), "The most nodes asked for at once; 0 is no limit."),
    flag!("new-pod-scale-up-delay", DURATION, "0s", settings.scale_up.new_pod_delay = duration, "Younger pods buy no node."),
    flag!("expendable-pods-priority-cutoff", COUNT, "-10", settings.general.expendable_cutoff = priority, "Pods of a lower priority buy no node, and need no room elsewhere when their node is removed."),
    flag!("enforce-node-group-min-size", Switch, "false", settings.scale_up.enforce_min_size = switch, "Grow a group that is below its minimum."),
    flag!("scale-up-from-zero", Switch, "true", settings.scale_up.from_zero = switch, "Buy nodes even when none is ready."),
    flag!("balance-similar-node-groups", Switch, "false", settings.scale_up.balance_similar_groups = switch, "Spread new nodes over groups that differ only by zone. Labels that name a place, such as a zone or a rack, are ignored."),
    flag!("balancing-ignore-label", Repeated("KEY"), "", settings.scale_up.balancing_ignored_labels += one::<Name>, "Another label in which similar groups may differ."),
    flag!("balancing-label", Repeated("KEY"), "", settings.scale_up.balancing_labels += one::<Name>, "Groups are similar if they agree on these labels, whatever else differs."),
    flag!("bypassed-scheduler-names", Repeated("LIST"), "", settings.scale_up.bypassed_schedulers += names, "Pods of these schedulers buy nodes without waiting for a verdict."),
    flag!("allowed-scheduler-names", Repeated("LIST"), "", settings.scale_up.allowed_schedulers += names, "If given, only pods of these schedulers buy nodes."),
    flag!("initial-node-group-backoff-duration", DURATION, "5m", settings.scale_up.initial_backoff = duration, "How long a group is passed over after its first failure."),
    flag!("max-node-group-backoff-duration", DURATION, "30m", settings.scale_up.max_backoff = duration, "That time doubles with each failure, up to this."),
    flag!("node-group-backoff-reset-timeout", DURATION, "3h", settings.scale_up.backoff_reset = duration, "Failures are forgotten this long after the last."),
];

#[rustfmt::skip]
pub const LIMITS: &[Flag] = &[
    flag!("max-nodes-total", COUNT, "0", settings.limits.max_nodes = limit, "The most nodes in the cluster; 0 is no limit."),
    flag!("cores-total", Value("MIN:MAX"), "0:320000", settings.limits.cores = bounds, "Cores in the cluster. Virtual-kubelet nodes count towards no limit."),
    flag!("memory-total", Value("MIN:MAX"), "0:6400000", settings.limits.memory = bounds, "Memory in the cluster, in GiB."),
    flag!("gpu-total", Repeated("TYPE:MIN:MAX"), "", settings.limits.gpus += gpu_bounds, "GPUs in the cluster, by accelerator label or resource name."),
];

#[rustfmt::skip]
pub const SCALE_DOWN: &[Flag] = &[
    flag!("scale-down-enabled", Switch, "true", settings.scale_down.enabled = switch, "Remove nodes at all."),
    flag!("scale-down-unready-enabled", Switch, "true", settings.scale_down.unready_enabled = switch, "Remove nodes that are not ready."),
    flag!("scale-down-unneeded-time", DURATION, "10m", settings.groups.unneeded_time = duration, "How long a node must be unneeded, without a break, before it goes."),
    flag!("scale-down-unready-time", DURATION, "20m", settings.groups.unready_time = duration, "The same for a node that is not ready."),
    flag!("scale-down-utilization-threshold", NUMBER, "0.5", settings.groups.utilization_threshold = number, "Without consolidation, only a node requested up to this share may go."),
    flag!("scale-down-gpu-utilization-threshold", NUMBER, "0.5", settings.groups.gpu_utilization_threshold = number, "The same for a node with GPUs, where only they count."),
    flag!("ignore-daemonsets-utilization", Switch, "false", settings.groups.ignore_daemonsets_utilization = switch, "Leave DaemonSet pods out of that share."),
    flag!("ignore-mirror-pods-utilization", Switch, "false", settings.scale_down.ignore_mirror_pods_utilization = switch, "Leave static pods out of that share."),
    flag!("attrition", Switch, "true", settings.scale_down.attrition = switch, "Let the nodes that are least worth keeping empty as pods come and go, with soft taints and deletion costs."),
    flag!("hold-room-for-growth", Switch, "true", settings.scale_down.holds_room_for_growth = switch, "While workloads keep growing, do not remove the room that their next few minutes need. Groups with consolidation or headroom hold none."),
    flag!("scale-down-delay-after-add", DURATION, "", settings.scale_down.delay_after_add = duration, "No node goes for this long after one was added. Without it, only the group that has grown waits, for 10m."),
    flag!("scale-down-delay-after-delete", DURATION, "0s", settings.scale_down.delay_after_delete = duration, "No node goes for this long after one was removed."),
    flag!("scale-down-delay-after-failure", DURATION, "3m", settings.scale_down.delay_after_failure = duration, "No node goes for this long after a removal failed."),
    flag!("scale-down-delay-type-local", Switch, "false", settings.scale_down.delays_are_local = switch, "Those three delays apply only to the group concerned."),
    flag!("unremovable-node-recheck-timeout", DURATION, "5m", settings.scale_down.recheck_timeout = duration, "How long a node is left alone after its removal failed or was called off."),
    flag!("skip-nodes-with-system-pods", Switch, "true", settings.scale_down.skip_system_pods = switch, "A young kube-system pod with no PodDisruptionBudget blocks its node's removal."),
    flag!("blocking-system-pod-distruption-timeout", DURATION, "1h", settings.scale_down.system_pod_timeout = duration, "The age at which such a pod stops blocking it."),
    flag!("skip-nodes-with-local-storage", Switch, "true", settings.scale_down.skip_local_storage = switch, "A pod with a hostPath or disk-backed emptyDir volume blocks its node's removal."),
    flag!("skip-nodes-with-custom-controller-pods", Switch, "true", settings.scale_down.skip_custom_controllers = switch, "A pod of a custom controller blocks its node's removal."),
    flag!("min-replica-count", COUNT, "0", settings.scale_down.min_replica_count = count, "A pod of a ReplicaSet with fewer replicas blocks its node's removal."),
];

#[rustfmt::skip]
pub const CONSOLIDATION: &[Flag] = &[
    flag!("consolidation", Switch, "false", settings.groups.consolidation = switch, "Remove nodes at any utilisation, and replace nodes by cheaper ones."),
    flag!("eviction-cost", DURATION, "8h", settings.scale_down.eviction_cost = duration, "An eviction is taken to cost as much as running an average pod for this long, and a move must repay that. Less saves more, and more is calmer."),
    flag!("consolidation-min-saving", NUMBER, "0.05", settings.scale_down.min_saving = fraction, "The least share of the replaced nodes' cost that a replacement must save."),
    flag!("disruption-budget", Value("RULES"), "", group setting, "Nodes of a group drained at once, by reason and time if you like. With consolidation it is 10% unless set."),
    flag!("disruption-window", Value("WINDOW"), "", group setting, "When drains may begin, such as `Mon-Fri 22:00-06:00 Europe/Berlin`."),
    flag!("max-node-age", DURATION, "never", group setting, "Replace older nodes."),
];

/// `--max-empty-bulk-delete` stands before the flag that replaced it, so that the newer one wins.
#[rustfmt::skip]
pub const DRAINING: &[Flag] = &[
    flag!("max-empty-bulk-delete", COUNT, "", settings.drain.max_removals = count, "The old name of --max-scale-down-parallelism."),
    flag!("max-scale-down-parallelism", COUNT, "10", settings.drain.max_removals = count, "Nodes on their way out at once, empty ones included."),
    flag!("max-drain-parallelism", COUNT, "1", settings.drain.max_drains = count, "Of those, nodes with pods to evict."),
    flag!("max-bulk-soft-taint-count", COUNT, "10", settings.drain.max_soft_taints = count, "Unneeded nodes being marked at once; 0 turns the PreferNoSchedule taint off."),
    flag!("max-graceful-termination-sec", Value("SECONDS"), "", settings.groups.max_graceful_termination = seconds, "The longest grace period that an evicted pod gets. Unset, each pod gets its own."),
    flag!("drain-priority-config", Value("PRIORITY:SECONDS,..."), "", settings.drain.priority_tiers = priority_tiers, "Evict in tiers, lowest priority first, each with its own longest grace period."),
    flag!("max-pod-eviction-time", DURATION, "2m", settings.drain.max_eviction_time = duration, "How long a refused eviction is retried before the node is put back."),
    flag!("node-delete-delay-after-taint", DURATION, "5s", settings.drain.delay_after_taint = duration, "The wait between tainting a node and checking it again."),
    flag!("node-deletion-delay-timeout", DURATION, "2m", settings.drain.deletion_delay_timeout = duration, "How long a delay-deletion annotation can delay the deletion of a drained node."),
    flag!("cordon-node-before-terminating", Switch, "true", settings.drain.cordon = switch, "Cordon a node as well as tainting it."),
    flag!("daemonset-eviction-for-empty-nodes", Switch, "false", settings.drain.evict_daemons_from_empty = switch, "Evict DaemonSet pods from an empty node."),
    flag!("daemonset-eviction-for-occupied-nodes", Switch, "true", settings.drain.evict_daemons_from_occupied = switch, "Evict DaemonSet pods from a node that is drained."),
    flag!("surge", Switch, "true", settings.drain.surge = switch, "Add a replica to a Deployment before evicting its last Ready one."),
    flag!("load-balancer-drain-time", DURATION, "0s", settings.groups.load_balancer_drain_time = duration, "How long a node is excluded from load balancers before it is deleted."),
];

#[rustfmt::skip]
pub const HEALTH: &[Flag] = &[
    flag!("max-node-provision-time", DURATION, "15m", settings.groups.max_provision_time = duration, "How long a new node may take to register."),
    flag!("max-node-startup-time", DURATION, "15m", settings.health.max_startup_time = duration, "How long a registered node may take to become ready."),
    flag!("ok-total-unready-count", COUNT, "3", settings.health.ok_unready_count = count, "This many unready nodes never stop removals."),
    flag!("max-total-unready-percentage", NUMBER, "45", settings.health.max_unready_percent = number, "Beyond that count, nothing is removed while more than this share of the nodes is unready."),
    flag!("startup-taint", Repeated("KEY"), "", settings.health.startup_taints += one::<Name>, "A node with this taint is still starting."),
    flag!("ignore-taint", Repeated("KEY"), "", settings.health.startup_taints += one::<Name>, "The old name of --startup-taint."),
    flag!("startup-taint-prefix", Repeated("PREFIX"), "", settings.health.startup_taint_prefixes += one::<Name>, "The same for every taint whose key begins so."),
    flag!("status-taint", Repeated("KEY"), "", settings.health.status_taints += one::<Name>, "A taint that new nodes will not have."),
    flag!("termination-taint", Repeated("KEY"), "", settings.health.termination_taints += one::<Name>, "A node with this taint is leaving. Those of the usual termination handlers are known."),
];

#[rustfmt::skip]
pub const GANGS: &[Flag] = &[
    flag!("buy-whole-gangs", Switch, "true", settings.scale_up.whole_gangs = switch, "Buy all the nodes that a PodGroup needs, or none. If false, its pods buy nodes one by one."),
    flag!("enable-provisioning-requests", Switch, "false", settings.general.provisioning_requests = switch, "Answer the cluster's ProvisioningRequests. Those in files always count."),
    flag!("check-capacity-processor-instance", NAME, "", settings.general.processor_instance = |text: &str| Ok::<_, BadValue>(Name::from(text)), "Answer only the check-capacity requests that have this processorInstance."),
    flag!("capacity-buffer-pod-injection-enabled", Switch, "false", settings.general.capacity_buffers = switch, "Hold the room that the cluster's CapacityBuffers ask for. Those in files always count."),
    flag!("capacity-quotas-enabled", Switch, "false", settings.general.capacity_quotas = switch, "Keep within the cluster's CapacityQuotas. Those in files always count."),
];
