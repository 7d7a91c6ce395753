//! The inventory's part of the memory record.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{InterruptionRate, Name, Price, Time};
use serde::{Deserialize, Serialize};

use crate::backoffs::SavedBackoff;
use crate::claims::SavedClaims;
use crate::cloud::SavedOrders;
use crate::{Inventory, Learned};

/// The most entries in any map of the record but those of what was learned and of the claims.
pub const MOST_ENTRIES: usize = 250;

/// Returns as many of the entries as a record holds.
pub fn bounded<K: Ord, V>(entries: impl Iterator<Item = (K, V)>) -> BTreeMap<K, V> {
    entries.take(MOST_ENTRIES).collect()
}

/// Its two large parts are shared with the tracker, so it is cheap to make and to compare while they do not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedInventory {
    /// The key names the offerings that are held.
    pub(crate) backoffs: BTreeMap<Name, SavedBackoff>,
    /// For each spot offering, what the interruptions that were seen add to its rate, and since when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) interruptions: BTreeMap<Name, (InterruptionRate, Time)>,
    /// For each node, since when someone else has been taking it away.
    pub(crate) leaving: BTreeMap<Name, Time>,
    /// For each spot offering, when one of its nodes was last at risk.
    pub(crate) risky: BTreeMap<Name, Time>,
    /// For each node that has outlived its group, that group and the node's price.
    pub(crate) orphans: BTreeMap<Name, (Name, Price)>,
    /// For each group, how much of its target was asked for by this autoscaler alone.
    pub(crate) own_targets: BTreeMap<Name, u32>,
    /// For each offering, when its oldest claim that has no instance was requested.
    pub(crate) launches: BTreeMap<Name, Time>,
    /// The open groups' latest orders, which a listing may not show yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) orders: SavedOrders,
    /// For each instance, since when it has had no Node.
    pub(crate) unregistered: BTreeMap<String, Time>,
    pub(crate) boot_seconds: BTreeMap<Name, u32>,
    pub(crate) learned: Learned,
    pub(crate) claims: Arc<SavedClaims>,
}

impl SavedInventory {
    /// Returns about how many bytes the claims take.
    pub fn size_of_claims(&self) -> usize {
        self.claims.size()
    }

    /// Makes room in a record that is too large. Returns false if nothing that was learned is left.
    pub fn forget_some_learned(&mut self, inventory: &Inventory) -> bool {
        self.learned.forget_half(inventory)
    }

    /// Makes room in a record that is too large. Returns false if no claim is left.
    pub fn forget_some_claims(&mut self) -> bool {
        Arc::make_mut(&mut self.claims).forget_largest_group()
    }
}

/// What a process knows of the one whose record it has read.
#[derive(Clone, Copy)]
pub struct Restart {
    /// When the record was written.
    pub observed_at: Time,
    /// Little time has passed since then.
    pub is_recent: bool,
    /// When nodes were last bought for pods.
    pub launched_at: Option<Time>,
}

impl Restart {
    /// Returns when a wait that began at `time` began, counting only until the record was written. What came after
    /// may have been a step of the clock.
    pub(crate) fn resume(&self, time: Time, now: Now) -> Moment {
        now.at - self.observed_at.since(time)
    }
}
