//! Metrics with a sample for each pod, and the caution that unready and missing pods call for.

use plimsoll_model::autoscaling::{Goal, PodSettings, PodUsage, Sample};
use plimsoll_model::{Name, Phase, Pod, Time, keys};
use rustc_hash::FxHashMap;

use super::proposal::{CountContext, Proposal, is_in_band, usable};
use crate::readings::MetricError;
use crate::report::Trace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Ignored,
    Unready,
    Missing,
    Counted,
}

/// `cpu` is the sample, if it is one of CPU: those taken while a pod warms up say nothing of its load.
pub(super) fn classify(pod: &Pod, sampled: bool, cpu: Option<&PodUsage>, settings: &PodSettings, now: Time) -> Class {
    let is_warming_up = |usage: &PodUsage| {
        let (Some(started), Some(changed)) = (pod.started, pod.ready_since) else { return true };
        if now < started + settings.cpu_initialization {
            !pod.ready || usage.at.unwrap_or(now) < changed + usage.window
        } else {
            !pod.ready && changed < started + settings.readiness_delay
        }
    };
    match pod.phase {
        _ if pod.deleting.is_some() => Class::Ignored,
        Phase::Failed => Class::Ignored,
        Phase::Pending => Class::Unready,
        _ if !sampled => Class::Missing,
        _ if cpu.is_some_and(is_warming_up) => Class::Unready,
        _ => Class::Counted,
    }
}

/// Sums over some pods, in thousandths.
#[derive(Clone, Copy, Default)]
struct Sum {
    pods: i128,
    usage: i128,
    requests: i128,
}

impl Sum {
    fn add(&mut self, usage: i128, request: i128) {
        *self = self.plus(Self { pods: 1, usage, requests: request });
    }

    fn plus(self, other: Self) -> Self {
        Self { pods: self.pods + other.pods, usage: self.usage + other.usage, requests: self.requests + other.requests }
    }

    fn idle(self) -> Self {
        Self { usage: 0, ..self }
    }
}

struct PodSums {
    goal: Goal,
    counted: Sum,
    /// Its usage is what these pods are assumed to have when the others would shrink the workload.
    missing: Sum,
    unready: Sum,
    /// Samples of pods that are not in the list.
    unlisted: Sum,
    flaw: Option<MetricError>,
}

impl PodSums {
    fn new(goal: Goal) -> Self {
        let none = Sum::default();
        Self { goal, counted: none, missing: none, unready: none, unlisted: none, flaw: None }
    }

    /// A bad value counts as missing. A stale one is used. Neither is reason to shrink.
    fn vet(&mut self, milli: f64, taken: Option<Time>, at: &CountContext) -> Option<i128> {
        let value = usable(milli);
        self.flaw = self.flaw.take().or_else(|| value.clone().err()).or_else(|| at.staleness(taken));
        value.ok()
    }

    fn add(&mut self, class: Class, usage: Option<i128>, request: i128) {
        match (class, self.goal) {
            (Class::Ignored, _) => {}
            (Class::Unready, _) => self.unready.add(0, request),
            (Class::Counted, _) => self.counted.add(usage.unwrap_or(0), request),
            (Class::Missing, Goal::Utilization(target)) => {
                self.missing.add(request * i128::from(target.max(100)) / 100, request);
            }
            (Class::Missing, goal) => self.missing.add(goal.amount().into(), request),
        }
    }

    fn level(&self, listed: Sum) -> Result<i128, MetricError> {
        match self.goal {
            Goal::Utilization(_) => (listed.usage * 100).checked_div(listed.requests),
            _ => (listed.usage + self.unlisted.usage).checked_div(listed.pods + self.unlisted.pods),
        }
        .ok_or(if listed.pods == 0 { MetricError::NoReadySample } else { MetricError::NothingRequested })
    }

