//! The record of a run.

use std::time::Duration;

use plimsoll_engine::Notice;
use plimsoll_model::{Change, CloudWrite, InstanceId, Name, ObjectKey, OfferingKey};

use crate::ScalingFact;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The time since the world began.
    pub at: Duration,
    pub fact: Fact,
}

/// What really happened, whatever the engine was told.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// An object changed. It is recorded only after [`crate::World::record_changes`].
    Changed(Box<Change>),
    /// The engine went through its loop, having been shown every change before this time. It is recorded only if changes are.
    Evaluated {
        informed_until: Duration,
    },
    Noticed(Notice),
    /// The Eviction API granted the engine's request. The pod's change follows.
    Evicted {
        pod: ObjectKey,
        grace: Duration,
        informed_until: Duration,
    },
    /// The scheduler deleted the pod to make room for one of higher priority. The pod's change follows.
    PodPreempted {
        pod: ObjectKey,
        by: ObjectKey,
    },
    /// The engine's eviction has failed this Job for good.
    JobFailed(ObjectKey),
    /// The engine's write took effect.
    CloudWritten {
        group: Name,
        write: CloudWrite,
        before: u32,
        after: u32,
        /// When the engine decided on it, its watches had shown it every change before this time.
        informed_until: Duration,
    },
    /// The engine's write was refused, or never arrived.
    CloudWriteFailed(Name),
    /// Someone else set the group's target, or took the group into or out of the listings.
    Resized {
        group: Name,
        before: u32,
        after: u32,
    },
    /// A machine that was already up joined the group, and raised its target.
    Adopted {
        group: Name,
        instance: InstanceId,
    },
    Launched {
        group: Name,
        instance: InstanceId,
        failed: bool,
        /// It is set in an open group.
        offering: Option<OfferingKey>,
    },
    /// The cloud could not supply a working machine that the target asks for.
    LaunchFailed(Name),
    Preempted(InstanceId),
    /// The machine was switched off. Its pods' changes follow.
    Terminated {
        group: Name,
        instance: InstanceId,
        by_engine: bool,
    },
    Scaling(ScalingFact),
    /// A process has started, and has read this memory record.
    Started(Option<String>),
    Crashed,
    /// The engine's wall clock, and no other, moved by this many milliseconds.
    ClockStepped(i64),
}

/// Sums since the world began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// Machines are billed from their launch to their termination.
    pub cost: f64,
    pub node_hours: f64,
    /// The hours of the GPUs that were paid for, and of those that running pods requested or claimed.
    pub gpu_hours: f64,
    pub used_gpu_hours: f64,
    /// The time from creation to binding or deletion, summed over pods.
    pub pending_seconds: f64,
    /// The longest wait among the pods that have been bound, or deleted while they waited.
    pub longest_wait: Duration,
    /// The pods that the engine evicted, DaemonSet pods aside.
    pub evictions: u64,
    pub launched: u64,
    /// The machines that the engine deleted.
    pub removed: u64,
}
