//! Gives a pod its recommended size, within what the API server will admit.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::autoscaling::{Id, Recommendation, SIZED};
use plimsoll_model::{Container, ContainerKind, LimitRange, Name, Pod, PodResources, QuotaLeft, Selector, Stated};

use super::boost::Boosts;
use super::pod_level::PodLevel;
use crate::ownership::OwnerTree;
use crate::predict::with_resources;

/// Everything needed to size the pods of one autoscaler, with no further look at the cluster.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sizer {
    pub id: Id,
    pub selector: Selector,
    pub owners: OwnerTree,
    /// It is false in the mode `Off`, which still keeps younger autoscalers from the pods.
    pub is_on: bool,
    pub quick_oom: Option<Duration>,
    pub targets: Targets,
    pub boosts: Boosts,
    pub quota: QuotaLeft,
}

/// The sizes of a pod's containers, and the LimitRanges that bound them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Targets {
    /// Each recommendation comes with whether the container's limits stay as they are.
    pub containers: Vec<(Recommendation, bool)>,
    pub keeps_pod_limits: bool,
    pub ranges: Vec<LimitRange>,
}

/// What the admission webhook needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sizers(pub(crate) BTreeMap<Name, Vec<Sizer>>);

impl Sizers {
    /// The size for a new pod, and the autoscaler that gives it. `None` leaves the pod as it is.
    pub fn size(&self, pod: &Pod) -> Option<(&Id, PodResources)> {
        let (sizer, resources) = (self.selecting(pod).find(|sizer| sizer.owners.includes(pod))?, &*pod.resources);
        let plain = if sizer.is_on { sizer.targets.size(resources) } else { resources.clone() };
        // A quota may have room for the size, and none for the boost.
        let mut sizes = [sizer.boosts.raise(&plain), plain].into_iter();
        let sized = sizes.find(|sized| sizer.quota.allows(resources, sized, false))?;
        (sized != *resources).then_some((&sizer.id, sized))
    }

    /// The pod as the webhook would admit it.
    pub(crate) fn apply(&self, pod: Pod) -> Pod {
        match self.size(&pod) {
            Some((_, sized)) => with_resources(pod, sized),
            None => pod,
        }
    }

    /// Whether only the pod's Job can tell if a CronJob's size applies, as when that Job was just started by hand. The
    /// caller then reads the Job, and asks for the size of a pod that has the Job's owner as its own.
    pub fn needs_job_of(&self, pod: &Pod) -> bool {
        self.selecting(pod).any(|sizer| sizer.owners.lacks_job_of(pod))
            && !self.selecting(pod).any(|sizer| sizer.owners.includes(pod))
    }

    fn selecting(&self, pod: &Pod) -> impl Iterator<Item = &Sizer> {
        self.0.get(&pod.key.namespace).into_iter().flatten().filter(move |sizer| sizer.selector.matches(&pod.labels))
    }
}

impl Sizer {
    /// Whether admission would let in a pod with `new` once one with `old` has gone.
    pub fn admits_replacement(&self, old: &PodResources, new: &PodResources) -> bool {
        let is_within = |range: &LimitRange| SIZED.iter().all(|resource| range.admits(new, &Name::from(*resource)));
        self.targets.ranges.iter().all(is_within) && self.quota.admits_replacement(old, new)
    }
}

impl Targets {
    pub fn recommendation(&self, container: &Container) -> Option<&(Recommendation, bool)> {
        self.containers.iter().find(|(own, _)| own.container == container.name && container.kind != ContainerKind::Init)
    }

    fn sizes(&self, container: &Container, resource: &Name) -> bool {
        self.recommendation(container).is_some_and(|(own, _)| own.target.contains_key(resource))
    }

    /// A resource that cannot be sized within the LimitRanges is left alone, since the pod would be refused.
    pub fn size(&self, resources: &PodResources) -> PodResources {
        let mut sized = resources.clone();
        for resource in SIZED.map(Name::from) {
            if !resources.running().any(|own| self.sizes(own, &resource)) {
                continue;
            }
            let pod_level = PodLevel::of(&sized, &resource, self.keeps_pod_limits);
            let mut trial = self.with_targets(&sized, &resource, 1.0);
            let correction = self.pod_correction(&trial, &sized, &resource, pod_level.as_ref());
            if correction != 1.0 {
                trial = self.with_targets(&sized, &resource, correction);
            }
            if let Some(pod_level) = pod_level {
                trial = pod_level.gather(trial, |container| self.sizes(container, &resource));
            }
            if self.ranges.iter().all(|range| range.admits(&trial, &resource)) {
                sized = trial;
            }
        }
        sized
    }

