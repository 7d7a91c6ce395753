//! The load on a workload, what each of its pods takes of it, and whether they have room for it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use plimsoll_model::autoscaling::Source;
use plimsoll_model::{
    Container, ContainerKind, Kind, LARGEST_AMOUNT, Name, ObjectKey, Phase, Pod, Stated, Workload, keys,
};

use super::ScalingFact;
use crate::World;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoadKind {
    /// The amount is in cores.
    Cpu,
    /// The amount is in bytes.
    Memory,
    /// A custom, external or Prometheus metric of this name.
    Metric(Name),
}

impl LoadKind {
    /// Whether an autoscaler's metric is this load. A PromQL query is, if it has the metric's name in it.
    pub fn is_read_by(&self, source: &Source) -> bool {
        match (self, source) {
            (_, Source::Resource { resource, .. }) => self.resource() == Some(resource.as_str()),
            (Self::Metric(name), Source::Pods(series) | Source::Object { series, .. }) => series.name == *name,
            (Self::Metric(name), Source::External { series, .. }) => series.name == *name,
            (Self::Metric(name), Source::Prometheus { query, .. }) => {
                let mut words = query.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_:".contains(letter));
                words.any(|word| name == word)
            }
            _ => false,
        }
    }

    pub fn resource(&self) -> Option<&'static str> {
        match self {
            Self::Cpu => Some(keys::CPU),
            Self::Memory => Some(keys::MEMORY),
            Self::Metric(_) => None,
        }
    }

    /// How many of the model's units, such as millicores, make one of the load's.
    fn scale(&self) -> f64 {
        if *self == Self::Cpu { 1000.0 } else { 1.0 }
    }
}

impl fmt::Display for LoadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metric(name) => name.fmt(f),
            resource => f.write_str(resource.resource().unwrap_or_default()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub kind: LoadKind,
    pub amount: f64,
    /// Each Ready pod has the whole amount. Otherwise they share it equally.
    pub is_per_pod: bool,
    /// How much of a metric one pod can carry. Of CPU and memory it carries what it requests.
    pub pod_capacity: Option<f64>,
}

impl Load {
    pub fn new(kind: LoadKind, amount: f64) -> Self {
        Self { kind, amount, is_per_pod: false, pod_capacity: None }
    }

    pub fn cpu(cores: f64) -> Self {
        Self::new(LoadKind::Cpu, cores)
    }

    pub fn memory(mebibytes: f64) -> Self {
        Self::new(LoadKind::Memory, mebibytes * f64::from(1 << 20))
    }

    pub fn metric(name: &str, value: f64) -> Self {
        Self::new(LoadKind::Metric(name.into()), value)
    }

    pub fn per_pod(self) -> Self {
        Self { is_per_pod: true, ..self }
    }
}

pub(super) struct WorkloadLoad {
    kind: Kind,
    loads: BTreeMap<LoadKind, Load>,
    overloaded_since: Option<Duration>,
    /// The sum of the overloads that have ended.
    overloaded: Duration,
}

/// A workload with its load and its pods, at one instant.
pub(super) struct Serving<'a> {
    pub workload: &'a Workload,
    /// The pods that are running and are not being deleted.
    pub pods: Vec<&'a Pod>,
    loads: &'a BTreeMap<LoadKind, Load>,
    ready: usize,
    restarting: usize,
}

pub(super) fn amount_in(stated: &Stated, resource: &str) -> Option<i64> {
    stated.iter().find(|(name, _)| *name == resource).map(|(_, amount)| *amount)
}

impl Serving<'_> {
    pub fn load_read_by(&self, source: &Source) -> Option<&Load> {
        self.loads.values().find(|load| load.kind.is_read_by(source))
    }

    pub fn has(&self, kind: &LoadKind) -> bool {
        self.loads.contains_key(kind)
    }

    /// A load for each pod also counts for the pods that are restarting, and for one pod while none has come yet.
    pub fn total(&self, load: &Load) -> f64 {
        let pods = (self.ready + self.restarting).max(usize::from(self.workload.replicas > 0));
        if load.is_per_pod { load.amount * pods as f64 } else { load.amount }
    }

    /// A pod that restarts after an OOM kill keeps its share of memory. Otherwise one kill would bring down its
    /// siblings, and each pod that came back alone would be killed again for ever.
    pub fn share(&self, load: &Load, pod: &Pod) -> f64 {
        let sharing = self.ready + if load.kind == LoadKind::Memory { self.restarting } else { 0 };
        match (pod.ready, load.is_per_pod) {
            (false, _) => 0.0,
            (true, true) => load.amount,
            (true, false) => load.amount / sharing as f64,
        }
    }

    /// Returns what the container would use if it had no limit, in millicores or bytes. Containers divide their pod's
    /// share as the template divides its requests. Where it has none, the first container takes all.
    pub fn demand(&self, kind: &LoadKind, pod: &Pod, container: &Container) -> i64 {
        let Some((load, resource)) = self.loads.get(kind).zip(kind.resource()) else { return 0 };
        let written = || self.workload.template.resources.running();
        let request = |own: &Container| {
            amount_in(&own.requests, resource).or(amount_in(&own.limits, resource)).unwrap_or(0) as f64
        };
        let all: f64 = written().map(request).sum();
        let part = if all > 0.0 {
            written().find(|own| own.name == container.name).map_or(0.0, request) / all
        } else {
            let first = written().find(|own| own.kind == ContainerKind::Main);
            f64::from(first.is_some_and(|first| first.name == container.name))
        };
        ((self.share(load, pod) * part * kind.scale()).round() as i64).clamp(0, LARGEST_AMOUNT)
    }
}

