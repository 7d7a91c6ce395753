//! What the kubelet does about a pod's size: it resizes in place where there is room, and kills what passes its limit.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::{ApiError, ApiErrorKind};
use plimsoll_model::autoscaling::SIZED;
use plimsoll_model::{
    Container, Incidents, Name, ObjectKey, OomKill, Pod, PodResources, Resize, ResizeState, Resources, Shared, keys,
};

use super::load::amount_in;
use super::{LoadKind, ScalingFact};
use crate::World;

/// How often memory is compared with its limits, and resizes that wait are tried again.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
const RESIZE_TIME: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// A container that has run for this long starts again from the first back-off.
const BACKOFF_RESET: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Kubelets {
    are_checking: bool,
    /// Each pod whose resize has not taken effect has its uid here, and the resources that it still runs with.
    resizing: BTreeMap<ObjectKey, (Name, Shared<PodResources>)>,
}

#[derive(PartialEq)]
enum QosClass {
    Guaranteed,
    Burstable,
    BestEffort,
}

fn qos_class(resources: &PodResources) -> QosClass {
    let stated = |own: &Container, resource| (amount_in(&own.requests, resource), amount_in(&own.limits, resource));
    let all = || resources.containers.iter().flat_map(|own| SIZED.map(|resource| stated(own, resource)));
    if all().all(|(request, limit)| request.or(limit).is_none()) {
        QosClass::BestEffort
    } else if all().all(|(request, limit)| limit.is_some() && request == limit) {
        QosClass::Guaranteed
    } else {
        QosClass::Burstable
    }
}

/// Returns `old` with the requests and limits of `wanted`, if the API server allows that change to a running pod.
pub(super) fn with_new_sizes(old: &PodResources, wanted: &PodResources) -> Result<PodResources, ApiError> {
    if old.has_pod_level() {
        return Err(ApiError::new(ApiErrorKind::Invalid, "a pod with pod-level resources cannot be resized"));
    }
    let mut new = old.clone();
    for container in &mut new.containers {
        let Some(wanted) = wanted.containers.iter().find(|own| own.name == container.name) else { continue };
        if wanted.limits.iter().any(|(resource, limit)| wanted.requests.get(resource) > Some(limit)) {
            return Err(ApiError::new(ApiErrorKind::Invalid, "a request may not be above its limit"));
        }
        (container.requests, container.limits) = (wanted.requests.clone(), wanted.limits.clone());
    }
    if qos_class(&new) != qos_class(old) {
        return Err(ApiError::new(ApiErrorKind::Invalid, "a resize may not change the pod's QoS class"));
    }
    Ok(new)
}

/// Returns what the scheduler would charge for the pod with these resources. What another webhook has added stays.
fn requests_with(pod: &Pod, resources: &PodResources) -> Resources {
    let mut requests = pod.spec.requests.clone();
    requests.subtract(&pod.resources.requests());
    requests.add(&resources.requests());
    requests
}

pub(super) fn set_resources(pod: &mut Pod, resources: PodResources) {
    let mut spec = (*pod.spec).clone();
    spec.requests = requests_with(pod, &resources);
    (pod.spec, pod.resources) = (spec.into(), resources.into());
}

/// Returns the resources with a status that reports `held` as what the containers have. `None` reports no resize.
fn reporting(resources: &PodResources, held: Option<&PodResources>, infeasible: bool) -> PodResources {
    let mut resources = resources.clone();
    for container in &mut resources.containers {
        let old = held.into_iter().flat_map(|held| &held.containers).find(|old| old.name == container.name);
        container.resize = old.filter(|old| old.requests != container.requests).map(|old| Resize {
            held: old.requests.iter().map(|(resource, amount)| (resource.as_str(), *amount)).collect(),
            infeasible,
        });
    }
    resources
}

fn edit_incidents(pod: &mut Pod, edit: impl FnOnce(&mut Incidents)) {
    let mut incidents = pod.incidents.take().unwrap_or_default();
    edit(&mut incidents);
    pod.incidents = (*incidents != Incidents::default()).then_some(incidents);
}

impl World {
    /// Returns the resources that the pod runs with, which differ from its spec while a resize waits.
    pub(super) fn in_force<'a>(&'a self, pod: &'a Pod) -> &'a PodResources {
        let held = self.scaling.kubelets.resizing.get(&pod.key).filter(|(uid, _)| *uid == pod.uid);
        held.map_or(&pod.resources, |(_, resources)| resources)
    }

    /// Returns what the kubelet has set aside for the pod.
    pub(super) fn allocated(&self, pod: &Pod) -> Resources {
        match self.scaling.kubelets.resizing.contains_key(&pod.key) {
            true => requests_with(pod, self.in_force(pod)),
            false => pod.spec.requests.clone(),
        }
    }

