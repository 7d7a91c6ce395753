//! A pod, reduced to what decisions need.

mod incidents;
mod index;
mod requests;
mod spec;

use std::time::Duration;

pub use incidents::*;
pub use index::*;
pub use requests::*;
pub use spec::*;

use serde::{Deserialize, Serialize};

use crate::{Labels, MinOnDemand, Name, ObjectKey, PodGroupRef, PodVolume, Shared, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pod {
    pub key: ObjectKey,
    pub uid: Name,
    pub labels: Labels,
    pub spec: Shared<PodSpec>,
    /// The containers behind `spec.requests`.
    pub resources: Shared<PodResources>,
    /// Only the volumes that affect scheduling are kept: claims, and disks that count against attach limits.
    pub volumes: Box<[PodVolume]>,
    /// The controlling owner.
    pub owner: Option<Shared<Owner>>,
    /// The autoscaler that is expected to create this pod, if the pod is only predicted.
    pub predicted_by: Option<Shared<Owner>>,
    pub policy: Shared<PodPolicy>,
    pub created: Time,
    pub placement: Placement,
    pub phase: Phase,
    pub ready: bool,
    /// `metadata.deletionTimestamp`, which is when the grace period ends.
    pub deleting: Option<Time>,
    /// `status.startTime`.
    pub started: Option<Time>,
    /// When the `Ready` condition last changed. `None` if there is none.
    pub ready_since: Option<Time>,
    /// This is `None` when there are none.
    pub incidents: Option<Box<Incidents>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// The scheduler has not given a verdict.
    #[default]
    Unjudged,
    Gated,
    /// `PodScheduled` is false, with the reason `Unschedulable`.
    Unschedulable,
    /// The scheduler is making room for it on this node. An unbound DaemonSet pod is nominated to its own node.
    Nominated(Name),
    /// It waits, and the autoscaler has nominated it to this node.
    Steered(Name),
    Bound(Name),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// Another API group's namesake of a built-in kind carries its group, as in `StatefulSet.apps.kruise.io`.
    pub kind: Name,
    pub name: Name,
}

impl Owner {
    /// Tells whether the owner is of this kind, in any API group.
    pub fn is_a(&self, kind: &str) -> bool {
        self.kind.split('.').next() == Some(kind)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Workload,
    /// The pod is owned by a DaemonSet, or is annotated to be taken as one.
    Daemon,
    /// The API server's mirror of a static pod.
    Mirror,
}

/// What a pod's annotations and volumes say about buying for it and evicting it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PodPolicy {
    pub role: Role,
    /// The pod is annotated `safe-to-evict: "true"`.
    pub safe_to_evict: bool,
    pub protection: Option<Protection>,
    /// The first hostPath or disk-backed emptyDir volume that `safe-to-evict-local-volumes` does not name.
    pub local_storage: Option<Name>,
    /// `enable-ds-eviction`, which overrides the flags for a DaemonSet pod.
    pub evict_daemon: Option<bool>,
    pub grace_period: Duration,
    /// This is false if the pod is annotated `plimsoll.dev/scale-up: "false"`.
    pub buys_nodes: bool,
    pub scale_up_delay: Duration,
    /// The pod is annotated `plimsoll.dev/busy: "true"`, which is also a `protection`.
    pub busy: bool,
    pub deletion_cost: DeletionCost,
    pub min_on_demand: Option<MinOnDemand>,
    /// How often this pod's index has failed before, in a Job with `backoffLimitPerIndex`.
    pub index_failures: u32,
    pub pod_group: Option<PodGroupRef>,
    /// The ProvisioningRequest whose room the pod is meant for.
    pub consumes: Option<Name>,
    /// What is wrong with an annotation or label that was meant for the autoscaler.
    pub mistake: Option<Name>,
}

/// The `controller.kubernetes.io/pod-deletion-cost` annotation, and who set it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeletionCost {
    #[default]
    Unset,
    Ours(i32),
    Theirs,
}

/// Pod scaling sets the hundreds of our cost. The rest is the rank of the pod's node, so each can keep the other's part.
impl DeletionCost {
    /// The cost of a pod that is pinned to on-demand nodes. Only a busy pod's is higher.
    pub const PINNED: i32 = 500;

    fn ours(self) -> i32 {
        if let Self::Ours(cost) = self { cost } else { 0 }
    }

    pub fn rank(self) -> u8 {
        (-(self.ours() % 100)).try_into().unwrap_or(0)
    }

    /// Only a busy or a pinned pod has a cost above zero, and such a pod gets no rank. So that cost is a left-over, and goes.
    pub fn with_rank(self, rank: u8) -> i32 {
        self.ours().min(0) / 100 * 100 - i32::from(rank)
    }
}

impl PodPolicy {
    /// A deletion cost is all that may differ without bearing on where the pod runs.
    pub fn differs_for_eviction(&self, other: &Self) -> bool {
        self != other && *self != Self { deletion_cost: self.deletion_cost, ..other.clone() }
    }
}

impl Default for PodPolicy {
    fn default() -> Self {
        Self {
            role: Role::Workload,
            safe_to_evict: false,
            protection: None,
            local_storage: None,
            evict_daemon: None,
            grace_period: Duration::from_secs(30),
            buys_nodes: true,
            scale_up_delay: Duration::ZERO,
            busy: false,
            deletion_cost: DeletionCost::Unset,
            min_on_demand: None,
            index_failures: 0,
            pod_group: None,
            consumes: None,
            mistake: None,
        }
    }
}

/// An annotation that forbids evicting a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Protection {
    /// The annotation as `key=value`, for messages.
    pub annotation: Name,
    /// The protection ends at this time. With `None` it lasts for as long as the pod runs.
    pub until: Option<Time>,
}

impl Pod {
    pub fn node(&self) -> Option<&Name> {
        match &self.placement {
            Placement::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// Whether the scheduler has found no node for it. Our own nomination does not change that.
    pub fn is_unschedulable(&self) -> bool {
        matches!(self.placement, Placement::Unschedulable | Placement::Steered(_))
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it has neither finished nor is being deleted.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && self.deleting.is_none()
    }

    pub fn memory_eviction(&self) -> Option<&MemoryEviction> {
        self.incidents.as_ref()?.memory_eviction.as_ref()
    }

    /// Whether the pod belongs to its node and goes with it.
    pub fn is_node_local(&self) -> bool {
        self.policy.role != Role::Workload
    }

    pub fn protection_at(&self, now: Time) -> Option<&Protection> {
        self.policy.protection.as_ref().filter(|protection| protection.until.is_none_or(|end| now < end))
    }

    /// Namesakes in other API groups count, since they are made to treat their pods alike.
    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.is_a(kind))
    }
}

/// Names a pod's controller, or the pod if it has none, so that a verdict outlives one replica.
pub fn demand_key(pod: &Pod) -> String {
    match &pod.owner {
        Some(owner) => format!("{}/{}/{}", pod.key.namespace, owner.kind, owner.name),
        None => format!("{}/Pod/{}", pod.key.namespace, pod.key.name),
    }
}

#[cfg(test)]
mod tests {
    use super::DeletionCost::Ours;

    #[test]
    fn a_rank_reads_back_as_it_was_written() {
        for (before, after) in [(0, -2), (-7, -2), (-103, -102), (500, -2), (1000, -2)] {
            assert_eq!((Ours(before).with_rank(2), Ours(after).rank()), (after, 2));
        }
    }
}
