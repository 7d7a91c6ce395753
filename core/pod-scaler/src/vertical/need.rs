//! Whether a running pod is far enough from its recommendation to be worth disturbing.

use std::time::Duration;

use plimsoll_model::autoscaling::{EvictionRequirement, Recommendation, SIZED};
use plimsoll_model::{Container, Name, Pod, PodResources, Resize, Stated, Time, keys};

use super::sizer::{Sizer, Targets};

const QUICK_OOM: Duration = Duration::from_mins(10);
const SETTLED_AGE: Duration = Duration::from_hours(12);
pub(crate) const WORTHWHILE_CHANGE: f64 = 0.1;

pub(super) struct Need<'a> {
    pub pod: &'a Pod,
    pub sized: PodResources,
    pub grows: bool,
    /// A request is outside the recommended range, which is wide while there is little history.
    pub is_outside: bool,
    /// The sum over CPU and memory of the relative change.
    pub change: f64,
    pub cause: &'static str,
}

pub(super) fn cpu_of(container: &Container) -> i64 {
    container.requests.get(&keys::CPU.into()).copied().unwrap_or(0)
}

/// A change to one request, from what the pod has now, which during a resize is not what its spec says.
struct Change<'a> {
    /// It is `None` for a pod-level request.
    container: Option<&'a Container>,
    resource: Name,
    from: i64,
    to: i64,
}

/// Yields the changes of what a node sets aside: the pod-level request if there is one, and otherwise the containers'.
fn changes<'a>(old: &'a PodResources, new: &'a PodResources) -> impl Iterator<Item = Change<'a>> {
    let amount = |stated: &Stated, resize: &Option<Resize>, resource: &Name| match resize {
        Some(resize) => resize.held.get(resource),
        None => stated.get(resource).copied().unwrap_or(0),
    };
    SIZED.map(Name::from).into_iter().flat_map(move |resource| {
        let of_pod = old.pod_requests.contains_key(&resource).then(|| {
            let to = new.pod_requests.get(&resource).copied();
            let to = to.unwrap_or_else(|| new.container_requests().get(&resource));
            let from = amount(&old.pod_requests, &old.pod_resize, &resource);
            Change { container: None, resource: resource.clone(), from, to }
        });
        let containers = if of_pod.is_some() { &[][..] } else { &old.containers };
        of_pod.into_iter().chain(containers.iter().zip(&new.containers).map(move |(old, new)| {
            let (from, to) = (amount(&old.requests, &old.resize, &resource), amount(&new.requests, &None, &resource));
            Change { container: Some(old), resource: resource.clone(), from, to }
        }))
    })
}

impl Change<'_> {
    /// A bound that a limit keeps the pod from reaching is no reason to move it.
    fn leaves_range(&self, pod: &PodResources, targets: &Targets) -> bool {
        let Self { container, resource, from, to } = self;
        if container.is_some_and(|own| targets.recommendation(own).is_none()) {
            return false;
        }
        let bound = |part: fn(&Recommendation) -> &Stated| {
            let of = |own: &Container| part(&targets.recommendation(own)?.0).get(resource).copied();
            let or_request = |own: &Container| of(own).or_else(|| own.requests.get(resource).copied());
            container.map_or_else(|| pod.running().filter_map(or_request).reduce(i64::saturating_add), of)
        };
        (to > from && (*from == 0 || bound(|own| &own.lower).is_some_and(|lower| *from < lower)))
            || (to < from && bound(|own| &own.upper).is_some_and(|upper| *from > upper))
    }
}

pub(super) fn relative_change(old: &PodResources, new: &PodResources) -> f64 {
    let of = |name: &str| {
        let own = changes(old, new).filter(|own| own.resource == name);
        let (from, to) = own.fold((0.0, 0.0), |sum, own| (sum.0 + own.from as f64, sum.1 + own.to as f64));
        (to - from).abs() / from.max(1.0)
    };
    SIZED.into_iter().map(of).sum()
}

impl<'a> Need<'a> {
    pub fn of(pod: &'a Pod, sizer: &Sizer, now: Time) -> Option<Self> {
        let sized = sizer.targets.size(&pod.resources);
        let change = relative_change(&pod.resources, &sized);
        let is_outside = changes(&pod.resources, &sized).any(|own| own.leaves_range(&pod.resources, &sizer.targets));
        let grows = changes(&pod.resources, &sized).any(|own| own.to > own.from);
        let mut kills = pod.incidents.iter().flat_map(|incidents| &incidents.oom_kills);
        let quick = sizer.quick_oom.unwrap_or(QUICK_OOM);
        let was_killed =
            kills.any(|kill| kill.at.since(kill.started) < quick && now.since(kill.at) < quick.max(QUICK_OOM));
        let cause = if is_outside {
            "a request is outside the recommended range"
        } else if was_killed && grows {
            "it ran out of memory soon after starting"
        } else if change >= WORTHWHILE_CHANGE && pod.started.is_some_and(|started| now.since(started) >= SETTLED_AGE) {
            "its requests are over 10% from the target"
        } else {
            return None;
        };
        Some(Self { pod, sized, grows, is_outside, change, cause })
    }

    pub fn meets(&self, requirement: &EvictionRequirement) -> bool {
        changes(&self.pod.resources, &self.sized).any(|Change { resource, from, to, .. }| {
            requirement.resources.contains(&resource) && to != from && (to > from) == requirement.target_is_higher
        })
    }

    pub fn lowers_a_request(&self) -> bool {
        changes(&self.pod.resources, &self.sized).any(|own| own.to < own.from)
    }

    pub fn lowers_a_memory_limit(&self) -> bool {
        let (old, new, memory) = (&self.pod.resources, &self.sized, Name::from(keys::MEMORY));
        let containers = old.containers.iter().zip(&new.containers).map(|(old, new)| (&old.limits, &new.limits));
        containers.chain([(&old.pod_limits, &new.pod_limits)]).any(|(old, new)| new.get(&memory) < old.get(&memory))
    }
}