    fn propose(self, at: &CountContext, trace: &mut Trace) -> Result<Proposal, MetricError> {
        let Self { goal, counted, missing, unready, unlisted, .. } = self;
        if at.pods.is_empty() {
            return Err(MetricError::NoPods);
        }
        trace.detail(|| {
            format!("pods: {} counted, {} unready, {} without a sample", counted.pods, unready.pods, missing.pods)
        });
        let level = self.level(counted)?;
        let ratio = level as f64 / goal.amount() as f64;
        let load = ratio * counted.pods as f64;
        trace.detail(|| format!("the counted pods are at {}", goal.with(level)));

        let replicas = if missing.pods > 0 || (unready.pods > 0 && ratio > 1.0) {
            let (assumed, assumption) = match ratio {
                ..1.0 => (missing, "without a sample are taken as fully used"),
                _ if ratio > 1.0 => {
                    (missing.idle().plus(unready), "that are unready or lack a sample are taken as idle")
                }
                _ => (Sum::default(), "without a sample are left out"),
            };
            let all = counted.plus(assumed);
            let level = self.level(all)?;
            trace.detail(|| format!("pods {assumption}, which gives {}", goal.with(level)));
            let second = level as f64 / goal.amount() as f64;
            let replicas = scale(second, all.pods + unlisted.pods, at, trace);
            let flipped = (ratio < 1.0 && second > 1.0) || (ratio > 1.0 && second < 1.0);
            let contrary = (second < 1.0 && replicas > at.current) || (second > 1.0 && replicas < at.current);
            if flipped || contrary {
                trace.detail(|| "that would reverse the direction, so nothing changes".into());
                at.current
            } else {
                replicas
            }
        } else {
            scale(ratio, counted.pods, at, trace)
        };
        Ok(Proposal { replicas, observed: goal.with(level), load, is_idle: false, flaw: self.flaw })
    }
}

fn scale(ratio: f64, pods: i128, at: &CountContext, trace: &mut Trace) -> u32 {
    if is_in_band(ratio, at, trace) {
        return at.current;
    }
    at.count_for(ratio, pods as f64, trace)
}

pub(super) fn from_resource(
    resource: &Name,
    container: Option<&Name>,
    goal: Goal,
    at: &CountContext,
    trace: &mut Trace,
) -> Result<Proposal, MetricError> {
    let samples = at.view.readings.usage_in(&at.autoscaler.id.key.namespace)?;
    let is_cpu = resource == keys::CPU;
    let to_milli = if is_cpu { 1 } else { 1000 };
    let read = |sums: &mut PodSums, usage: &PodUsage| {
        let amount = usage_of(usage, resource, container)?;
        Some(sums.vet(amount as f64, usage.at, at)? * to_milli)
    };
    let mut sums = PodSums::new(goal);
    for pod in at.pods {
        let sample = samples.get(&pod.key.name);
        let class = classify(pod, true, sample.filter(|_| is_cpu), at.settings, at.view.now);
        let is_read = class != Class::Ignored && pod.phase != Phase::Pending;
        let usage = sample.filter(|_| is_read).and_then(|usage| read(&mut sums, usage));
        let class = if is_read && usage.is_none() { Class::Missing } else { class };
        let request = if matches!(goal, Goal::Utilization(_)) { request_of(pod, resource, container)? } else { 0 };
        sums.add(class, usage, request * to_milli);
    }
    for usage in at.unlisted.iter().filter(|usage| !at.drives && at.selector.matches(&usage.labels)) {
        if let Some(usage) = read(&mut sums, usage) {
            sums.unlisted.add(usage, 0);
        }
    }
    sums.propose(at, trace)
}

pub(super) fn from_samples(
    samples: &[Sample],
    goal: Goal,
    at: &CountContext,
    trace: &mut Trace,
) -> Result<Proposal, MetricError> {
    let mut sums = PodSums::new(goal);
    let vetted = samples.iter().filter_map(|sample| Some((&sample.object, sums.vet(sample.milli, sample.at, at)?)));
    let mut values: FxHashMap<_, _> = vetted.collect();
    for pod in at.pods {
        let value = values.remove(&pod.key.name);
        sums.add(classify(pod, value.is_some(), None, at.settings, at.view.now), value, 0);
    }
    // What is left over is of pods that have gone, or that are not the target's.
    values.values().filter(|_| !at.drives).for_each(|value| sums.unlisted.add(*value, 0));
    sums.propose(at, trace)
}

/// Returns `None` if a container lacks the resource. A negative part makes the whole negative.
fn usage_of(usage: &PodUsage, resource: &str, container: Option<&Name>) -> Option<i64> {
    let parts = usage.containers.iter().filter(|own| container.is_none_or(|name| own.name == *name));
    let add = |sum: i64, part: i64| if sum.min(part) < 0 { sum.min(part) } else { sum.saturating_add(part) };
    parts.map(|own| own.of(resource)).reduce(|sum, part| Some(add(sum?, part?)))?
}

fn request_of(pod: &Pod, resource: &Name, container: Option<&Name>) -> Result<i128, MetricError> {
    if let (None, Some(request)) = (container, pod.resources.pod_requests.get(resource)) {
        return Ok((*request).into());
    }
    let requests = pod.resources.running().filter(|own| container.is_none_or(|name| own.name == *name)).map(|own| {
        let request = own.requests.get(resource).map(|request| i128::from(*request));
        request.ok_or_else(|| MetricError::MissingRequest {
            container: own.name.clone(),
            pod: pod.key.name.clone(),
            resource: resource.clone(),
        })
    });
    requests.sum()
}
