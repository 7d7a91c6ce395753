//! Pods that are of use only together.

mod request;
mod volcano;

use std::fmt;

pub use request::*;
use serde::{Deserialize, Serialize};
pub use volcano::*;

use crate::{Cluster, Kind, Name, ObjectKey, Pod, Time};

/// Names the object that makes some pods a gang.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GangId {
    pub kind: Kind,
    pub key: ObjectKey,
    /// A Workload holds several groups, and each may have several replicas. For the other kinds both are empty.
    pub part: (Name, Name),
}

impl GangId {
    pub fn new(kind: Kind, key: ObjectKey) -> Self {
        Self { kind, key, part: Default::default() }
    }
}

impl fmt::Display for GangId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.as_str(), self.key)?;
        [&self.part.0, &self.part.1].iter().filter(|own| !own.is_empty()).try_for_each(|own| write!(f, "/{own}"))
    }
}

/// The group that a pod names, in its own namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PodGroupRef {
    pub kind: Kind,
    pub name: Name,
    /// See [`GangId::part`].
    pub part: (Name, Name),
}

/// A PodGroup of any scheduler's, or a Workload of Kubernetes 1.35.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodGroup {
    pub kind: Kind,
    pub key: ObjectKey,
    pub created: Time,
    /// How many pods must run together. A Workload has an entry for each of its groups, and a PodGroup one without a name.
    pub minimums: Vec<(Name, u32)>,
    /// All its nodes must have one value of this label.
    pub topology_key: Option<Name>,
    /// Only Volcano's have this.
    #[serde(default)]
    pub entry: Option<Box<QueueEntry>>,
}

/// What is asked of a gang.
#[derive(Clone, Copy, Debug)]
pub enum Gang<'a> {
    Group(&'a PodGroup, u32),
    Request(&'a ProvisioningRequest),
    /// Its object is absent or cannot be read.
    Unknown,
}

impl Gang<'_> {
    /// Returns whether none of its pods depends on another.
    pub fn is_one_pod(self) -> bool {
        match self {
            Self::Group(_, minimum) => minimum <= 1,
            Self::Request(request) => request.size() <= 1,
            Self::Unknown => false,
        }
    }
}

impl Pod {
    /// Returns the gangs that the pod names, whether or not they exist. A request comes first.
    pub fn named_gangs(&self) -> impl Iterator<Item = GangId> {
        let request = self.policy.consumes.iter();
        let request = request.map(|name| GangId::new(Kind::ProvisioningRequest, self.key.sibling(name)));
        let group =
            |own: &PodGroupRef| GangId { part: own.part.clone(), ..GangId::new(own.kind, self.key.sibling(&own.name)) };
        request.chain(self.policy.pod_group.iter().map(group))
    }
}

impl Cluster {
    pub fn gang_of(&self, pod: &Pod) -> Option<(GangId, Gang<'_>)> {
        pod.named_gangs().find_map(|id| self.gang(&id).map(|gang| (id, gang)))
    }

    /// Returns `None` if the pods that name it may be planned for one by one.
    fn gang(&self, id: &GangId) -> Option<Gang<'_>> {
        if let Some(request) = self.provisioning_requests.get(&id.key).filter(|_| id.kind == Kind::ProvisioningRequest)
        {
            return Some(Gang::Request(request));
        }
        let object = (id.kind, id.key.clone());
        let group = self.pod_groups.get(&object);
        match group.and_then(|own| Some((own, own.minimums.iter().find(|(name, _)| *name == id.part.0)?.1))) {
            Some((group, minimum)) => (minimum > 1 || group.topology_key.is_some() || self.awaits_enqueuing(id))
                .then_some(Gang::Group(group, minimum)),
            // kube-scheduler waits for its own groups. The labels of the others also outlive their schedulers.
            None => (matches!(id.kind, Kind::NativePodGroup | Kind::NativeWorkload)
                || self.malformed.contains_key(&object))
            .then_some(Gang::Unknown),
        }
    }
}
