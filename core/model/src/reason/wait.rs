use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counted;
use crate::{GangId, Mismatch, Name, Setting, Time, format_duration};

/// Why a pending pod gets no node.
#[derive(
    Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
pub enum WaitReason {
    #[error("there is no node group")]
    NoGroups,
    /// It holds every group's refusal.
    #[error("no node group can take it: {}", Summary(.0))]
    NoGroupFits(Arc<[(Name, Refusal)]>),
    /// No node at all could take it.
    #[error("{0}")]
    #[strum(serialize = "")]
    Blocked(Mismatch),
    #[error("its priority {priority} is below the cutoff {cutoff}, so it is expendable and buys no node")]
    Expendable { priority: i32, cutoff: i32 },
    #[error("it is annotated plimsoll.dev/scale-up: \"false\"")]
    OptedOut,
    #[error("its scheduler {0} is not among --allowed-scheduler-names")]
    OtherScheduler(Name),
    #[error("it may buy a node only in {}", format_duration(*.0))]
    TooYoung(Duration),
    #[error("nodes were asked for before a restart, and it waits to see whether they take it")]
    AwaitingNodes,
    #[error("two nodes came for it and could not take it, so no more are bought until something changes")]
    Futile,
    #[error("scaling is paused")]
    Paused,
    #[error("no node is ready, and --scale-up-from-zero is off")]
    NoReadyNode,
    #[error(
        "{gang} needs {} at once, and only {present} {} there to be scheduled",
        counted(*needed, "more pod"),
        if *present == 1 { "is" } else { "are" }
    )]
    GangIncomplete { gang: Box<GangId>, present: u32, needed: u32 },
    #[error("{0} is missing or cannot be read, so it is not known how many pods must start together")]
    GangUnknown(Box<GangId>),
    #[error("{0}")]
    GangDoesNotFit(Arc<GangMiss>),
    #[error("{gang} buys no node, because {cause}")]
    RequestBuysNothing { gang: Box<GangId>, cause: String },
    #[error("{gang} buys no node before Volcano enqueues it, because {cause}")]
    NotEnqueued { gang: Box<GangId>, cause: String },
}

/// How near a gang has come to getting all its nodes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error(
    "{gang} needs room for {} at once{}, and only {fitting} would get it, so nothing is bought; for the next pod, {cause}",
    counted(*needed, "pod"),
    topology_key.as_ref().map(|key| format!(" within one {key}")).unwrap_or_default()
)]
pub struct GangMiss {
    pub gang: GangId,
    pub needed: u32,
    pub fitting: u32,
    pub topology_key: Option<Name>,
    pub cause: WaitReason,
}

/// Why one group does not grow for a pod.
#[derive(
    Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
pub enum Refusal {
    #[error("{0}")]
    #[strum(serialize = "")]
    Mismatch(Mismatch),
    #[error("the group is at its maximum size of {0}")]
    MaxSize(u32),
    /// It names the flag that sets the limit.
    #[error("the cluster is at the limit set by {0}")]
    ClusterLimit(Setting),
    #[error("the group is at its limit on {0}")]
    MaxResources(Name),
    #[error("CapacityQuota {quota} is at its limit on {resource}")]
    CapacityQuota { quota: Name, resource: Name },
    #[error("the nodes that it could add are not known to have the gang's value of {0}")]
    OtherDomain(Name),
    #[error("{}", used_up(*.0))]
    UsedUp(u32),
    #[error("the subnets in {0} have too few free addresses for another node")]
    NoAddresses(Name),
    #[error("the group is backed off until {} after a failure: {cause}", until.whole_seconds())]
    BackedOff { until: Time, cause: String },
    #[error("the group cannot be used: {0}")]
    #[strum(serialize = "GroupUnusable")]
    Unusable(String),
}

fn used_up(machines: u32) -> String {
    match machines {
        0 => "no machine that would suit it is available".into(),
        1 => "the only machine that would suit it is in use".into(),
        _ => format!("all {machines} machines that would suit it are in use"),
    }
}

