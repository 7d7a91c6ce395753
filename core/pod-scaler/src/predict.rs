//! Pods that do not exist yet, for the planner.

use plimsoll_model::autoscaling::Target;
use plimsoll_model::{Cluster, Container, Name, Pod, PodResources, PodSpec, Shared};

/// No autoscaler predicts more pods, so that a wrong metric with a large `maxReplicas` cannot exhaust memory.
pub(crate) const MOST_PREDICTED: u32 = 5000;

/// Labels in which the replicas of one workload differ.
const INSTANCE_LABELS: [&str; 4] = [
    "pod-template-hash",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// The next pod that the target would make, before vertical sizing.
pub(crate) fn next_replica(target: &Target, pods: &[&Pod], cluster: &Cluster) -> Option<Pod> {
    let newest = pods.iter().filter(|pod| pod.is_active()).max_by_key(|pod| pod.created);
    let Some(workload) = target.workload(cluster) else {
        return newest.map(|pod| Pod { volumes: Box::default(), ..successor(pod, target.key.name.clone()).unpinned() });
    };
    let replica = cluster.replica_of(workload, target.key.name.clone());
    let mut resources = (*replica.resources).clone();
    resources.containers.extend(newest.iter().flat_map(|pod| injected(pod, &replica.resources)));
    Some(with_resources(replica, resources))
}

/// A running container that the template lacks was injected, and will be again.
pub(crate) fn injected(pod: &Pod, template: &PodResources) -> Vec<Container> {
    let is_injected = |own: &&Container| template.containers.iter().all(|known| known.name != own.name);
    pod.resources.running().filter(is_injected).cloned().collect()
}

/// An unbound pod like this one. Any new replica has all its labels, which is how it is known to have come.
pub(crate) fn successor(pod: &Pod, name: Name) -> Pod {
    let successor = Pod {
        key: pod.key.sibling(&name),
        labels: pod.labels.filtered(|key, _| !INSTANCE_LABELS.contains(&key.as_str())),
        spec: pod.spec.clone(),
        volumes: pod.volumes.clone(),
        owner: pod.owner.clone(),
        policy: pod.policy.clone(),
        ..Pod::default()
    };
    with_resources(successor, pod.resources.as_specified())
}

pub(crate) fn with_resources(pod: Pod, resources: PodResources) -> Pod {
    let spec = Shared::new(PodSpec { requests: resources.requests(), ..(*pod.spec).clone() });
    Pod { spec, resources: Shared::new(resources), ..pod }
}

/// Numbered from the replicas that exist, so that a pod keeps its name while earlier ones come.
pub(crate) fn copies(replica: &Pod, existing: u32, count: u32) -> impl Iterator<Item = Pod> {
    (1..=count).map(move |index| {
        let name = format!("{}-predicted-{}", replica.key.name, existing.saturating_add(index));
        Pod { key: replica.key.sibling(&name.into()), ..replica.clone() }
    })
}
