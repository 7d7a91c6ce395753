//! Whether a pod belongs to an autoscaler's target. Labels do not say: charts give the same ones to several workloads.

use plimsoll_model::autoscaling::Target;
use plimsoll_model::{Cluster, Kind, Labels, Name, ObjectKey, Owner, Pod, Workload};
use rustc_hash::FxHashMap;

/// Owners could refer to each other in a circle.
const LONGEST_CHAIN: usize = 8;

/// The controllers that name a ReplicaSet after themselves and a hash, each with the label that holds the hash.
const HASH_LABELS: [(&str, &str); 2] = [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];

/// Whether the reference names the target.
fn names(target: &Target, owner: &Owner) -> bool {
    // Another API group's namesake of a built-in kind has its group appended.
    let (kind, group) = owner.kind.split_once('.').unwrap_or((&owner.kind, ""));
    let is_namesake = !group.is_empty() || (Kind::named(kind).is_some() && !target.is_in_built_in_group());
    owner.name == target.key.name && target.kind == kind && (!is_namesake || target.group == group)
}

/// Whether the target controls the pod, directly or through built-in workloads.
pub(crate) fn owns(target: &Target, pod: &Pod, cluster: &Cluster) -> bool {
    owners_of(pod, cluster).any(|owner| names(target, &owner))
}

/// The pod's controller, and those above it.
pub(crate) fn owners_of(pod: &Pod, cluster: &Cluster) -> impl Iterator<Item = Owner> {
    let above = |owner: &Owner| match cluster.workload(&pod.key.namespace, owner) {
        Some(workload) => workload.owner.as_deref().cloned(),
        None => named_after(owner, &pod.labels),
    };
    std::iter::successors(pod.owner.as_deref().cloned(), above).take(LONGEST_CHAIN)
}

/// The target and the workloads below it, which is enough to tell its pods with no further look at the cluster.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnerTree {
    target: Target,
    /// Whether the target controls each owner: those of the pods that its selector matches, and a CronJob's Jobs.
    known: FxHashMap<Owner, bool>,
}

impl OwnerTree {
    pub fn of(target: &Target, matching: &[&Pod], cluster: &Cluster) -> Self {
        let mut known = FxHashMap::<Owner, bool>::default();
        for pod in matching {
            let Some(owner) = pod.owner.as_deref().filter(|owner| !known.contains_key(*owner)) else {
                continue;
            };
            let is_own = owns(target, pod, cluster);
            known.insert(owner.clone(), is_own);
            // The next ReplicaSet of a Deployment that the target controls is the target's too.
            let above = cluster.workload(&target.key.namespace, owner).and_then(|workload| workload.owner.as_deref());
            if let Some(above) = above.filter(|above| is_own && !names(target, above)) {
                known.entry(above.clone()).or_insert(true);
            }
        }
        if target.kind == "CronJob" {
            // A Job that was started by hand may have any name, and has no pod while it is suspended or queued.
            for job in jobs_of(target, cluster) {
                known.insert(Owner { kind: "Job".into(), name: job.key.name.clone() }, true);
            }
        }
        Self { target: target.clone(), known }
    }

    /// Judges a pod that is being created, whose ReplicaSet or Job may be too new for the watch to have shown it.
    pub fn includes(&self, pod: &Pod) -> bool {
        let judge =
            |owner: &Owner| names(&self.target, owner).then_some(true).or_else(|| self.known.get(owner).copied());
        let verdict = |owner: &Owner| judge(owner).or_else(|| judge(&named_after(owner, &pod.labels)?));
        pod.owner.as_deref().and_then(verdict).unwrap_or(false)
    }

    /// Whether the target is a CronJob, and the pod's Job is too new to be known as its own or as another's.
    pub fn lacks_job_of(&self, pod: &Pod) -> bool {
        let is_new_job = |owner: &Owner| owner.kind == "Job" && !self.known.contains_key(owner);
        self.target.kind == "CronJob" && pod.owner.as_deref().is_some_and(is_new_job)
    }
}

fn jobs_of<'a>(target: &'a Target, cluster: &'a Cluster) -> impl Iterator<Item = &'a Workload> {
    let namespace = &target.key.namespace;
    let from_first = cluster.workloads.range((Kind::Job, ObjectKey::new(namespace.clone(), ""))..).map(|(_, job)| job);
    let jobs = from_first.take_while(move |job| job.kind == Kind::Job && job.key.namespace == *namespace);
    jobs.filter(move |job| job.owner.as_deref().is_some_and(|owner| names(target, owner)))
}

/// The controller that an unknown ReplicaSet or Job must have, going by how controllers name them.
fn named_after(owner: &Owner, labels: &Labels) -> Option<Owner> {
    let split = owner.name.rsplit_once('-');
    let (kind, name) = match owner.kind.as_str() {
        "ReplicaSet" => {
            match HASH_LABELS.into_iter().find_map(|(kind, label)| Some((kind, labels.get(label)?))) {
                Some((kind, hash)) => (kind, split.filter(|(_, suffix)| hash == suffix)?.0),
                // A pod that was made from a Deployment's template, with no ReplicaSet yet.
                None => ("Deployment", owner.name.as_str()),
            }
        }
        // The suffix is the scheduled time, in minutes since 1970.
        "Job" => ("CronJob", split.filter(|(_, minutes)| minutes.len() >= 8 && minutes.parse::<u64>().is_ok())?.0),
        _ => return None,
    };
    Some(Owner { kind: kind.into(), name: Name::from(name) })
}
