//! What a recommendation gives way to: horizontal scaling, the resource policy, and the size of nodes.

use plimsoll_model::autoscaling::{Autoscaler, Goal, Id, Recommendation, SIZED, Source, Vertical};
use plimsoll_model::{Name, Pod, PodResources, Resources, Stated};

use crate::Capacity;
use crate::report::show_amount;

/// The horizontal autoscaler that divides by this request, if any. Moving it would make the two feed each other.
pub(crate) fn scaled_by<'a>(peers: &[&'a Autoscaler], container: &Name, resource: &Name) -> Option<&'a Id> {
    let divides_by_it = |peer: &&&Autoscaler| {
        peer.horizontal.iter().flat_map(|spec| &spec.metrics).any(|metric| match (&metric.source, metric.goal) {
            (Source::Resource { resource: own, container: only }, Goal::Utilization(_)) => {
                own == resource && only.as_ref().is_none_or(|only| only == container)
            }
            _ => false,
        })
    };
    peers.iter().find(divides_by_it).map(|peer| &peer.id)
}

/// Keeps the resources that `keep` accepts, within the policy's bounds.
pub(crate) fn apply_policy(
    recommendation: &mut Recommendation,
    spec: &Vertical,
    mut keep: impl FnMut(&Name, &Name) -> bool,
) {
    let Recommendation { container, target, lower, upper, uncapped } = recommendation;
    target.retain(|resource, amount| *amount > 0 && spec.controls(container, resource) && keep(container, resource));
    for amounts in [&mut *lower, &mut *upper, uncapped] {
        amounts.retain(|resource, _| target.contains_key(resource));
    }
    let Some(policy) = spec.policy(container) else { return };
    for (resource, amount) in [target, lower, upper].into_iter().flatten() {
        *amount = policy.min.get(resource).map_or(*amount, |least| (*amount).max(*least));
        *amount = policy.max.get(resource).filter(|most| **most > 0).map_or(*amount, |most| (*amount).min(*most));
    }
}

/// Shrinks the targets in proportion until some node could hold the pod, and says what was cut.
pub(crate) fn fit_to_nodes(
    recommendations: &mut [Recommendation],
    pod: &Pod,
    capacity: &dyn Capacity,
) -> Option<String> {
    let wanted = requests_with(&pod.resources, recommendations, |target| target);
    let fixed = requests_with(&pod.resources, recommendations, |_| 0);
    let kept = |room: &Resources| {
        let shares = SIZED.map(|resource| (room.get(resource) as f64 / wanted.get(resource).max(1) as f64).min(1.0));
        shares.into_iter().product::<f64>()
    };
    let rooms =
        capacity.rooms(pod).into_iter().filter(|room| fixed.iter().all(|(name, amount)| amount <= room.get(name)));
    let room = rooms.max_by(|a, b| kept(a).total_cmp(&kept(b)))?;

    let mut cuts = Vec::new();
    for resource in SIZED.into_iter().filter(|resource| wanted.get(resource) > room.get(resource)) {
        let name = Name::from(resource);
        let targets = recommendations.iter().filter(|own| has_container(pod, &own.container));
        let total: i128 = targets.filter_map(|own| own.target.get(&name)).map(|target| i128::from(*target)).sum();
        let available = total - i128::from(wanted.get(resource) - room.get(resource));
        for recommendation in recommendations.iter_mut() {
            let Some(target) = recommendation.target.get_mut(&name) else { continue };
            *target = i64::try_from(i128::from(*target) * available / total.max(1)).unwrap_or(0).max(1);
            lower_to(&mut recommendation.lower, &name, *target);
            lower_to(&mut recommendation.upper, &name, *target);
        }
        let [wanted, room] = [&wanted, &room].map(|amounts| show_amount(resource, amounts.get(resource)));
        cuts.push(format!("the pod needs {wanted} of {resource}, and the best node has room for {room}"));
    }
    (!cuts.is_empty()).then(|| cuts.join("; "))
}

fn has_container(pod: &Pod, name: &Name) -> bool {
    pod.resources.containers.iter().any(|container| container.name == *name)
}

fn lower_to(amounts: &mut Stated, resource: &Name, most: i64) {
    amounts.entry(resource.clone()).and_modify(|amount| *amount = most.min(*amount));
}

fn requests_with(resources: &PodResources, recommendations: &[Recommendation], size: impl Fn(i64) -> i64) -> Resources {
    let mut resources = resources.clone();
    for container in &mut resources.containers {
        let targets = recommendations.iter().filter(|own| own.container == container.name).flat_map(|own| &own.target);
        for (resource, target) in targets {
            container.requests.insert(resource.clone(), size(*target));
            // A pod-level request becomes the sum of the containers' sizes.
            resources.pod_requests.remove(resource);
        }
    }
    resources.requests()
}
