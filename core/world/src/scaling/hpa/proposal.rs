//! The replica count that one metric asks for: the pods, times the ratio of the metric to its target.

use std::ops::RangeInclusive;

use plimsoll_model::autoscaling::{Goal, Metric, Metrics, PodUsage, Sample, Source};
use plimsoll_model::{Name, ObjectKey, Phase, Pod, Selector, keys};
use rustc_hash::FxHashMap;

use crate::scaling::load::amount_in;

pub struct Readings<'a> {
    metrics: &'a Metrics,
    usage: FxHashMap<&'a ObjectKey, &'a PodUsage>,
}

impl<'a> Readings<'a> {
    pub fn of(metrics: &'a Metrics) -> Self {
        Self { metrics, usage: metrics.usage.values().flatten().flatten().map(|own| (&own.key, own)).collect() }
    }
}

/// One HPA's target, in one sync.
pub struct Evaluation<'a> {
    pub readings: &'a Readings<'a>,
    pub namespace: &'a Name,
    pub selector: &'a Selector,
    /// These are all that the selector matches. Their order is arbitrary, so only whole numbers are summed over them.
    pub pods: Vec<&'a Pod>,
    /// `spec.replicas`
    pub current: u32,
    /// `status.replicas`
    pub existing: u32,
    /// The ratios that change nothing.
    pub band: RangeInclusive<f64>,
}

pub struct Proposal {
    pub replicas: u32,
    /// The metric's value, in the terms of its target.
    pub level: Goal,
}

/// A pod's usage and request, in thousandths.
#[derive(Clone, Copy)]
struct Measure {
    usage: i128,
    request: i128,
}

/// Returns the pods' utilization in whole percent, or their mean usage.
fn level_of(pods: &[Measure], goal: Goal) -> Option<i128> {
    let usage: i128 = pods.iter().map(|pod| pod.usage).sum();
    match goal {
        Goal::Utilization(_) => (usage * 100).checked_div(pods.iter().map(|pod| pod.request).sum()),
        _ => usage.checked_div(pods.len() as i128),
    }
}

impl Evaluation<'_> {
    /// Returns `None` if the metric cannot be read.
    pub fn propose(&self, metric: &Metric) -> Option<Proposal> {
        match &metric.source {
            Source::Resource { resource, container } => self.by_resource(resource, container.as_ref(), metric.goal),
            source @ Source::Pods(_) => {
                let values: FxHashMap<_, _> =
                    self.samples(source)?.iter().map(|own| (&own.object, own.milli)).collect();
                self.by_pods(metric.goal, |pod| values.get(&pod.key.name).map(|milli| *milli as i128), |_| Some(0))
            }
            source => Some(self.by_total(self.samples(source)?.iter().map(|own| own.milli).sum(), metric.goal)),
        }
    }

    fn samples(&self, source: &Source) -> Option<&[Sample]> {
        self.readings.metrics.samples.get(&source.query(self.namespace, self.selector)?)?.as_deref().ok()
    }

    fn count_for(&self, ratio: f64, pods: usize) -> u32 {
        if self.band.contains(&ratio) { self.current } else { (ratio * pods as f64).ceil() as u32 }
    }

    fn by_total(&self, milli: f64, goal: Goal) -> Proposal {
        let multiple = milli / goal.amount() as f64;
        if let Goal::AverageValue(_) = goal {
            let is_in_band = self.band.contains(&(multiple / f64::from(self.existing)));
            let replicas = if is_in_band { self.existing } else { multiple.ceil() as u32 };
            return Proposal { replicas, level: goal.with((milli / f64::from(self.existing.max(1))).ceil() as i128) };
        }
        let ready = self.pods.iter().filter(|pod| pod.ready).count();
        let replicas = if self.current == 0 { multiple.ceil() as u32 } else { self.count_for(multiple, ready) };
        Proposal { replicas, level: goal.with(milli as i128) }
    }

    fn by_resource(&self, resource: &Name, container: Option<&Name>, goal: Goal) -> Option<Proposal> {
        let to_milli = |amount: i64| i128::from(amount) * if resource == keys::CPU { 1 } else { 1000 };
        let counts = |name: &Name| container.is_none_or(|only| only == name);
        let usage = |pod: &Pod| {
            let containers = self.readings.usage.get(&pod.key)?.containers.iter().filter(|own| counts(&own.name));
            containers.map(|own| own.of(resource).map(to_milli)).reduce(|sum, own| Some(sum? + own?))?
        };
        let request = |pod: &Pod| {
            let whole_pod = amount_in(&pod.resources.pod_requests, resource).filter(|_| container.is_none());
            let containers = pod.resources.running().filter(|own| counts(&own.name));
            let summed =
                || containers.map(|own| amount_in(&own.requests, resource).map(to_milli)).sum::<Option<i128>>();
            if matches!(goal, Goal::Utilization(_)) { whole_pod.map(to_milli).or_else(summed) } else { Some(0) }
        };
        self.by_pods(goal, usage, request)
    }

    /// Pods that are not Ready or have no sample are taken to use whatever makes the change smallest.
    fn by_pods(
        &self,
        goal: Goal,
        usage: impl Fn(&Pod) -> Option<i128>,
        request: impl Fn(&Pod) -> Option<i128>,
    ) -> Option<Proposal> {
        let (mut counted, mut unready, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for pod in self.pods.iter().filter(|pod| pod.deleting.is_none() && pod.phase != Phase::Failed) {
            let request = request(pod)?;
            match usage(pod) {
                _ if pod.phase == Phase::Pending => unready.push(request),
                None => missing.push(request),
                Some(_) if !pod.ready => unready.push(request),
                Some(usage) => counted.push(Measure { usage, request }),
            }
        }
        let level = level_of(&counted, goal)?;
        let ratio_of = |level: i128| level as f64 / goal.amount() as f64;
        let (first, measured) = (ratio_of(level), counted.len());
        let fully_used = |request: i128| match goal {
            Goal::Utilization(percent) => Measure { usage: request * i128::from(percent.max(100)) / 100, request },
            _ => Measure { usage: goal.amount().into(), request },
        };
        if first > 1.0 {
            counted.extend(missing.into_iter().chain(unready).map(|request| Measure { usage: 0, request }));
        } else if first < 1.0 {
            counted.extend(missing.into_iter().map(fully_used));
        }
        let ratio = ratio_of(level_of(&counted, goal)?);
        let replicas = self.count_for(ratio, counted.len());
        let reverses = (first > 1.0) != (ratio > 1.0) || (ratio > 1.0) != (replicas > self.current);
        let replicas = if counted.len() > measured && reverses { self.current } else { replicas };
        Some(Proposal { replicas, level: goal.with(level) })
    }
}
