//! Nodes that outlive their instances, and nodes that someone else has begun to take away and that do not go.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{InstanceId, InstanceState, Kind, Listing, Name, NodeState, Stage, Warning, format_duration};
use rustc_hash::FxHashMap;

use super::Membership;
use super::state::{notice_of, state_if_it_stays};
use crate::{Effects, Inputs, SavedInventory, bounded};

/// A Node that lasts longer than this without an instance was only detached from its group.
const LINGERING: Duration = Duration::from_mins(5);
/// The clouds give two minutes' notice at most, and a handler's drain seldom takes ten.
const LONGEST_DEPARTURE: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(crate) struct Departures {
    /// For each instance, when it was found missing from its group.
    pub vanished: FxHashMap<InstanceId, Moment>,
    /// For each node, since when it has been on its way out.
    leaving: BTreeMap<Name, Moment>,
    /// For each of those that has a notice of interruption, when that is expected to run out.
    pub notice_ends: BTreeMap<Name, Moment>,
}

impl Departures {
    /// Finds the nodes whose instances have lately left the listing.
    pub fn find_vanished(
        &mut self,
        seen: &mut Membership,
        listing: Option<&Listing>,
        now: Moment,
        out: &mut dyn Effects,
    ) {
        let mut earlier = std::mem::take(&mut self.vanished);
        let is_complete = || listing.is_some_and(|listing| listing.values().all(Result::is_ok));
        for own in seen.nodes.iter_mut().filter(|own| own.instance.is_none()) {
            let Some(id) = &own.node.instance else { continue };
            // An earlier process may have deleted the instance of a node that it was draining.
            let is_inherited = matches!(own.intent.stage, Stage::Draining(_)) && !own.intent.has_marked;
            let was_deleted = own.group.is_none() && is_inherited && is_complete();
            if let Some(since) = earlier.remove(id).or(was_deleted.then_some(now)) {
                self.vanished.insert(id.clone(), since);
                own.has_vanished = !out.has_come_or_refresh(since + LINGERING, now);
            }
        }
        // The watch may be behind, and bring the others' Nodes yet.
        earlier.retain(|id, since| now.since(*since) < LINGERING && !seen.instances.contains_key(id));
        self.vanished.extend(earlier);
    }

    /// Stops holding room for the pods of nodes that are overdue, and lets those nodes be removed like any other.
    pub fn give_up_on_overdue(
        &mut self,
        seen: &mut Membership,
        inputs: Inputs,
        warnings: &mut Vec<Warning>,
        out: &mut dyn Effects,
    ) {
        let (now, mut earlier) = (inputs.now.at, std::mem::take(&mut self.leaving));
        self.notice_ends.clear();
        for own in &mut seen.nodes {
            let is_deleted_by_others = own.state == NodeState::Gone
                && own.instance.is_some_and(|instance| instance.state == InstanceState::Deleting)
                && !matches!(own.intent.stage, Stage::Draining(_));
            if own.state != NodeState::Leaving && !is_deleted_by_others {
                continue;
            }
            let since = earlier.remove(&own.node.name).unwrap_or(now);
            self.leaving.insert(own.node.name.clone(), since);
            if !out.has_come_or_refresh(since + LONGEST_DEPARTURE, now) {
                let notice = notice_of(own, &inputs.settings.health).filter(|_| own.state == NodeState::Leaving);
                self.notice_ends.extend(notice.map(|notice| (own.node.name.clone(), since + notice)));
                continue;
            }
            if is_deleted_by_others {
                // The cloud no longer counts its machine, so there is nothing left to delete.
                (own.state, own.group) = (NodeState::Unready, None);
            } else {
                own.state = state_if_it_stays(own, &inputs.settings.health);
            }
            let message = format!(
                "it has been on its way out for over {} and is still here, so room is no longer held for its pods",
                format_duration(LONGEST_DEPARTURE)
            );
            warnings.push(Warning::new(Kind::Node, &own.node.name, message));
        }
    }

    pub fn save(&self, saved: &mut SavedInventory, now: Now) {
        saved.leaving = bounded(self.leaving.iter().map(|(node, since)| (node.clone(), now.time_of(*since))));
    }

    pub fn restore(&mut self, saved: &SavedInventory, now: Now) {
        self.leaving = saved.leaving.iter().map(|(node, since)| (node.clone(), now.past_moment_of(*since))).collect();
    }
}
