//! One sync of one autoscaler: from its metrics to a replica count.

use plimsoll_model::autoscaling::{
    ABLE_TO_SCALE, Autoscaler, Goal, Horizontal, Id, METRICS_SOUND, SCALED_TO_ZERO, SCALING_ACTIVE, SCALING_DISABLED,
    SCALING_LIMITED, Target,
};
use plimsoll_model::{Time, counted, format_duration};

use super::pace::{History, Limit};
use super::proposal::{CountContext, propose};
use crate::Conditions;
use crate::report::Trace;

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub id: Id,
    pub target: Target,
    /// Whether it is ours to act on and to report.
    pub drives: bool,
    pub current: u32,
    pub desired: u32,
    /// Why the count changes.
    pub cause: String,
    /// The count that nodes are planned for.
    pub expected: u32,
    /// The value of each metric of the spec, if it could be read.
    pub observed: Vec<Option<Goal>>,
    pub conditions: Conditions,
    /// The arithmetic, if it was asked for.
    pub steps: Vec<String>,
}

impl Verdict {
    pub(crate) fn unchanged(autoscaler: &Autoscaler, drives: bool, current: u32) -> Self {
        Self {
            id: autoscaler.id.clone(),
            target: autoscaler.target.clone(),
            drives,
            current,
            desired: current,
            cause: String::new(),
            expected: current,
            observed: Vec::new(),
            conditions: Conditions::default(),
            steps: Vec::new(),
        }
    }

    /// The record that tells a zero of our own, which may end, from one that somebody else chose.
    pub fn note_zero(&mut self, count: u32) {
        let (reason, message) = match count {
            0 => (SCALED_TO_ZERO, "the autoscaler took the target to zero"),
            _ => ("NotScaledToZero", "the target has replicas"),
        };
        self.conditions.set(SCALED_TO_ZERO, count == 0, reason, message);
    }

    pub(crate) fn stop(&mut self, reason: &'static str, message: String, trace: &mut Trace) {
        trace.step(|| format!("nothing changes: {message}"));
        self.conditions.set(SCALING_ACTIVE, false, reason, message);
    }
}

/// What the metrics ask for, before windows and limits.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub replicas: u32,
    /// The count without tolerance or rounding.
    pub load: f64,
}

pub(super) fn decide(
    spec: &Horizontal,
    at: &CountContext,
    history: &mut History,
    has_slept: bool,
    forecast: Option<f64>,
    verdict: &mut Verdict,
    trace: &mut Trace,
) -> Option<Demand> {
    let (current, now) = (at.current, at.view.now);
    trace.step(|| {
        format!("{} has {}; the bounds are {} to {}", verdict.target, counted(current, "replica"), spec.min, spec.max)
    });
    let wakes = has_slept && (spec.min > 0 || spec.can_wake());
    if has_slept && current > 0 {
        verdict.note_zero(current);
    }
    if current == 0 && !wakes {
        let message = "the target was scaled to zero by someone else, and stays there until it is given a replica";
        verdict.stop(SCALING_DISABLED, message.into(), trace);
        return None;
    }
    if !(spec.min..=spec.max).contains(&current) {
        verdict.desired = current.max(spec.min).min(spec.max);
        verdict.cause = format!("the count is outside the bounds of {} to {}", spec.min, spec.max);
        trace.step(|| format!("{}, so it goes to {}", verdict.cause, verdict.desired));
        return None;
    }

    let mut demand = read_metrics(spec, at, &mut history.failing_since, verdict, trace)?;
    if let Some(ahead) = forecast.map(|load| at.count_for_forecast(load, current)).filter(|own| *own > demand.replicas)
    {
        demand.replicas = ahead;
        verdict.cause = format!("the load that is forecast for when a new pod is Ready needs {ahead}");
        trace.step(|| verdict.cause.clone());
    }
    let stable = history.stabilize(demand.replicas, current, spec, at.settings, now);
    let (reason, message) = match demand.replicas {
        proposal if proposal == stable => ("ReadyForNewScale", "no recent proposal holds the count back"),
        proposal if proposal >= current && spec.behavior.is_some() => {
            ("ScaleUpStabilized", "a recent proposal was lower")
        }
        _ => ("ScaleDownStabilized", "a recent proposal was higher"),
    };
    verdict.conditions.set(ABLE_TO_SCALE, true, reason, message);
    trace.step(|| {
        let window = spec.behavior.as_ref().and_then(|rules| rules.down.window).unwrap_or(at.settings.downscale_window);
        format!("stabilisation ({} before shrinking) gives {stable}: {message}", format_duration(window))
    });

    let (desired, limit) = history.limit(stable, current, spec, now);
    verdict.desired = desired;
    verdict.conditions.set(SCALING_LIMITED, limit != Limit::None, limit.reason(), limit.message());
    trace.step(|| format!("the limits give {desired}: {}", limit.message()));
    Some(demand)
}

