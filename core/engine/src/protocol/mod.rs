//! What passes between the engine and its shell.

mod pods;

use std::time::Duration;

use plimsoll_model::autoscaling::{Id, LearnedLoad, Metrics, PastUsage, ReadError, Scales, ScalingChange};
use plimsoll_model::{
    AddReason, Change, CloudError, CloudWrite, Conditions, Halt, Kind, Listing, Marks, Name, Node, ObjectKey,
    OpenGroups, Pause, Pod, RemoveReason, StatusDetails, Time, WaitReason, Warning,
};

pub use self::pods::{LivePod, PodCall, PodNotice};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// May step either way.
    pub wall: Time,
    /// Since the process began. It never steps.
    pub uptime: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Cluster(Change),
    Watching(Watches),
    /// This process may act from now on, with the stored memory record as read after the lease was won.
    /// Until then the engine only keeps its model and the webhook's sizes current. A shell that loses the lease drops
    /// the engine.
    Leading {
        memory: Option<String>,
    },
    /// This process never leads. It compares its plans for nodes with what the live autoscaler does, and scales pods
    /// as a leader would, while the shell skips every write.
    DryRun,
    /// Pod scaling begins once each of `PodSettings::watched_kinds` has been reported as listed or stale.
    Autoscalers(ScalingChange),
    /// Whether the API server is proven to send new pods to the webhook. It is false at the start.
    WebhookReachable(bool),
    /// The cloud has said something that should not wait for the next listing.
    CloudNews,
    /// Every call is answered exactly once.
    Done(Ticket, Outcome),
}

/// How far the model of the cluster can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Watches {
    /// Nodes or Pods are behind, or some kind has yet to be listed. Nothing is done.
    #[default]
    Stale,
    /// Nodes and Pods are current, and another kind is behind. Nodes are bought, and none is removed.
    Partial,
    Current,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Call(Ticket, Call),
    Notify(Notice),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// List the cloud's own groups, and these open ones. Answered by [`Outcome::Listing`].
    ListCloud(OpenGroups),
    /// Answered by [`Outcome::CloudWritten`].
    WriteCloud {
        group: Name,
        write: CloudWrite,
    },
    /// Make the Node with this uid carry exactly these marks. Answered by [`Outcome::Marked`].
    Mark {
        node: Name,
        uid: Name,
        marks: Marks,
    },
    /// Nominate the pod with this uid to the node, with a mark that says so, only if it has neither a node nor a
    /// nomination. Answered by [`Outcome::Written`].
    Nominate {
        pod: ObjectKey,
        uid: Name,
        node: Name,
    },
    /// Read the Node and its pods from the API server, past every cache. Answered by [`Outcome::Inspected`].
    Inspect {
        node: Name,
    },
    /// Through the Eviction API, only if the pod still has this uid and version. Answered by [`Outcome::Written`].
    Evict {
        pod: ObjectKey,
        uid: Name,
        version: String,
        grace: Duration,
    },
    /// In one write, set the Deployment's replicas to `to` and its `surged_from` record, only if its
    /// replicas are `from`. Answered by [`Outcome::Written`].
    Surge {
        deployment: ObjectKey,
        from: u32,
        to: u32,
        surged_from: Option<u32>,
    },
    /// Set the status of a ProvisioningRequest, a CapacityBuffer or a CapacityQuota, only if the object still has this
    /// version. Answered by [`Outcome::Written`].
    WriteStatus {
        object: (Kind, ObjectKey),
        version: String,
        conditions: Conditions,
        details: StatusDetails,
    },
    /// Store the memory record. Answered by [`Outcome::Written`].
    SaveMemory(String),
    /// List the cloud and read the memory record, without taking any group as ours. Answered by [`Outcome::Groups`].
    ReadGroups,
    Pods(PodCall),
}

impl Call {
    /// Whether the call may be made in a process that does not lead.
    pub fn needs_no_lease(&self) -> bool {
        matches!(self, Self::ReadGroups) || matches!(self, Self::Pods(call) if call.is_read())
    }
}

