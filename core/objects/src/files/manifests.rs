//! The pods that manifests stand for.

use std::collections::HashSet;

use plimsoll_model::{Cluster, Kind, Object, ObjectKey, Owner, Pod, PodTemplate, Siblings, Workload};

use super::InputError;
use crate::translate::Classes;

/// The most pods that the manifests of one input may stand for.
const MOST_REPLICAS: u64 = 2_000_000;

/// Gives a hand-written pod what the API server would add.
pub(super) fn admit(cluster: &mut Cluster, key: &ObjectKey, classes: Classes) {
    let Some(pod) = cluster.pods.remove(key) else { return };
    let template = PodTemplate {
        spec: pod.spec.clone(),
        resources: pod.resources.clone(),
        priority_class: classes.priority,
        runtime_class: classes.runtime,
        ..PodTemplate::default()
    };
    let Pod { spec, resources, .. } = cluster.admit(key.clone(), &template);
    cluster.pods.insert(Pod { spec, resources, ..pod });
}

/// Adds, as pending pods, the replicas of each workload that owns no pod in the cluster.
pub fn add_manifest_pods(cluster: &mut Cluster) -> Result<(), InputError> {
    add_groups_of_volcano_jobs(cluster);
    let mut workloads = without_pods(cluster);
    let total: u64 = workloads.iter().map(|workload| u64::from(workload.replicas)).sum();
    if let Some(largest) = workloads.iter().max_by_key(|workload| workload.replicas).filter(|_| total > MOST_REPLICAS) {
        let field = if largest.kind == Kind::Job { "parallelism" } else { "replicas" };
        return Err(InputError::new(
            format_args!("{}/{}", largest.kind, largest.key),
            format_args!(
                "spec.{field}: {} brings the manifests to {total} pods, and the limit is {MOST_REPLICAS}",
                largest.replicas
            ),
        ));
    }
    // A StatefulSet's claims go by its pods' names, so it has the first pick.
    workloads.sort_by_key(|workload| workload.kind != Kind::StatefulSet);
    for workload in workloads {
        let replica = cluster.replica_of(&workload, "");
        let keys = (u64::from(workload.first_ordinal)..)
            .map(|index| workload.key.sibling(&format!("{}-{index}", workload.key.name).into()));
        let free: Vec<_> =
            keys.filter(|key| !cluster.pods.contains_key(key)).take(workload.replicas as usize).collect();
        let mut siblings = Siblings { replicas: workload.replicas, ..Siblings::default() };
        cluster.pods.extend(free.into_iter().map(|key| siblings.admit(Pod { key, ..replica.clone() })));
    }
    Ok(())
}

/// A Volcano Job begins as a PodGroup without pods.
fn add_groups_of_volcano_jobs(cluster: &mut Cluster) {
    let is_new = |key: &ObjectKey| {
        let is_its = |owner: &Owner| Kind::named(&owner.kind) == Some(Kind::VolcanoJob) && owner.name == key.name;
        let mut entries =
            cluster.pod_groups.values().filter(|own| own.key.namespace == key.namespace).flat_map(|own| &own.entry);
        !entries.any(|entry| entry.job.as_ref() == Some(&key.name))
            && !cluster.pods.in_namespace(&key.namespace).any(|pod| pod.owner.as_deref().is_some_and(is_its))
    };
    let groups: Vec<_> =
        cluster.volcano_jobs.values().flat_map(|job| &job.group).filter(|own| is_new(&own.key)).cloned().collect();
    groups.into_iter().for_each(|group| _ = cluster.put(Object::PodGroup(group)));
}

fn without_pods(cluster: &Cluster) -> Vec<Workload> {
    // A pod that only has a workload's labels, as a chart's test pod does, is not one of its replicas.
    let mut with_pods = HashSet::new();
    for (pod, owner) in cluster.pods.values().filter_map(|pod| Some((pod, pod.owner.as_ref()?))) {
        // Every controller but a Job's replaces a pod that has finished.
        if pod.is_finished() && owner.kind != "Job" {
            continue;
        }
        let namespace = &pod.key.namespace;
        with_pods.insert((namespace, owner.kind.as_str(), owner.name.as_str()));
        let deployment = match cluster.workload(namespace, owner) {
            Some(set) => deployment_above(cluster, set),
            // Pods that are written by hand may leave the hash out.
            None if owner.kind == "ReplicaSet" => [revised(&owner.name), &owner.name].into_iter().find_map(|name| {
                let named = cluster.workloads.get(&(Kind::Deployment, pod.key.sibling(&name.into())))?;
                named.selector.as_ref().is_none_or(|selector| selector.matches(&pod.labels)).then_some(named)
            }),
            None => None,
        };
        with_pods.extend(deployment.map(|deployment| (namespace, "Deployment", deployment.key.name.as_str())));
    }
    let has_pods = |workload: &Workload| {
        with_pods.contains(&(&workload.key.namespace, workload.kind.as_str(), workload.key.name.as_str()))
            || has_sketched_replica(cluster, workload)
    };
    let wanted = cluster.workloads.values().filter(|workload| workload.replicas > 0 && !workload.deleting);
    wanted.filter(|workload| !has_pods(workload) && deployment_above(cluster, workload).is_none()).cloned().collect()
}

/// Whether a replica was written by hand without its owner: on a node, named for the workload, and just like its template.
fn has_sketched_replica(cluster: &Cluster, workload: &Workload) -> bool {
    let first = workload.key.sibling(&format!("{}-", workload.key.name).into());
    let is_named = |pod: &&Pod| pod.key.namespace == first.namespace && pod.key.name.starts_with(first.name.as_str());
    let mut named = cluster.pods.starting_at(&first).take_while(is_named);
    named.any(|pod| {
        (pod.owner.is_none() && pod.node().is_some() && !pod.is_finished())
            && workload.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && pod.resources == cluster.replica_of(workload, "").resources
    })
}

/// The name of what a ReplicaSet is a revision of. Its own name is that and a hash.
pub(super) fn revised(replica_set: &str) -> &str {
    replica_set.rsplit_once('-').map_or(replica_set, |(name, _)| name)
}

/// The Deployment in the input that owns a ReplicaSet, or would adopt it.
fn deployment_above<'c>(cluster: &'c Cluster, workload: &Workload) -> Option<&'c Workload> {
    let namespace = &workload.key.namespace;
    match &workload.owner {
        _ if workload.kind != Kind::ReplicaSet => None,
        Some(owner) => cluster.workload(namespace, owner),
        None => {
            let from = cluster.workloads.range((Kind::Deployment, ObjectKey::new(namespace.clone(), ""))..);
            let deployments =
                from.take_while(|((kind, key), _)| *kind == Kind::Deployment && key.namespace == *namespace);
            let adopts =
                |own: &&Workload| own.selector.as_ref().is_some_and(|own| own.matches(&workload.template.labels));
            deployments.map(|(_, deployment)| deployment).find(adopts)
        }
    }
}
