//! What the record holds. Every later release must read it, so no key is ever renamed.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_inventory::{Inventory, MOST_ENTRIES, Restart, SavedInventory};
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Name, Time};
use serde::{Deserialize, Serialize};

use crate::nodes::{EnqueueWaits, GangLaunches, Rollout};

const VERSION: u32 = 1;
/// A ConfigMap holds 1 MiB, and the status takes some of it.
const LARGEST_RECORD: usize = 600_000;
const LARGEST_WITHOUT_CLAIMS: usize = 400_000;
/// A node may have been needed during a longer gap in observation.
pub const LONGEST_GAP: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    version: u32,
    observed_at: Time,
    /// Since when the cluster has been watched without a long gap or a step of the clock.
    observed_since: Time,
    /// Nodes whose marks could not be corrected, so that their timers count for nothing.
    pub stale_marks: Vec<Name>,
    /// Nodes that carry marks of this autoscaler's, those being drained first.
    pub marked: Vec<Name>,
    pub futile: BTreeMap<String, SavedStrikes>,
    pub refused: BTreeMap<String, SavedRefusal>,
    pub cooldowns: BTreeMap<Name, SavedCooldowns>,
    /// For each node, when its removal was given up.
    pub spared: BTreeMap<Name, Time>,
    /// The key is the digest of a node's name, or of its mix of pods.
    pub failed_moves: BTreeMap<u64, SavedFailedMove>,
    /// The first release kept the same under another hash. These are read once, and carried over.
    #[serde(rename = "regrets", skip_serializing)]
    pub first_release_failed_moves: BTreeMap<u64, SavedFailedMove>,
    /// For each group that is replacing its drifted nodes, how that stands.
    pub rollouts: BTreeMap<Name, Rollout>,
    #[serde(skip_serializing_if = "GangLaunches::is_empty")]
    pub gangs: GangLaunches,
    #[serde(skip_serializing_if = "EnqueueWaits::is_empty")]
    pub enqueue_waits: EnqueueWaits,
    /// When nodes were last bought for pods.
    pub launched_at: Option<Time>,
    #[serde(flatten)]
    pub inventory: SavedInventory,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedStrikes {
    pub strikes: u32,
    pub last: Time,
    pub newest_pod: Option<Time>,
    pub failed_in: Option<Name>,
    #[serde(rename = "circumstances")]
    pub config_hash: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedRefusal {
    pub last: Time,
    pub newest_node: Time,
    #[serde(rename = "circumstances")]
    pub config_hash: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedFailedMove {
    pub count: u32,
    pub at: Time,
    #[serde(rename = "circumstances")]
    pub config_hash: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedCooldowns {
    pub add: Option<Time>,
    pub delete: Option<Time>,
    pub failure: Option<Time>,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("the memory record cannot be read, and is begun afresh: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("the memory record has the unknown version {0}, and is begun afresh")]
    UnknownVersion(u32),
}

impl Record {
    pub fn new(observed_since: Time, inventory: SavedInventory) -> Self {
        Self { observed_since, inventory, ..Self::default() }
    }

    pub fn parse(text: &str) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_str(text)? {
            Versioned { version: VERSION } => Ok(serde_json::from_str(text)?),
            Versioned { version } => Err(RecordError::UnknownVersion(version)),
        }
    }

    /// Returns the text to store, leaving out what does not fit.
    pub(super) fn into_text(mut self, inventory: &Inventory, now: Time) -> String {
        (self.version, self.observed_at) = (VERSION, now);
        self.marked.truncate(MOST_ENTRIES);
        // A broken timer that is left out would be trusted, so none is.
        if self.stale_marks.len() > MOST_ENTRIES {
            (self.stale_marks, self.observed_since) = (Vec::new(), now);
        }
        loop {
            let text = serde_json::to_string(&self).unwrap_or_default();
            let rest = text.len().saturating_sub(self.inventory.size_of_claims());
            let has_shrunk = (rest > LARGEST_WITHOUT_CLAIMS && self.inventory.forget_some_learned(inventory))
                || (text.len() > LARGEST_RECORD && self.inventory.forget_some_claims());
            if !has_shrunk {
                return text;
            }
        }
    }

    fn is_recent(&self, now: Now) -> bool {
        self.version == VERSION && now.wall.since(self.observed_at).max(self.observed_at.since(now.wall)) <= LONGEST_GAP
    }

    pub fn restart(&self, now: Now) -> Restart {
        Restart { observed_at: self.observed_at, is_recent: self.is_recent(now), launched_at: self.launched_at }
    }

    /// Returns when the cluster was last in view, and since when it had been, unless that is too long ago to matter.
    pub fn observation(&self, now: Now) -> Option<(Moment, Time)> {
        self.is_recent(now).then(|| (now.past_moment_of(self.observed_at), self.observed_since))
    }

    pub fn observed_span(&self, now: Now) -> ObservedSpan {
        let span = self.is_recent(now).then_some((self.observed_since, self.observed_at));
        ObservedSpan { span, stale_marks: self.stale_marks.clone() }
    }
}

/// The time for which an earlier process watched the cluster, and so saw the marks that it left hold.
#[derive(Default)]
pub struct ObservedSpan {
    span: Option<(Time, Time)>,
    stale_marks: Vec<Name>,
}

impl ObservedSpan {
    /// Returns `None` if the mark counts for nothing.
    pub fn age_of(&self, node: &Name, marked: Time) -> Option<Duration> {
        let (from, to) = self.span.filter(|_| !self.stale_marks.contains(node))?;
        (marked <= to + LONGEST_GAP).then(|| to.since(marked.max(from)))
    }
}