fn read_metrics(
    spec: &Horizontal,
    at: &CountContext,
    failing_since: &mut Option<Time>,
    verdict: &mut Verdict,
    trace: &mut Trace,
) -> Option<Demand> {
    let mut proposals = Vec::with_capacity(spec.metrics.len());
    let (mut failure, mut is_failing) = (None, false);
    let mut is_idle = at.is_pod_scaler() && spec.min == 0;
    for metric in &spec.metrics {
        let (problem, proposal) = match propose(metric, at, trace) {
            Ok(mut proposal) => (proposal.flaw.take(), Some(proposal)),
            Err(problem) => (Some(problem), None),
        };
        verdict.observed.push(proposal.as_ref().map(|proposal| proposal.observed));
        if metric.source.is_workload_wide() {
            is_idle &= proposal.as_ref().is_some_and(|proposal| proposal.is_idle);
        }
        // Pods that are still starting have no samples, and more of them would not help.
        is_failing |= proposal.is_none() && (metric.source.is_workload_wide() || at.pods.iter().any(|pod| pod.ready));
        if let Some(proposal) = proposal {
            trace.detail(|| format!("it proposes {}", proposal.replicas));
            proposals.push((metric, proposal));
        }
        // With no pods, having no samples of them is no fault.
        if let Some(problem) = problem.filter(|_| at.current > 0 || metric.source.is_workload_wide()) {
            trace.detail(|| format!("it cannot be relied on: {problem}"));
            failure = failure.or_else(|| Some((metric.source.failure(), format!("{}: {problem}", metric.source))));
        }
    }
    match &failure {
        Some((reason, message)) => verdict.conditions.set(METRICS_SOUND, false, reason, message.clone()),
        None => verdict.conditions.set(METRICS_SOUND, true, "AllMetricsRead", "every metric is current"),
    }
    *failing_since = is_failing.then(|| failing_since.unwrap_or(at.view.now));
    if is_idle {
        // A running pod always uses something, so its own usage would keep it alive for ever.
        proposals.retain(|(metric, _)| metric.source.is_workload_wide());
        proposals.iter_mut().for_each(|(_, proposal)| (proposal.replicas, proposal.load) = (0, 0.0));
        trace.step(|| "nothing keeps the target awake".into());
    }
    if !spec.schedules.is_empty() && proposals.is_empty() && (is_idle || spec.metrics.is_empty()) {
        verdict.conditions.set(SCALING_ACTIVE, true, "FollowsSchedules", "the count follows the schedules");
        verdict.cause = "no schedule is open".into();
        return Some(Demand { replicas: 0, load: 0.0 });
    }

    let load = proposals.iter().fold(0.0, |load, (_, proposal)| proposal.load.max(load));
    let largest = proposals.iter().rev().max_by_key(|(_, proposal)| proposal.replicas);
    let Some((metric, proposal)) = largest.filter(|(_, largest)| failure.is_none() || largest.replicas >= at.current)
    else {
        let (reason, message) = failure.unwrap_or(("InvalidMetricSourceType", "no metric can be read".into()));
        verdict.stop(reason, message, trace);
        return None;
    };
    trace.step(|| format!("the largest proposal is {}", proposal.replicas));
    verdict.conditions.set(SCALING_ACTIVE, true, "ValidMetricFound", format!("the count follows {}", metric.source));
    if proposal.replicas != at.current {
        verdict.cause = format!("{} is at {}, with a target of {}", metric.source, proposal.observed, metric.goal);
    }
    Some(Demand { replicas: proposal.replicas, load })
}
