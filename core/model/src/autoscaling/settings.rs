//! The flags. Where kube-controller-manager or the VPA has the same one, the default is theirs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ScalingKind;
use crate::{Cluster, Labels, Name, Requirement, Selector, keys};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodSettings {
    /// `--hpa`
    pub hpa: HpaMode,
    /// `--vpa`
    pub vpa: VpaMode,
    /// `--horizontal-pod-autoscaler-sync-period`
    pub sync_period: Duration,
    /// `--horizontal-pod-autoscaler-tolerance`
    pub tolerance: f64,
    /// `--horizontal-pod-autoscaler-downscale-stabilization`
    pub downscale_window: Duration,
    /// `--horizontal-pod-autoscaler-cpu-initialization-period`
    pub cpu_initialization: Duration,
    /// `--horizontal-pod-autoscaler-initial-readiness-delay`
    pub readiness_delay: Duration,
    /// `--max-metric-age`: an older sample is stale.
    pub max_metric_age: Duration,
    /// `--forecast`: for autoscalers that do not say otherwise.
    pub forecast: bool,
    /// `--forecast-margin`: how many standard deviations of its recent error a forecast adds.
    pub forecast_margin: f64,
    /// `--plan-for-schedules`: CronJobs and KEDA's ScaledObjects are read.
    #[serde(default)]
    pub timetables: bool,
    /// `--pod-deletion-cost`
    pub deletion_cost: bool,
    /// `--vpa-interval`: how often sizes are recommended and applied.
    pub vertical_interval: Duration,
    /// `--webhook`
    pub webhook: bool,
    /// `--webhook-namespace-selector`
    pub webhook_namespaces: Selector,
    /// There is a source of past usage, so an autoscaler with no checkpoint waits for it before it recommends.
    pub reads_history: bool,
}

impl PodSettings {
    /// The kinds that must be watched. HPAs are always among them, because PodScalers and VPAs give way to them.
    pub fn watched_kinds(&self) -> Vec<ScalingKind> {
        let vertical = [ScalingKind::Vpa, ScalingKind::Checkpoint].into_iter().filter(|_| self.vpa != VpaMode::Off);
        let timetables = [ScalingKind::CronJob, ScalingKind::ScaledObject].into_iter().filter(|_| self.timetables);
        [ScalingKind::Hpa, ScalingKind::PodScaler].into_iter().chain(vertical).chain(timetables).collect()
    }

    /// Whether autoscalers of this kind are evaluated.
    pub fn evaluates(&self, kind: ScalingKind) -> bool {
        match kind {
            ScalingKind::Hpa => self.hpa != HpaMode::Off,
            ScalingKind::Vpa => self.vpa != VpaMode::Off,
            ScalingKind::CronJob | ScalingKind::ScaledObject => self.timetables,
            _ => true,
        }
    }

    pub fn serves_webhook(&self) -> bool {
        self.webhook || self.vpa == VpaMode::Apply
    }

    /// Whether [`Self::webhook_selector`] matches the namespace.
    pub fn webhook_covers(&self, namespace: &Name, cluster: &Cluster) -> bool {
        let named = || Labels::from_iter([(keys::NAMESPACE_NAME, namespace.clone())]);
        self.webhook_selector().matches(&cluster.namespaces.get(namespace).cloned().unwrap_or_else(named))
    }

    /// The namespaces whose pods go to the webhook. AKS's own are left out, as its Admissions Enforcer would have it.
    pub fn webhook_selector(&self) -> Selector {
        let not_aks = Requirement::not_equals("kubernetes.azure.com/managedby", "aks");
        Selector(self.webhook_namespaces.0.iter().cloned().chain([not_aks]).collect())
    }
}

impl Default for PodSettings {
    fn default() -> Self {
        Self {
            hpa: HpaMode::Observe,
            vpa: VpaMode::Off,
            sync_period: Duration::from_secs(15),
            tolerance: 0.1,
            downscale_window: Duration::from_mins(5),
            cpu_initialization: Duration::from_mins(5),
            readiness_delay: Duration::from_secs(30),
            max_metric_age: Duration::from_mins(5),
            forecast: false,
            forecast_margin: 1.0,
            timetables: true,
            deletion_cost: false,
            vertical_interval: Duration::from_mins(1),
            webhook: false,
            webhook_namespaces: Selector::default(),
            reads_history: false,
        }
    }
}

/// What to do with HorizontalPodAutoscalers. PodScalers are driven in every mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HpaMode {
    Off,
    /// Plan nodes for the pods that the built-in controller is about to add.
    Observe,
    /// Scale their targets, in a cluster where the built-in controller is off.
    Own,
}

/// What to do with VerticalPodAutoscalers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VpaMode {
    Off,
    Recommend,
    /// Also run the webhook, resize and evict.
    Apply,
}
