//! The metrics APIs and Prometheus, which answer from the workloads' loads.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_model::autoscaling::{ContainerUsage, Metrics, PodUsage, Query, ReadError, Sample, Source};
use plimsoll_model::{Container, Name, ObjectKey, Pod, Time};

use super::load::{Serving, amount_in};
use super::{LoadKind, ScalingFact, workload_of};
use crate::World;

const STALE_AGE: Duration = Duration::from_mins(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricFault {
    /// Every query fails.
    Failing,
    /// Every sample is dated twenty minutes back.
    Stale,
    /// Every value is negative.
    Negative,
}

impl World {
    pub fn break_metrics(&mut self, fault: MetricFault, time: Duration) {
        let until = self.elapsed.saturating_add(time);
        self.scaling.metric_fault = Some((fault, until));
        self.record_scaling(ScalingFact::MetricsBroken { fault, until });
    }

    fn has_fault(&self, fault: MetricFault) -> bool {
        self.scaling.metric_fault.is_some_and(|(own, until)| own == fault && self.elapsed < until)
    }

    fn sample_time(&self) -> Option<Time> {
        Some(if self.has_fault(MetricFault::Stale) { self.now() - STALE_AGE } else { self.now() })
    }

    pub(super) fn read_metrics(&self, queries: &BTreeSet<Query>) -> Metrics {
        let mut metrics = Metrics::default();
        let is_up = !self.has_fault(MetricFault::Failing);
        let failure = || ReadError::Failed(if is_up { "no such metric" } else { "the metrics API is down" }.into());
        for query in queries {
            match query {
                Query::Usage(namespace) => {
                    let usage = is_up.then(|| self.usage_in(namespace)).ok_or_else(failure);
                    metrics.usage.insert(namespace.clone(), usage);
                }
                other => drop(metrics.samples.insert(other.clone(), Err(failure()))),
            }
        }
        if !is_up || metrics.samples.is_empty() {
            return metrics;
        }
        // A query does not name a workload, so it is answered from the target of an autoscaler that makes it.
        for autoscaler in self.autoscalers() {
            let Some(workload) = workload_of(&autoscaler.target, &self.api.cluster) else { continue };
            let Some(selector) = &workload.selector else { continue };
            for source in autoscaler.horizontal.iter().flat_map(|spec| &spec.metrics).map(|metric| &metric.source) {
                let query = source.query(&workload.key.namespace, selector);
                if let Some(answer @ Err(_)) = query.and_then(|query| metrics.samples.get_mut(&query))
                    && let Some(samples) = self.samples_of(&workload.key, source)
                {
                    *answer = Ok(samples);
                }
            }
        }
        metrics
    }

    fn samples_of(&self, workload: &ObjectKey, source: &Source) -> Option<Vec<Sample>> {
        let serving = self.serving(workload)?;
        let load = serving.load_read_by(source)?;
        let sample = |object: &Name, value: f64| Sample {
            object: object.clone(),
            milli: if self.has_fault(MetricFault::Negative) { -1.0 } else { (value * 1000.0).round() },
            at: self.sample_time(),
        };
        if source.is_workload_wide() {
            return Some(vec![sample(&workload.name, serving.total(load))]);
        }
        let scraped = serving.pods.iter().filter(|pod| pod.ready && self.has_kubelet(pod));
        Some(scraped.map(|pod| sample(&pod.key.name, serving.share(load, pod))).collect())
    }

    /// Only the pods of a workload with a load have samples. A sample is of one instant, so its window is empty.
    fn usage_in(&self, namespace: &Name) -> Vec<PodUsage> {
        let from_first = self.scaling.loads.range(ObjectKey::new(namespace.clone(), "")..).map(|(key, _)| key);
        let mut usage = Vec::new();
        for serving in from_first.take_while(|key| key.namespace == *namespace).filter_map(|key| self.serving(key)) {
            usage.extend(serving.pods.iter().filter(|pod| self.has_kubelet(pod)).map(|pod| PodUsage {
                key: pod.key.clone(),
                labels: pod.labels.clone(),
                at: self.sample_time(),
                window: Duration::ZERO,
                containers: self.usage_of(&serving, pod),
            }));
        }
        usage
    }

    fn usage_of(&self, serving: &Serving, pod: &Pod) -> Vec<ContainerUsage> {
        let used = |kind: LoadKind, container: &Container| {
            let limit = amount_in(&container.limits, kind.resource()?).filter(|limit| *limit > 0);
            let used = serving.demand(&kind, pod, container).min(limit.unwrap_or(i64::MAX));
            Some(if self.has_fault(MetricFault::Negative) { -1 } else { used })
        };
        let usage = |container: &Container| ContainerUsage {
            name: container.name.clone(),
            cpu: used(LoadKind::Cpu, container),
            memory: used(LoadKind::Memory, container),
        };
        self.in_force(pod).running().map(usage).collect()
    }
}