impl WaitReason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoGroupFits(refusals) => match nearest(refusals) {
                Some((_, Refusal::Mismatch(_))) | None => self.into(),
                Some((_, refusal)) => refusal.code(),
            },
            Self::Blocked(mismatch) => mismatch.code(),
            _ => self.into(),
        }
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::NoGroups => "create a NodeGroup, or check the provider's discovery flags".into(),
            Self::NoGroupFits(refusals) => {
                nearest(refusals).map(|(group, refusal)| format!("{group}: {}", refusal.remedy())).unwrap_or_default()
            }
            Self::Blocked(mismatch) => mismatch.remedy(),
            Self::Expendable { cutoff, .. } => format!("give the pod a priority of {cutoff} or more"),
            Self::OptedOut => "remove the annotation".into(),
            Self::OtherScheduler(name) => format!("add {name} to --allowed-scheduler-names"),
            Self::TooYoung(_) | Self::AwaitingNodes => "wait".into(),
            Self::Futile => "fix what the pod's FailedScheduling event names, then annotate the NodeGroup".into(),
            Self::Paused => "remove the plimsoll.dev/paused annotation from the status ConfigMap".into(),
            Self::NoReadyNode => "turn --scale-up-from-zero on".into(),
            Self::GangIncomplete { .. } => "create or ungate the other pods, or lower the gang's minimum".into(),
            Self::GangUnknown(gang) => format!("create {gang}, or grant the right to read it"),
            Self::GangDoesNotFit(miss) => miss.cause.remedy(),
            Self::RequestBuysNothing { .. } => format!("make a new request of the class {}", crate::ATOMIC_CLASS),
            Self::NotEnqueued { .. } => "see its Queue, and the events of its PodGroup".into(),
        }
    }
}

impl Refusal {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Mismatch(mismatch) => mismatch.code(),
            _ => self.into(),
        }
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::Mismatch(mismatch) => mismatch.remedy(),
            Self::MaxSize(size) => format!("raise plimsoll.dev/max-size above {size}"),
            Self::ClusterLimit(flag) => format!("raise {flag}"),
            Self::MaxResources(resource) => format!("raise {resource} in plimsoll.dev/max-resources"),
            Self::CapacityQuota { quota, resource } => format!("raise {resource} in CapacityQuota {quota}"),
            Self::OtherDomain(key) if key == crate::keys::HOSTNAME => "allow a node that holds the whole gang".into(),
            Self::OtherDomain(key) => {
                format!("give the group's template the label {key}, or let one domain hold the whole gang")
            }
            Self::UsedUp(_) => "widen the group's requirements, or reserve more".into(),
            Self::NoAddresses(_) => "add a subnet, or allow another zone".into(),
            Self::BackedOff { .. } => "wait, or add another group to fall back on".into(),
            Self::Unusable(_) => "fix the group".into(),
        }
    }

    /// Returns whether something has been used up that other pods have taken from too.
    pub fn is_a_limit(&self) -> bool {
        use Refusal::*;
        matches!(
            self,
            MaxSize(_) | ClusterLimit(_) | MaxResources(_) | CapacityQuota { .. } | UsedUp(_) | NoAddresses(_)
        )
    }

    /// How far the group is from taking the pod; lower is nearer.
    pub fn distance(&self) -> (u8, i64) {
        match self {
            Self::BackedOff { .. } => (0, 0),
            Self::MaxSize(_) | Self::ClusterLimit(_) | Self::MaxResources(_) | Self::CapacityQuota { .. } => (1, 0),
            Self::UsedUp(_) | Self::NoAddresses(_) => (1, 1),
            // A taint is usually meant, so it is the thing to change only if no other group has the resource at all.
            Self::Mismatch(Mismatch::Taint(_)) => (5, 0),
            Self::Mismatch(Mismatch::Resource { free: ..=0, .. }) => (6, 0),
            Self::Mismatch(Mismatch::Resource { wanted, free, .. }) => {
                (4, (1e6 * (1.0 - *free as f64 / *wanted as f64)) as i64)
            }
            Self::Mismatch(_) => (3, 0),
            Self::Unusable(_) | Self::OtherDomain(_) => (2, 0),
        }
    }
}

fn nearest(refusals: &[(Name, Refusal)]) -> Option<&(Name, Refusal)> {
    refusals.iter().min_by_key(|(_, refusal)| refusal.distance())
}

/// The nearest miss of each kind, so that the message stays short with hundreds of groups.
struct Summary<'a>(&'a [(Name, Refusal)]);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|(_, refusal)| refusal.distance());
        let mut separator = "";
        while let Some((group, refusal)) = sorted.first().copied() {
            let before = sorted.len();
            sorted.retain(|(_, other)| other.code() != refusal.code());
            match before - sorted.len() - 1 {
                0 => write!(f, "{separator}{group}: {refusal}")?,
                more => write!(f, "{separator}{group} (and {more} more): {refusal}")?,
            }
            separator = "; ";
        }
        Ok(())
    }
}
