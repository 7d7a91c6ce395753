//! From containers to the one request that the scheduler charges.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Name, Resources, keys};

/// Amounts as written, in the units of [`Resources`]. An explicit zero is kept: it stops defaulting.
pub type Stated = BTreeMap<Name, i64>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PodResources {
    /// Init containers and sidecars in their order, and the containers proper.
    pub containers: Vec<Container>,
    /// Pod-level `spec.resources`.
    pub pod_requests: Stated,
    pub pod_limits: Stated,
    /// What the kubelet reports for the whole pod, where that differs from `pod_requests`.
    pub pod_resize: Option<Resize>,
    pub overhead: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Container {
    pub name: Name,
    pub kind: ContainerKind,
    pub requests: Stated,
    pub limits: Stated,
    /// What the kubelet reports, where that differs from `requests`.
    pub resize: Option<Resize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ContainerKind {
    #[default]
    Main,
    Init,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resize {
    /// The larger of the status's `resources.requests` and `allocatedResources`.
    pub held: Resources,
    /// The kubelet has refused the resize for good, so the spec does not count.
    pub infeasible: bool,
}

impl Container {
    fn charged(&self) -> Resources {
        let mut wanted: Resources = self.requests.iter().map(|(name, amount)| (name.as_str(), *amount)).collect();
        match self.resize.as_ref().filter(|_| self.kind != ContainerKind::Init) {
            Some(resize) if resize.infeasible => return resize.held.clone(),
            Some(resize) => wanted.raise_to(&resize.held),
            None => {}
        }
        wanted
    }
}

impl PodResources {
    /// The containers that run for the pod's whole life: all but the init containers.
    pub fn running(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers.iter().filter(|own| own.kind != ContainerKind::Init)
    }

    pub fn has_pod_level(&self) -> bool {
        !(self.pod_requests.is_empty() && self.pod_limits.is_empty())
    }

    /// The container's request. One with none has what the others leave of a pod-level request.
    pub fn reserved_for(&self, container: &Container, resource: &Name) -> i64 {
        let left = || {
            let stated = self.running().filter_map(|own| own.requests.get(resource));
            Some(stated.fold(*self.pod_requests.get(resource)?, |left, own| left.saturating_sub(*own)).max(0))
        };
        container.requests.get(resource).copied().filter(|own| *own > 0).or_else(left).unwrap_or(0)
    }

    /// Whether `new`, which has the same containers, asks for less of something.
    pub fn is_lowered_by(&self, new: &Self) -> bool {
        let containers = self.containers.iter().zip(&new.containers).map(|(old, new)| (&old.requests, &new.requests));
        containers
            .chain([(&self.pod_requests, &new.pod_requests)])
            .any(|(old, new)| new.iter().any(|(resource, to)| old.get(resource).is_some_and(|from| to < from)))
    }

    /// What the scheduler charges for the pod.
    pub fn requests(&self) -> Resources {
        let mut total = self.container_requests();
        for (resource, wanted) in &self.pod_requests {
            let charged = match &self.pod_resize {
                Some(resize) if resize.infeasible => resize.held.get(resource),
                Some(resize) => resize.held.get(resource).max(*wanted),
                None => *wanted,
            };
            total.set(resource, charged);
        }
        total.add(&self.overhead);
        total
    }

    /// The same sizes, without what the kubelet reports of a resize that is unfinished.
    pub fn as_specified(&self) -> Self {
        let mut specified = Self { pod_resize: None, ..self.clone() };
        specified.containers.iter_mut().for_each(|container| container.resize = None);
        specified
    }

    /// The larger of the running pod and its most demanding moment of start-up.
    pub fn container_requests(&self) -> Resources {
        let (mut running, mut sidecars, mut starting) = <(Resources, Resources, Resources)>::default();
        for container in &self.containers {
            let mut charged = container.charged();
            match container.kind {
                ContainerKind::Main => running.add(&charged),
                ContainerKind::Sidecar => sidecars.add(&charged),
                ContainerKind::Init => {
                    charged.add(&sidecars);
                    starting.raise_to(&charged);
                }
            }
        }
        running.add(&sidecars);
        running.raise_to(&starting);
        running
    }

    /// The API server's defaulting for a new pod: a limit stands in for a missing request.
    pub fn default_requests_to_limits(&mut self) {
        for container in &mut self.containers {
            fill_missing(&mut container.requests, &container.limits);
        }
        if self.pod_limits.is_empty() {
            return;
        }
        // What the containers ask for at creation comes first, so that a later resize does not change it.
        let containers = self.containers.iter().map(|own| Container { resize: None, ..own.clone() }).collect();
        let sums = Self { containers, ..Self::default() }.container_requests();
        for resource in [keys::CPU, keys::MEMORY].map(Name::from) {
            if self.containers.iter().any(|container| container.requests.contains_key(&resource)) {
                let sum = sums.get(&resource);
                self.pod_requests.entry(resource).or_insert(sum);
            }
        }
        fill_missing(&mut self.pod_requests, &self.pod_limits);
    }
}

pub(crate) fn fill_missing(stated: &mut Stated, defaults: &Stated) {
    for (resource, amount) in defaults {
        stated.entry(resource.clone()).or_insert(*amount);
    }
}

#[cfg(test)]
mod tests {
    use super::ContainerKind::*;
    use super::*;

    fn cpu(amount: i64) -> Stated {
        [("cpu".into(), amount)].into()
    }

    fn pod(containers: &[(ContainerKind, i64)]) -> PodResources {
        let container = |&(kind, amount)| Container { kind, requests: cpu(amount), ..Container::default() };
        PodResources { containers: containers.iter().map(container).collect(), ..PodResources::default() }
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        assert_eq!(pod(&[(Init, 900), (Sidecar, 200), (Main, 300)]).requests().cpu, 900);
        assert_eq!(pod(&[(Sidecar, 200), (Init, 900), (Main, 300)]).requests().cpu, 1100);
        assert_eq!(pod(&[(Sidecar, 200), (Init, 100), (Main, 300), (Main, 50)]).requests().cpu, 550);
    }

    #[test]
    fn pod_level_requests_replace_the_containers_and_overhead_adds() {
        let resources =
            PodResources { pod_requests: cpu(2000), overhead: Resources::new(250, 0), ..pod(&[(Main, 300)]) };
        assert_eq!(resources.requests().cpu, 2250);
    }

    #[test]
    fn a_resize_is_charged_at_its_larger_end_unless_it_is_infeasible() {
        for (wanted, held, infeasible, charged) in
            [(100, 500, false, 500), (900, 500, false, 900), (900, 500, true, 500)]
        {
            let mut resources = pod(&[(Main, wanted)]);
            resources.containers[0].resize = Some(Resize { held: Resources::new(held, 0), infeasible });
            assert_eq!(resources.requests().cpu, charged);
        }
    }

    #[test]
    fn a_pod_level_limit_fixes_the_request_at_what_the_containers_first_ask_for() {
        let mut resources = PodResources { pod_limits: [("memory".into(), 64)].into(), ..pod(&[(Main, 300)]) };
        resources.containers[0].resize = Some(Resize { held: Resources::new(900, 0), infeasible: false });
        resources.default_requests_to_limits();
        assert_eq!(resources.requests(), Resources::new(300, 64));
    }

    #[test]
    fn an_explicit_zero_request_is_not_defaulted() {
        let mut resources = pod(&[(Main, 0)]);
        resources.containers[0].limits = [("cpu".into(), 1000), ("memory".into(), 64)].into();
        resources.default_requests_to_limits();
        assert_eq!(resources.requests(), Resources::new(0, 64));
    }
}
