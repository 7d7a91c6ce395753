//! The loop that sizes the nodes: the cloud, the inventory, and the state machines that buy and remove.

mod capacity_statuses;
mod context;
mod health;
mod hours_ahead;
mod markers;
mod recalled;
mod report;
mod scale_down;
mod scale_up;

use capacity_statuses::CapacityStatuses;
pub use context::StepContext;
pub use health::Doubt;
use hours_ahead::HoursAhead;
use markers::NodeMarkers;
use plimsoll_inventory::{Cloud, Inputs, Restrictions, Tracker, WriteResult};
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Change, CloudWrite, Cluster, KeepReason, Settings, Stage, Time};
use plimsoll_planner::Planner;
pub use recalled::Recalled;
pub use report::{Reporter, RoundResult};
pub use scale_down::Rollout;
use scale_down::ScaleDown;
use scale_up::ScaleUp;
pub use scale_up::{EnqueueWaits, GangLaunches};

use crate::Notice;
use crate::memory::Record;
use crate::outbox::Outbox;

#[derive(Default)]
pub struct NodeScaling {
    pub cloud: Cloud,
    pub tracker: Tracker,
    pub planner: Planner,
    pub up: ScaleUp,
    pub down: ScaleDown,
    pub ahead: HoursAhead,
    pub statuses: CapacityStatuses,
}

impl NodeScaling {
    /// `cluster` must not show the change yet.
    pub fn note_change(&mut self, change: &Change, cluster: &Cluster, settings: &Settings, now: Time) {
        self.tracker.note_change(change, cluster);
        self.ahead.note_change(change, cluster, settings, now);
        self.down.failed_moves.note_change(change, cluster);
        self.down.drains.surges.note_change(change);
    }

    /// Brings the inventory up to date, with what earlier purchases and removals forbid. Returns why nothing may be
    /// removed, if that is so. `is_long_stale` says that the watches have been behind for long.
    pub fn refresh(
        &mut self,
        cluster: &Cluster,
        settings: &Settings,
        now: Now,
        is_long_stale: bool,
        out: &mut Outbox,
    ) -> Option<Doubt> {
        let Self { cloud, tracker, up, down, .. } = self;
        tracker.refresh(Inputs { cluster, settings, now, intent_of: &|node| down.intent_of(node) }, cloud, out);

        let context = StepContext::new(cluster, tracker, settings, now, !is_long_stale);
        let doubt = health::mass_failure(context).or(is_long_stale.then_some(Doubt::StaleWatches));
        let (futile, refused) = up.restrictions(context, out);
        down.take_over(context, cloud);
        down.interruptions.refresh(context, cloud, out);
        let mut held = down.held_nodes(context, cloud, out);
        for node in up.being_filled(context, out) {
            if context.stage_of(node) == Some(Stage::InUse) && !context.inventory.held.contains_key(node) {
                held.entry(node.clone()).or_insert(KeepReason::Booting);
            }
        }
        tracker.restrict(Restrictions { held, futile, refused, hold_all: doubt.as_ref().map(Doubt::keep_reason) });
        doubt
    }

    pub fn on_write_result(&mut self, result: WriteResult, now: Moment, out: &mut Outbox) {
        self.tracker.on_write_result(&result, now);
        match &result.write {
            CloudWrite::Grow { .. } | CloudWrite::Launch { .. } => {
                self.down.cooldowns.settle_request(&result.group, result.result.is_ok(), now);
                self.up.purchases.on_write_result(result, now, out);
            }
            CloudWrite::Delete(instances) => {
                let drains = self.down.drains.iter_mut().filter(|drain| instances.contains(&drain.instance));
                drains.for_each(|drain| drain.on_deleted(&result.result, now));
                for instance in instances.iter().filter(|id| self.tracker.is_deleting_unregistered(id)) {
                    let (group, error) = (result.group.clone(), result.result.clone().err());
                    out.notify(Notice::UnregisteredDeleted { group, instance: instance.to_string(), error });
                }
                out.plan_timer.plan_soon(now);
            }
            CloudWrite::Withdraw { .. } | CloudWrite::Cancel(_) => out.plan_timer.plan_soon(now),
        }
    }

    /// Returns whether the cloud should be listed often, because the outcome of some write is not known yet.
    pub fn awaits_cloud(&self) -> bool {
        self.tracker.is_launching() || self.down.has_doubts() || self.cloud.is_unsettled()
    }

    /// Returns whether a wait is running that the next process would have to resume.
    pub fn has_timers(&self) -> bool {
        self.down.has_timers() || self.tracker.is_launching()
    }

    pub fn save(&mut self, observed_since: Time, now: Now) -> Record {
        let mut record = Record::new(observed_since, self.tracker.save(&self.cloud, now));
        self.up.save(&mut record, now);
        self.down.save(&mut record, self.tracker.inventory(), now);
        record
    }

    pub fn restore(&mut self, record: &Record, settings: &Settings, now: Now) {
        self.tracker.restore(&record.inventory, record.restart(now), &mut self.cloud, settings, now);
        self.up.restore(record, now);
        self.down.restore(record, now);
    }
}
