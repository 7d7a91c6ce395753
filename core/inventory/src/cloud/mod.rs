//! The cloud as last listed, with this process's own writes applied.
//!
//! Nothing here makes up for a cloud whose reads lag its writes. A provider promises that a listing shows every write
//! that returned before the listing began, so an earlier listing is ignored and a later one is believed.

mod listings;
mod orders;
mod polling;
mod writer;
mod writes;

use std::collections::BTreeMap;
use std::time::Duration;

use orders::Orders;
pub(crate) use orders::SavedOrders;
use plimsoll_model::clock::{Moment, doubled};
use plimsoll_model::{
    CloudError, CloudErrorKind, CloudGroup, InstanceId, KeepReason, Listing, Name, NodeClaim, NodeClaimId, Refusal,
};
pub use polling::ListingId;
use polling::Polling;
use rustc_hash::{FxHashMap, FxHashSet};
use writer::{GroupWriter, TargetSource};
pub use writer::{LaunchCause, WriteResult};

use crate::claims::ClaimIds;
use crate::{Effects, Group};

/// How long pods wait for a group that is busy, throttled or unreadable before others are used.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a request that may or may not have reached the cloud counts as nodes on their way.
const BENEFIT_OF_DOUBT: Duration = Duration::from_mins(2);
/// A group that has not been read for this long keeps its nodes, and their idle timers stop.
const LONGEST_UNREAD: Duration = Duration::from_mins(5);
const SHORTEST_RETRY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Cloud {
    /// A group that could not be read lately is here as it last was.
    listing: Option<Listing>,
    /// Each group that has been read has one.
    indexes: FxHashMap<Name, ListedIndex>,
    writers: FxHashMap<Name, GroupWriter>,
    polling: Polling,
    /// A round had to leave a write for later.
    is_awaited: bool,
    /// Each group's target, for as long as nobody else has raised it. Machines within it were asked for from here.
    pub(crate) own_targets: BTreeMap<Name, u32>,
    pub(crate) ids: ClaimIds,
    pub(crate) orders: Orders,
    pub(crate) news: CloudNews,
}

/// Answers what is asked of the listing for every node.
#[derive(Default)]
struct ListedIndex {
    is_ours: bool,
    /// The instances that count towards the target.
    running: FxHashSet<InstanceId>,
}

impl ListedIndex {
    fn of(group: &CloudGroup) -> Self {
        let running = group.instances.iter().filter(|instance| instance.state.is_counted());
        Self { is_ours: group.refusal.is_none(), running: running.map(|instance| instance.id.clone()).collect() }
    }
}

/// What has happened since the tracker's last refresh.
#[derive(Default)]
pub(crate) struct CloudNews {
    pub requested: Vec<NodeClaim>,
    /// The cloud did not accept the requests for these claims.
    pub refused: FxHashSet<NodeClaimId>,
    /// These instances were found missing from their groups, each at its time.
    pub vanished: Vec<(InstanceId, Moment)>,
    /// A group has come or gone, or has changed in more than its size and its instances.
    pub has_new_definitions: bool,
}

/// What a group that does not answer can no longer be counted on for.
#[derive(Default)]
pub(crate) struct Outage<'a> {
    pub refusal: Option<Refusal>,
    pub hold: Option<KeepReason>,
    pub unconfirmed: &'a [NodeClaim],
}

impl Cloud {
    /// Takes a listing that was made elsewhere, for an inventory after which nothing is written.
    pub fn assume(&mut self, listing: Option<Listing>) {
        let index = |(name, group): (&Name, &Result<_, _>)| Some((name.clone(), ListedIndex::of(group.as_ref().ok()?)));
        self.indexes = listing.iter().flatten().filter_map(index).collect();
        (self.listing, self.news.has_new_definitions) = (listing, true);
    }

    pub fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()
    }

    /// Returns why the last listing failed as a whole.
    pub fn failure(&self) -> Option<&CloudError> {
        self.polling.failure()
    }

    pub fn group(&self, name: &Name) -> Option<&CloudGroup> {
        self.listing.as_ref()?.get(name)?.as_ref().ok()
    }

    /// Returns whether the group has this instance, and is not deleting it.
    pub fn runs(&self, group: &Name, id: &InstanceId) -> bool {
        self.indexes.get(group).is_some_and(|index| index.running.contains(id))
    }

    /// Returns whether what is known of the group comes from a listing that began at `moment` or later.
    pub fn was_read_since(&self, group: &Name, moment: Moment) -> bool {
        let is_newer = |writer: &GroupWriter| writer.target_source == TargetSource::Listing && writer.read_at >= moment;
        self.writers.get(group).is_none_or(is_newer)
    }

    pub fn is_readable(&self, group: &Name) -> bool {
        self.writers.get(group).is_some_and(|writer| writer.unreadable.is_none())
    }

    /// Returns whether some group has been written to since it was last listed.
    pub fn is_unsettled(&self) -> bool {
        self.writers.values().any(|writer| writer.target_source != TargetSource::Listing)
    }

    /// Returns whether the group is this autoscaler's to manage, so that the marks on its nodes are too.
    pub fn is_ours(&self, group: &Name) -> bool {
        self.indexes.get(group).is_some_and(|index| index.is_ours)
    }

    /// Returns whether there is evidence that the group's machines are meant for this cluster: one of them has joined
    /// it, or all of them were asked for from here. Another cluster's machines have no Node here either. An open
    /// group's carry this cluster's name.
    pub(crate) fn is_for_this_cluster(&self, group: &Group) -> bool {
        let own = || self.own_targets.get(&group.name).copied().unwrap_or(0);
        group.has_joined
            || self.group(&group.name).is_some_and(|listed| listed.open.is_some() || listed.target <= own())
    }

    pub(crate) fn outage_of(&self, group: &Name, now: Moment, out: &mut dyn Effects) -> Outage<'_> {
        let Some(writer) = self.writers.get(group) else { return Outage::default() };
        let growth = writer.open.as_ref().filter(|open| !open.claims.is_empty());
        let growth = growth.filter(|_| out.has_come_or_refresh(writer.busy_since + BENEFIT_OF_DOUBT, now));
        let obstacle = writer.obstacle(now).filter(|(since, _)| out.has_come_or_refresh(*since + PATIENCE, now));
        let is_unread = now.since(writer.read_at) > LONGEST_UNREAD;
        Outage {
            refusal: obstacle.map(|(_, obstacle)| Refusal::Unusable(obstacle.to_string())),
            hold: is_unread.then(|| KeepReason::Unsure("its group cannot be read from the cloud".into())),
            unconfirmed: growth.map_or(&[], |open| &open.claims),
        }
    }
}

/// Returns how long to wait after so many `failures` in a row. Only the cloud's own `Retry-After` may exceed `longest`.
fn retry_delay(kind: CloudErrorKind, failures: u32, longest: Duration) -> Duration {
    match kind {
        CloudErrorKind::Throttled(Some(wait)) => wait.clamp(SHORTEST_RETRY_DELAY, LONGEST_RETRY_AFTER),
        _ => doubled(SHORTEST_RETRY_DELAY, failures, longest),
    }
}
