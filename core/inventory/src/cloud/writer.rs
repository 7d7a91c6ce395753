//! The writes to one group, which go one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{AddReason, CloudError, CloudErrorKind, CloudWrite, Name, NodeClaim, ObjectKey};

use super::{ListingId, retry_delay};
use crate::Effects;

const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(20);

/// What new nodes are for.
pub struct LaunchCause {
    pub reason: AddReason,
    pub pods: Vec<ObjectKey>,
    /// The autoscalers, by kind and key, whose predicted pods the nodes are for.
    pub autoscalers: BTreeSet<(Name, ObjectKey)>,
    /// By offering, the [`plimsoll_model::Order::minimum`] of those that have one.
    pub minimums: BTreeMap<Name, u32>,
}

impl LaunchCause {
    pub fn new(reason: AddReason) -> Self {
        Self { reason, pods: Vec::new(), autoscalers: BTreeSet::new(), minimums: BTreeMap::new() }
    }
}

/// How a write ended.
pub struct WriteResult {
    pub group: Name,
    pub write: CloudWrite,
    /// The group's target before the write.
    pub from: u32,
    /// Only growth has a cause and claims.
    pub cause: Option<LaunchCause>,
    pub claims: Vec<NodeClaim>,
    pub result: Result<(), CloudError>,
    /// How many writes to the group have now failed in a row.
    pub(crate) failures: u32,
}

pub(super) struct OpenWrite {
    pub write: CloudWrite,
    pub from: u32,
    pub cause: Option<LaunchCause>,
    pub claims: Vec<NodeClaim>,
    /// The call has returned with this error, and may have taken effect.
    pub doubt: Option<CloudError>,
}

impl OpenWrite {
    pub fn without_claims(write: CloudWrite, from: u32) -> Self {
        Self { write, from, cause: None, claims: Vec::new(), doubt: None }
    }

    /// Returns whether it sends an earlier process's orders again.
    pub fn is_repeat(&self) -> bool {
        matches!(self.write, CloudWrite::Launch { .. }) && self.cause.is_none()
    }
}

/// Where the group's target, as it is known here, comes from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum TargetSource {
    #[default]
    Listing,
    /// A write has succeeded since the last listing.
    OwnWrite,
    /// A write has failed since the last listing.
    Unknown,
}

/// Why a group cannot be written to.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unwritable<'a> {
    #[error("{0}")]
    Unreadable(&'a CloudError),
    #[error("the cloud has not said how the last change to it ended")]
    Unanswered,
    #[error("the cloud is throttling calls for it")]
    Throttled,
}

#[derive(Default)]
pub(super) struct GroupWriter {
    pub open: Option<OpenWrite>,
    pub busy_since: Moment,
    pub target_source: TargetSource,
    /// Only later listings than this one show the last write.
    pub shown_after: Option<ListingId>,
    /// When the listing that the group was last taken from began.
    pub read_at: Moment,
    pub unreadable: Option<(Moment, CloudError)>,
    /// The earliest time for another write, which a failure puts off.
    pub next_write: Moment,
    failures: u32,
}

impl GroupWriter {
    pub fn is_in_flight(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.doubt.is_none())
    }

    /// Returns whether no write is open, and the last listing has read the group and shows every earlier write.
    pub fn is_up_to_date(&self) -> bool {
        self.open.is_none() && self.target_source == TargetSource::Listing && self.unreadable.is_none()
    }

    pub fn send(&self, group: &Name, out: &mut dyn Effects) {
        self.open.iter().for_each(|open| out.write_cloud(group, &open.write));
    }

    /// Returns whether the group was in trouble until now.
    pub fn note_read(&mut self, began: Moment) -> bool {
        let was_unknown = self.target_source == TargetSource::Unknown;
        (self.target_source, self.read_at) = (TargetSource::Listing, began);
        self.unreadable.take().is_some() || was_unknown
    }

    pub fn note_unreadable(&mut self, error: &CloudError, now: Moment) {
        let since = self.unreadable.take().map_or(now, |(since, _)| since);
        self.unreadable = Some((since, error.clone()));
    }

    pub fn close(&mut self, group: &Name, result: Result<(), CloudError>, now: Moment) -> Option<WriteResult> {
        let OpenWrite { write, from, cause, claims, .. } = self.open.take()?;
        self.failures = if result.is_ok() { 0 } else { self.failures.saturating_add(1) };
        let delay = match result.as_ref().map_err(|error| error.kind) {
            Err(CloudErrorKind::Conflict) if self.failures == 1 => Duration::ZERO,
            Err(kind) => retry_delay(kind, self.failures, LONGEST_RETRY_DELAY),
            Ok(()) => Duration::ZERO,
        };
        self.next_write = now + delay;
        Some(WriteResult { group: group.clone(), write, from, cause, claims, result, failures: self.failures })
    }

    /// Closes growth that was in doubt, now that a listing shows this target.
    pub fn settle_doubt(&mut self, group: &Name, target: u32, now: Moment) -> Option<WriteResult> {
        let open = self.open.as_mut()?;
        let error = open.doubt.take()?;
        let took_effect = target > open.from;
        self.close(group, if took_effect { Ok(()) } else { Err(error) }, now)
    }

    /// Returns why the group cannot be written to, and since when.
    pub fn obstacle(&self, now: Moment) -> Option<(Moment, Unwritable<'_>)> {
        if let Some((since, error)) = &self.unreadable {
            Some((*since, Unwritable::Unreadable(error)))
        } else if self.open.is_some() || self.target_source == TargetSource::Unknown {
            Some((self.busy_since, Unwritable::Unanswered))
        } else {
            (now < self.next_write).then_some((self.busy_since, Unwritable::Throttled))
        }
    }
}
