//! How long pods are expected to stay.

use std::collections::BTreeMap;

use plimsoll_model::{Cluster, Name, Pod};

/// It holds a namespace, a kind and a name.
pub type TopOwner = [Name; 3];

/// It is empty until pods have been seen to end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lifetimes {
    /// For each [`top_owner`] of short jobs, the hours for which a new pod runs.
    pub short_jobs: BTreeMap<TopOwner, f64>,
    pub nodes: BTreeMap<Name, Stay>,
}

/// What will become of the pods that are on one node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stay {
    /// The share of their requests that is not of jobs which end soon.
    pub lasting: f64,
    /// The hours for which the one that stays longest does, up to [`super::LONGEST_SAVING`].
    pub hours: f64,
}

impl Lifetimes {
    /// Returns the hours for which the pod will run, if it is a short job.
    pub fn of_short_job(&self, pod: &Pod, cluster: &Cluster) -> Option<f64> {
        if self.short_jobs.is_empty() { None } else { self.short_jobs.get(&top_owner(pod, cluster)?).copied() }
    }
}

/// A CronJob's runs are alike, and so are a Deployment's revisions. So the owner of the pod's owner counts, if any.
pub fn top_owner(pod: &Pod, cluster: &Cluster) -> Option<TopOwner> {
    let above = cluster.controller_of(pod).and_then(|own| own.owner.as_ref());
    let (kind, name) =
        above.map(|own| (&own.kind, &own.name)).or(pod.owner.as_ref().map(|own| (&own.kind, &own.name)))?;
    Some([&pod.key.namespace, kind, name].map(Name::clone))
}
