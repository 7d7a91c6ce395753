//! Stores the record when it has changed, one write at a time.

use std::time::Duration;

use plimsoll_inventory::Inventory;
use plimsoll_model::clock::{Moment, Now};

use super::Record;
use crate::Call;
use crate::outbox::{Caller, Outbox};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);
/// How often `observedAt` is renewed while a timer runs. A restart loses at most this much of each.
const HEARTBEAT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct RecordWriter {
    /// What was stored last, without its `observedAt`. It is `None` if that is not known.
    stored: Option<Record>,
    saved_at: Moment,
    is_saving: bool,
    next_try: Moment,
    may_differ: bool,
}

impl RecordWriter {
    pub fn mark_dirty(&mut self) {
        self.may_differ = true;
    }

    pub fn write_at_once(&mut self) {
        (self.stored, self.next_try) = (None, Moment::default());
    }

    pub fn is_due(&mut self, timers_run: bool, now: Moment, out: &mut Outbox) -> bool {
        if timers_run && out.has_come(self.saved_at + HEARTBEAT, now) {
            self.stored = None;
        }
        (self.may_differ || self.stored.is_none()) && !self.is_saving && out.has_come(self.next_try, now)
    }

    pub fn save(&mut self, record: Record, inventory: &Inventory, now: Now, out: &mut Outbox) {
        self.may_differ = false;
        if self.stored.as_ref() == Some(&record) {
            return;
        }
        self.stored = Some(record.clone());
        out.call(Caller::Memory, Call::SaveMemory(record.into_text(inventory, now.wall)));
        (self.is_saving, self.saved_at, self.next_try) = (true, now.at, now.at + SHORTEST_INTERVAL);
    }

    pub fn on_saved(&mut self, succeeded: bool, now: Moment) {
        self.is_saving = false;
        if !succeeded {
            (self.stored, self.next_try) = (None, now + RETRY);
        }
    }
}
