//! The world's state, and the loop that advances virtual time.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::{Kind, ObjectKey, Scoring, Settings, Time};

use crate::api::Api;
use crate::cloud::Cloud;
use crate::event_queue::EventQueue;
use crate::scaling::Scaling;
use crate::scheduler::Scheduler;
use crate::shell::Shell;
use crate::{Entry, Fact, Faults, PodBehaviour, Totals};

/// Methods that take a name do nothing, or answer zero, if nothing has that name.
/// An app's name is `NAME` in the namespace `default`, or `NAMESPACE/NAME`.
pub struct World {
    /// The chances of faults. They may be changed at any time.
    pub faults: Faults,
    pub(crate) start: Time,
    pub(crate) elapsed: Duration,
    pub(crate) random: fastrand::Rng,
    pub(crate) api: Api,
    pub(crate) cloud: Cloud,
    pub(crate) shell: Shell,
    /// How each workload's pods behave.
    pub(crate) behaviours: BTreeMap<ObjectKey, PodBehaviour>,
    pub(crate) scheduler: Scheduler,
    pub(crate) scaling: Scaling,
    pub(crate) journal: Vec<Entry>,
    pub(crate) totals: Totals,
    pub(crate) records_changes: bool,
    events: EventQueue,
}

impl World {
    /// Monday 5 January 2026, 00:00 UTC.
    pub const DEFAULT_START: Time = Time::from_seconds(1_767_571_200);

    /// An empty cluster. The engine starts when time first passes.
    pub fn new(settings: Settings) -> Self {
        let mut api = Api::default();
        api.cluster.version = settings.general.kubernetes.unwrap_or_default();
        let mut world = Self {
            faults: Faults::default(),
            start: Self::DEFAULT_START,
            elapsed: Duration::ZERO,
            random: fastrand::Rng::with_seed(0),
            api,
            cloud: Cloud::default(),
            shell: Shell::new(settings),
            behaviours: BTreeMap::new(),
            scheduler: Scheduler::new(),
            scaling: Scaling::default(),
            journal: Vec::new(),
            totals: Totals::default(),
            records_changes: false,
            events: EventQueue::default(),
        };
        world.after(Duration::ZERO, Self::start_engine);
        world
    }

    pub fn seeded(mut self, seed: u64) -> Self {
        self.random.seed(seed);
        self.scheduler.random.seed(!seed);
        self
    }

    /// Sets how the scheduler really scores nodes. What Plimsoll believes of that is in its own settings.
    pub fn scored_by(mut self, scoring: Scoring) -> Self {
        self.scheduler.scoring = scoring;
        self
    }

    pub fn starting_at(mut self, start: Time) -> Self {
        self.start = start;
        self
    }

    /// Puts every change to the cluster in the journal.
    pub fn record_changes(mut self) -> Self {
        self.records_changes = true;
        self
    }

    pub fn after(&mut self, delay: Duration, callback: impl FnOnce(&mut World) + 'static) {
        self.events.add(self.elapsed.saturating_add(delay), Box::new(callback));
    }

    pub fn run(&mut self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Runs until `done`, which is asked after everything that happens. Returns false if `limit` passed first.
    pub fn run_until(&mut self, limit: Duration, mut done: impl FnMut(&World) -> bool) -> bool {
        let end = self.elapsed.saturating_add(limit);
        self.run_controllers();
        while !done(self) {
            let next = self.events.next_time().into_iter().chain(self.shell.next_time()).min();
            let Some(next) = next.filter(|next| *next <= end) else {
                self.advance_to(end);
                return false;
            };
            self.advance_to(next.max(self.elapsed));
            while let Some(callback) = self.events.take_due(self.elapsed) {
                callback(self);
            }
            self.run_controllers();
            self.step_engine();
        }
        true
    }

    fn advance_to(&mut self, time: Duration) {
        let seconds = (time - self.elapsed).as_secs_f64();
        let bill = self.billed();
        self.totals.cost += bill.price.amount() * seconds / 3600.0;
        self.totals.node_hours += f64::from(bill.machines) * seconds / 3600.0;
        self.totals.gpu_hours += bill.gpus as f64 * seconds / 3600.0;
        self.totals.used_gpu_hours += self.api.used_gpus.total() * seconds / 3600.0;
        self.totals.pending_seconds += self.pending() as f64 * seconds;
        self.elapsed = time;
    }

    /// Empties the journal, so that a long run need not hold all of it.
    pub fn take_journal(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.journal)
    }

    pub(crate) fn record(&mut self, fact: Fact) {
        self.publish_changes();
        self.journal.push(Entry { at: self.elapsed, fact });
    }

    /// Hands what the API server has stored to the journal and the watches.
    pub(crate) fn publish_changes(&mut self) {
        let changes = std::mem::take(&mut self.api.unpublished);
        self.scaling.has_changed |= changes.iter().any(|(kind, _)| *kind == Kind::Pod);
        if self.records_changes {
            let facts = changes.iter().map(|(_, change)| Fact::Changed(Box::new(change.clone())));
            self.journal.extend(facts.map(|fact| Entry { at: self.elapsed, fact }));
        }
        self.send_to_watches(changes);
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.random.f64() < probability
    }

    pub(crate) fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_millis(self.random.u64(0..=longest.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}
