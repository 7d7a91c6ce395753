//! When to list the cloud.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{CloudError, Cluster};

use super::retry_delay;
use crate::Effects;

const IDLE_INTERVAL: Duration = Duration::from_mins(1);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(30);
/// A listing that takes longer no longer holds back the next.
const SLOW: Duration = Duration::from_secs(15);
const MOST_AT_ONCE: usize = 3;

/// Listings are numbered as they begin, which tells their order even within one millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListingId(u64);

#[derive(Default)]
pub(super) struct Polling {
    /// The listing that began last.
    pub latest: ListingId,
    in_flight: BTreeMap<ListingId, Moment>,
    last_asked: Option<Moment>,
    newest_answer: Option<ListingId>,
    wanted: Option<Moment>,
    failures: u32,
    /// Why the last listing failed, and when to try again.
    failure: Option<(CloudError, Moment)>,
}

impl Polling {
    pub fn failure(&self) -> Option<&CloudError> {
        self.failure.as_ref().map(|(error, _)| error)
    }

    pub fn want_now(&mut self, now: Moment) {
        self.wanted = Some(now);
    }

    pub fn want_soon(&mut self, now: Moment) {
        self.wanted.get_or_insert(now + SHORTEST_INTERVAL);
    }

    pub fn poll(&mut self, interval: Option<Duration>, cluster: &Cluster, now: Moment, out: &mut dyn Effects) {
        let interval = interval.unwrap_or(IDLE_INTERVAL).clamp(SHORTEST_INTERVAL, IDLE_INTERVAL);
        let regular = self.last_asked.map_or(now, |asked| asked + interval);
        let wanted = self.wanted.map_or(regular, |wanted| wanted.min(regular));
        let due = self.failure.as_ref().map_or(wanted, |(_, retry)| *retry);
        let unblocked = self.in_flight.values().max().map_or(now, |began| *began + SLOW);
        if self.in_flight.len() < MOST_AT_ONCE && out.has_come(due.max(unblocked), now) {
            self.latest.0 += 1;
            out.list_cloud(self.latest, cluster.open_groups());
            self.in_flight.insert(self.latest, now);
            (self.last_asked, self.wanted) = (Some(now), None);
        }
    }

    /// Returns the time at which the listing began, unless a later one has overtaken it.
    pub fn on_answer(&mut self, listing: ListingId, error: Option<&CloudError>, now: Moment) -> Option<Moment> {
        let began = self.in_flight.remove(&listing).filter(|_| self.newest_answer < Some(listing))?;
        self.failures = if error.is_some() { self.failures.saturating_add(1) } else { 0 };
        self.failure =
            error.map(|error| (error.clone(), now + retry_delay(error.kind, self.failures, LONGEST_RETRY_DELAY)));
        self.newest_answer = if error.is_none() { Some(listing) } else { self.newest_answer };
        Some(began)
    }
}
