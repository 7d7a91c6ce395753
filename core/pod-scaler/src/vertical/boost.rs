//! `startupBoost`: more CPU for a new pod, which is taken back in place once the pod has started.
//!
//! Nothing is stored. A pod is known to be boosted by how far its request is above the one that it would have without.

use std::time::Duration;

use plimsoll_model::autoscaling::{Boost, Recommendation};
use plimsoll_model::{LimitRange, Name, Pod, PodResources, Time, keys};

use super::SizeContext;
use super::bounds::fit_to_nodes;
use super::need::{WORTHWHILE_CHANGE, cpu_of};
use super::sizer::Targets;
use crate::predict::next_replica;

/// For this long after a boost has ended, any excess is taken for a part of it: the size may have moved meanwhile.
const AFTERMATH: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Boosts {
    containers: Vec<Boosted>,
    ranges: Vec<LimitRange>,
}

/// One container's CPU request, with the boost and without.
#[derive(Clone, Debug, PartialEq)]
struct Boosted {
    name: Name,
    plain: i64,
    raised: i64,
    duration: Duration,
    keeps_limits: bool,
}

fn recommendation(container: &Name, cpu: i64) -> Recommendation {
    Recommendation {
        container: container.clone(),
        target: [(keys::CPU.into(), cpu)].into(),
        ..Recommendation::default()
    }
}

impl Boosts {
    /// `targets` is `None` if pods keep the sizes of their template.
    pub fn of(at: &SizeContext, targets: Option<&Targets>, ranges: &[LimitRange]) -> Self {
        if at.spec.boost.is_none() && at.spec.policies.iter().all(|policy| policy.boost.is_none()) {
            return Self::default();
        }
        // Only a template says what to go back to. A running pod may itself be boosted.
        let (target, cluster) = (&at.autoscaler.target, at.view.cluster);
        let replica = target.workload(cluster).and_then(|_| next_replica(target, &[], cluster));
        // Not every API server resizes a pod that has pod-level resources, so its boost might never be taken back.
        let Some(replica) = replica.filter(|own| !own.resources.has_pod_level()) else {
            return Self::default();
        };
        let plain = targets.map_or_else(|| (*replica.resources).clone(), |targets| targets.size(&replica.resources));
        let running = plain.running().filter(|own| cpu_of(own) > 0);
        let boosted: Vec<(_, Boost)> = running.filter_map(|own| Some((own, at.spec.boost_of(&own.name)?))).collect();
        let mut raised: Vec<_> =
            boosted.iter().map(|(own, boost)| recommendation(&own.name, boost.raise(cpu_of(own)))).collect();
        fit_to_nodes(&mut raised, &Pod { resources: plain.clone().into(), ..replica }, at.view.capacity);
        let containers = boosted.iter().zip(raised).map(|((own, boost), raised)| Boosted {
            name: own.name.clone(),
            plain: cpu_of(own),
            raised: raised.target.into_values().fold(cpu_of(own), i64::max),
            duration: boost.duration,
            keeps_limits: at.spec.policy(&own.name).is_some_and(|policy| policy.keeps_limits),
        });
        Self { containers: containers.collect(), ranges: ranges.to_vec() }
    }

    pub fn is_empty(&self) -> bool {
        self.containers.is_empty()
    }

    /// Gives the containers that `request` picks that CPU request. Their limits follow as they do for any size.
    fn with(&self, resources: &PodResources, request: impl Fn(&Boosted) -> Option<i64>) -> PodResources {
        let wanted = |own: &Boosted| Some((recommendation(&own.name, request(own)?), own.keeps_limits));
        match Vec::from_iter(self.containers.iter().filter_map(wanted)) {
            containers if containers.is_empty() => resources.clone(),
            containers => Targets { containers, keeps_pod_limits: true, ranges: self.ranges.clone() }.size(resources),
        }
    }

    pub fn raise(&self, resources: &PodResources) -> PodResources {
        self.with(resources, |own| Some(own.raised))
    }

    /// Whether the container's boost is over. It is `None` if the container has no boost.
    fn is_over(own: &Boosted, pod: &Pod, now: Time) -> Option<bool> {
        let request = cpu_of(pod.resources.containers.iter().find(|container| container.name == own.name)?) as f64;
        let end = pod.ready_since.filter(|_| pod.ready).map(|since| since + own.duration);
        let is_recent = now.since(end.unwrap_or(pod.created)) < AFTERMATH;
        let is_boosted = request > own.plain as f64 * (1.0 + WORTHWHILE_CHANGE)
            && (is_recent || (request / own.raised as f64 - 1.0).abs() <= WORTHWHILE_CHANGE);
        is_boosted.then(|| end.is_some_and(|end| end <= now))
    }

    pub fn is_boosted(&self, pod: &Pod, now: Time) -> bool {
        self.containers.iter().any(|own| Self::is_over(own, pod, now).is_some())
    }

    /// The pod's resources without the boosts that are over, if there are any.
    pub fn taken_back(&self, pod: &Pod, now: Time) -> Option<PodResources> {
        let resources = self.with(&pod.resources, |own| Self::is_over(own, pod, now)?.then_some(own.plain));
        Some(resources).filter(|resources| *resources != *pod.resources)
    }
}
