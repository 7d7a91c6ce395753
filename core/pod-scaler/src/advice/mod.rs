//! Sizes for workloads that have no autoscaler, from their past usage: what `plimsoll recommend` prints.
//!
//! A [`Survey`] takes the usage in any number of batches and keeps only histograms, so its memory does not grow with
//! the length of the history.

mod demand;
mod history;
mod names;
mod resized;
mod sizes;
mod subjects;
#[cfg(test)]
mod tests;

use std::time::Duration;

use plimsoll_model::autoscaling::{Autoscaler, Id, PastUsage, Target};
use plimsoll_model::{Cluster, Container, Name, ObjectKey, Owner, PodResources, Resources, Time};
use rustc_hash::FxHashMap;

use self::names::Names;
pub use self::resized::resized;
use self::subjects::Subject;
use crate::Capacity;

/// Nothing is made smaller on less history than this.
pub const LEAST_HISTORY: Duration = Duration::from_hours(24);

/// What is advised for one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// Its group is known only for a built-in kind.
    pub target: Target,
    /// The controller that writes the workload, and would undo a change to it.
    pub managed_by: Option<Owner>,
    /// The pods that run or wait to.
    pub pods: Vec<ObjectKey>,
    pub state: State,
    /// The pod-level resources, if there are any, as if a container named `the pod` had them.
    pub pod: Option<ContainerAdvice>,
    pub containers: Vec<ContainerAdvice>,
    /// What one pod requests, now and as advised.
    pub before: Resources,
    pub after: Resources,
    pub notes: Vec<Note>,
}

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    OomKilled,
    /// It uses more than it requests.
    Starved,
    /// It uses less than it requests, but has too little margin.
    Tight,
    Oversized,
    /// There is too little history to say that it could be smaller.
    ShortHistory,
    NoUsage,
    /// An autoscaler sizes it already.
    Autoscaled,
    Fine,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerAdvice {
    pub before: Container,
    pub after: Container,
    pub cpu: Option<Evidence>,
    pub memory: Option<Evidence>,
    pub oom_kills: usize,
}

/// What the usage of one resource shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evidence {
    pub history: Duration,
    pub peak: i64,
    /// The share of the time in which usage was above the present request, and above the advised one.
    pub over_before: f64,
    pub over_after: f64,
}

/// How likely the advised requests are to be too small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// No request falls.
    None,
    Low,
    /// The history is shorter than a week, or CPU was above the new request for over 1% of it.
    Medium,
    /// CPU peaked at over twice the new request, or the pods lose the QoS class Guaranteed.
    High,
}

/// Why the advice is not simply what the usage calls for, or what else follows from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Note {
    #[error("{0} sizes it already")]
    SizedBy(Id),
    #[error("{resource} stays, because {autoscaler} scales on its utilization")]
    LeftToHorizontal { resource: Name, autoscaler: Id },
    #[error("nothing is made smaller on less than a day of history")]
    ShortHistory,
    #[error("nothing is made smaller, because its pods end too soon for their usage to be sampled well")]
    ShortLived,
    #[error("{0}")]
    CappedByNodes(String),
    #[error("a ResourceQuota has no room for the larger pods")]
    QuotaExceeded,
    #[error("its pods lose the QoS class Guaranteed, because no limit is lowered")]
    LosesGuarantee,
    #[error("the pod's {resource} does not fall, because {container} shares it and is not sized")]
    SharedWithUnsized { resource: Name, container: Name },
}

pub struct Survey<'a> {
    cluster: &'a Cluster,
    subjects: Vec<Subject<'a>>,
    names: Names,
}

impl<'a> Survey<'a> {
    /// Takes in every workload that has a pod.
    pub fn new(cluster: &'a Cluster) -> Self {
        let subjects = subjects::of(cluster);
        Self { cluster, names: Names::of(&subjects), subjects }
    }

    /// Returns whether the usage is that of a known workload's container.
    ///
    /// `past.pod` may also name a workload, and its namespace and the container may be empty if only one fits.
    /// Each pod's usage must come in order of time.
    pub fn add(&mut self, past: &PastUsage) -> bool {
        let history = self.history_of(&past.pod, &past.container);
        history.map(|history| history.add(past)).is_some()
    }

    /// Notes a kill that no pod's status may show any more.
    pub fn add_oom_kill(&mut self, pod: &ObjectKey, container: &Name) {
        let limit = self.cluster.pods.get(pod).map_or(0, |pod| subjects::memory_limit(pod, container));
        self.history_of(pod, container).into_iter().for_each(|history| history.add_oom_kill(&pod.name, limit));
    }

