//! Resizes and evicts running pods, and stores the checkpoints of VPAs.
//!
//! Each pod is read past every cache first, and the write holds only if the pod is still as it was read.

use std::collections::BTreeMap;

use plimsoll_model::autoscaling::{Id, ScalingKind};
use plimsoll_model::clock::Now;
use plimsoll_model::{Name, Pause, PodResources};
use plimsoll_pod_scaler::{Method, Scaler, Sizing, Update};

use super::calls::{Awaited, Calls};
use super::context::PodContext;
use super::store::Store;
use crate::disruptions::Evictor;
use crate::outbox::Outbox;
use crate::{ApiError, ApiErrorKind, Call, LivePod, Outcome, PodCall, PodNotice};

#[derive(Default)]
pub struct Sizes {
    /// How many updates of each autoscaler the shell has skipped in this sync.
    skipped: BTreeMap<Id, u32>,
}

/// Enters the round's evictions in the account that drains also go by.
pub fn reserve(sizings: &[Sizing], at: PodContext, out: &mut Outbox) {
    for update in sizings.iter().flat_map(|own| &own.updates).filter(|own| own.method == Method::Evict) {
        let Some(pod) = at.cluster.pods.get(&update.pod) else { continue };
        out.disruptions.note_eviction(pod, Evictor::Resize, at.cluster, at.now.at);
        if let Some(replacement) = &update.replacement {
            out.disruptions.promise_room(pod, replacement, at.now.at);
        }
    }
}

pub fn read_pods(sizings: &mut [Sizing], calls: &mut Calls, out: &mut Outbox) {
    for sizing in sizings {
        for update in std::mem::take(&mut sizing.updates) {
            let call = PodCall::ReadPod(update.pod.clone());
            calls.make(Awaited::Pod(sizing.id.clone(), update), call, out);
        }
    }
}

pub fn on_read(
    id: Id,
    update: Update,
    live: Result<Box<LivePod>, ApiError>,
    store: &mut Store,
    calls: &mut Calls,
    at: PodContext,
    out: &mut Outbox,
) {
    if store.scaler.autoscaler(&id).is_none() || !at.is_watching {
        return out.disruptions.release(&update.pod);
    }
    // Nothing has been written yet, so a failure to read is no reason to give up on the pod.
    let live = live.map_err(|error| ApiError::new(ApiErrorKind::Conflict, error.message));
    match live.and_then(|live| write_for(&update, &live, at).map(|call| (call, live.pod))) {
        Ok((call, pod)) => {
            if update.method == Method::Evict {
                out.disruptions.note_eviction(&pod, Evictor::Resize, at.cluster, at.now.at);
            }
            calls.make(Awaited::Update(id, update), call, out);
        }
        Err(error) => on_failed(&id, &update, &error, store, at.now, out),
    }
}

/// The write that gives the pod its size, unless the pod or the pause switch has changed since that was decided.
fn write_for(update: &Update, live: &LivePod, at: PodContext) -> Result<Call, ApiError> {
    let (pod, uid, version) = (update.pod.clone(), update.uid.clone(), live.version.clone());
    let not_now = |why: String| Err(ApiError::new(ApiErrorKind::Conflict, why));
    let is_paused = match at.pause() {
        Pause::Running => false,
        Pause::ScaleDown => update.method == Method::Evict || live.pod.resources.is_lowered_by(&update.sized),
        Pause::All => true,
    };
    match (update.method, live.pod.protection_at(at.now.wall).map(|own| &own.annotation)) {
        _ if live.pod.uid != uid => not_now("it has been replaced".into()),
        _ if is_paused => not_now(at.pause().to_string()),
        (Method::Evict, Some(annotation)) => not_now(format!("it is annotated {annotation}")),
        (Method::Evict, None) => Ok(Call::Evict { pod, uid, version, grace: live.pod.policy.grace_period }),
        (Method::Resize, Some(annotation)) if would_restart(live, &update.sized) => {
            let why = format!("a container would restart, and it is annotated {annotation}");
            Err(ApiError::new(ApiErrorKind::Invalid, why))
        }
        (Method::Resize, _) => Ok(PodCall::Resize { pod, uid, version, resources: update.sized.clone() }.into()),
    }
}

fn would_restart(live: &LivePod, sized: &PodResources) -> bool {
    let amounts = |pod: &PodResources, container: &Name, resource: &Name| {
        let own = pod.containers.iter().find(|own| own.name == *container)?;
        Some([&own.requests, &own.limits, &pod.pod_requests, &pod.pod_limits].map(|all| all.get(resource).copied()))
    };
    live.restarts_on.iter().any(|(container, resource)| {
        amounts(&live.pod.resources, container, resource) != amounts(sized, container, resource)
    })
}

impl Sizes {
    pub fn on_updated(
        &mut self,
        id: Id,
        update: &Update,
        outcome: Outcome,
        store: &mut Store,
        now: Now,
        out: &mut Outbox,
    ) {
        match outcome {
            Outcome::Written(Ok(())) => {
                store.scaler.updated(&id, update, true, now.wall);
                let (pod, requests) = (update.pod.clone(), update.sized.as_specified().requests());
                let Update { method, cause, .. } = *update;
                out.notify(PodNotice::Updated { autoscaler: id, pod, method, requests, cause }.into());
            }
            Outcome::Written(Err(error)) => on_failed(&id, update, &error, store, now, out),
            _ => {
                out.disruptions.release(&update.pod);
                *self.skipped.entry(id).or_default() += 1;
            }
        }
    }

    pub fn report_skipped(&mut self, out: &mut Outbox) {
        for (autoscaler, pods) in std::mem::take(&mut self.skipped) {
            out.notify(PodNotice::WouldUpdate { autoscaler, pods }.into());
        }
    }
}

fn on_failed(id: &Id, update: &Update, error: &ApiError, store: &mut Store, now: Now, out: &mut Outbox) {
    let (reason, verb) = match update.method {
        Method::Evict => ("FailedEviction", "evicted"),
        Method::Resize => ("FailedResize", "resized"),
    };
    store.warn(id, reason, &format!("pod {} was not {verb}: {error}", update.pod.name), now.at, out);
    match (update.method, error.kind) {
        // The eviction may have happened, so its replacement must be checked too.
        (Method::Evict, ApiErrorKind::Uncertain) => store.scaler.updated(id, update, true, now.wall),
        (Method::Evict, _) => out.disruptions.release(&update.pod),
        (Method::Resize, ApiErrorKind::Invalid | ApiErrorKind::Forbidden | ApiErrorKind::NotFound) => {
            store.scaler.updated(id, update, false, now.wall);
        }
        (Method::Resize, _) => {}
    }
}

/// A PodScaler's checkpoints go into its status instead.
pub fn save_checkpoints(sizings: &[Sizing], scaler: &Scaler, calls: &mut Calls, out: &mut Outbox) {
    for sizing in sizings.iter().filter(|own| own.id.kind == ScalingKind::Vpa && scaler.autoscaler(&own.id).is_some()) {
        for checkpoint in sizing.checkpoints.iter().cloned() {
            calls.make(Awaited::Checkpoint, PodCall::SaveCheckpoint { vpa: sizing.id.key.clone(), checkpoint }, out);
        }
    }
    for (checkpoint, vpa) in scaler.orphaned_checkpoints() {
        calls.make(Awaited::Checkpoint, PodCall::DeleteCheckpoint { checkpoint, vpa }, out);
    }
}
