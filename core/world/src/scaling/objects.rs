//! The autoscalers and checkpoints in the API server, and what their watches report.

use std::collections::BTreeSet;

use plimsoll_engine::{ApiError, ApiErrorKind, Event};
use plimsoll_model::autoscaling::{
    Autoscaler, AutoscalerStatus, Checkpoint, EVICTIONS_BACKED_OFF, Id, SCALED_TO_ZERO, ScalingChange, ScalingKind,
    ScalingObject, UPDATE_BLOCKED, WatchedObject,
};
use plimsoll_model::{Name, ObjectKey};

use super::ScalingFact;
use crate::World;

fn autoscaler_in(stored: &WatchedObject) -> Option<&Autoscaler> {
    match &stored.object {
        Ok(ScalingObject::Autoscaler(autoscaler)) => Some(autoscaler),
        _ => None,
    }
}

/// An edit of the spec leaves the status as it is.
fn keep_status(new: &mut Autoscaler, old: &Autoscaler) {
    if let Some((new, old)) = new.horizontal.as_mut().zip(old.horizontal.as_ref()) {
        new.scaled_to_zero = old.scaled_to_zero;
    }
    if let Some((new, old)) = new.vertical.as_mut().zip(old.vertical.clone()) {
        (new.recommended, new.checkpoints, new.backed_off) = (old.recommended, old.checkpoints, old.backed_off);
    }
}

impl World {
    /// Creates an object of any kind that pod scaling reads. Usage comes from loads, so PodMetrics are left out.
    pub fn apply_scaling_object(&mut self, object: ScalingObject) {
        match object {
            ScalingObject::Autoscaler(autoscaler) => self.apply_autoscaler(*autoscaler),
            ScalingObject::Checkpoint(key, vpa, checkpoint) => self.put_checkpoint(key, vpa, checkpoint),
            ScalingObject::Timetable(id, timetable) => self.add_timetable(id, timetable),
            ScalingObject::Usage(_) => {}
        }
    }

    /// Creates an HPA, a VPA or a PodScaler, or replaces the spec of the one with its id.
    pub fn apply_autoscaler(&mut self, autoscaler: impl Into<Autoscaler>) {
        let mut new: Autoscaler = autoscaler.into();
        let stored = self.scaling.objects.get(&new.id);
        let generation = stored.and_then(|old| old.generation).unwrap_or(0) + 1;
        let conditions = stored.map(|old| old.conditions.clone()).unwrap_or_default();
        match stored.and_then(autoscaler_in) {
            Some(old) => {
                (new.uid, new.created) = (old.uid.clone(), old.created);
                keep_status(&mut new, old);
            }
            None => (new.uid, new.created) = (self.api.new_uid(), new.created.min(self.now())),
        }
        self.record_scaling(ScalingFact::AutoscalerApplied(Box::new(new.clone())));
        let (id, uid) = (new.id.clone(), new.uid.clone());
        let object = Ok(ScalingObject::Autoscaler(Box::new(new)));
        self.store(WatchedObject { id, uid, generation: Some(generation), conditions, built_in_wrote: None, object });
        self.start_hpa_controller();
    }

    pub fn delete_autoscaler(&mut self, id: &Id) {
        if self.unstore(id) {
            self.scaling.hpas.forget(id);
            self.record_scaling(ScalingFact::AutoscalerDeleted(id.clone()));
        }
    }

    pub fn autoscaler(&self, id: &Id) -> Option<&Autoscaler> {
        self.scaling.objects.get(id).and_then(autoscaler_in)
    }

    pub fn autoscalers(&self) -> impl Iterator<Item = &Autoscaler> {
        self.scaling.objects.values().filter_map(autoscaler_in)
    }

    /// Creates or replaces a VerticalPodAutoscalerCheckpoint of the VPA named `vpa`.
    pub(super) fn put_checkpoint(&mut self, key: ObjectKey, vpa: Name, checkpoint: Checkpoint) {
        let id = Id { kind: ScalingKind::Checkpoint, key: key.clone() };
        let uid = self.scaling.objects.get(&id).map(|old| old.uid.clone()).unwrap_or_else(|| self.api.new_uid());
        let object = Ok(ScalingObject::Checkpoint(key, vpa, checkpoint));
        self.store(WatchedObject { id, uid, generation: None, conditions: Vec::new(), built_in_wrote: None, object });
    }

