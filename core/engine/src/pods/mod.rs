//! Pod scaling as a state machine. Each sync reads scales and metrics, has the pod scaler decide, and writes the result.
//!
//! A phase ends when all its calls are answered, so no answer ever belongs to an earlier sync.

mod calls;
mod capacity;
mod context;
mod counts;
mod forecasts;
mod sizes;
mod statuses;
mod store;
mod troubles;

use std::sync::Arc;
use std::time::Duration;

use calls::{Awaited, Calls};
pub use capacity::NodeCapacity;
pub use context::PodContext;
use counts::Counts;
use forecasts::Forecasts;
use plimsoll_model::autoscaling::{Id, PodSettings, ScalingChange, VpaMode};
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Name, Pod};
use plimsoll_pod_scaler::{Decisions, Readings, Sizers, View};
use sizes::Sizes;
use store::Store;
use troubles::Troubles;

use crate::groups::GroupReader;
use crate::outbox::Outbox;
use crate::{Outcome, PodCall, PodNotice, Ticket};

/// After a sync that found no autoscaler, the next may follow this soon.
const IDLE_PERIOD: Duration = Duration::from_secs(1);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
/// Each history is a heavy query, and the replica counts wait for it.
const HISTORIES_A_SYNC: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Idle,
    /// Scales, histories, stored forecasts and node groups are being read.
    Preparing,
    /// Metrics are being read. Their queries need the selectors from the scales.
    Measuring,
    /// Counts are being raised, and whatever must precede a lower count is being written.
    Raising,
    /// Counts are being lowered, and pods resized and evicted.
    Lowering,
    /// Statuses, checkpoints and forecasts are being written.
    Reporting,
}

#[derive(Default)]
pub struct PodScaling {
    store: Store,
    calls: Calls,
    phase: Phase,
    /// False on a standby, whose syncs only work out what the webhook needs.
    acts: bool,
    /// The value of `acts` when the current sync began.
    sync_acts: bool,
    /// The next sync begins no earlier than this.
    next_sync: Moment,
    /// The last sync had autoscalers to evaluate, so one more must withdraw their pods and sizes.
    had_work: bool,
    readings: Readings,
    decisions: Decisions,
    counts: Counts,
    sizes: Sizes,
    forecasts: Forecasts,
    troubles: Troubles,
    sizers: Option<Arc<Sizers>>,
}

impl PodScaling {
    pub fn new(settings: &PodSettings) -> Self {
        Self { store: Store::new(settings), ..Self::default() }
    }

    /// From now on syncs scale and resize, and the first begins at once.
    pub fn start_acting(&mut self) {
        (self.acts, self.next_sync, self.store.has_changed) = (true, Moment::default(), true);
    }

    pub fn sizers(&self) -> Option<&Arc<Sizers>> {
        self.sizers.as_ref()
    }

    pub fn uid_of(&self, id: &Id) -> Option<&Name> {
        self.store.records.get(id).map(|record| &record.uid)
    }

    pub fn on_change(&mut self, change: ScalingChange, now: Now) {
        self.store.queue(change, now);
    }

    pub fn note_pod(&mut self, pod: &Pod) {
        self.store.scaler.note_pod(pod);
    }

    pub fn on_outcome(&mut self, ticket: Ticket, outcome: Outcome, at: PodContext, out: &mut Outbox) {
        let Self { store, calls, decisions, .. } = self;
        let Some(awaited) = calls.take_answered(ticket) else { return };
        match (awaited, outcome) {
            (_, Outcome::Scales(scales)) => self.readings.scales = scales,
            (_, Outcome::Metrics(metrics)) => self.readings.add_metrics(metrics),
            (_, Outcome::Forecasts(stored)) => self.forecasts.on_read(stored, &mut store.scaler, at.now.at),
            (Awaited::History(autoscaler), Outcome::History(past)) => {
                store.scaler.add_past(&autoscaler, past.as_deref().unwrap_or_default(), at.now.wall);
                if let Err(error) = past {
                    out.notify(PodNotice::NoHistory { autoscaler, error }.into());
                }
            }
            (Awaited::Scale(position), outcome) => {
                if let Some(verdict) = decisions.verdicts.get_mut(position) {
                    self.counts.on_scaled(verdict, outcome, &mut store.scaler, at.now, out);
                }
            }
            (Awaited::Cost(change), Outcome::Written(Err(error))) => self.counts.on_cost_failed(change, error, calls),
            (Awaited::Status(id), Outcome::Written(Err(error))) => {
                store.note_unwritten(&id);
                if self.phase == Phase::Raising {
                    self.counts.on_zero_unrecorded(id, &error);
                } else {
                    calls.note_failure(error.about(format_args!("the status of {id}")));
                }
            }
            (Awaited::Checkpoint, Outcome::Written(Err(error))) => calls.note_failure(error),
            (Awaited::Pod(id, update), Outcome::Pod(live)) => sizes::on_read(id, update, live, store, calls, at, out),
            (Awaited::Update(id, update), outcome) => self.sizes.on_updated(id, &update, outcome, store, at.now, out),
            _ => {}
        }
    }

