//! `--dry-run` for nodes: plans beside a live autoscaler, and reports where the two differ.

mod comparison;
mod preview;

use std::time::Duration;

use comparison::Comparison;
pub use comparison::DryRunStatus;
use plimsoll_inventory::Effects;
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Cluster, Listing, Pod, Settings};
use preview::Preview;

use crate::groups::GroupReader;
use crate::outbox::Outbox;

/// The cloud is listed at least this often, and whenever the live autoscaler may have bought something.
const LISTING_INTERVAL: Duration = Duration::from_mins(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct DryRun {
    comparison: Comparison,
    /// The listing of the last comparison, and when it came.
    compared: Option<(Listing, Moment)>,
    next_look: Moment,
    /// This look has asked for a listing.
    has_asked: bool,
}

impl DryRun {
    pub fn status(&self) -> Option<DryRunStatus> {
        self.comparison.status
    }

    pub fn advance(
        &mut self,
        cluster: &Cluster,
        settings: &Settings,
        predicted: &[Pod],
        now: Now,
        groups: &mut GroupReader,
        out: &mut Outbox,
    ) {
        if !out.has_come(self.next_look, now.at) || groups.is_reading() {
            return;
        }
        let listed = groups.listing().map(|(_, at)| *at);
        let is_new = listed != self.compared.as_ref().map(|(_, at)| *at);
        let is_recent = listed.is_some_and(|at| now.since(at) < LISTING_INTERVAL);
        let mut preview = None;
        if is_new || (is_recent && !self.has_asked) {
            let before = is_new.then(|| std::mem::replace(&mut self.compared, groups.listing().cloned())).flatten();
            let listings = before.as_ref().zip(self.compared.as_ref()).map(|((before, _), (after, _))| (before, after));
            let inventory = groups.inventory(cluster, settings, now.wall);
            preview = inventory.map(|it| Preview::new(cluster, &it, settings, predicted, listings, now.wall));
        }
        match preview.filter(|preview| is_new || !self.comparison.needs_listing(preview)) {
            Some(preview) => self.comparison.take(preview, out),
            None if !self.has_asked => {
                self.has_asked = true;
                return groups.read(now.at, out);
            }
            // The listing failed, and the next look asks again.
            None => {}
        }
        (self.has_asked, self.next_look) = (false, now.at + settings.general.scan_interval.max(SHORTEST_INTERVAL));
        out.wake_at(self.next_look);
    }
}
