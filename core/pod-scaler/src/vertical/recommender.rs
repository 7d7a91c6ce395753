//! From the usage of all the containers of one name to a size, as the VPA's recommender works it out.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::autoscaling::{Checkpoint, ContainerPolicy, PastUsage, Recommendation};
use plimsoll_model::{Name, Stated, Time, counted, keys};

use super::histogram::Histogram;
use super::peaks::{MemoryPeaks, Peaks, RECENT};
use crate::report::{Trace, show_amount};

pub(crate) const FIRST_CPU_BUCKET: f64 = 10.0;
pub(crate) const FIRST_MEMORY_BUCKET: f64 = 1e7;
/// What a minute of CPU usage weighs.
const CPU_WEIGHT: f64 = 0.1;
const PEAK_INTERVAL: Duration = Duration::from_hours(24);
const PEAK_INTERVALS: u32 = 8;
pub(crate) const TARGET_PERCENTILE: f64 = 0.9;
const MARGIN: f64 = 0.15;
pub(super) const LARGEST: f64 = 1e14;
/// These floors are for a whole pod.
const LEAST_CPU: i64 = 25;
const LEAST_MEMORY: i64 = 250 << 20;
/// With `followPeaks`: the multiples of a peak that are the lower bound, the target and the upper bound. Memory needs
/// less, since its peak allows for a rise.
const ABOVE_CPU_PEAK: [f64; 3] = [1.06, 1.1, 1.18];
const ABOVE_MEMORY_PEAK: [f64; 3] = [1.04, 1.08, 1.16];
const OOM_BUMP_RATIO: f64 = 1.2;
const OOM_MIN_BUMP: i64 = 100 << 20;

/// What a container is taken to have needed, if it was killed while it had so many bytes.
pub(crate) fn need_after_oom(had: i64, policy: Option<&ContainerPolicy>) -> i64 {
    let ratio = policy.and_then(|policy| policy.oom_bump_ratio).unwrap_or(OOM_BUMP_RATIO);
    let least = policy.and_then(|policy| policy.oom_min_bump).unwrap_or(OOM_MIN_BUMP);
    had.saturating_add(least).max((had as f64 * ratio) as i64)
}

fn share_of(floor: i64, containers: usize) -> i64 {
    floor / i64::try_from(containers.max(1)).unwrap_or(i64::MAX)
}

pub(crate) fn with_margin(usage: f64) -> f64 {
    usage.trunc() + (usage.trunc() * MARGIN).trunc()
}

/// One container of one pod.
#[derive(Clone, Debug, Default)]
struct Instance {
    last_cpu: Option<Time>,
    last_oom: Option<Time>,
    /// The end of the interval whose peak is being gathered.
    interval_end: Option<Time>,
    usage_peak: i64,
    oom_peak: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Usage {
    cpu: Histogram,
    memory: Histogram,
    cpu_peaks: Peaks,
    memory_peaks: MemoryPeaks,
    /// Each instance has one memory sample in each interval, and samples expire after the window.
    memory_interval: Duration,
    memory_window: Duration,
    first_sample: Option<Time>,
    last_sample: Option<Time>,
    samples: u64,
    /// What happened up to this time came with a checkpoint.
    restored_to: Option<Time>,
    /// Instances are keyed by the pod's name.
    instances: BTreeMap<Name, Instance>,
}

impl Default for Usage {
    fn default() -> Self {
        Self::restore(&Checkpoint::default())
    }
}

impl Usage {
    pub fn restore(saved: &Checkpoint) -> Self {
        let (memory, memory_window) =
            (Histogram::load(FIRST_MEMORY_BUCKET, &saved.memory), PEAK_INTERVAL * PEAK_INTERVALS);
        let peak = memory.percentile(1.0).zip(saved.last_sample);
        let memory_peaks =
            peak.map(|(peak, at)| MemoryPeaks::restore(peak as i64, at, memory_window)).unwrap_or_default();
        Self {
            cpu: Histogram::load(FIRST_CPU_BUCKET, &saved.cpu),
            memory,
            cpu_peaks: Peaks::default(),
            memory_peaks,
            memory_interval: PEAK_INTERVAL,
            memory_window,
            first_sample: saved.first_sample,
            last_sample: saved.last_sample,
            samples: saved.samples,
            restored_to: saved.last_sample,
            instances: BTreeMap::new(),
        }
    }

