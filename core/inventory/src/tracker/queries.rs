//! What the tracker knows, as of its last refresh.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{CloudError, InstanceId, Name, Time};

use super::Tracker;
use crate::{BootResult, Group, Inventory, Learned};

impl Tracker {
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn into_inventory(self) -> Inventory {
        self.inventory
    }

    pub fn learned(&self) -> &Learned {
        &self.catalog.learned
    }

    /// Returns a number that changes whenever a group's settings, price or template may have.
    pub fn groups_revision(&self) -> u64 {
        self.catalog.revision
    }

    /// Returns the groups that have nodes on their way.
    pub fn growing(&self) -> &BTreeSet<Name> {
        &self.growing
    }

    /// Returns whether the cloud has yet to show how some launch ends.
    pub fn is_launching(&self) -> bool {
        self.claims.is_waiting || !self.growing.is_empty()
    }

    /// Returns whether the refresh found that a launch had failed.
    pub fn has_failed_launch(&self) -> bool {
        self.has_failed_launch
    }

    /// Returns whether a launch of the offering has failed within the back-offs' reset time.
    pub fn has_failed_lately(&self, group: &Name, offering: &Name) -> bool {
        self.backoffs.in_group(group).any(|(pattern, _)| pattern == offering)
    }

    /// Returns how the start of each new node ended, by the node's name.
    pub fn boot_results(&self) -> &BTreeMap<Name, BootResult> {
        &self.boots.results
    }

    /// Returns when each node that has a notice of interruption is expected to end.
    pub fn interruptions(&self) -> &BTreeMap<Name, Moment> {
        &self.departures.notice_ends
    }

    /// Returns whether the node is starting, or has lately started.
    pub fn is_new(&self, node: &Name) -> bool {
        self.boots.is_new(node)
    }

    /// Returns how long the group's nodes take from the request to being ready.
    pub fn boot_time(&self, group: &Name) -> Option<Duration> {
        self.boots.times.get(group).copied()
    }

    /// Returns until when the group has no offering left that is not backed off, and why.
    pub fn backoff_of(&self, group: &Group, now: Now) -> Option<(Time, CloudError)> {
        if !group.has_no_offering_left() {
            return None;
        }
        let in_force = self.backoffs.in_group(&group.name).filter_map(|(own, _)| self.backoffs.in_force(own, now));
        in_force.min_by_key(|(until, _)| *until)
    }

    /// Returns whether [`Self::clean_up`] has asked for the instance's deletion.
    pub fn is_deleting_unregistered(&self, instance: &InstanceId) -> bool {
        self.claims.is_deleting(instance)
    }
}
