//! Pod-level resources (`spec.resources`). Usage is measured by container, so the pod's request is the sum of their sizes.

use plimsoll_model::{Container, Name, PodResources};

use super::sizer::scaled;

/// The pod-level amounts of one resource, before the pod is sized.
pub(super) struct PodLevel<'a> {
    before: &'a PodResources,
    resource: &'a Name,
    request: i64,
    limit: Option<i64>,
    keeps_limit: bool,
}

impl<'a> PodLevel<'a> {
    /// Returns `None` if only the containers state the resource. Defaults must have been filled in.
    pub fn of(before: &'a PodResources, resource: &'a Name, keeps_limit: bool) -> Option<Self> {
        let request = *before.pod_requests.get(resource)?;
        let limit = before.pod_limits.get(resource).copied().filter(|limit| *limit > 0);
        Some(Self { before, resource, request, limit, keeps_limit: keeps_limit || request <= 0 })
    }

    /// What a limit leaves room for: one that stays, or one that may grow only to a LimitRange's `most`.
    pub fn largest_request(&self, most: Option<i64>) -> Option<i64> {
        let limit = self.limit?;
        Some(if self.keeps_limit { limit } else { scaled(most.unwrap_or(i64::MAX), self.request, limit) })
    }

    /// Takes the pod with a request on each sized container, and moves those that were not there before to the pod.
    pub fn gather(&self, mut sized: PodResources, is_sized: impl Fn(&Container) -> bool) -> PodResources {
        let resource = self.resource;
        let states_none = |own: &Container| own.requests.get(resource).is_none_or(|request| *request == 0);
        let mut request = sized.as_specified().container_requests().get(resource);
        // Nothing says how much of the pod's request such a container uses.
        if self.before.running().any(|own| states_none(own) && !is_sized(own)) {
            request = request.max(self.request);
        }
        if let Some(old_limit) = self.limit.filter(|_| !self.keeps_limit) {
            // The API server refuses a container whose limit is above the pod's.
            let staying = sized.containers.iter().filter(|own| !is_sized(own));
            let least = staying.filter_map(|own| own.limits.get(resource).copied()).max().unwrap_or(0);
            request = request.max(scaled(least, self.request, old_limit));
            sized.pod_limits.insert(resource.clone(), scaled(old_limit, request, self.request).max(least));
        }
        let limit = sized.pod_limits.get(resource).copied().filter(|limit| *limit > 0).unwrap_or(i64::MAX);
        for (old, new) in self.before.containers.iter().zip(&mut sized.containers).filter(|(old, _)| is_sized(old)) {
            if states_none(old) {
                new.clone_from(old);
            }
            new.limits.entry(resource.clone()).and_modify(|own| *own = limit.min(*own));
        }
        // The limit must hold the containers' own requests, or the pod would be refused.
        if sized.as_specified().container_requests().get(resource) > limit {
            return self.before.clone();
        }
        sized.pod_requests.insert(resource.clone(), request.min(limit));
        sized
    }
}
