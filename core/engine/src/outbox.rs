//! What a step leaves behind: actions for the shell, times to come back at, and the account of evictions.

use std::collections::BTreeMap;

use plimsoll_inventory::{Effects, ListingId};
use plimsoll_model::clock::Moment;
use plimsoll_model::{CloudError, CloudWrite, Kind, Name, ObjectKey, OpenGroups, Time};

use crate::disruptions::Disruptions;
use crate::plan_timer::PlanTimer;
use crate::{Action, Call, Notice, Ticket};

/// Who waits for a call's outcome.
pub enum Caller {
    Listing(ListingId),
    CloudWrite(Name),
    Marks(Name),
    Nomination(ObjectKey),
    DeletionCost(ObjectKey),
    Drain(Name),
    Interruption(Name),
    Eviction { node: Name, pod: ObjectKey },
    Surge { deployment: ObjectKey, raises: bool, from: u32, to: u32 },
    CapacityStatus((Kind, ObjectKey), String),
    Memory,
    Groups,
    Pods,
}

#[derive(Default)]
pub struct Outbox {
    pub plan_timer: PlanTimer,
    pub disruptions: Disruptions,
    actions: Vec<Action>,
    callers: BTreeMap<Ticket, Caller>,
    issued: u64,
    wake: Option<Moment>,
}

impl Outbox {
    pub fn call(&mut self, caller: Caller, call: Call) -> Ticket {
        self.issued += 1;
        let ticket = Ticket(self.issued);
        self.callers.insert(ticket, caller);
        self.actions.push(Action::Call(ticket, call));
        ticket
    }

    pub fn take_caller(&mut self, ticket: Ticket) -> Option<Caller> {
        self.callers.remove(&ticket)
    }

    pub fn notify(&mut self, notice: Notice) {
        self.actions.push(Action::Notify(notice));
    }

    /// Returns whether `moment` has come. If not, the engine steps again when it does.
    pub fn has_come(&mut self, moment: Moment, now: Moment) -> bool {
        if now < moment {
            self.wake_at(moment);
        }
        now >= moment
    }

    /// Returns whether `moment` has come. If not, the engine plans again when it does.
    pub fn has_come_or_plan(&mut self, moment: Moment, now: Moment) -> bool {
        if now < moment {
            self.plan_timer.plan_by(moment);
        }
        now >= moment
    }

    pub fn finish_step(&mut self) -> (Vec<Action>, Option<Moment>) {
        (std::mem::take(&mut self.actions), self.wake.take())
    }
}

impl Effects for Outbox {
    fn list_cloud(&mut self, listing: ListingId, open: OpenGroups) {
        self.call(Caller::Listing(listing), Call::ListCloud(open));
    }

    fn write_cloud(&mut self, group: &Name, write: &CloudWrite) {
        self.call(Caller::CloudWrite(group.clone()), Call::WriteCloud { group: group.clone(), write: write.clone() });
    }

    fn report_backoff(&mut self, group: &Name, until: Time, error: Option<&CloudError>) {
        let group = group.clone();
        self.notify(match error.cloned() {
            Some(error) => Notice::ScaleUpFailed { group, error, until },
            None => Notice::ScaleUpTimedOut { group, until },
        });
    }

    fn wake_at(&mut self, moment: Moment) {
        self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
    }

    fn refresh_by(&mut self, moment: Moment) {
        self.plan_timer.plan_by(moment);
    }

    fn note_change(&mut self) {
        self.plan_timer.note_change();
    }

    fn note_urgent(&mut self, now: Moment) {
        self.plan_timer.note_urgent(now);
    }
}
