use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counted;
use crate::{GangId, Halt, Mismatch, Name, ObjectKey, Setting, format_duration};

/// Why a node of a group stays.
#[derive(
    Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
pub enum KeepReason {
    #[error("scale-down is turned off by {0}")]
    #[strum(serialize = "ScaleDownDisabled")]
    Disabled(Setting),
    #[error("scale-down is paused")]
    Paused,
    #[error("nothing is removed while {0}")]
    Unsure(String),
    #[error("its group has a bad setting")]
    BadSetting,
    #[error("its group is being upgraded")]
    Upgrading,
    #[error("its group is at its minimum size of {0}")]
    MinSize(u32),
    #[error("the cluster is at the minimum set by {0}")]
    ClusterMinimum(Setting),
    #[error("it is annotated {0}")]
    #[strum(serialize = "NodeProtected")]
    Protected(Name),
    #[error("its machine is protected from scale-in in the cloud")]
    #[strum(serialize = "NodeProtected")]
    ProtectedInstance,
    #[error("it is still starting, or being filled")]
    Booting,
    #[error("it is already on its way out")]
    Leaving,
    #[error("{:.0}% of its {resource} is requested, above the threshold of {:.0}%", used * 100.0, threshold * 100.0)]
    Utilized { resource: Measured, used: f64, threshold: f64 },
    #[error("pod {pod} {blocker}")]
    #[strum(serialize = "")]
    Pod { pod: ObjectKey, blocker: Blocker },
    #[error("pod {pod} fits on no other node{}", nearest.as_ref().map(|(node, why)| format!("; on {node}, {why}")).unwrap_or_default())]
    NoRoom { pod: ObjectKey, nearest: Option<(Name, Mismatch)> },
    #[error("its pods fit elsewhere only in a packing that the scheduler would not find")]
    TightFit,
    #[error("pod {0} needs its room")]
    Needed(ObjectKey),
    #[error("it would save too little to repay the eviction of its {}", counted(*.0, "pod"))]
    NotRepaid(u32),
    #[error("a reservation or a commitment pays for it, so moving its pods would save nothing")]
    Prepaid,
    #[error("moving pod {0} would put more than half of its workload on one spot type and zone")]
    SpotShare(ObjectKey),
    #[error("its room is held for the next few minutes of steady growth")]
    Growth,
    #[error("it provides the headroom of group {0}")]
    Headroom(Name),
    #[error("it holds room for CapacityBuffer {0}")]
    Buffer(ObjectKey),
    #[error("it is kept for the pods of the gang {0}, which have yet to come")]
    Booked(ObjectKey),
    #[error("it is unneeded, and goes in {} if that lasts", format_duration(*.0))]
    Waiting(Duration),
    #[error("it is unneeded, but {flag} delays its removal for another {}", format_duration(*left))]
    Cooldown { flag: Setting, left: Duration },
    #[error("it is unneeded, but outside the disruption window {0}")]
    OutsideWindow(String),
    /// It names the setting that limits how many nodes go at once.
    #[error("it is unneeded, and waits its turn under {0}")]
    Queued(Setting),
    #[error("its removal failed or was called off a short while ago")]
    RecentFailure,
    #[error("removing it has backfired: the node had to be put back, or another was bought")]
    Backfired,
    #[error("it is unneeded once the nodes that take its pods are ready")]
    AwaitsNodes,
    #[error("it has drifted, and waits until the pods of the nodes that were replaced before it are Ready")]
    AwaitsTrial,
    #[error("it has drifted, and its group's replacement is halted, since {0}")]
    DriftHalted(Halt),
    #[error("it is being put back into use")]
    Returning,
    #[error("pod {0} requests no CPU or memory, so the node is left to the utilisation threshold")]
    UnsizedPod(ObjectKey),
}

/// Why a pod may not be evicted.
#[derive(
    Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
pub enum Blocker {
    #[error("is annotated {0}")]
    #[strum(serialize = "PodProtected")]
    Annotation(Name),
    #[error("is protected by PodDisruptionBudget {0}, which has no disruption left for it")]
    #[strum(serialize = "PodDisruptionBudget")]
    Budget(ObjectKey),
    #[error("is selected by two PodDisruptionBudgets, {0} and {1}, so the Eviction API refuses it")]
    #[strum(serialize = "PodDisruptionBudget")]
    OverlappingBudgets(ObjectKey, ObjectKey),
    #[error("belongs to {0}, whose pods run only together")]
    GangMember(Box<GangId>),
    #[error("has no controller to recreate it")]
    NoController,
    #[error("belongs to {0}, which no longer exists")]
    MissingController(String),
    #[error("belongs to a {0}, which may not recreate it")]
    CustomController(Name),
    #[error("has fewer replicas than --min-replica-count")]
    FewReplicas,
    #[error("is a young kube-system pod without a PodDisruptionBudget")]
    SystemPod,
    #[error("keeps data in the local volume {0}")]
    LocalStorage(Name),
    #[error("cannot be placed again: {0}")]
    #[strum(serialize = "")]
    Unplaceable(Mismatch),
    #[error("would fail Job {0} for good, which has no retry left for an eviction")]
    #[strum(serialize = "JobWouldFail")]
    LastRetry(Name),
    #[error("would be replaced on this same node: {0}")]
    #[strum(serialize = "PodComesBack")]
    ComesBack(ComesBack),
    #[error("could not be created again: {0}")]
    NotAdmitted(String),
    #[error("is needed for plimsoll.dev/min-on-demand, and its replacement might land on a spot node")]
    MinOnDemand,
    #[error("belongs to a workload that the scheduler kept off nodes where it seemed to fit")]
    #[strum(serialize = "SchedulerRefuses")]
    Refused,
    #[error("may be protected by {0}, which could not be read")]
    Unreadable(String),
}

