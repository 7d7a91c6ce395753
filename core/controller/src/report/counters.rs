//! Counters, most of them Cluster Autoscaler's, and its histogram of loop times.

use std::time::Duration;

use plimsoll_engine::{Inventory, Notice, Status};
use plimsoll_model::{CloudErrorKind, KeepReason, Name, Refusal, Setting, WaitReason, is_gpu, keys};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

pub struct Counters {
    errors: Family<Labels, Counter>,
    scaled_up: Counter,
    scaled_up_gpu: Family<Labels, Counter>,
    predicted_scale_ups: Family<Labels, Counter>,
    failed_scale_ups: Family<Labels, Counter>,
    scaled_down: Family<Labels, Counter>,
    scaled_down_gpu: Family<Labels, Counter>,
    evicted: Family<Labels, Counter>,
    /// These two are gauges only because their names must not end in `_total`.
    unregistered_removed: Gauge,
    skipped: Family<Labels, Gauge>,
    durations: Family<Labels, Histogram>,
}

impl Default for Counters {
    fn default() -> Self {
        let counters = Self {
            errors: Family::default(),
            scaled_up: Counter::default(),
            scaled_up_gpu: Family::default(),
            predicted_scale_ups: Family::default(),
            failed_scale_ups: Family::default(),
            scaled_down: Family::default(),
            scaled_down_gpu: Family::default(),
            evicted: Family::default(),
            unregistered_removed: Gauge::default(),
            skipped: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 16))),
        };
        // A series that starts at zero lets `increase` see the first occurrence.
        for (family, label, values) in [
            (&counters.errors, "type", &["cloudProviderError", "apiCallError"][..]),
            (&counters.failed_scale_ups, "reason", &["cloudProviderError", "timeout"]),
            (&counters.scaled_down, "reason", &["empty", "underutilized", "unready"]),
            (&counters.evicted, "eviction_result", &["succeeded", "failed"]),
        ] {
            values.iter().for_each(|value| add(family, one(label, value), 0));
        }
        counters
    }
}

impl Counters {
    pub fn register(&self, registry: &mut Registry) {
        let help = "Scale-ups for pods that this autoscaler was about to add";
        registry.register("plimsoll_predicted_scale_ups", help, self.predicted_scale_ups.clone());
        let registry = registry.sub_registry_with_prefix("cluster_autoscaler");
        for (name, help, family) in [
            ("errors", "Failed calls to the cloud or the API server", &self.errors),
            ("scaled_up_gpu_nodes", "GPU nodes added", &self.scaled_up_gpu),
            ("failed_scale_ups", "Scale-ups that failed or timed out", &self.failed_scale_ups),
            ("scaled_down_nodes", "Nodes removed", &self.scaled_down),
            ("scaled_down_gpu_nodes", "GPU nodes removed", &self.scaled_down_gpu),
            ("evicted_pods", "Evictions", &self.evicted),
        ] {
            registry.register(name, help, family.clone());
        }
        registry.register("scaled_up_nodes", "Nodes added", self.scaled_up.clone());
        registry.register(
            "old_unregistered_nodes_removed_count",
            "Instances removed because they never registered",
            self.unregistered_removed.clone(),
        );
        registry.register("skipped_scale_events_count", "Loops held back by a cluster limit", self.skipped.clone());
        registry.register("function_duration_seconds", "Time taken by a loop", self.durations.clone());
    }

    pub fn error(&self, error_type: &str) {
        add(&self.errors, one("type", error_type), 1);
    }

    pub fn count_loop(&self, took: Duration, status: &Status) {
        self.durations.get_or_create(&one("function", "main")).observe(took.as_secs_f64());
        for (flag, reason) in [(Setting::CoresTotal, "CpuResourceLimit"), (Setting::MemoryTotal, "MemoryResourceLimit")]
        {
            let up = status.waiting.values().any(|waiting| is_held_by(waiting, flag));
            let down = status.kept.values().any(|kept| *kept == KeepReason::ClusterMinimum(flag));
            for (direction, is_skipped) in [("up", up), ("down", down)] {
                let labels = [one("direction", direction), one("reason", reason)].concat();
                self.skipped.get_or_create(&labels).inc_by(is_skipped.into());
            }
        }
    }

    pub fn count(&self, notice: &Notice, inventory: &Inventory) {
        match notice {
            Notice::ScaledUp { group, from, to, autoscalers, .. } => {
                for (kind, key) in autoscalers {
                    let labels = [one("kind", kind), one("namespace", &key.namespace), one("name", &key.name)];
                    add(&self.predicted_scale_ups, labels.concat(), 1);
                }
                let added = to.saturating_sub(*from).into();
                self.scaled_up.inc_by(added);
                if let Some(labels) = gpu_labels(inventory, group) {
                    add(&self.scaled_up_gpu, labels, added);
                }
            }
            Notice::ScaleUpFailed { error, .. } => {
                let reason = match error.kind {
                    CloudErrorKind::StockOut | CloudErrorKind::Quota => error.kind.code(),
                    _ => "cloudProviderError",
                };
                add(&self.failed_scale_ups, one("reason", reason), 1);
            }
            Notice::ScaleUpTimedOut { .. } => add(&self.failed_scale_ups, one("reason", "timeout"), 1),
            Notice::Evicted { .. } => add(&self.evicted, one("eviction_result", "succeeded"), 1),
            Notice::EvictionFailed { .. } => add(&self.evicted, one("eviction_result", "failed"), 1),
            Notice::Removed { group, reason, .. } => {
                add(&self.scaled_down, one("reason", reason.code()), 1);
                if let Some(labels) = gpu_labels(inventory, group) {
                    add(&self.scaled_down_gpu, [one("reason", reason.code()), labels].concat(), 1);
                }
            }
            Notice::UnregisteredDeleted { error: None, .. } => drop(self.unregistered_removed.inc()),
            _ => {}
        }
    }
}

/// Whether the cluster limit that this flag sets is all that keeps some group from taking the pod.
pub fn is_held_by(reason: &WaitReason, flag: Setting) -> bool {
    matches!(reason, WaitReason::NoGroupFits(refusals) if refusals.iter().any(|(_, it)| *it == Refusal::ClusterLimit(flag)))
}

fn one(label: &'static str, value: &str) -> Labels {
    vec![(label, value.to_owned())]
}

fn add(family: &Family<Labels, Counter>, labels: Labels, amount: u64) {
    family.get_or_create(&labels).inc_by(amount);
}

fn gpu_labels(inventory: &Inventory, group: &Name) -> Option<Labels> {
    let template = inventory.groups.get(group)?.template()?;
    let (resource, _) =
        template.allocatable.iter().chain(template.machine().iter()).find(|(resource, _)| is_gpu(resource))?;
    let model = keys::GPU_LABELS.iter().find_map(|label| template.labels.get(label)).cloned().unwrap_or_default();
    Some([one("gpu_resource_name", resource), one("gpu_name", &model)].concat())
}
