//! The engine's loop: take in events, plan if it is time, and move every state machine on.

mod changes;
mod outcomes;
mod pods;
mod round;

use std::time::Duration;

use plimsoll_inventory::{Effects, Inventory};
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Cluster, Kind, Pod, Settings, Time, Warning};

use crate::dry_run::DryRun;
use crate::groups::GroupReader;
use crate::memory::{LONGEST_GAP, Record, RecordWriter};
use crate::nodes::{Doubt, NodeScaling, Reporter};
use crate::outbox::Outbox;
use crate::pods::PodScaling;
use crate::{Action, Clock, Event, Notice, Status, Watches};

/// While no plan can be made, drains stand still and new nodes stay closed. Both end if that lasts this long.
const LONGEST_STALENESS: Duration = Duration::from_mins(1);
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Engine {
    settings: Settings,
    cluster: Cluster,
    predicted: Vec<Pod>,
    now: Now,
    is_leading: bool,
    watches: Watches,
    /// When the watches last became current, or stopped being so.
    watches_since: Moment,
    /// When the cluster was last in view.
    last_observed: Moment,
    /// Since when it has been in view without a long gap.
    observed_since: Time,
    has_planned: bool,
    /// When this process last could have planned, or else began to lead.
    could_plan_at: Moment,
    nodes: NodeScaling,
    pods: PodScaling,
    groups: GroupReader,
    dry_run: Option<DryRun>,
    memory: RecordWriter,
    reporter: Reporter,
    out: Outbox,
    wake: Moment,
}

/// Borrows only what a `StepContext` holds, so that the state machines can be changed beside it.
macro_rules! context {
    ($engine:ident) => {
        $crate::nodes::StepContext::new(
            &$engine.cluster,
            &$engine.nodes.tracker,
            &$engine.settings,
            $engine.now,
            $engine.watches == $crate::Watches::Current,
        )
    };
}

use context;

impl Engine {
    pub fn new(settings: Settings) -> Self {
        let version = settings.general.kubernetes.unwrap_or_default();
        let cluster = Cluster { version, lacks_webhook: true, ..Cluster::default() };
        Self { cluster, pods: PodScaling::new(&settings.pods), settings, ..Self::default() }
    }

    pub fn step(&mut self, events: Vec<Event>, clock: Clock) -> Vec<Action> {
        if self.now.advance(clock.wall, clock.uptime) {
            self.restart_timers();
        }
        for event in events {
            match event {
                Event::Cluster(change) => self.on_change(change),
                Event::Watching(watches) => self.on_watching(watches),
                Event::Leading { memory } => self.lead(memory.as_deref()),
                Event::DryRun => self.begin_dry_run(),
                Event::Autoscalers(change) => self.pods.on_change(change, self.now),
                Event::WebhookReachable(is_reachable) => self.on_webhook(is_reachable),
                Event::CloudNews => self.nodes.cloud.list_soon(self.now.at),
                Event::Done(ticket, outcome) => self.on_outcome(ticket, outcome),
            }
        }
        self.scale_pods();
        if self.is_leading {
            self.act();
        } else {
            self.advance_dry_run();
        }
        let (actions, wake) = self.out.finish_step();
        let tick = self.now.at + self.settings.general.scan_interval.clamp(SHORTEST_SLEEP, LONGEST_STALENESS);
        self.wake = wake.map_or(tick, |wake| wake.min(tick));
        actions
    }

    /// Returns the uptime at which [`Self::step`] must run again, even with no events.
    pub fn next_wake(&self) -> Duration {
        self.wake.uptime()
    }