    /// Goes as far as it can without an answer or more time. Returns the predicted pods, if a sync has renewed them.
    pub fn advance(&mut self, at: PodContext, groups: &mut GroupReader, out: &mut Outbox) -> Option<Vec<Pod>> {
        let mut predicted = None;
        while self.calls.are_answered() {
            self.phase = match self.phase {
                Phase::Idle => {
                    self.store.catch_up(at.now, out);
                    if !self.is_due(at, out) {
                        break;
                    }
                    self.prepare(at, groups, out);
                    Phase::Preparing
                }
                // What was read may be old by the time the watches are back.
                Phase::Preparing | Phase::Measuring if !at.is_watching => {
                    (self.readings, self.store.has_changed) = (Readings::default(), true);
                    Phase::Idle
                }
                Phase::Preparing if self.needs_groups(at) && groups.is_worth_waiting_for(at.now.at, out) => break,
                Phase::Preparing => {
                    self.measure(at, out);
                    Phase::Measuring
                }
                Phase::Measuring if !self.sync_acts => {
                    self.decide(at, groups, out);
                    Phase::Idle
                }
                Phase::Measuring => {
                    self.decide(at, groups, out);
                    sizes::reserve(&self.decisions.sizings, at, out);
                    let promised = out.disruptions.promised_pods(at.now.at).cloned();
                    predicted = Some(promised.chain(std::mem::take(&mut self.decisions.predicted)).collect());
                    self.counts.raise(&self.decisions, &mut self.store, &mut self.calls, at.now, out);
                    Phase::Raising
                }
                Phase::Raising => {
                    self.counts.lower(&mut self.decisions.verdicts, &mut self.store.scaler, &mut self.calls, at, out);
                    sizes::read_pods(&mut self.decisions.sizings, &mut self.calls, out);
                    Phase::Lowering
                }
                Phase::Lowering => {
                    self.report(at.now, out);
                    Phase::Reporting
                }
                Phase::Reporting => {
                    self.calls.report_failure(out);
                    Phase::Idle
                }
            };
        }
        predicted
    }

    fn has_work(&self) -> bool {
        if self.acts { self.store.scaler.has_work() || self.store.has_invalid() } else { self.store.scaler.has_sizes() }
    }

    /// With no autoscaler and no change, this asks for no wake-up.
    fn is_due(&self, at: PodContext, out: &mut Outbox) -> bool {
        at.is_watching
            && (self.acts || at.settings.pods.vpa == VpaMode::Apply)
            && self.store.has_heard_of_every_kind()
            && (self.had_work || self.store.has_changed || self.has_work())
            && out.has_come(self.next_sync, at.now.at)
    }

    /// Whether sizes must be fitted to node groups that no plan has shown. A standby's come fitted in the statuses,
    /// unless another recommender wrote them.
    fn needs_groups(&self, at: PodContext) -> bool {
        let scaler = &self.store.scaler;
        at.inventory.is_none() && if self.sync_acts { scaler.has_sizes() } else { scaler.applies_foreign_sizes() }
    }

    fn prepare(&mut self, at: PodContext, groups: &mut GroupReader, out: &mut Outbox) {
        (self.sync_acts, self.had_work, self.store.has_changed) = (self.acts, self.has_work(), false);
        let period = at.settings.pods.sync_period.max(SHORTEST_PERIOD);
        self.next_sync = at.now.at + if self.had_work { period } else { period.min(IDLE_PERIOD) };
        if self.needs_groups(at) {
            groups.refresh(at.now.at, out);
        }
        let (scaler, calls) = (&self.store.scaler, &mut self.calls);
        let targets =
            if self.acts { scaler.unknown_scales(at.cluster) } else { scaler.unknown_sized_scales(at.cluster) };
        if !targets.is_empty() {
            calls.make(Awaited::Reading, PodCall::ReadScales(targets), out);
        }
        if self.acts {
            self.forecasts.read(scaler, calls, out);
        }
        if self.acts && at.settings.pods.reads_history {
            for (id, target) in scaler.lacking_history().into_iter().take(HISTORIES_A_SYNC) {
                calls.make(Awaited::History(id), PodCall::ReadHistory(target), out);
            }
        }
    }

    fn measure(&mut self, at: PodContext, out: &mut Outbox) {
        let queries = self.sync_acts.then(|| self.store.scaler.queries(at.cluster, &self.readings, at.now.wall));
        if let Some(queries) = queries.filter(|queries| !queries.is_empty()) {
            self.calls.make(Awaited::Reading, PodCall::ReadMetrics(queries), out);
        }
    }

    fn decide(&mut self, at: PodContext, groups: &mut GroupReader, out: &Outbox) {
        let read = self.needs_groups(at).then(|| groups.inventory(at.cluster, at.settings, at.now.wall)).flatten();
        let capacity = NodeCapacity::of_engine(at, read.as_ref(), &out.disruptions);
        let (readings, scaler) = (std::mem::take(&mut self.readings), &mut self.store.scaler);
        let view =
            View { cluster: at.cluster, capacity: &capacity, readings: &readings, pause: at.pause(), now: at.now.wall };
        let sizers = if self.sync_acts {
            scaler.ban_evictions(at.cluster.lacks_webhook.then(|| "the API server does not reach the webhook".into()));
            self.decisions = scaler.sync(&view);
            std::mem::take(&mut self.decisions.sizers)
        } else {
            scaler.sizers(&view)
        };
        if self.store.is_complete() && self.sizers.as_deref() != Some(&sizers) {
            self.sizers = Some(Arc::new(sizers));
        }
    }

    fn report(&mut self, now: Now, out: &mut Outbox) {
        let (decisions, store, calls) = (std::mem::take(&mut self.decisions), &mut self.store, &mut self.calls);
        self.sizes.report_skipped(out);
        statuses::write_all(&decisions, store, calls, now, out);
        sizes::save_checkpoints(&decisions.sizings, &store.scaler, calls, out);
        self.forecasts.save(&store.scaler, calls, now.at, out);
        self.troubles.update(store, &decisions, now.at, out);
    }
}
