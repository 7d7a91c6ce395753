//! What one request must cover: a container's usage, or for a pod-level request that of all its containers.

use std::time::Duration;

use plimsoll_model::autoscaling::Vertical;
use plimsoll_model::{Container, Name, keys};

use super::history::Whole;
use super::subjects::Subject;
use super::{Evidence, LEAST_HISTORY, Note};
use crate::vertical::need::WORTHWHILE_CHANGE;
use crate::vertical::recommender::TARGET_PERCENTILE;

pub(super) struct Demand<'a> {
    resource: &'a Name,
    parts: Vec<Part<'a>>,
    /// What containers with no known usage take of the request.
    set_aside: i64,
}

/// One container of whose usage something is known.
struct Part<'a> {
    container: &'a Container,
    need: i64,
    whole: Option<&'a Whole>,
    was_killed: bool,
    is_short_lived: bool,
}

/// The step in which a resource is advised, and the least that is advised of it.
pub(super) fn step_and_floor(resource: &str) -> (i64, i64) {
    if resource == keys::CPU { (5, 10) } else { (1 << 20, 32 << 20) }
}

/// CPU above the request is borrowed and given back, so only much of that counts. Memory above it can be taken away.
pub(super) fn is_starved(resource: &str, share_above: f64, peak: i64, request: i64) -> bool {
    if resource == keys::CPU { share_above > 1.0 - TARGET_PERCENTILE } else { peak > request }
}

impl<'a> Demand<'a> {
    pub fn of(
        containers: impl IntoIterator<Item = &'a Container>,
        resource: &'a Name,
        subject: &'a Subject,
        spec: &Vertical,
    ) -> Self {
        let part = |container: &'a Container| {
            let history = subject.histories.get(&container.name)?;
            let (request, (step, floor)) =
                (subject.replica.resources.reserved_for(container, resource), step_and_floor(resource));
            let after_kills =
                history.need_after_kills(request, spec.policy(&container.name)).filter(|_| resource == keys::MEMORY);
            let need = history.need(resource).max(after_kills)?;
            // The floor is no reason to raise a request.
            let floor = if request > 0 { floor.min(request) } else { floor };
            Some(Part {
                container,
                need: (need.saturating_add(step - 1) / step * step).max(floor),
                whole: history.whole(resource),
                was_killed: after_kills.is_some(),
                is_short_lived: history.is_short_lived(),
            })
        };
        let mut demand = Self { resource, parts: Vec::new(), set_aside: 0 };
        for container in containers {
            match (part(container), container.requests.get(resource)) {
                (Some(part), _) => demand.parts.push(part),
                (None, request) => demand.set_aside = demand.set_aside.saturating_add(*request.unwrap_or(&0)),
            }
        }
        demand
    }

    fn need(&self) -> i64 {
        self.parts.iter().map(|own| own.need).fold(0, i64::saturating_add)
    }

    /// Usage is not kept by time, so each container is held against its part of the request, and peaks are added up.
    fn share_above(&self, request: i64) -> f64 {
        let (shared, need) = (request.saturating_sub(self.set_aside) as f64, self.need().max(1) as f64);
        let above = |own: &Part| Some(own.whole?.share_above((shared * (own.need as f64 / need)) as i64));
        self.parts.iter().filter_map(above).fold(0.0, f64::max)
    }

    /// Returns `None` if there is no sample.
    pub fn evidence(&self, before: i64, after: i64) -> Option<Evidence> {
        let wholes = || self.parts.iter().filter_map(|own| own.whole);
        Some(Evidence {
            history: wholes().map(Whole::length).min()?,
            peak: wholes().map(|own| own.peak).fold(0, i64::saturating_add),
            over_before: self.share_above(before),
            over_after: self.share_above(after),
        })
    }

    /// Returns each container's size, or none if the request is right. It is an error if it may be too large but must stay.
    pub fn new_sizes(&self, request: i64) -> Result<Vec<(&'a Name, i64)>, Note> {
        let (need, evidence) = (self.need().saturating_add(self.set_aside), self.evidence(request, request));
        let was_killed = self.parts.iter().any(|own| own.was_killed);
        let is_starved = evidence.is_some_and(|own| is_starved(self.resource, own.over_before, own.peak, request));
        let is_worthwhile = (need - request).abs() as f64 >= request as f64 * WORTHWHILE_CHANGE;
        let sizes = self.parts.iter().map(|own| (own.container, own.need));
        if need > request && (is_starved || was_killed) {
            // This holds on any history, so no container's own request falls.
            let stated = |own: &Container| own.requests.get(self.resource).copied().unwrap_or(0);
            Ok(sizes.map(|(own, need)| (&own.name, need.max(stated(own)))).collect())
        } else if was_killed || self.parts.is_empty() {
            Ok(Vec::new())
        } else if evidence.map_or(Duration::ZERO, |own| own.history) < LEAST_HISTORY {
            Err(Note::ShortHistory)
        } else if need < request && is_worthwhile && self.parts.iter().any(|own| own.is_short_lived) {
            Err(Note::ShortLived)
        } else {
            Ok(sizes.filter(|_| is_worthwhile).map(|(own, need)| (&own.name, need)).collect())
        }
    }
}
