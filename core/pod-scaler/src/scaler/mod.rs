//! All the autoscalers of a cluster, and one sync of them.
//!
//! The engine keeps the objects current, reads what [`Scaler::unknown_scales`] and [`Scaler::queries`] ask
//! for, calls [`Scaler::sync`], carries out the answer, and reports what came of each write.

mod context;
mod counts;
mod sizes;
#[cfg(test)]
mod tests;
mod timetables;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use context::{SyncContext, scale_of};
use plimsoll_model::autoscaling::{
    ABLE_TO_SCALE, Autoscaler, Checkpoint, HpaMode, Id, LearnedLoad, PastUsage, PodSettings, Query, ScalingKind,
    ScalingObject, Source, Target, Timetable,
};
use plimsoll_model::{Cluster, Name, ObjectKey, Pod, Time};

use crate::forecast::Forecaster;
use crate::horizontal::reads_status;
use crate::vertical::OLDEST_INCIDENT;
use crate::{CostChange, Readings, Sizers, Sizing, Update, Verdict, View, horizontal, vertical};

const STALE_WATCH: &str = "its kind cannot be watched, so it may have been changed or deleted";
/// New pods are sized by the last known autoscalers for this long, so that a short outage leaves none unsized.
const LONGEST_STALENESS: Duration = Duration::from_mins(5);

#[derive(Debug, Default)]
pub struct Scaler {
    settings: PodSettings,
    autoscalers: BTreeMap<Id, Autoscaler>,
    /// Each checkpoint comes with the name of its VPA.
    checkpoints: BTreeMap<ObjectKey, (Name, Checkpoint)>,
    /// Only those that have times are kept.
    timetables: BTreeMap<Id, Timetable>,
    listed: BTreeSet<ScalingKind>,
    /// Since when the watch of each kind has been stale.
    stale: BTreeMap<ScalingKind, Time>,
    counts: BTreeMap<Id, horizontal::Memory>,
    sizes: BTreeMap<Id, vertical::Memory>,
    /// The pods that were evicted for memory since the last round.
    evicted: BTreeMap<ObjectKey, Pod>,
    last_round: Option<Time>,
    eviction_ban: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Decisions {
    pub verdicts: Vec<Verdict>,
    /// These must be written before any count is lowered.
    pub costs: Vec<CostChange>,
    /// It is empty between the rounds of vertical scaling.
    pub sizings: Vec<Sizing>,
    pub sizers: Sizers,
    pub predicted: Vec<Pod>,
}

/// How a sync differs from that of a running controller.
#[derive(Clone, Copy, Default)]
struct SyncMode<'a> {
    /// A one-off evaluation has no stabilisation history and no forecast.
    is_one_off: bool,
    traced: Option<&'a Id>,
}

/// Whether its sizes are ours to work out from usage.
fn recommends(autoscaler: &Autoscaler) -> bool {
    autoscaler.vertical.as_ref().is_some_and(|spec| !spec.is_recommended_elsewhere)
}

