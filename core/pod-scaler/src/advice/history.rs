//! What is known of the usage of all the containers of one name in a workload.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::autoscaling::{ContainerPolicy, PastUsage, SavedHistogram};
use plimsoll_model::{Name, Time, keys};
use rustc_hash::FxHashSet;

use crate::vertical::histogram::Histogram;
use crate::vertical::recommender::{
    FIRST_CPU_BUCKET, FIRST_MEMORY_BUCKET, TARGET_PERCENTILE, Usage, need_after_oom, with_margin,
};

/// The first and the last point of a pod cover time in which it did not run, so with fewer they would be most of it.
const LEAST_POINTS_A_POD: u64 = 3;

pub(super) struct History {
    /// The recommender, in which recent usage counts most.
    recent: Usage,
    cpu: Whole,
    memory: Whole,
    pods: FxHashSet<Name>,
    /// The memory at which each pod was killed or evicted, or 0 if that is not known.
    pub oom_kills: BTreeMap<Name, i64>,
}

/// One resource over the whole history. Requests in a manifest stay for weeks, so no day may be forgotten.
pub(super) struct Whole {
    histogram: Histogram,
    pub peak: i64,
    /// From the start of what the first point stands for, to the last.
    period: Option<(Time, Time)>,
    points: u64,
    /// The sum over the pods.
    sampled: Duration,
}

impl Default for History {
    fn default() -> Self {
        let [cpu, memory] = [FIRST_CPU_BUCKET, FIRST_MEMORY_BUCKET].map(|first_width| Whole {
            histogram: Histogram::load(first_width, &SavedHistogram::default()),
            peak: 0,
            period: None,
            points: 0,
            sampled: Duration::ZERO,
        });
        Self { recent: Usage::default(), cpu, memory, pods: FxHashSet::default(), oom_kills: BTreeMap::new() }
    }
}

impl History {
    pub fn add(&mut self, past: &PastUsage) {
        self.recent.add_past(past);
        self.cpu.add(&past.cpu, past.minutes);
        self.memory.add(&past.memory, past.minutes);
        self.pods.insert(past.pod.name.clone());
    }

    pub fn add_oom_kill(&mut self, pod: &Name, limit: i64) {
        self.oom_kills.insert(pod.clone(), limit);
    }

    /// Returns `None` if there is no sample of it.
    pub fn whole(&self, resource: &str) -> Option<&Whole> {
        Some(if resource == keys::CPU { &self.cpu } else { &self.memory }).filter(|whole| whole.points > 0)
    }

    pub fn period(&self) -> Option<(Time, Time)> {
        self.cpu.period.or(self.memory.period)
    }

    pub fn is_short_lived(&self) -> bool {
        self.cpu.points.max(self.memory.points) < LEAST_POINTS_A_POD * self.pods.len() as u64
    }

    /// The request that the usage calls for: the recommender's, unless the whole history calls for more.
    pub fn need(&self, resource: &str) -> Option<i64> {
        let whole = self.whole(resource)?;
        let lasting = match resource {
            keys::CPU => with_margin(whole.histogram.percentile(TARGET_PERCENTILE)?) as i64,
            _ => whole.peak,
        };
        self.recent.need(resource).max(Some(lasting))
    }

    /// The memory that the kills call for. `request` stands in for what a container had, if nothing else says.
    pub fn need_after_kills(&self, request: i64, policy: Option<&ContainerPolicy>) -> Option<i64> {
        let had = self.memory.peak.max(*self.oom_kills.values().max()?);
        Some(need_after_oom(if had > 0 { had } else { request }, policy))
    }
}

impl Whole {
    fn add(&mut self, points: &[(Time, i64)], minutes: u32) {
        let step = Duration::from_mins(minutes.into());
        for &(at, amount) in points.iter().filter(|(_, amount)| *amount >= 0) {
            self.histogram.add_lasting(amount as f64, minutes.into());
            self.peak = self.peak.max(amount);
            self.period =
                Some(self.period.map_or((at - step, at), |(first, last)| (first.min(at - step), last.max(at))));
            (self.points, self.sampled) = (self.points + 1, self.sampled.saturating_add(step));
        }
    }

    /// It is no longer than the samples stand for together, and many pods at once do not make it longer.
    pub fn length(&self) -> Duration {
        self.period.map_or(Duration::ZERO, |(first, last)| last.since(first).min(self.sampled))
    }

    pub fn share_above(&self, request: i64) -> f64 {
        match request {
            _ if request >= self.peak => 0.0,
            0 => 1.0,
            _ => self.histogram.share_above(request as f64),
        }
    }
}
