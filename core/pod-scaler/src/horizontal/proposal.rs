//! What one metric asks for. The order of operations is upstream's, because `ceil` exposes rounding.

use plimsoll_model::autoscaling::{
    Autoscaler, Goal, HpaMode, Metric, PodSettings, PodUsage, Reported, Sample, ScalingKind, Source,
};
use plimsoll_model::{Phase, Pod, Selector, Time, counted};

use super::per_pod;
use crate::View;
use crate::readings::MetricError;
use crate::report::Trace;

/// An autoscaler and its target, in one sync.
pub(crate) struct CountContext<'a> {
    pub view: &'a View<'a>,
    pub settings: &'a PodSettings,
    pub autoscaler: &'a Autoscaler,
    /// Whether the count is ours to set. If not, the arithmetic is the built-in controller's, faults and all.
    pub drives: bool,
    /// `spec.replicas`. If it is ours to set, a replica that was added for a drain is left out.
    pub current: u32,
    /// A replica has been added for a drain.
    pub is_surged: bool,
    /// `status.replicas`
    pub existing: u32,
    pub selector: &'a Selector,
    pub pods: &'a [&'a Pod],
    pub unlisted: &'a [&'a PodUsage],
}

pub(super) struct Proposal {
    pub replicas: u32,
    /// The value for the status.
    pub observed: Goal,
    /// How many replicas would meet the goal exactly.
    pub load: f64,
    /// The metric is workload-wide, and no higher than its activation value.
    pub is_idle: bool,
    /// Why the proposal is not good enough to shrink on.
    pub flaw: Option<MetricError>,
}

impl CountContext<'_> {
    pub(super) fn is_pod_scaler(&self) -> bool {
        self.autoscaler.id.kind == ScalingKind::PodScaler
    }

    /// The ratios that change nothing.
    pub(super) fn band(&self) -> std::ops::RangeInclusive<f64> {
        let behavior = self.autoscaler.horizontal.as_ref().and_then(|spec| spec.behavior.as_ref());
        let (down, up) = behavior.map_or((None, None), |rules| (rules.down.tolerance, rules.up.tolerance));
        1.0 - down.unwrap_or(self.settings.tolerance)..=1.0 + up.unwrap_or(self.settings.tolerance)
    }

    /// The count that brings `pods` pods from this ratio to the target.
    ///
    /// A rollout or a drain has more pods than the count, and a slow start has fewer. Kubernetes multiplies by them
    /// all the same, and so grows a workload that is under its target, or shrinks one that is over it.
    pub(super) fn count_for(&self, ratio: f64, pods: f64, trace: &mut Trace) -> u32 {
        let pods = if self.drives && ratio > 1.0 { pods.min(self.current.into()) } else { pods };
        trace.detail(|| format!("{ratio:.3} × {} = {:.2}", counted(pods as u32, "pod"), ratio * pods));
        let replicas = round_up(ratio * pods);
        if self.drives && (if ratio > 1.0 { replicas < self.current } else { replicas > self.current }) {
            trace.detail(|| "that would move the count away from the target, so nothing changes".into());
            return self.current;
        }
        replicas
    }

    /// The count for a forecast load, from `count`. Below one half, a workload at zero is more likely to stay there.
    pub(super) fn count_for_forecast(&self, load: f64, count: u32) -> u32 {
        match round_up(load) {
            _ if load <= 0.5 => 0,
            wanted if load > f64::from(count) * self.band().end() => wanted,
            wanted => wanted.min(count),
        }
    }

    /// The total behind a value in the HPA's status.
    fn reported_total(&self, reported: Reported) -> i64 {
        match reported {
            Reported::Total(milli) | Reported::Average { milli: milli @ ..=0, .. } => milli,
            Reported::Average { milli, raised_from } => {
                // The status may be a sync old, and knows nothing of the pods made since.
                let is_new =
                    |pod: &&&Pod| pod.is_active() && self.view.now.since(pod.created) < self.settings.sync_period;
                let new = u32::try_from(self.pods.iter().filter(is_new).count()).unwrap_or(u32::MAX);
                let pods = self.existing.saturating_sub(new).min(raised_from.unwrap_or(u32::MAX)).max(1);
                // The least total that gives the average is taken: the largest would often add a pod.
                (milli - 1).saturating_mul(pods.into()).saturating_add(1)
            }
        }
    }

    pub(super) fn staleness(&self, at: Option<Time>) -> Option<MetricError> {
        let stale = self.view.now.since(at?) > self.settings.max_metric_age;
        stale.then_some(MetricError::Stale(self.settings.max_metric_age))
    }

    pub(super) fn samples(&self, source: &Source) -> Result<&[Sample], MetricError> {
        let query = source.query(&self.autoscaler.id.key.namespace, self.selector);
        self.view.readings.samples_of(&query.ok_or(MetricError::UnknownType)?)
    }
}