    fn history_of(&mut self, pod: &ObjectKey, container: &Name) -> Option<&mut history::History> {
        self.subjects.get_mut(self.names.find(pod)?)?.history_of(container)
    }

    /// The times of the oldest and of the newest sample.
    pub fn period(&self) -> Option<(Time, Time)> {
        let periods = self.subjects.iter().flat_map(|own| own.histories.values()).filter_map(|own| own.period());
        periods.reduce(|all, own| (all.0.min(own.0), all.1.max(own.1)))
    }

    /// The most urgent advice comes first, and within a state the largest change.
    pub fn advise(&self, autoscalers: &[Autoscaler], capacity: &dyn Capacity) -> Vec<Advice> {
        let mut by_target = FxHashMap::<_, Vec<_>>::default();
        autoscalers.iter().for_each(|own| by_target.entry(own.target.identity()).or_default().push(own));
        let advise = |subject: &Subject| {
            let peers = by_target.get(&subject.target.identity()).map_or(&[][..], Vec::as_slice);
            sizes::advise(subject, peers, self.cluster, capacity)
        };
        let mut all: Vec<_> = self.subjects.iter().map(advise).collect();
        all.sort_by_cached_key(|own| (own.state, std::cmp::Reverse(own.weight())));
        all
    }
}

impl Advice {
    /// The pod-level resources, and then the containers'.
    pub fn parts(&self) -> impl Iterator<Item = &ContainerAdvice> {
        self.pod.iter().chain(&self.containers)
    }

    pub fn changes(&self) -> bool {
        self.parts().any(ContainerAdvice::changes)
    }

    /// The least history that any part of the advice rests on.
    pub fn history(&self) -> Duration {
        self.parts().flat_map(|own| [own.cpu, own.memory]).flatten().map(|own| own.history).min().unwrap_or_default()
    }

    pub fn risk(&self) -> Risk {
        let of_containers = self.parts().map(sizes::risk).max().unwrap_or(Risk::None);
        if self.notes.contains(&Note::LosesGuarantee) { Risk::High } else { of_containers }
    }

    /// The size of the change over all pods, as the price of a node of that size.
    fn weight(&self) -> i64 {
        let [cpu, memory] = [self.before.cpu - self.after.cpu, self.before.memory - self.after.memory].map(i64::abs);
        plimsoll_model::Price::estimate(&Resources::new(cpu, memory)).0.saturating_mul(self.pods.len() as i64)
    }

    /// Gives the advised amounts to the containers that have advice. What is not advised to change stays.
    pub fn applied_to(&self, resources: &PodResources) -> PodResources {
        let mut resources = resources.clone();
        for container in &mut resources.containers {
            let Some(own) = self.containers.iter().find(|own| own.after.name == container.name) else { continue };
            container.requests.extend(own.new_requests());
            container.limits.extend(own.new_limits());
        }
        resources.pod_requests.extend(self.pod.iter().flat_map(ContainerAdvice::new_requests));
        resources.pod_limits.extend(self.pod.iter().flat_map(ContainerAdvice::new_limits));
        resources
    }

    /// Only the containers and the amounts that change.
    pub fn changed_amounts(&self) -> PodResources {
        let changing = self.containers.iter().filter(|own| own.changes()).map(|own| &own.after);
        let blank = |own: &Container| Container { name: own.name.clone(), kind: own.kind, ..Container::default() };
        self.applied_to(&PodResources { containers: changing.map(blank).collect(), ..PodResources::default() })
    }
}

impl ContainerAdvice {
    pub fn changes(&self) -> bool {
        self.before != self.after
    }

    /// The requests that change. That of a limit that changes is among them, since it might default to the limit.
    pub fn new_requests(&self) -> impl Iterator<Item = (Name, i64)> {
        let changes = |(name, amount): &(&Name, &i64)| {
            self.before.requests.get(*name) != Some(amount)
                || self.before.limits.get(*name) != self.after.limits.get(*name)
        };
        self.after.requests.iter().filter(changes).map(|(name, amount)| (name.clone(), *amount))
    }

    pub fn new_limits(&self) -> impl Iterator<Item = (Name, i64)> {
        let changes = |(name, amount): &(&Name, &i64)| self.before.limits.get(*name) != Some(amount);
        self.after.limits.iter().filter(changes).map(|(name, amount)| (name.clone(), *amount))
    }
}