    pub fn follow(&mut self, policy: Option<&ContainerPolicy>) {
        self.memory_interval = policy.and_then(|own| own.memory_interval).unwrap_or(PEAK_INTERVAL);
        let intervals = policy.and_then(|own| own.memory_intervals).unwrap_or(PEAK_INTERVALS);
        self.memory_window = self.memory_interval.saturating_mul(intervals);
    }

    pub fn checkpoint(&self, container: &Name, now: Time) -> Checkpoint {
        Checkpoint {
            container: container.clone(),
            updated: Some(now),
            first_sample: self.first_sample,
            last_sample: self.last_sample,
            samples: self.samples,
            cpu: self.cpu.save(),
            memory: self.memory.save(),
        }
    }

    pub fn add_past(&mut self, past: &PastUsage) {
        past.cpu.iter().for_each(|(at, cpu)| self.add_cpu(&past.pod.name, *cpu, *at, past.minutes));
        past.memory.iter().for_each(|(at, memory)| self.add_memory(&past.pod.name, *memory, *at));
    }

    /// The sample stands for `minutes` of them.
    pub fn add_cpu(&mut self, pod: &Name, millicores: i64, at: Time, minutes: u32) {
        let instance = self.instances.entry(pod.clone()).or_default();
        if millicores < 0 || Some(at) <= instance.last_cpu.max(self.restored_to) {
            return;
        }
        instance.last_cpu = Some(at);
        self.cpu.add(millicores as f64, CPU_WEIGHT * f64::from(minutes), at);
        self.cpu_peaks.add(millicores, at, RECENT);
        self.first_sample = Some(self.first_sample.map_or(at, |first| first.min(at)));
        self.last_sample = self.last_sample.max(Some(at));
        self.samples = self.samples.saturating_add(minutes.into());
    }

    pub fn add_memory(&mut self, pod: &Name, bytes: i64, at: Time) {
        if bytes >= 0 && Some(at) > self.restored_to {
            self.raise_peak(pod, at, |instance| instance.usage_peak = instance.usage_peak.max(bytes));
            self.memory_peaks.add(bytes, at, self.memory_window);
        }
    }

    /// The container needed more than it had, by an amount that nobody saw. A kill counts once.
    pub fn add_oom(&mut self, pod: &Name, had: i64, at: Time, policy: Option<&ContainerPolicy>) {
        if Some(at) <= self.instances.get(pod).and_then(|instance| instance.last_oom).max(self.restored_to) {
            return;
        }
        self.raise_peak(pod, at, |instance| {
            instance.oom_peak = instance.oom_peak.max(need_after_oom(had.max(instance.usage_peak), policy));
            instance.last_oom = Some(at);
        });
        let need = self.instances.get(pod).map_or(0, |instance| instance.oom_peak);
        self.memory_peaks.add(need, at, self.memory_window);
    }

    /// Each instance has one memory sample an interval, its peak, which a higher reading replaces.
    fn raise_peak(&mut self, pod: &Name, at: Time, raise: impl FnOnce(&mut Instance)) {
        let instance = self.instances.entry(pod.clone()).or_default();
        let end = match instance.interval_end {
            Some(end) if at < end => {
                self.memory.add(instance.usage_peak.max(instance.oom_peak) as f64, -1.0, end);
                end
            }
            _ => {
                (instance.usage_peak, instance.oom_peak) = (0, 0);
                *instance.interval_end.insert(at + self.memory_interval)
            }
        };
        raise(instance);
        self.memory.add(instance.usage_peak.max(instance.oom_peak) as f64, 1.0, end);
    }