/// Whether an external metric is taken from the HPA's status. A call of our own might be billed.
pub(crate) fn reads_status(autoscaler: &Autoscaler, settings: &PodSettings) -> bool {
    autoscaler.id.kind == ScalingKind::Hpa && settings.hpa != HpaMode::Own
}

pub(super) fn propose(metric: &Metric, at: &CountContext, trace: &mut Trace) -> Result<Proposal, MetricError> {
    trace.step(|| format!("{}, with a target of {}:", metric.source, metric.goal));
    match &metric.source {
        Source::Resource { resource, container } => {
            per_pod::from_resource(resource, container.as_ref(), metric.goal, at, trace)
        }
        Source::Pods(_) => per_pod::from_samples(at.samples(&metric.source)?, metric.goal, at, trace),
        Source::External { reported, .. } if reads_status(at.autoscaler, at.settings) => {
            trace.detail(|| "the value is the one in the HPA's status".into());
            let total = at.reported_total(reported.ok_or(MetricError::NotInStatus)?);
            from_total(usable(total as f64)?, metric, at, trace)
        }
        source => from_total(total(source, at)?, metric, at, trace),
    }
}

pub(super) fn usable(milli: f64) -> Result<i128, MetricError> {
    if milli.is_finite() && milli >= 0.0 {
        Ok(i128::from(milli as i64))
    } else {
        Err(MetricError::BadValue(milli / 1000.0))
    }
}

fn total(source: &Source, at: &CountContext) -> Result<i128, MetricError> {
    let samples = at.samples(source)?;
    if samples.is_empty() && !matches!(source, Source::Prometheus { empty_is_zero: true, .. }) {
        return Err(MetricError::Empty);
    }
    samples.iter().map(|sample| at.staleness(sample.at).map_or_else(|| usable(sample.milli), Err)).sum()
}

fn from_total(total: i128, metric: &Metric, at: &CountContext, trace: &mut Trace) -> Result<Proposal, MetricError> {
    let (goal, is_idle) = (metric.goal, total <= i128::from(metric.activation));
    let multiple = total as f64 / goal.amount() as f64;
    trace.detail(|| format!("the value is {}, which is {multiple:.3} times the target", total as f64 / 1000.0));
    if let Goal::AverageValue(target) = goal {
        let existing = f64::from(at.existing);
        let count = if at.drives { at.current } else { at.existing };
        let ratio = total as f64 / (target as f64 * f64::from(count));
        let replicas = if is_in_band(ratio, at, trace) { count } else { round_up(multiple) };
        let observed = goal.with((total as f64 / existing.max(1.0)).ceil() as i128);
        return Ok(Proposal { replicas, observed, load: multiple, is_idle, flaw: None });
    }
    let ready = at.pods.iter().filter(|pod| pod.phase == Phase::Running && pod.ready).count();
    let load = multiple * if at.current == 0 { 1.0 } else { ready as f64 };
    let replicas = if at.current == 0 {
        round_up(load)
    } else if is_in_band(multiple, at, trace) {
        at.current
    } else if at.pods.is_empty() {
        return Err(MetricError::NoPods);
    } else {
        trace.detail(|| format!("ready pods: {ready}"));
        // Work that waits keeps a PodScaler's last pod, ready or not.
        at.count_for(multiple, ready as f64, trace).max(u32::from(at.is_pod_scaler() && total > 0))
    };
    Ok(Proposal { replicas, observed: goal.with(total), load, is_idle, flaw: None })
}

pub(super) fn is_in_band(ratio: f64, at: &CountContext, trace: &mut Trace) -> bool {
    let band = at.band();
    let inside = band.contains(&ratio);
    if ratio.is_finite() {
        let side = if inside { "within" } else { "outside" };
        trace.detail(|| {
            format!("the ratio {ratio:.3} is {side} the tolerance, {:.2} to {:.2}", band.start(), band.end())
        });
    }
    inside
}

/// A count that the API can hold.
pub(super) fn round_up(replicas: f64) -> u32 {
    (replicas.ceil() as i32).max(0).unsigned_abs()
}