impl World {
    /// Sets one kind of load on an app, until it is set again.
    pub fn set_load(&mut self, app: &str, load: Load) {
        let Some((kind, key)) = self.app(app).map(|app| (app.kind, app.key.clone())) else { return };
        if !self.scaling.loads.contains_key(&key) {
            self.date_running_pods(app);
        }
        if load.kind == LoadKind::Memory {
            self.start_kubelet_checks();
        }
        let new = || WorkloadLoad { kind, loads: BTreeMap::new(), overloaded_since: None, overloaded: Duration::ZERO };
        self.scaling.loads.entry(key).or_insert_with(new).loads.insert(load.kind.clone(), load);
        self.scaling.has_changed = true;
    }

    /// Returns the app's whole load of this kind, and how much of it the Ready pods have room for, if that is known.
    pub fn load_and_capacity(&self, app: &str, kind: &LoadKind) -> (f64, Option<f64>) {
        let serving = self.app(app).and_then(|app| self.serving(&app.key));
        let measured = serving.as_ref().and_then(|serving| Some((serving, serving.loads.get(kind)?)));
        measured.map_or((0.0, None), |(serving, load)| (serving.total(load), self.capacity(serving, load)))
    }

    /// For how long in all the app has had more of some load than its Ready pods had room for.
    pub fn time_overloaded(&self, app: &str) -> Duration {
        let own = self.app(app).and_then(|app| self.scaling.loads.get(&app.key));
        own.map_or(Duration::ZERO, |own| own.overloaded + (self.elapsed - own.overloaded_since.unwrap_or(self.elapsed)))
    }

    /// The pods that a world begins with may lack the times by which an HPA tells that they have warmed up.
    fn date_running_pods(&mut self, app: &str) {
        let undated =
            self.pods_of(app).into_iter().filter(|pod| pod.ready && pod.started.and(pod.ready_since).is_none());
        for key in undated.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
            self.api.edit_pod(&key, |pod| {
                pod.started = pod.started.or(Some(pod.created));
                pod.ready_since = pod.ready_since.or(pod.started);
            });
        }
    }

    pub(super) fn serving(&self, key: &ObjectKey) -> Option<Serving<'_>> {
        let own = self.scaling.loads.get(key)?;
        let workload = self.api.cluster.workloads.get(&(own.kind, key.clone()))?;
        let mut pods = self.pods_under(workload);
        pods.retain(|pod| pod.phase == Phase::Running);
        let was_killed = |pod: &Pod| pod.incidents.as_ref().is_some_and(|all| !all.oom_kills.is_empty());
        let ready = pods.iter().filter(|pod| pod.ready).count();
        let restarting = pods.iter().filter(|pod| !pod.ready && was_killed(pod) && self.has_kubelet(pod)).count();
        Some(Serving { workload, pods, loads: &own.loads, ready, restarting })
    }

    fn capacity(&self, serving: &Serving, load: &Load) -> Option<f64> {
        let Some(resource) = load.kind.resource() else {
            return load.pod_capacity.map(|each| each * serving.ready as f64);
        };
        let requests = serving.pods.iter().filter(|pod| pod.ready).map(|pod| self.allocated(pod).get(resource) as f64);
        Some(requests.fold(0.0, |sum, request| sum + request) / load.kind.scale())
    }

    fn excess_load(&self, key: &ObjectKey) -> Option<LoadKind> {
        let serving = self.serving(key)?;
        let is_excess = |load: &&Load| {
            let unknown = if serving.ready == 0 { 0.0 } else { f64::INFINITY };
            // The margin keeps a load that fits exactly from counting because of rounding.
            serving.total(load) > self.capacity(&serving, load).unwrap_or(unknown) * (1.0 + 1e-9)
        };
        serving.loads.values().find(is_excess).map(|load| load.kind.clone())
    }

    pub(crate) fn track_overloads(&mut self) {
        if !std::mem::take(&mut self.scaling.has_changed) {
            return;
        }
        for workload in self.scaling.loads.keys().cloned().collect::<Vec<_>>() {
            let excess = self.excess_load(&workload);
            let Some(own) = self.scaling.loads.get_mut(&workload) else { continue };
            match (own.overloaded_since, excess) {
                (None, Some(load)) => {
                    own.overloaded_since = Some(self.elapsed);
                    self.record_scaling(ScalingFact::OverloadBegan { workload, load });
                }
                (Some(since), None) => {
                    (own.overloaded_since, own.overloaded) = (None, own.overloaded + (self.elapsed - since));
                    self.record_scaling(ScalingFact::OverloadEnded { workload });
                }
                _ => {}
            }
        }
    }
}