    /// Forgets pods that have gone, and returns whether the rest is recent enough to keep.
    pub fn tidy(&mut self, exists: impl Fn(&Name) -> bool, now: Time) -> bool {
        self.instances.retain(|pod, _| exists(pod));
        !self.instances.is_empty() || self.last_sample.is_some_and(|last| now.since(last) < self.memory_window)
    }

    /// Returns how many days of history the samples are worth.
    pub fn confidence(&self) -> f64 {
        let span = self.first_sample.zip(self.last_sample).map_or(0.0, |(first, last)| last.since(first).as_secs_f64());
        (span / 86_400.0).min(self.samples as f64 / 1440.0)
    }

    /// The target before any floor.
    pub fn need(&self, resource: &str) -> Option<i64> {
        let histogram = if resource == keys::CPU { &self.cpu } else { &self.memory };
        Some(with_margin(histogram.percentile(TARGET_PERCENTILE)?).min(LARGEST) as i64)
    }

    /// Moves a recommendation to the recent peaks, once there is a day of history. A resource whose window has no
    /// samples, or after a restart too few, keeps the percentiles.
    pub fn follow_peaks(&self, own: &mut Recommendation, containers: usize, now: Time, trace: &mut Trace) {
        let cpu = self.cpu_peaks.highest(RECENT, now).filter(|_| self.cpu_peaks.covers(RECENT, now));
        let memory = self.memory_peaks.expected(self.memory_window, now);
        for (resource, peak, multiples, floor) in
            [(keys::CPU, cpu, ABOVE_CPU_PEAK, LEAST_CPU), (keys::MEMORY, memory, ABOVE_MEMORY_PEAK, LEAST_MEMORY)]
        {
            let Some(peak) = peak.filter(|_| self.confidence() >= 1.0) else { continue };
            let sizes =
                multiples.map(|share| ((peak as f64 * share).min(LARGEST) as i64).max(share_of(floor, containers)));
            for (amounts, size) in [&mut own.lower, &mut own.target, &mut own.upper].into_iter().zip(sizes) {
                amounts.insert(resource.into(), size);
            }
            trace.detail(|| {
                format!("{resource}: the target follows the recent peak, which is {}", show_amount(resource, peak))
            });
        }
        own.uncapped = own.target.clone();
    }

    /// A resource of which nothing is known is left out. The pod's floors are shared among `containers`.
    pub fn recommend(&self, container: &Name, containers: usize, trace: &mut Trace) -> Recommendation {
        let confidence = self.confidence();
        trace.step(|| {
            format!(
                "container {container}: {}, worth {confidence:.2} days",
                counted(self.samples.try_into().unwrap_or(u32::MAX), "sample")
            )
        });
        let [mut target, mut lower, mut upper] = <[Stated; 3]>::default();
        for (resource, histogram, floor) in
            [(keys::CPU, &self.cpu, LEAST_CPU), (keys::MEMORY, &self.memory, LEAST_MEMORY)]
        {
            let [Some(p50), Some(p90), Some(p95)] =
                [0.5, TARGET_PERCENTILE, 0.95].map(|share| histogram.percentile(share))
            else {
                continue;
            };
            let floor = share_of(floor, containers);
            let size = |usage: f64, widening: f64| ((with_margin(usage) * widening).min(LARGEST) as i64).max(floor);
            target.insert(resource.into(), size(p90, 1.0));
            lower.insert(resource.into(), size(p50, (1.0 + 0.001 / confidence).powi(-2)));
            upper.insert(resource.into(), size(p95, 1.0 + 1.0 / confidence));
            trace.detail(|| {
                let [p50, p90, p95, floor, target] = [p50 as i64, p90 as i64, p95 as i64, floor, size(p90, 1.0)]
                    .map(|amount| show_amount(resource, amount));
                format!("{resource}: p50 {p50}, p90 {p90}, p95 {p95}; p90 plus 15%, and at least {floor}, is {target}")
            });
        }
        Recommendation { container: container.clone(), uncapped: target.clone(), target, lower, upper }
    }
}