    pub fn status(&self) -> &Status {
        self.reporter.status()
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Returns the inventory as the last plan saw it. It is empty until this process has led.
    pub fn inventory(&self) -> &Inventory {
        self.nodes.tracker.inventory()
    }

    fn on_watching(&mut self, watches: Watches) {
        let before = std::mem::replace(&mut self.watches, watches);
        if before != watches {
            if [before, watches].contains(&Watches::Current) {
                self.watches_since = self.now.at;
            }
            self.out.plan_timer.plan_by(self.now.at);
        }
    }

    fn on_webhook(&mut self, is_reachable: bool) {
        self.cluster.lacks_webhook = !is_reachable;
        if self.cluster.pods.by_minimum().next().is_some() {
            self.out.plan_timer.note_change();
        }
    }

    fn lead(&mut self, memory: Option<&str>) {
        if std::mem::replace(&mut self.is_leading, true) {
            return;
        }
        let record = memory.map(Record::parse).transpose().unwrap_or_else(|error| {
            let key = self.settings.general.status_map();
            self.out.notify(Notice::Warning(Warning::new(Kind::ConfigMap, key, error.to_string())));
            None
        });
        self.restore(record.unwrap_or_default());
        self.pods.start_acting();
        self.could_plan_at = self.now.at;
    }

    fn restore(&mut self, record: Record) {
        self.nodes.restore(&record, &self.settings, self.now);
        (self.last_observed, self.observed_since) =
            record.observation(self.now).unwrap_or((self.now.at, self.now.wall));
    }

    fn restart_timers(&mut self) {
        self.nodes.down.restart_timers();
        (self.last_observed, self.observed_since) = (self.now.at, self.now.wall);
        self.out.plan_timer.plan_by(self.now.at);
        self.memory.mark_dirty();
    }

    fn act(&mut self) {
        let (now, scan_interval) = (self.now.at, self.settings.general.scan_interval);
        let (is_watching, since) = (self.watches != Watches::Stale, self.watches_since);
        let can_plan = is_watching && self.nodes.cloud.listing().is_some();
        if can_plan {
            if now.since(self.last_observed) > LONGEST_GAP {
                self.restart_timers();
            }
            (self.last_observed, self.could_plan_at) = (now, now);
            self.nodes.down.settle(context!(self), &self.nodes.cloud, &mut self.out);
            if now >= self.out.plan_timer.due(scan_interval) {
                self.round();
            }
            if !self.out.plan_timer.is_behind() && self.watches == Watches::Current {
                let reservations = self.nodes.down.advance(context!(self), &mut self.nodes.cloud, &mut self.out);
                self.nodes.up.purchases.add_reservations(reservations);
            }
            self.appraise();
            self.reporter.note_evaluated(self.now.wall);
        } else if !is_watching && self.has_planned {
            self.reporter.report_no_round(&Doubt::StaleWatches, &mut self.out);
            if self.out.has_come(since + LONGEST_STALENESS, now) {
                self.nodes.down.abort(&Doubt::StaleWatches);
            }
        } else if let Some(error) = self.nodes.cloud.failure() {
            self.reporter.report_no_round(&Doubt::CloudUnlisted(error.clone()), &mut self.out);
        }
        if !can_plan && self.out.has_come(self.could_plan_at + LONGEST_STALENESS, now) {
            self.nodes.down.open_nodes(context!(self));
        }
        self.nodes.down.settle(context!(self), &self.nodes.cloud, &mut self.out);
        self.nodes.down.markers.flush(self.settings.drain.max_soft_taints, now, &mut self.out);
        self.nodes.cloud.poll(self.nodes.awaits_cloud().then_some(scan_interval), &self.cluster, now, &mut self.out);

        if can_plan {
            self.remember();
            // A round that asks for another at once gets it in the next step.
            let due = self.out.plan_timer.due(scan_interval);
            self.out.wake_at(due.max(now + Duration::from_millis(1)));
        }
    }

    fn remember(&mut self) {
        if self.nodes.cloud.awaits_record() {
            self.memory.write_at_once();
        }
        if self.memory.is_due(self.nodes.has_timers(), self.now.at, &mut self.out) {
            let record = self.nodes.save(self.observed_since, self.now);
            self.memory.save(record, self.nodes.tracker.inventory(), self.now, &mut self.out);
            self.nodes.cloud.on_storing();
        }
    }
}
