//! The end of a drain: the deletion of its instance, and the doubt about one that has failed.

use plimsoll_inventory::Cloud;
use plimsoll_model::clock::Moment;
use plimsoll_model::{CloudError, CloudErrorKind};

use super::{Drain, End, LATE_EFFECT, Phase, PutBackReason};

/// A pool that runs one operation at a time can be busy for many minutes.
const DELETION_TRIES: u32 = 10;

impl Drain {
    pub fn begin_deletion(&mut self) {
        (self.phase, self.deletions) = (Phase::Deleting, self.deletions + 1);
    }

    pub fn on_deleted(&mut self, result: &Result<(), CloudError>, now: Moment) {
        if !matches!(self.phase, Phase::Deleting) {
            return;
        }
        let Err(error) = result else {
            self.phase = Phase::Over(End::Removed);
            return;
        };
        // Even a plain refusal may have come after some of the call's instances were deleted.
        let until = if error.kind == CloudErrorKind::Uncertain { now + LATE_EFFECT } else { now };
        let is_passing = matches!(error.kind, CloudErrorKind::Conflict | CloudErrorKind::Throttled(_));
        let failure = End::PutBack(PutBackReason::NotDeleted(error.clone()));
        self.phase =
            Phase::InDoubt { until, otherwise: (!is_passing || self.deletions >= DELETION_TRIES).then_some(failure) };
    }

    /// Returns whether the doubt remains.
    pub fn resolve_doubt(&mut self, cloud: &Cloud, now: Moment) -> bool {
        let Phase::InDoubt { until, otherwise } = &self.phase else { return false };
        if cloud.group(&self.group).is_some() && !cloud.runs(&self.group, &self.instance) {
            self.phase = Phase::Over(End::Removed);
        } else if !cloud.was_read_since(&self.group, *until) {
            return true;
        } else if let Some(end) = otherwise {
            self.phase = Phase::Over(end.clone());
        } else {
            self.wait(Some(now), now);
        }
        false
    }
}