    pub(super) fn begin_resize(&mut self, key: &ObjectKey, resized: PodResources) {
        let Some(pod) = self.api.cluster.pods.get(key) else { return };
        if pod.node().is_none() {
            return self.api.edit_pod(key, |pod| set_resources(pod, resized));
        }
        let (uid, held) = (pod.uid.clone(), self.in_force(pod).clone());
        self.api.edit_pod(key, |pod| {
            set_resources(pod, reporting(&resized, Some(&held), false));
            edit_incidents(pod, |incidents| incidents.resize = None);
        });
        self.scaling.kubelets.resizing.insert(key.clone(), (uid, held.into()));
        let key = key.clone();
        self.after(RESIZE_TIME, move |world| world.try_resize(&key));
        self.start_kubelet_checks();
    }

    fn try_resize(&mut self, key: &ObjectKey) {
        let Some((uid, held)) = self.scaling.kubelets.resizing.get(key).cloned() else { return };
        let Some(pod) = self.api.cluster.pods.get(key).filter(|pod| pod.uid == uid) else {
            return drop(self.scaling.kubelets.resizing.remove(key));
        };
        let node = pod.node().and_then(|node| self.api.cluster.nodes.get(node));
        let Some(node) = node.filter(|_| self.has_kubelet(pod)) else { return };
        let resized = reporting(&pod.resources, None, false);
        let (had, wanted, mut free) = (self.allocated(pod), requests_with(pod, &resized), (*node.allocatable).clone());
        let others = self.api.pods_on(&node.name).filter(|other| other.key != *key && !other.is_finished());
        others.for_each(|other| free.subtract(&self.allocated(other)));
        let outgrows = |room: &Resources| SIZED.iter().any(|own| wanted.get(own) > room.get(own).max(had.get(own)));
        let obstacle = match outgrows(&node.allocatable) {
            true => Some(ResizeState::Infeasible),
            false => outgrows(&free).then_some(ResizeState::Deferred),
        };
        let now = self.now();
        self.api.edit_pod(key, |pod| {
            let is_infeasible = obstacle == Some(ResizeState::Infeasible);
            set_resources(pod, reporting(&resized, obstacle.map(|_| &*held), is_infeasible));
            edit_incidents(pod, |incidents| {
                let unchanged = incidents.resize.filter(|(state, _)| Some(*state) == obstacle);
                incidents.resize = unchanged.or(obstacle.map(|state| (state, now)));
            });
        });
        if obstacle.is_none() {
            self.scaling.kubelets.resizing.remove(key);
        }
    }

    pub(super) fn start_kubelet_checks(&mut self) {
        if !std::mem::replace(&mut self.scaling.kubelets.are_checking, true) {
            self.after(CHECK_INTERVAL, Self::check_pods);
        }
    }

    fn check_pods(&mut self) {
        let resizing: Vec<_> = self.scaling.kubelets.resizing.keys().cloned().collect();
        resizing.iter().for_each(|key| self.try_resize(key));
        self.over_memory_limit().into_iter().for_each(|(pod, container)| self.kill(pod, container));
        self.after(CHECK_INTERVAL, Self::check_pods);
    }

    fn over_memory_limit(&self) -> Vec<(ObjectKey, Name)> {
        let workloads = self.scaling.loads.keys().filter_map(|key| self.serving(key));
        let mut found = Vec::new();
        for serving in workloads.filter(|serving| serving.has(&LoadKind::Memory)) {
            for pod in serving.pods.iter().filter(|pod| self.has_kubelet(pod)) {
                let is_over = |container: &&Container| {
                    let limit = amount_in(&container.limits, keys::MEMORY).filter(|limit| *limit > 0);
                    limit.is_some_and(|limit| serving.demand(&LoadKind::Memory, pod, container) > limit)
                };
                let container = self.in_force(pod).running().find(is_over);
                found.extend(container.map(|container| (pod.key.clone(), container.name.clone())));
            }
        }
        found
    }

    /// The pod stays on its node and starts again after a back-off, which doubles while it keeps being killed.
    fn kill(&mut self, key: ObjectKey, container: Name) {
        let Some(pod) = self.api.cluster.pods.get(&key) else { return };
        let (uid, now, started) = (pod.uid.clone(), self.now(), pod.ready_since.unwrap_or(pod.created));
        let last_kill = pod.incidents.iter().flat_map(|incidents| &incidents.oom_kills).map(|kill| kill.at).max();
        let last_backoff = last_kill.map(|at| started.since(at).saturating_sub(self.behaviour_of(pod).starts_in));
        let backoff = last_backoff.filter(|_| now.since(started) < BACKOFF_RESET).unwrap_or_default() * 2;
        self.record_scaling(ScalingFact::OomKilled { pod: key.clone(), container: container.clone() });
        self.api.edit_pod(&key, |pod| {
            (pod.ready, pod.ready_since) = (false, Some(now));
            edit_incidents(pod, |incidents| {
                incidents.oom_kills.retain(|kill| kill.container != container);
                incidents.oom_kills.push(OomKill { container, started, at: now });
            });
        });
        self.after(backoff.clamp(FIRST_BACKOFF, LONGEST_BACKOFF), move |world| {
            if let Some(pod) = world.api.cluster.pods.get(&key).filter(|pod| pod.uid == uid && !pod.ready).cloned() {
                world.start_pod(&pod);
            }
        });
    }
}
