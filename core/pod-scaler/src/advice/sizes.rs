//! From one workload's history to the requests to set.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::autoscaling::{Autoscaler, Recommendation, SIZED, UpdateMode, Vertical};
use plimsoll_model::{Cluster, Container, Name, PodResources, QuotaRoom, Stated, in_namespace};

use super::demand::{Demand, is_starved, step_and_floor};
use super::subjects::Subject;
use super::{Advice, ContainerAdvice, Evidence, Note, Risk, State};
use crate::Capacity;
use crate::vertical::bounds::{apply_policy, fit_to_nodes, scaled_by};
use crate::vertical::sizer::Targets;

/// A shorter history has not seen every day of the week.
const WEEK: Duration = Duration::from_hours(7 * 24);
const RARELY: f64 = 0.01;

fn amount(stated: &Stated, resource: &str) -> i64 {
    stated.get(&resource.into()).copied().unwrap_or(0)
}

pub(super) fn advise<'a>(
    subject: &'a Subject,
    peers: &[&Autoscaler],
    cluster: &Cluster,
    capacity: &dyn Capacity,
) -> Advice {
    let (before, mut notes) = (&*subject.replica.resources, Vec::new());
    let sizing = peers.iter().filter(|own| own.vertical.is_some()).min_by_key(|own| own.seniority());
    let spec = sizing.and_then(|own| own.vertical.clone());
    let after = match sizing.filter(|_| spec.as_ref().is_some_and(|spec| spec.mode != UpdateMode::Off)) {
        Some(autoscaler) => {
            notes.push(Note::SizedBy(autoscaler.id.clone()));
            before.clone()
        }
        None => {
            let mut wanted = recommendations(subject, &spec.unwrap_or_default(), peers, &mut notes);
            if !subject.replica.is_node_local() && !wanted.is_empty() {
                notes.extend(fit_to_nodes(&mut wanted, &subject.replica, capacity).map(Note::CappedByNodes));
            }
            sized(subject, &wanted, cluster)
        }
    };
    if after != *before {
        let room = QuotaRoom::of(cluster, &subject.target.key.namespace).headroom(&subject.replica, cluster);
        notes.extend((!room.allows(before, &after, true)).then_some(Note::QuotaExceeded));
        notes.extend((is_guaranteed(before) && !is_guaranteed(&after)).then_some(Note::LosesGuarantee));
    }
    // A container that lives on a pod-level request has no request of its own to be above.
    let alone = |own: &'a Container, resource: &Name| {
        let is_judged = own.requests.contains_key(resource) || !before.pod_requests.contains_key(resource);
        Vec::from_iter(is_judged.then_some(own))
    };
    let containers = before
        .running()
        .zip(after.running())
        .map(|(old, new)| requests_advice((old.clone(), new.clone()), subject, |resource| alone(old, resource)));
    let of_pod =
        || requests_advice((pod_level(before), pod_level(&after)), subject, |resource| sharing(subject, resource));
    let mut advice = Advice {
        target: subject.target.clone(),
        managed_by: subject.managed_by.clone(),
        pods: subject.pods.iter().filter(|pod| pod.is_active()).map(|pod| pod.key.clone()).collect(),
        state: State::Fine,
        pod: before.has_pod_level().then(of_pod),
        containers: containers.collect(),
        before: before.requests(),
        after: after.requests(),
        notes,
    };
    advice.state = state(&advice);
    advice
}

/// The pod-level amounts, in the form of a container's.
fn pod_level(resources: &PodResources) -> Container {
    let (requests, limits) = (resources.pod_requests.clone(), resources.pod_limits.clone());
    Container { name: "the pod".into(), requests, limits, ..Container::default() }
}

/// The containers that the pod-level request of this resource is for. There are none if the pod has no such request.
fn sharing<'a>(subject: &'a Subject, resource: &Name) -> Vec<&'a Container> {
    let resources = &subject.replica.resources;
    resources.running().chain(&subject.injected).filter(|_| resources.pod_requests.contains_key(resource)).collect()
}

/// Holds only the requests that are to change.
fn recommendations(
    subject: &Subject,
    spec: &Vertical,
    peers: &[&Autoscaler],
    notes: &mut Vec<Note>,
) -> Vec<Recommendation> {
    let mut note = |note: Note| notes.extend((!notes.contains(&note)).then_some(note));
    let (resources, mut targets) = (&subject.replica.resources, BTreeMap::<Name, Stated>::new());
    for resource in &SIZED.map(Name::from) {
        let requests = match resources.pod_requests.get(resource) {
            Some(request) => vec![(sharing(subject, resource), *request)],
            None => resources.running().map(|own| (vec![own], amount(&own.requests, resource))).collect(),
        };
        for (containers, request) in requests {
            let sizes = Demand::of(containers, resource, subject, spec).new_sizes(request);
            for (container, size) in sizes.map_err(&mut note).unwrap_or_default() {
                targets.entry(container.clone()).or_default().insert(resource.clone(), size);
            }
        }
    }
    let mut all: Vec<_> = targets
        .into_iter()
        .map(|(container, target)| Recommendation { container, target, ..Recommendation::default() })
        .collect();
    for own in &mut all {
        apply_policy(own, spec, |container, resource| {
            let scaled = scaled_by(peers, container, resource)
                .map(|id| Note::LeftToHorizontal { resource: resource.clone(), autoscaler: id.clone() });
            scaled.map(&mut note).is_none()
        });
    }
    all.retain(|own| !own.target.is_empty());
    for resource in SIZED.map(Name::from) {
        let sized: Vec<_> =
            all.iter().filter(|own| own.target.contains_key(&resource)).map(|own| &own.container).collect();
        let is_unknown = |own: &&Container| amount(&own.requests, &resource) == 0 && !sized.contains(&&own.name);
        if let Some(own) = sharing(subject, &resource).into_iter().find(is_unknown).filter(|_| !sized.is_empty()) {
            note(Note::SharedWithUnsized { resource, container: own.name.clone() });
        }
    }
    all
}

