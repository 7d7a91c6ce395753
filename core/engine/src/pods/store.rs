//! The autoscalers and checkpoints as the watches last showed them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::autoscaling::{
    AutoscalerStatus, HpaMode, Id, InvalidObject, PodSettings, ScalingChange, ScalingKind, WatchedObject,
};
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Name, Time};
use plimsoll_pod_scaler::Scaler;

use crate::PodNotice;
use crate::outbox::Outbox;

/// The built-in controller writes a status only when it changes, so a short silence does not show that it has gone.
const BUILT_IN_PRESUMED_ALIVE: Duration = Duration::from_mins(10);
const REMINDER: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Record {
    pub uid: Name,
    pub generation: Option<i64>,
    /// The status as this process last made it. Until it has made one, this holds the stored conditions.
    pub status: AutoscalerStatus,
    pub state: StatusState,
    /// When each reason was last warned of.
    warned: BTreeMap<&'static str, Moment>,
}

/// The API server respells quantities, so a status is compared with the last one made and not with the stored one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StatusState {
    #[default]
    NeverMade,
    Sent,
    Failed,
}

#[derive(Default)]
pub struct Store {
    pub scaler: Scaler,
    pub records: BTreeMap<Id, Record>,
    pub invalid: BTreeMap<Id, InvalidObject>,
    /// Something has changed since the last sync began, so one is due even if no autoscaler is left.
    pub has_changed: bool,
    /// Changes wait for the end of a sync, because an autoscaler that appeared during one would have no metrics.
    queued: Vec<ScalingChange>,
    settings: PodSettings,
    /// The kinds whose watch has neither listed nor failed.
    unheard: BTreeSet<ScalingKind>,
    /// The kinds that have been neither listed nor refused.
    unlisted: BTreeSet<ScalingKind>,
    /// When kube-controller-manager last wrote to an HPA, if that was during this process's life.
    built_in_wrote: Option<Time>,
}

impl Store {
    pub fn new(settings: &PodSettings) -> Self {
        // No autoscaler gives way to a timetable, so none waits for them to be listed.
        let kinds = BTreeSet::from_iter(settings.watched_kinds().into_iter().filter(|kind| !kind.is_timetable()));
        let (scaler, settings) = (Scaler::new(settings.clone()), settings.clone());
        Self { scaler, settings, unheard: kinds.clone(), unlisted: kinds, ..Self::default() }
    }

    pub fn has_heard_of_every_kind(&self) -> bool {
        self.unheard.is_empty()
    }

    /// Whether every autoscaler that can be known is.
    pub fn is_complete(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub fn has_invalid(&self) -> bool {
        !self.invalid.is_empty()
    }

    /// The HPAs that would be ours, were the built-in controller not at work.
    pub fn left_to_built_in(&self) -> impl Iterator<Item = &Id> {
        let all = self.built_in_wrote.iter().flat_map(|_| self.records.keys());
        all.filter(|id| id.kind == ScalingKind::Hpa)
    }

    /// A deletion or a stale watch also takes effect at once, so that a sync under way does not act against it.
    pub fn queue(&mut self, change: ScalingChange, now: Now) {
        match &change {
            ScalingChange::Delete(id) => self.scaler.delete(id),
            ScalingChange::Stale { kind, .. } => self.scaler.not_watching(*kind, now.wall),
            _ => {}
        }
        self.queued.push(change);
    }

    pub fn catch_up(&mut self, now: Now, out: &mut Outbox) {
        for change in std::mem::take(&mut self.queued) {
            match change {
                ScalingChange::Put(watched) => self.put(*watched, now, out),
                ScalingChange::Delete(id) => {
                    self.scaler.delete(&id);
                    self.records.remove(&id);
                    self.invalid.remove(&id);
                }
                ScalingChange::Listed(kind, keys) => {
                    let stays = |id: &Id| id.kind != kind || keys.contains(&id.key);
                    self.scaler.listed(kind, &keys);
                    self.records.retain(|id, _| stays(id));
                    self.invalid.retain(|id, _| stays(id));
                    self.unheard.remove(&kind);
                    self.has_changed |= self.unlisted.remove(&kind);
                }
                ScalingChange::Current(kind) => self.scaler.watching(kind),
                ScalingChange::Stale { kind, is_refused } => {
                    self.scaler.not_watching(kind, now.wall);
                    self.unheard.remove(&kind);
                    self.has_changed |= is_refused && self.unlisted.remove(&kind);
                }
            }
        }
        if self.settings.hpa == HpaMode::Own {
            self.built_in_wrote.take_if(|at| now.wall.since(*at) > BUILT_IN_PRESUMED_ALIVE);
            self.scaler.set_hpa_mode(if self.built_in_wrote.is_some() { HpaMode::Observe } else { HpaMode::Own });
        }
    }

    fn put(&mut self, watched: WatchedObject, now: Now, out: &mut Outbox) {
        let WatchedObject { id, uid, generation, conditions, built_in_wrote, object } = watched;
        let (is_hpa, owns_hpas) = (id.kind == ScalingKind::Hpa, self.settings.hpa == HpaMode::Own);
        if is_hpa && owns_hpas {
            let process_began = now.time_of(Moment::default());
            self.built_in_wrote = self.built_in_wrote.max(built_in_wrote.filter(|at| *at > process_began));
        }
        // A checkpoint may have outlived the last VPA.
        self.has_changed |= id.kind == ScalingKind::Checkpoint;
        match object {
            Ok(object) => {
                self.scaler.put(object);
                self.invalid.remove(&id);
            }
            Err(error) => {
                self.scaler.delete(&id);
                if self.invalid.insert(id.clone(), error.clone()).as_ref() != Some(&error) {
                    out.notify(PodNotice::Invalid { object: id.clone(), error }.into());
                }
            }
        }
        let mut record = self.records.remove(&id).filter(|old| old.uid == uid).unwrap_or_default();
        (record.uid, record.generation) = (uid, generation);
        if record.state == StatusState::NeverMade && (owns_hpas || !is_hpa) {
            record.status.conditions = conditions;
        }
        self.records.insert(id, record);
    }

    pub fn note_unwritten(&mut self, id: &Id) {
        if let Some(record) = self.records.get_mut(id) {
            record.state = StatusState::Failed;
        }
    }

    /// Gives a warning about the object, unless it had one for this reason in the last five minutes.
    pub fn warn(&mut self, id: &Id, reason: &'static str, message: &str, now: Moment, out: &mut Outbox) {
        let Some(record) = self.records.get_mut(id) else { return };
        if record.warned.get(reason).is_none_or(|last| now.since(*last) >= REMINDER) {
            record.warned.insert(reason, now);
            out.notify(PodNotice::Warning { autoscaler: id.clone(), reason, message: message.into() }.into());
        }
    }
}
