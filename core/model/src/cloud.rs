//! What a cloud provider reports.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{InstanceType, Name, NodeClaimId, NodeTemplate, OfferingKey, OpenSpec, Price, Time};

/// A machine's identity: its providerID in lower case, because clouds vary the case between their APIs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InstanceId(Name);

impl InstanceId {
    pub fn new(provider_id: &str) -> Self {
        Self(provider_id.to_lowercase().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What follows the last slash: the machine's own name or number.
    pub fn short(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One listing: every group that the provider manages, each whole or with the reason why it could not be read.
///
/// The key is the group's name, which is also the name of its NodeGroup and so a DNS subdomain.
pub type Listing = BTreeMap<Name, Result<CloudGroup, CloudError>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CloudGroup {
    /// Cluster Autoscaler's id for the group, which `--nodes` and the priority expander match.
    pub id: Name,
    /// The cloud's own bounds, or those of `--nodes`. They are never passed.
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
    /// How many instances the group is meant to have. Those being deleted do not count.
    pub target: u32,
    pub instances: Vec<Instance>,
    /// Why the cloud has failed to make the instances that `target` asks for and `instances` lacks.
    pub launch_failure: Option<CloudError>,
    /// A new node, if the provider can tell.
    pub template: Option<NodeTemplate>,
    /// `None` leaves it to an estimate from the shape.
    pub price: Option<Price>,
    /// Settings from tags, by their key without `plimsoll.dev/`. Plimsoll's own spelling has
    /// already won over Cluster Autoscaler's.
    pub settings: BTreeMap<String, String>,
    pub spot: bool,
    /// New nodes carry the group's name in the label `plimsoll.dev/node-group`. This is asked only of a group whose
    /// template a user wrote, and holds for those in a snapshot that does not say.
    #[serde(default = "always")]
    pub labels_nodes: bool,
    /// A Node with that label whose providerID begins like this is the group's even before a listing shows it.
    #[serde(default)]
    pub instance_prefix: Option<Name>,
    /// An upgrade or an instance refresh is under way.
    pub upgrading: bool,
    /// Why the group must be left alone, with the fix: another autoscaler controls it, or its capacity is weighted.
    pub refusal: Option<String>,
    /// Why the group must not grow, though it may lose nodes.
    pub no_growth: Option<String>,
    /// Why the group must lose no machine, though it may grow.
    pub no_removal: Option<String>,
    /// Instances that their owner has protected from scale-in. They are never deleted.
    #[serde(default)]
    pub protected: Vec<InstanceId>,
    /// Instances that were launched from an older image or template than a new one would be.
    #[serde(default)]
    pub outdated: Vec<InstanceId>,
    /// Instances that the cloud expects to lose, though not at once: it advises rebalancing, or has planned maintenance.
    #[serde(default)]
    pub at_risk: Vec<InstanceId>,
    pub warnings: Vec<String>,
    /// It is set for an open group, which has no `template`, `price` or `launch_failure` of its own.
    #[serde(default)]
    pub open: Option<OpenListing>,
}

/// What only an open group has. Its target is its counted instances and its shortfalls together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenListing {
    /// All that the provider could launch for it, whatever its requirements say. Listings share the list for as long
    /// as it stays the same, so that it need not be compared.
    pub types: Arc<Vec<InstanceType>>,
    /// The architecture of the group that it copies.
    pub arch: Option<Name>,
    /// What each of its instances is.
    pub offerings: BTreeMap<InstanceId, OfferingKey>,
    pub shortfalls: Vec<Shortfall>,
    /// How many addresses are free for new nodes, for each zone in which that is known.
    pub free_addresses: BTreeMap<Name, u32>,
}

impl OpenListing {
    /// Takes as many machines out of the shortfalls as the orders name. Returns how many there were.
    pub fn cancel(&mut self, orders: &[Order]) -> u32 {
        let mut cancelled = 0;
        for order in orders {
            let mut left = order.count;
            for shortfall in self.shortfalls.iter_mut().filter(|own| own.offering == order.offering) {
                let taken = left.min(shortfall.count);
                (shortfall.count, left, cancelled) = (shortfall.count - taken, left - taken, cancelled + taken);
            }
        }
        self.shortfalls.retain(|own| own.count > 0);
        cancelled
    }
}

/// Machines that were ordered and do not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortfall {
    pub offering: OfferingKey,
    pub count: u32,
    /// Why the cloud has failed to make them. It is `None` while they may yet come.
    pub failure: Option<LaunchFailure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchFailure {
    pub error: CloudError,
    pub scope: FailureScope,
}

/// Which of a group's offerings would fail for the same cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureScope {
    Offering,
    /// Those of the same capacity type and the same [`InstanceType::quota`].
    Quota,
    Zone,
    CapacityType,
    Group,
}

/// Some machines of one offering.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub offering: OfferingKey,
    pub count: u32,
    /// Fewer machines than this are of no use, so a cloud that can makes none instead.
    pub minimum: u32,
    /// No other order has it, so the cloud can tell a repeat by it.
    pub token: NodeClaimId,
}

fn always() -> bool {
    true
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub id: InstanceId,
    pub state: InstanceState,
    pub created: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InstanceState {
    Creating,
    Running,
    /// The cloud has given notice that it will take the machine back, or has stopped it. It counts towards the
    /// target, and is deleted like a dead machine if it lingers.
    Preempted,
    /// The cloud keeps it stopped on purpose, as in a warm pool. It does not count towards the target and is
    /// never deleted, and its Node is ignored.
    Parked,
    Deleting,
    /// Its creation failed. It counts towards the target until it is deleted.
    Failed(CloudError),
}

impl InstanceState {
    /// Whether the instance counts towards its group's target.
    pub fn is_counted(&self) -> bool {
        !matches!(self, Self::Deleting | Self::Parked)
    }
}

/// A failed call or launch. The message names the cause and, where there is one, the fix. It holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct CloudError {
    pub kind: CloudErrorKind,
    pub message: String,
}

impl CloudError {
    pub fn new(kind: CloudErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Returns whether the same call would be refused again, however long the caller waited.
    pub fn is_lasting(&self) -> bool {
        matches!(self.kind, CloudErrorKind::Denied | CloudErrorKind::Rejected)
    }
}

/// The failures that need different reactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::EnumString)]
pub enum CloudErrorKind {
    StockOut,
    Quota,
    /// It holds the cloud's `Retry-After`, if it gave one.
    Throttled(Option<Duration>),
    /// Credentials are missing or lack a permission.
    Denied,
    /// The group is not as the caller last saw it, or is busy with another change. Nothing was written.
    Conflict,
    /// A timeout or a server's fault: a write may or may not have taken effect.
    Uncertain,
    /// Any other definite refusal.
    Rejected,
}

impl CloudErrorKind {
    pub fn code(self) -> &'static str {
        self.into()
    }
}

/// A change to one group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CloudWrite {
    /// Raise the target from `from` to `to`. If it is not `from`, write nothing and report a conflict,
    /// so that a repeat buys nothing twice and a stale size shrinks nothing.
    Grow { from: u32, to: u32 },
    /// Delete these instances and lower the target by as many. One that is already going is skipped.
    Delete(Vec<InstanceId>),
    /// Lower the target from `from` towards `to`, giving up only capacity for which no instance exists.
    /// If the target is not `from`, write nothing and report a conflict.
    Withdraw { from: u32, to: u32 },
    /// Raise an open group's target by these orders. One that the cloud has had, from any process, adds nothing. On
    /// success later listings show each machine as an instance or in a shortfall. An error that is not uncertain
    /// means that none was made.
    Launch { spec: OpenSpec, orders: Vec<Order> },
    /// Give up as much of an open group's shortfalls. No instance is touched.
    Cancel(Vec<Order>),
}
