//! The calls of one sync that are still to be answered.

use std::collections::BTreeMap;

use plimsoll_model::autoscaling::Id;
use plimsoll_pod_scaler::{CostChange, Update};

use crate::outbox::{Caller, Outbox};
use crate::{ApiError, Call, PodNotice, Ticket};

/// What a call was made for.
pub enum Awaited {
    /// The outcome itself says what was read.
    Reading,
    History(Id),
    /// It holds a position among the verdicts of the current sync.
    Scale(usize),
    Cost(CostChange),
    Pod(Id, Update),
    Update(Id, Update),
    Status(Id),
    Checkpoint,
    Forecasts,
}

#[derive(Default)]
pub struct Calls {
    unanswered: BTreeMap<Ticket, Awaited>,
    /// The first failure in this sync that no autoscaler's conditions show.
    failure: Option<ApiError>,
    last_sync_failed: bool,
}

impl Calls {
    pub fn make(&mut self, awaited: Awaited, call: impl Into<Call>, out: &mut Outbox) {
        self.unanswered.insert(out.call(Caller::Pods, call.into()), awaited);
    }

    pub fn take_answered(&mut self, ticket: Ticket) -> Option<Awaited> {
        self.unanswered.remove(&ticket)
    }

    pub fn are_answered(&self) -> bool {
        self.unanswered.is_empty()
    }

    pub fn note_failure(&mut self, error: ApiError) {
        self.failure.get_or_insert(error);
    }

    /// Only the first of a run of syncs that fail is reported.
    pub fn report_failure(&mut self, out: &mut Outbox) {
        let was_reported = std::mem::replace(&mut self.last_sync_failed, self.failure.is_some());
        if let Some(error) = self.failure.take().filter(|_| !was_reported) {
            out.notify(PodNotice::WriteFailed(error).into());
        }
    }
}