impl From<PodCall> for Call {
    fn from(call: PodCall) -> Self {
        Self::Pods(call)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Listing(Result<Listing, CloudError>),
    CloudWritten(Result<(), CloudError>),
    /// With the Node as written.
    Marked(Result<Node, ApiError>),
    Inspected(Result<Inspection, ApiError>),
    Written(Result<(), ApiError>),
    /// The shell left the write out, because this is a dry run.
    Skipped,
    Groups(Result<StoredGroups, CloudError>),
    Scales(Scales),
    Metrics(Metrics),
    History(Result<Vec<PastUsage>, ReadError>),
    Pod(Result<Box<LivePod>, ApiError>),
    Forecasts(Result<Vec<(Id, LearnedLoad)>, ApiError>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredGroups {
    pub listing: Listing,
    /// The leader's memory record, if there is one.
    pub memory: Option<String>,
}

/// If the Node or one of its pods cannot be translated, the call fails instead.
#[derive(Clone, Debug, PartialEq)]
pub struct Inspection {
    pub node: Node,
    /// With their resource versions.
    pub pods: Vec<(Pod, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ApiErrorKind,
    pub message: String,
}

impl ApiError {
    pub fn new(kind: ApiErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Says in the message what the call was about.
    pub(crate) fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiErrorKind {
    /// Also a Node of that name with another uid.
    NotFound,
    /// A precondition failed. Nothing was written.
    Conflict,
    /// 429: a budget or the server's rate limit. Nothing was written.
    TooManyRequests,
    Forbidden,
    /// The server will never accept this request. Nothing was written.
    Invalid,
    /// Anything else: a write may or may not have taken effect.
    Uncertain,
}

/// Something that happened. The shell renders it as a log line, an Event and a count.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// The cloud accepted a larger target.
    ScaledUp {
        group: Name,
        from: u32,
        to: u32,
        reason: AddReason,
        pods: Vec<ObjectKey>,
        /// The autoscalers, by kind and key, whose predicted pods the nodes are for.
        autoscalers: Vec<(Name, ObjectKey)>,
    },
    ScaleUpFailed {
        group: Name,
        error: CloudError,
        until: Time,
    },
    ScaleUpTimedOut {
        group: Name,
        until: Time,
    },
    /// Given when a pod's reason changes, and every five minutes while it lasts.
    PodWaits {
        pod: ObjectKey,
        reason: WaitReason,
    },
    DrainBegan {
        node: Name,
        group: Name,
        reason: RemoveReason,
        evictions: u32,
    },
    /// A Deployment was given a surge replica or, if the count fell, has lost it again.
    Surged {
        deployment: ObjectKey,
        from: u32,
        to: u32,
    },
    Evicted {
        pod: ObjectKey,
        node: Name,
    },
    EvictionFailed {
        pod: ObjectKey,
        node: Name,
        message: String,
    },
    /// The cloud accepted the deletion.
    Removed {
        node: Name,
        group: Name,
        reason: RemoveReason,
    },
    /// A drain or a replacement was given up, and the node is back in use.
    PutBack {
        node: Name,
        failed: bool,
        message: String,
    },
    /// The cloud has given notice that it will take the node's machine back.
    Interrupted {
        node: Name,
        group: Name,
    },
    DriftHalted {
        group: Name,
        halt: Halt,
    },
    /// A taint that Cluster Autoscaler left was lifted.
    CleanedUp {
        node: Name,
    },
    /// A gang's launch has fallen short, and so many of its machines are deleted before they have started.
    GivenBack {
        group: Name,
        count: u32,
    },
    UnregisteredDeleted {
        group: Name,
        instance: String,
        error: Option<CloudError>,
    },
    /// Given when removals stop because the cluster's or the cloud's state is in doubt.
    Unsure(String),
    /// Given when the pause switch changes, and at the start if it is on.
    Paused(Pause),
    /// Given when a warning first appears.
    Warning(Warning),
    Pods(PodNotice),
    /// What a dry run has found of nodes, as a line for the log.
    DryRun(String),
}

impl From<PodNotice> for Notice {
    fn from(notice: PodNotice) -> Self {
        Self::Pods(notice)
    }
}