impl Scaler {
    pub fn new(settings: PodSettings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn put(&mut self, object: ScalingObject) {
        match object {
            ScalingObject::Autoscaler(new) => {
                if self.autoscalers.get(&new.id).is_some_and(|old| old.uid != new.uid || old.target != new.target) {
                    self.delete(&new.id);
                }
                self.autoscalers.insert(new.id.clone(), *new);
            }
            ScalingObject::Checkpoint(key, vpa, checkpoint) => drop(self.checkpoints.insert(key, (vpa, checkpoint))),
            ScalingObject::Timetable(id, own) if own.has_times() => drop(self.timetables.insert(id, *own)),
            ScalingObject::Timetable(id, _) => self.delete(&id),
            ScalingObject::Usage(_) => {}
        }
    }

    pub fn delete(&mut self, id: &Id) {
        match id.kind {
            ScalingKind::Checkpoint => drop(self.checkpoints.remove(&id.key)),
            kind if kind.is_timetable() => drop(self.timetables.remove(id)),
            _ => drop((self.autoscalers.remove(id), self.counts.remove(id), self.sizes.remove(id))),
        }
    }

    /// A listing of this kind has ended. It put these objects, and all others are gone.
    pub fn listed(&mut self, kind: ScalingKind, present: &BTreeSet<ObjectKey>) {
        let known: Vec<_> = match kind {
            ScalingKind::Checkpoint => self.checkpoints.keys().collect(),
            _ => self
                .autoscalers
                .keys()
                .chain(self.timetables.keys())
                .filter(|id| id.kind == kind)
                .map(|id| &id.key)
                .collect(),
        };
        let gone: Vec<_> = known.into_iter().filter(|key| !present.contains(key)).cloned().collect();
        gone.into_iter().for_each(|key| self.delete(&Id { kind, key }));
        self.listed.insert(kind);
        self.watching(kind);
    }

    /// Changes to this kind are being missed. Its autoscalers do nothing until [`Self::watching`].
    pub fn not_watching(&mut self, kind: ScalingKind, now: Time) {
        self.stale.entry(kind).or_insert(now);
    }

    pub fn watching(&mut self, kind: ScalingKind) {
        self.stale.remove(&kind);
    }

    /// Takes a pod as the watch shows it. A StatefulSet or DaemonSet deletes an evicted pod before a round can see it.
    pub fn note_pod(&mut self, pod: &Pod) {
        let Some(new) = pod.memory_eviction().filter(|_| self.has_sizes()) else { return };
        // A standby has no rounds to take them, so those that are too old to count go here.
        let counts = |old: &Pod| old.memory_eviction().is_some_and(|old| new.at.since(old.at) < OLDEST_INCIDENT);
        self.evicted.retain(|_, old| counts(old));
        self.evicted.insert(pod.key.clone(), pod.clone());
    }

    /// The mode changes when the built-in controller is found at work, or gone.
    pub fn set_hpa_mode(&mut self, mode: HpaMode) {
        self.settings.hpa = mode;
    }

    pub fn has_sizes(&self) -> bool {
        self.active().any(|own| own.vertical.is_some())
    }

    /// Whether sizes must be fitted to the node groups before they are applied, because no status of ours has them.
    pub fn applies_foreign_sizes(&self) -> bool {
        self.active().any(|own| own.vertical.as_ref().is_some_and(|spec| spec.is_recommended_elsewhere))
    }

    /// Whether any autoscaler has its load forecast.
    pub fn has_forecasts(&self) -> bool {
        self.active()
            .filter_map(|own| own.horizontal.as_ref())
            .any(|spec| spec.forecast.unwrap_or(self.settings.forecast))
    }

    /// Whether any autoscaler or timetable is to be evaluated.
    pub fn has_work(&self) -> bool {
        self.active().next().is_some() || !self.timetables.is_empty()
    }

    pub fn autoscaler(&self, id: &Id) -> Option<&Autoscaler> {
        self.autoscalers.get(id)
    }

    /// Gives the reason why no pod may be evicted for a resize, or lifts it.
    pub fn ban_evictions(&mut self, reason: Option<String>) {
        self.eviction_ban = reason;
    }

    fn active(&self) -> impl Iterator<Item = &Autoscaler> {
        self.autoscalers.values().filter(|autoscaler| self.settings.evaluates(autoscaler.id.kind))
    }

    /// The targets whose `/scale` must be read, because they are not workloads that the cluster holds.
    pub fn unknown_scales(&self, cluster: &Cluster) -> BTreeSet<Target> {
        let unknown = self.active().filter(|autoscaler| scale_of(autoscaler, cluster, &Readings::default()).is_err());
        unknown.map(|autoscaler| autoscaler.target.clone()).collect()
    }

    /// The targets among [`Self::unknown_scales`] that [`Self::sizers`] needs.
    pub fn unknown_sized_scales(&self, cluster: &Cluster) -> BTreeSet<Target> {
        let sized: BTreeSet<_> = self.active().filter(|own| own.vertical.is_some()).map(|own| &own.target).collect();
        self.unknown_scales(cluster).into_iter().filter(|target| sized.contains(target)).collect()
    }

    /// The metrics that a sync at this time needs, given the scales.
    pub fn queries(&self, cluster: &Cluster, scales: &Readings, now: Time) -> BTreeSet<Query> {
        let mut queries = BTreeSet::new();
        for autoscaler in self.active() {
            let selector = scale_of(autoscaler, cluster, scales).ok().and_then(|scale| scale.selector);
            let namespace = &autoscaler.id.key.namespace;
            let sources = autoscaler.horizontal.iter().flat_map(|spec| &spec.metrics).map(|metric| &metric.source);
            let called = sources.filter(|source| {
                !(matches!(source, Source::External { .. }) && reads_status(autoscaler, &self.settings))
            });
            queries.extend(called.filter_map(|source| source.query(namespace, selector?)));
            if (recommends(autoscaler) && self.is_round_due(now))
                || (self.settings.deletion_cost && autoscaler.horizontal.is_some())
            {
                queries.insert(Query::Usage(namespace.clone()));
            }
        }
        queries
    }

    /// Syncs come a little late or early, so half a period counts as on time.
    fn is_round_due(&self, now: Time) -> bool {
        let interval = self.settings.vertical_interval.saturating_sub(self.settings.sync_period / 2);
        self.last_round.is_none_or(|last| now < last || now.since(last) >= interval)
    }

    pub fn sync(&mut self, view: &View) -> Decisions {
        self.run(view, SyncMode::default())
    }

    /// A sync with no history to hold it back, with the steps of the `traced` autoscaler.
    pub fn evaluate(mut self, view: &View, traced: Option<&Id>) -> Decisions {
        self.listed.extend(ScalingKind::ALL);
        self.run(view, SyncMode { is_one_off: true, traced })
    }

    /// What a standby's webhook needs, from the recommendations in the statuses.
    pub fn sizers(&self, view: &View) -> Sizers {
        let mut decisions = Decisions::default();
        let context =
            SyncContext::new(view, &self.settings, &self.autoscalers, &self.stale, |own| own.vertical.is_some());
        sizes::decide(&context, &mut BTreeMap::new(), None, SyncMode::default(), &mut decisions);
        self.withdraw_stale(&mut decisions.sizers, view.now);
        decisions.sizers
    }

    fn withdraw_stale(&self, sizers: &mut Sizers, now: Time) {
        let is_trusted = |id: &Id| self.stale.get(&id.kind).is_none_or(|since| now.since(*since) < LONGEST_STALENESS);
        sizers.0.values_mut().for_each(|all| all.retain(|sizer| is_trusted(&sizer.id)));
    }

    fn run(&mut self, view: &View, mode: SyncMode) -> Decisions {
        // A round on the existing nodes alone would cap sizes that a new node could hold.
        let is_round = self.is_round_due(view.now) && view.capacity.knows_groups();
        if is_round {
            self.last_round = Some(view.now);
            self.resume_unseen(mode, view.now);
        }
        let mut decisions = Decisions::default();
        let context = SyncContext::new(view, &self.settings, &self.autoscalers, &self.stale, |_| true);
        let evicted = if is_round { std::mem::take(&mut self.evicted) } else { BTreeMap::new() };
        let round = is_round.then_some(sizes::Round { eviction_ban: self.eviction_ban.as_deref(), evicted: &evicted });
        sizes::decide(&context, &mut self.sizes, round, mode, &mut decisions);
        let hpas_known = self.listed.contains(&ScalingKind::Hpa) && !self.stale.contains_key(&ScalingKind::Hpa);
        counts::decide(&context, &mut self.counts, hpas_known, mode, &mut decisions);
        let is_current = |id: &Id| self.settings.evaluates(id.kind) && !self.stale.contains_key(&id.kind);
        timetables::predict(self.timetables.iter().filter(|(id, _)| is_current(id)), &context, &mut decisions);
        self.withdraw_stale(&mut decisions.sizers, view.now);
        decisions
    }

    fn saved<'a>(&'a self, autoscaler: &'a Autoscaler) -> impl Iterator<Item = &'a Checkpoint> {
        let objects = plimsoll_model::in_namespace(&self.checkpoints, &autoscaler.id.key.namespace);
        let own = objects.filter(|(vpa, _)| autoscaler.id.kind == ScalingKind::Vpa && *vpa == autoscaler.id.key.name);
        own.map(|(_, checkpoint)| checkpoint).chain(autoscaler.vertical.iter().flat_map(|spec| &spec.checkpoints))
    }

    /// A VPA waits for the checkpoints, so that it never overwrites its history with none.
    fn unseen_verticals(&self) -> Vec<Id> {
        let may_begin = |id: &Id| id.kind != ScalingKind::Vpa || self.listed.contains(&ScalingKind::Checkpoint);
        let unseen = self.active().filter(|own| own.vertical.is_some() && !self.sizes.contains_key(&own.id));
        unseen.map(|own| own.id.clone()).filter(may_begin).collect()
    }

    /// Gives a memory to each vertical autoscaler that has none, unless its past usage is still to be read.
    fn resume_unseen(&mut self, mode: SyncMode, now: Time) {
        let waiting: BTreeSet<_> = self.lacking_history().into_iter().map(|(id, _)| id).collect();
        for id in self.unseen_verticals() {
            let spec = self.autoscalers.get_mut(&id).and_then(|own| own.vertical.as_mut());
            match (waiting.contains(&id), mode.is_one_off, spec) {
                // One sample is a poorer guide than the recommendation that the status has.
                (true, true, Some(spec)) if !spec.recommended.is_empty() => spec.is_recommended_elsewhere = true,
                (true, false, _) if self.settings.reads_history => continue,
                _ => {}
            }
            self.resume(&id, now);
        }
    }

    fn resume(&mut self, id: &Id, now: Time) {
        if let Some(autoscaler @ Autoscaler { vertical: Some(spec), .. }) = self.autoscalers.get(id) {
            let memory = vertical::Memory::resume(spec, self.saved(autoscaler), now);
            self.sizes.insert(id.clone(), memory);
        }
    }

    /// The autoscalers that are about to recommend with no history, and could use [`Self::add_past`].
    pub fn lacking_history(&self) -> Vec<(Id, Target)> {
        let unseen = self.unseen_verticals().into_iter().filter_map(|id| self.autoscalers.get(&id));
        let lacking = unseen.filter(|own| recommends(own) && self.saved(own).next().is_none());
        lacking.map(|own| (own.id.clone(), own.target.clone())).collect()
    }

    pub fn add_past(&mut self, id: &Id, past: &[PastUsage], now: Time) {
        if !self.sizes.contains_key(id) {
            self.resume(id, now);
        }
        let spec = self.autoscalers.get(id).and_then(|own| own.vertical.as_ref());
        self.sizes.get_mut(id).zip(spec).into_iter().for_each(|(memory, spec)| memory.add_past(past, spec));
    }

    /// The checkpoints whose VPA is not known, each with that VPA.
    pub fn orphaned_checkpoints(&self) -> Vec<(ObjectKey, ObjectKey)> {
        let all = self.checkpoints.iter().map(|(key, (vpa, _))| (key.clone(), key.sibling(vpa)));
        all.filter(|(_, vpa)| !self.autoscalers.contains_key(&Id { kind: ScalingKind::Vpa, key: vpa.clone() }))
            .collect()
    }

    /// Records that the verdict's count was written, in the history and in its conditions.
    pub fn rescaled(&mut self, verdict: &mut Verdict, now: Time) {
        let message = format!("the count was set to {}", verdict.desired);
        verdict.conditions.set(ABLE_TO_SCALE, true, "SucceededRescale", message);
        if verdict.current.min(verdict.desired) == 0 {
            verdict.note_zero(verdict.desired);
        }
        self.counts.entry(verdict.id.clone()).or_default().rescaled(verdict.current, verdict.desired, now);
    }

    /// Records that the verdict's count was not written, or may not have been.
    pub fn rescale_failed(&mut self, verdict: &mut Verdict, message: String) {
        verdict.conditions.set(ABLE_TO_SCALE, false, "FailedUpdateScale", message);
        if verdict.desired == 0 {
            self.counts.entry(verdict.id.clone()).or_default().may_have_slept();
        }
        verdict.desired = verdict.current;
    }

    /// Records that an update was carried out, or refused for good. One that may succeed later is not reported.
    pub fn updated(&mut self, id: &Id, update: &Update, succeeded: bool, now: Time) {
        self.sizes.get_mut(id).into_iter().for_each(|memory| memory.updated(update, succeeded, now));
    }

    pub fn learned_loads(&self) -> impl Iterator<Item = (&Id, LearnedLoad)> {
        let existing = self.counts.iter().filter(|(id, _)| self.autoscalers.contains_key(id));
        existing.filter_map(|(id, memory)| Some((id, memory.forecaster.as_ref()?.learned())))
    }

    pub fn restore_load(&mut self, id: Id, learned: &LearnedLoad) {
        self.counts.entry(id).or_default().forecaster = Forecaster::resume(learned).map(Box::new);
    }
}
