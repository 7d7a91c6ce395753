//! What raises a PodScaler's `minReplicas` for a time: an open schedule, or the fallback while a metric fails.

use std::time::Duration;

use plimsoll_model::autoscaling::{Horizontal, SCALING_LIMITED, Schedule};
use plimsoll_model::{Time, format_duration};

use super::pace::Limit;
use crate::Verdict;

pub(super) struct Floor {
    pub replicas: u32,
    reason: &'static str,
    pub cause: String,
}

impl Floor {
    /// The highest that holds now, if that is above `minReplicas`.
    pub fn of(spec: &Horizontal, failing_since: Option<Time>, now: Time) -> Option<Self> {
        let open = spec.schedules.iter().filter(|own| own.window.is_open(now)).map(|own| Self {
            replicas: own.min,
            reason: "Scheduled",
            cause: format!("the schedule {} asks for at least {}", own.window, own.min),
        });
        let fallback = spec.fallback.filter(|own| failing_since.is_some_and(|since| now.since(since) >= own.after));
        let fallback = fallback.map(|own| Self {
            replicas: own.replicas,
            reason: "Fallback",
            cause: format!(
                "a metric has failed for {}, and the fallback is {}",
                format_duration(own.after),
                own.replicas
            ),
        });
        open.chain(fallback).filter(|own| own.replicas > spec.min).max_by_key(|own| own.replicas)
    }

    /// Names this floor where the verdict would blame `minReplicas`.
    pub fn explain(self, verdict: &mut Verdict) {
        let limit = verdict.conditions.get(SCALING_LIMITED).map(|own| own.reason);
        if verdict.desired == self.replicas && limit.is_none_or(|reason| reason == Limit::Min.reason()) {
            verdict.conditions.set(SCALING_LIMITED, true, self.reason, self.cause.clone());
            verdict.cause = self.cause;
        }
    }
}

/// The highest of the schedules that open within `lead`.
pub(super) fn upcoming(spec: &Horizontal, lead: Duration, now: Time) -> Option<&Schedule> {
    let opening = spec.schedules.iter().filter(|own| own.window.next_opening(now).is_some_and(|at| at <= now + lead));
    opening.max_by_key(|own| own.min)
}