/// The resource by which a node's utilisation is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Measured {
    #[error("CPU")]
    Cpu,
    #[error("memory")]
    Memory,
    #[error("GPU")]
    Gpu,
}

/// Why an evicted pod's replacement could land on the node that is being drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ComesBack {
    #[error("it tolerates the taints of a drain")]
    ToleratesDrain,
    #[error("its template names the node")]
    NamesNode,
}

const SAFE_TO_EVICT: &str = "annotate the pod cluster-autoscaler.kubernetes.io/safe-to-evict: \"true\"";

impl KeepReason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Pod { blocker, .. } => blocker.code(),
            _ => self.into(),
        }
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::Disabled(setting) => format!("change {setting}"),
            Self::Paused => "remove the plimsoll.dev/paused annotation from the status ConfigMap".into(),
            Self::Unsure(_) => "end what causes the doubt, and removals resume by themselves".into(),
            Self::BadSetting => "fix the setting that the group's warning names".into(),
            Self::MinSize(1) => "lower plimsoll.dev/min-size to 0".into(),
            Self::MinSize(size) => format!("lower plimsoll.dev/min-size below {size}"),
            Self::ClusterMinimum(flag) => format!("lower the minimum of {flag}"),
            Self::Protected(_) => "remove the annotation".into(),
            Self::ProtectedInstance => "lift the protection in the cloud".into(),
            // The message rounds this to 100%, and no sensible threshold lets a full node go.
            Self::Utilized { used, .. } if *used >= 0.995 => "lower the pods' requests or their number".into(),
            Self::Utilized { .. } => "turn consolidation on, or raise the threshold".into(),
            Self::Pod { blocker, .. } => blocker.remedy(),
            Self::NoRoom { .. } | Self::TightFit | Self::Needed(_) => "lower the pods' requests or their number".into(),
            Self::NotRepaid(_) => "lower --eviction-cost".into(),
            Self::Prepaid => "nothing need change".into(),
            Self::SpotShare(_) => "give the workload more replicas, or allow more types and zones".into(),
            Self::Growth => "set --hold-room-for-growth=false".into(),
            Self::Headroom(_) => "lower plimsoll.dev/headroom".into(),
            Self::Buffer(_) => "make the buffer smaller".into(),
            Self::Booked(_) => "start its pods, or delete its ProvisioningRequest or Job".into(),
            Self::OutsideWindow(_) => "wait, or widen plimsoll.dev/disruption-window".into(),
            Self::Queued(setting) | Self::Cooldown { flag: setting, .. } => format!("wait, or change {setting}"),
            Self::RecentFailure => "wait; the node's ScaleDownFailed or ScaleDownCancelled Event has the cause".into(),
            Self::Backfired => "it is tried again after the workloads or the groups have changed".into(),
            Self::UnsizedPod(_) => "give the pod requests".into(),
            Self::DriftHalted(_) => Halt::REMEDY.into(),
            Self::AwaitsNodes
            | Self::AwaitsTrial
            | Self::Returning
            | Self::Upgrading
            | Self::Booting
            | Self::Leaving
            | Self::Waiting(_) => "wait".into(),
        }
    }
}

impl Blocker {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unplaceable(mismatch) => mismatch.code(),
            _ => self.into(),
        }
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::Annotation(_) => "remove the annotation, or let the pod finish".into(),
            Self::Budget(budget) => format!("add a replica, or loosen {budget}"),
            Self::OverlappingBudgets(..) => "narrow one budget's selector".into(),
            Self::NoController | Self::MissingController(_) | Self::CustomController(_) => SAFE_TO_EVICT.into(),
            Self::GangMember(_) => format!("let the gang finish, or {SAFE_TO_EVICT}"),
            Self::FewReplicas => format!("add replicas, or {SAFE_TO_EVICT}"),
            Self::SystemPod => format!("give it a PodDisruptionBudget, or {SAFE_TO_EVICT}"),
            Self::LocalStorage(volume) => {
                format!("annotate the pod cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: {volume}")
            }
            Self::Unplaceable(mismatch) => mismatch.remedy(),
            Self::LastRetry(_) => {
                "let it finish, or give the Job a podFailurePolicy that ignores DisruptionTarget".into()
            }
            Self::ComesBack(_) => {
                "narrow the pod's tolerations to the taints that it needs, and leave nodeName unset".into()
            }
            Self::NotAdmitted(_) => {
                "fix the workload's requests and limits, or the namespace's quota or LimitRange".into()
            }
            Self::MinOnDemand => "fix what the warning about its workload names, or get the webhook working".into(),
            Self::Refused => "fix what the workload's FailedScheduling events name, then annotate the NodeGroup".into(),
            Self::Unreadable(object) => format!("fix {object}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_is_one_that_can_help() {
        let utilized = |used| KeepReason::Utilized { resource: Measured::Gpu, used, threshold: 0.5 };
        for (reason, ending) in [
            (utilized(0.75), "raise the threshold"),
            (utilized(1.0), "requests or their number"),
            (KeepReason::MinSize(1), "to 0"),
            (KeepReason::MinSize(3), "below 3"),
        ] {
            assert!(reason.remedy().ends_with(ending), "{reason}: {}", reason.remedy());
        }
    }
}
