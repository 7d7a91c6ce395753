//! LimitRanges: a container's defaults, and the bounds outside which a pod is refused.

use serde::{Deserialize, Serialize};

use super::limit_of;
use crate::{Name, ObjectKey, PodResources, Stated};

/// A LimitRange's items of the types `Container` and `Pod`, after the API server's defaulting.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitRange {
    pub key: ObjectKey,
    pub default_requests: Stated,
    pub default_limits: Stated,
    pub container_min: Stated,
    pub container_max: Stated,
    /// `maxLimitRequestRatio`, in thousandths.
    pub container_max_ratio: Stated,
    pub pod_min: Stated,
    pub pod_max: Stated,
}

impl LimitRange {
    /// Whether the pod's amounts of this resource are within the bounds. Defaults must have been filled in.
    pub fn admits(&self, resources: &PodResources, resource: &Name) -> bool {
        let of = |stated: &Stated| stated.get(resource).copied();
        let is_within = |request: Option<i64>, limit: Option<i64>, least: &Stated, most: &Stated| {
            of(least).is_none_or(|least| request.is_some_and(|request| request >= least))
                && of(most).is_none_or(|most| limit.is_some_and(|limit| limit.max(request.unwrap_or(0)) <= most))
        };
        let containers_fit = resources.containers.iter().all(|container| {
            let (request, limit) = (of(&container.requests), of(&container.limits));
            let keeps_ratio = |milli: i64| match (request, limit) {
                (Some(request @ 1..), Some(limit @ 1..)) => {
                    i128::from(limit) * 1000 <= i128::from(request) * i128::from(milli)
                }
                _ => false,
            };
            // A default limit that is below the stated request makes the pod invalid.
            let is_valid = of(&self.default_limits).is_none() || limit.is_none_or(|limit| request <= Some(limit));
            is_valid
                && is_within(request, limit, &self.container_min, &self.container_max)
                && of(&self.container_max_ratio).is_none_or(keeps_ratio)
        });
        let request = resources.requests().get(resource).saturating_sub(resources.overhead.get(resource));
        containers_fit && is_within(Some(request), limit_of(resources, resource), &self.pod_min, &self.pod_max)
    }

    /// The first resource whose amounts are out of bounds.
    pub(super) fn refuses(&self, resources: &PodResources) -> Option<&Name> {
        let Self { default_limits, container_min, container_max, container_max_ratio, pod_min, pod_max, .. } = self;
        let bounds = [default_limits, container_min, container_max, container_max_ratio, pod_min, pod_max];
        bounds.into_iter().flat_map(Stated::keys).find(|resource| !self.admits(resources, resource))
    }
}