/// A limit stays unless the new request would pass it. It then keeps its ratio to the request.
fn sized(subject: &Subject, wanted: &[Recommendation], cluster: &Cluster) -> PodResources {
    let before = &*subject.replica.resources;
    let ranges: Vec<_> = in_namespace(&cluster.limit_ranges, &subject.target.key.namespace).cloned().collect();
    let mut whole = before.clone();
    whole.containers.extend(subject.injected.iter().filter(|_| before.has_pod_level()).cloned());
    let mut after = SIZED.into_iter().fold(whole, |resources, resource| {
        let alone = |own: &Recommendation| {
            let target = *own.target.get(&resource.into())?;
            let container = before.containers.iter().find(|container| container.name == own.container)?;
            let keeps_limit = target <= amount(&container.limits, resource);
            Some((Recommendation { target: [(resource.into(), target)].into(), ..own.clone() }, keeps_limit))
        };
        let [kept, moved] = [true, false].map(|keeps_pod_limits| {
            let containers = wanted.iter().filter_map(alone).collect();
            Targets { containers, keeps_pod_limits, ranges: ranges.clone() }.size(&resources)
        });
        if amount(&moved.pod_requests, resource) > amount(&before.pod_limits, resource) { moved } else { kept }
    });
    after.containers.truncate(before.containers.len());
    let containers = before.containers.iter().zip(&mut after.containers);
    let limits = containers.map(|(old, new)| (&old.limits, &mut new.limits, &new.requests));
    for (old, new, requests) in limits.chain([(&before.pod_limits, &mut after.pod_limits, &after.pod_requests)]) {
        for (resource, limit) in new.iter_mut().filter(|(name, limit)| old.get(*name) != Some(limit)) {
            let (step, _) = step_and_floor(resource);
            *limit = (*limit / step * step).max(amount(requests, resource));
        }
    }
    after
}

fn is_guaranteed(resources: &PodResources) -> bool {
    let has_equal = |own: &Container, resource| {
        amount(&own.limits, resource) > 0 && amount(&own.limits, resource) == amount(&own.requests, resource)
    };
    let deciding = if resources.has_pod_level() { &[pod_level(resources)][..] } else { &resources.containers };
    deciding.iter().all(|own| SIZED.into_iter().all(|resource| has_equal(own, resource)))
}

/// `users` gives the containers whose usage of a resource counts against these requests.
fn requests_advice<'a>(
    (before, after): (Container, Container),
    subject: &'a Subject,
    users: impl Fn(&Name) -> Vec<&'a Container>,
) -> ContainerAdvice {
    let [cpu, memory] = SIZED.map(Name::from).map(|resource| {
        let [before, after] = [&before, &after].map(|own| amount(&own.requests, &resource));
        Demand::of(users(&resource), &resource, subject, &Vertical::default()).evidence(before, after)
    });
    let oom_kills = subject.histories.get(&before.name).map_or(0, |history| history.oom_kills.len());
    ContainerAdvice { before, after, cpu, memory, oom_kills }
}

/// Yields each resource of which there is evidence, with its request before and after.
fn measured(own: &ContainerAdvice) -> impl Iterator<Item = (&'static str, Evidence, i64, i64)> {
    SIZED.into_iter().zip([own.cpu, own.memory]).filter_map(|(resource, evidence)| {
        Some((resource, evidence?, amount(&own.before.requests, resource), amount(&own.after.requests, resource)))
    })
}

fn state(advice: &Advice) -> State {
    let all = || advice.parts().flat_map(measured);
    let has_note = |is_meant: fn(&Note) -> bool| advice.notes.iter().any(is_meant);
    // A container may use more than its own request, as long as the pod's covers that.
    let is_starved = |own: &ContainerAdvice| {
        let is_covered =
            |name| advice.pod.as_ref().is_some_and(|pod| pod != own && amount(&pod.before.requests, name) > 0);
        measured(own)
            .any(|(name, own, before, _)| !is_covered(name) && is_starved(name, own.over_before, own.peak, before))
    };
    if has_note(|note| matches!(note, Note::SizedBy(_))) {
        State::Autoscaled
    } else if advice.containers.iter().any(|own| own.oom_kills > 0) {
        State::OomKilled
    } else if advice.parts().any(is_starved) {
        State::Starved
    } else if all().any(|(_, _, before, after)| after < before) {
        State::Oversized
    } else if advice.changes() {
        State::Tight
    } else if all().next().is_none() {
        State::NoUsage
    } else if has_note(|note| matches!(note, Note::ShortHistory | Note::ShortLived)) {
        State::ShortHistory
    } else {
        State::Fine
    }
}

pub(super) fn risk(own: &ContainerAdvice) -> Risk {
    let lowered = measured(own).filter(|(_, _, before, after)| after < before);
    let risks = lowered.map(|(_, evidence, _, after)| match evidence {
        Evidence { peak, .. } if peak > after.saturating_mul(2) => Risk::High,
        Evidence { history, over_after, .. } if history < WEEK || over_after > RARELY => Risk::Medium,
        _ => Risk::Low,
    });
    risks.max().unwrap_or(Risk::None)
}