    pub(super) fn delete_checkpoint(&mut self, checkpoint: &ObjectKey, vpa: &ObjectKey) {
        if self.autoscaler(&Id { kind: ScalingKind::Vpa, key: vpa.clone() }).is_none() {
            self.unstore(&Id { kind: ScalingKind::Checkpoint, key: checkpoint.clone() });
        }
    }

    pub(super) fn write_status(&mut self, id: &Id, uid: &Name, status: &AutoscalerStatus) -> Result<(), ApiError> {
        let found = self.scaling.objects.get(id).filter(|stored| stored.uid == *uid);
        let mut stored = found.cloned().ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, "no such autoscaler"))?;
        let holding = |kind: &str| status.conditions.iter().find(|own| own.kind == kind && own.holds);
        if let Ok(ScalingObject::Autoscaler(autoscaler)) = &mut stored.object {
            if let Some(spec) = &mut autoscaler.horizontal {
                spec.scaled_to_zero = holding(SCALED_TO_ZERO).is_some();
            }
            if let Some(spec) = &mut autoscaler.vertical {
                spec.backed_off = holding(UPDATE_BLOCKED).is_some_and(|own| own.reason == EVICTIONS_BACKED_OFF);
                status.recommended.iter().for_each(|new| spec.recommended.clone_from(new));
                status.checkpoints.iter().for_each(|new| spec.checkpoints.clone_from(new));
            }
        }
        stored.conditions.clone_from(&status.conditions);
        self.store(stored);
        Ok(())
    }

    /// Stores what the built-in controller has written to an HPA's status.
    pub(super) fn write_built_in_status(&mut self, hpa: Autoscaler) {
        if let Some(stored) = self.scaling.objects.get(&hpa.id).filter(|old| autoscaler_in(old) != Some(&hpa)) {
            let object = Ok(ScalingObject::Autoscaler(Box::new(hpa)));
            self.store(WatchedObject { object, built_in_wrote: Some(self.now()), ..stored.clone() });
        }
    }

    pub(super) fn store(&mut self, object: WatchedObject) {
        if self.scaling.objects.insert(object.id.clone(), object.clone()).as_ref() == Some(&object) {
            return;
        }
        if !std::mem::replace(&mut self.scaling.is_watched, true) {
            self.list_autoscalers().into_iter().for_each(|event| self.send_to_autoscaler_watch(event));
        } else if self.shell.settings.pods.watched_kinds().contains(&object.id.kind) {
            self.send_to_autoscaler_watch(Event::Autoscalers(ScalingChange::Put(Box::new(object))));
        }
    }

    fn unstore(&mut self, id: &Id) -> bool {
        let existed = self.scaling.objects.remove(id).is_some();
        if existed && self.shell.settings.pods.watched_kinds().contains(&id.kind) {
            self.send_to_autoscaler_watch(Event::Autoscalers(ScalingChange::Delete(id.clone())));
        }
        existed
    }

    /// Returns what a process learns when it lists every kind that it watches, and tests its webhook.
    pub(crate) fn list_autoscalers(&self) -> Vec<Event> {
        let webhook = Event::WebhookReachable(self.is_webhook_up());
        if !self.scaling.is_watched {
            return vec![webhook];
        }
        let mut changes = Vec::new();
        for kind in self.shell.settings.pods.watched_kinds() {
            let stored = || self.scaling.objects.values().filter(|stored| stored.id.kind == kind);
            changes.extend(stored().map(|stored| ScalingChange::Put(Box::new(stored.clone()))));
            changes.push(ScalingChange::Listed(kind, BTreeSet::from_iter(stored().map(|own| own.id.key.clone()))));
        }
        changes.into_iter().map(Event::Autoscalers).chain([webhook]).collect()
    }
}
