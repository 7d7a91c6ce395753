//! Takes in the cloud's listings.

use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{CloudError, CloudGroup, Cluster, Listing, Name, OpenListing};
use rustc_hash::FxHashSet;

use super::writer::GroupWriter;
use super::{Cloud, ListedIndex, ListingId, WriteResult};
use crate::Effects;

type Entry = Result<CloudGroup, CloudError>;

impl Cloud {
    pub fn list_soon(&mut self, now: Moment) {
        self.polling.want_soon(now);
    }

    /// Lists when it is time to: every `interval`, or sooner if that was asked for.
    pub fn poll(&mut self, interval: Option<Duration>, cluster: &Cluster, now: Moment, out: &mut dyn Effects) {
        self.age_orders(now, out);
        self.polling.poll(interval, cluster, now, out);
    }

    /// Returns the results of growth that was in doubt.
    pub fn on_listing(
        &mut self,
        id: ListingId,
        result: Result<Listing, CloudError>,
        now: Moment,
        out: &mut dyn Effects,
    ) -> Vec<WriteResult> {
        let Some(began) = self.polling.on_answer(id, result.as_ref().err(), now) else { return Vec::new() };
        let fresh = match result {
            Ok(fresh) => fresh,
            Err(error) => {
                self.writers.values_mut().for_each(|writer| writer.note_unreadable(&error, now));
                out.note_change();
                return Vec::new();
            }
        };
        self.news.has_new_definitions |= self.listing.is_none();
        let mut known = self.listing.take().unwrap_or_default();
        let count = known.len();
        known.retain(|name, _| {
            fresh.contains_key(name) || self.writers.get(name).is_some_and(GroupWriter::is_in_flight)
        });
        let mut has_changed = known.len() < count;
        if has_changed {
            self.news.has_new_definitions = true;
            self.writers.retain(|name, _| known.contains_key(name));
            self.indexes.retain(|name, _| known.contains_key(name));
        }
        let mut results = Vec::new();
        for (name, entry) in fresh {
            let (writer, before) = (self.writers.entry(name.clone()).or_default(), known.get(&name));
            if writer.is_in_flight() || writer.shown_after.is_some_and(|too_early| id <= too_early) {
                continue;
            }
            match &entry {
                Ok(group) => {
                    has_changed |= writer.note_read(began);
                    self.own_targets.entry(name.clone()).and_modify(|own| *own = group.target.min(*own));
                    group.open.iter().for_each(|open| self.orders.note_listing(&name, open, now));
                    results.extend(writer.settle_doubt(&name, group.target, now));
                }
                Err(error) => {
                    writer.note_unreadable(error, now);
                    out.note_change();
                    if before.is_some_and(Result::is_ok) {
                        continue;
                    }
                }
            }
            if before != Some(&entry) {
                has_changed = true;
                self.note_difference(&name, before, &entry, now);
                known.insert(name, entry);
            }
        }
        results.iter().for_each(|result| self.note_result(result));
        self.own_targets.retain(|name, own| *own > 0 && known.contains_key(name));
        self.listing = Some(known);
        if std::mem::take(&mut self.is_awaited) {
            out.refresh_by(now);
        } else if has_changed {
            out.note_urgent(now);
        }
        results
    }

    fn note_difference(&mut self, name: &Name, before: Option<&Entry>, after: &Entry, now: Moment) {
        let before = before.and_then(|entry| entry.as_ref().ok());
        self.news.has_new_definitions |=
            before.map(definition_of).is_none_or(|it| Ok(it) != after.as_ref().map(definition_of));
        let Ok(after) = after else { return };
        let present: FxHashSet<_> = after.instances.iter().map(|instance| &instance.id).collect();
        let earlier = before.into_iter().flat_map(|group| &group.instances).map(|instance| &instance.id);
        self.news.vanished.extend(earlier.filter(|id| !present.contains(id)).map(|id| (id.clone(), now)));
        self.indexes.insert(name.clone(), ListedIndex::of(after));
    }
}

/// Returns the group without what changes as it scales.
fn definition_of(group: &CloudGroup) -> CloudGroup {
    let (instances, protected, outdated, at_risk) = Default::default();
    let open = group.open.as_ref().map(|own| OpenListing {
        types: own.types.clone(),
        arch: own.arch.clone(),
        ..OpenListing::default()
    });
    CloudGroup { target: 0, instances, launch_failure: None, protected, outdated, at_risk, open, ..group.clone() }
}