    fn with_targets(&self, resources: &PodResources, resource: &Name, correction: f64) -> PodResources {
        let mut resources = resources.clone();
        for container in &mut resources.containers {
            let Some((recommendation, keeps_limits)) = self.recommendation(container) else { continue };
            let Some(target) = recommendation.target.get(resource) else { continue };
            let target = *target as f64 * correction;
            let target = if correction > 1.0 { target.ceil() } else { target } as i64;
            self.set_request(container, resource, target, *keeps_limits);
        }
        resources
    }

    fn set_request(&self, container: &mut Container, resource: &Name, target: i64, keeps_limits: bool) {
        let old = container.requests.get(resource).copied().filter(|old| *old > 0);
        let limit = container.limits.get(resource).copied().filter(|limit| *limit > 0);
        let mut least = self.tightest(|range| &range.container_min, resource, i64::max).unwrap_or(1);
        let mut most = self.tightest(|range| &range.container_max, resource, i64::min).unwrap_or(i64::MAX);
        match (limit, old) {
            (Some(limit), _) if keeps_limits => {
                let ratio = self.tightest(|range| &range.container_max_ratio, resource, i64::min);
                least = least.max(ratio.map_or(0, |milli| (limit as f64 * 1000.0 / milli as f64).ceil() as i64));
                most = most.min(limit);
            }
            (Some(limit), Some(old)) => most = scaled(most, old, limit),
            _ => {}
        }
        let request = target.max(least).min(most);
        container.requests.insert(resource.clone(), request);
        if let Some(limit) = limit.filter(|_| !keeps_limits) {
            container.limits.insert(resource.clone(), old.map_or(request, |old| scaled(limit, request, old)));
        }
    }

    /// The factor on the targets that brings the pod's sums within the LimitRanges, and within a pod-level limit.
    fn pod_correction(
        &self,
        trial: &PodResources,
        before: &PodResources,
        resource: &Name,
        pod_level: Option<&PodLevel>,
    ) -> f64 {
        let is_sized = |container: &Container| self.sizes(container, resource);
        let moves_limit = |container: &Container| {
            is_sized(container)
                && !before.containers.iter().any(|own| own.name == container.name && own.limits == container.limits)
        };
        let factor = |bound: i64, part: fn(&Container) -> &Stated, moves: &dyn Fn(&Container) -> bool| {
            let moving = sum(trial, resource, part, moves);
            (bound as f64 - (sum(trial, resource, part, &|_| true) - moving)) / moving
        };
        let least = self.tightest(|range| &range.pod_min, resource, i64::max);
        let most = self.tightest(|range| &range.pod_max, resource, i64::min);
        let floor = least.map_or(0.0, |least| factor(least, |own| &own.requests, &is_sized));
        let ceiling = match pod_level.and_then(|own| own.largest_request(most)) {
            Some(largest) => factor(largest, |own| &own.requests, &is_sized),
            None => most.map_or(f64::INFINITY, |most| {
                factor(most, |own| &own.requests, &is_sized).min(factor(most, |own| &own.limits, &moves_limit))
            }),
        };
        floor.max(1.0).min(ceiling)
    }

    fn tightest(&self, part: fn(&LimitRange) -> &Stated, resource: &Name, pick: fn(i64, i64) -> i64) -> Option<i64> {
        self.ranges
            .iter()
            .filter_map(|range| part(range).get(resource).copied())
            .filter(|bound| *bound > 0)
            .reduce(pick)
    }
}

fn sum(
    resources: &PodResources,
    resource: &Name,
    part: fn(&Container) -> &Stated,
    counts: &dyn Fn(&Container) -> bool,
) -> f64 {
    let counted = resources.running().filter(|own| counts(own));
    counted.filter_map(|own| part(own).get(resource)).map(|amount| *amount as f64).sum()
}

/// `amount × numerator / denominator`, rounded down. The denominator is above zero.
pub(super) fn scaled(amount: i64, numerator: i64, denominator: i64) -> i64 {
    i64::try_from(i128::from(amount) * i128::from(numerator) / i128::from(denominator)).unwrap_or(i64::MAX)
}
