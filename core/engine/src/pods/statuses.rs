//! Works out each autoscaler's status after a sync, and writes those that have changed.

use std::collections::BTreeMap;

use plimsoll_model::autoscaling::{
    ABLE_TO_SCALE, Autoscaler, AutoscalerStatus, FORECASTING, INVALID_SPEC, Id, METRICS_SOUND, PODS_REFUSED,
    ReplicaStatus, SCALED_TO_ZERO, SCALING_ACTIVE, SCALING_LIMITED, ScalingKind, Source,
};
use plimsoll_model::clock::Now;
use plimsoll_model::{StatusCondition, Time};
use plimsoll_pod_scaler::{Decisions, Sizing, Verdict};

use super::calls::{Awaited, Calls};
use super::store::{Record, StatusState, Store};
use crate::PodCall;
use crate::outbox::Outbox;

/// As in Kubernetes, these conditions outlast a sync that stops before it comes to them.
const LASTING: [&str; 4] = [ABLE_TO_SCALE, SCALING_ACTIVE, SCALING_LIMITED, SCALED_TO_ZERO];

pub fn write_all(decisions: &Decisions, store: &mut Store, calls: &mut Calls, now: Now, out: &mut Outbox) {
    let mut results = BTreeMap::<&Id, (Option<&Verdict>, Option<&Sizing>)>::new();
    for verdict in decisions.verdicts.iter().filter(|own| own.drives) {
        results.entry(&verdict.id).or_default().0 = Some(verdict);
    }
    for sizing in &decisions.sizings {
        results.entry(&sizing.id).or_default().1 = Some(sizing);
    }
    for (id, (verdict, sizing)) in results {
        let all = verdict.map(|own| &own.conditions).into_iter().chain(sizing.map(|own| &own.conditions));
        all.flat_map(|own| own.troubles()).for_each(|own| store.warn(id, own.reason, &own.message, now.at, out));
        write(id, verdict, sizing, store, calls, now, out);
    }
    write_invalid(store, calls, now, out);
}

/// The rest of the status stays, because the PodScaler needs its record of a zero and its checkpoints once it is mended.
fn write_invalid(store: &mut Store, calls: &mut Calls, now: Now, out: &mut Outbox) {
    for (id, error) in store.invalid.iter().filter(|(id, _)| id.kind == ScalingKind::PodScaler) {
        let Some(record) = store.records.get_mut(id) else { continue };
        let mut status = record.status.clone();
        let inactive = status.conditions.iter().find(|own| own.kind == SCALING_ACTIVE && !own.holds);
        let since = inactive.map_or(Time::from_seconds(now.wall.seconds()), |own| own.since);
        status.conditions.retain(|own| own.kind != SCALING_ACTIVE);
        status.conditions.push(StatusCondition {
            kind: SCALING_ACTIVE.into(),
            holds: false,
            reason: INVALID_SPEC.into(),
            message: error.to_string(),
            since,
        });
        send(id, status, record, calls, out);
    }
}

pub fn write(
    id: &Id,
    verdict: Option<&Verdict>,
    sizing: Option<&Sizing>,
    store: &mut Store,
    calls: &mut Calls,
    now: Now,
    out: &mut Outbox,
) {
    let (Some(autoscaler), Some(record)) = (store.scaler.autoscaler(id), store.records.get_mut(id)) else { return };
    if autoscaler.vertical.as_ref().is_some_and(|spec| spec.is_recommended_elsewhere) {
        return;
    }
    let status = next_status(autoscaler, &record.status, verdict, sizing, Time::from_seconds(now.wall.seconds()));
    send(id, status, record, calls, out);
}

fn send(id: &Id, mut status: AutoscalerStatus, record: &mut Record, calls: &mut Calls, out: &mut Outbox) {
    status.observed_generation = record.generation;
    if record.state != StatusState::Sent || status != record.status {
        (record.status, record.state) = (status.clone(), StatusState::Sent);
        let call = PodCall::WriteStatus { autoscaler: id.clone(), uid: record.uid.clone(), status };
        calls.make(Awaited::Status(id.clone()), call, out);
    }
}

/// Whatever the sync had nothing to say about stays as it is in `old`.
fn next_status(
    autoscaler: &Autoscaler,
    old: &AutoscalerStatus,
    verdict: Option<&Verdict>,
    sizing: Option<&Sizing>,
    now: Time,
) -> AutoscalerStatus {
    let mut status = old.clone();
    if let (Some(verdict), Some(spec)) = (verdict, &autoscaler.horizontal) {
        let sources = spec.metrics.iter().map(|metric| match &metric.source {
            // The reported value comes from the last status, and would make each status differ from it.
            Source::External { series, .. } => Source::External { series: series.clone(), reported: None },
            source => source.clone(),
        });
        let metrics = sources.zip(verdict.observed.iter().copied()).collect();
        status.replicas = Some(ReplicaStatus { current: verdict.current, desired: verdict.desired, metrics });
        if verdict.desired != verdict.current {
            status.last_scale_time = Some(now);
        }
    }
    if let Some(sizing) = sizing {
        status.recommended = sizing.recommended.clone().or(status.recommended);
        if autoscaler.id.kind == ScalingKind::PodScaler && !sizing.checkpoints.is_empty() {
            status.checkpoints = Some(sizing.checkpoints.clone());
        }
    }
    status.conditions = conditions(autoscaler, &old.conditions, verdict, sizing, now);
    status
}

fn conditions(
    autoscaler: &Autoscaler,
    old: &[StatusCondition],
    verdict: Option<&Verdict>,
    sizing: Option<&Sizing>,
    now: Time,
) -> Vec<StatusCondition> {
    let counts = autoscaler.horizontal.is_some();
    let sizes = sizing.iter().flat_map(|own| own.conditions.iter()).filter(|own| !counts || own.kind != METRICS_SOUND);
    let fresh = verdict.iter().flat_map(|own| own.conditions.iter()).chain(sizes).map(|own| StatusCondition {
        kind: own.kind.into(),
        holds: own.holds,
        reason: own.reason.into(),
        message: own.message.clone(),
        since: old.iter().find(|old| old.kind == own.kind && old.holds == own.holds).map_or(now, |old| old.since),
    });
    let mut all: Vec<_> = fresh.collect();
    let stays = |old: &&StatusCondition| match old.kind.as_str() {
        _ if old.reason == INVALID_SPEC || all.iter().any(|own| own.kind == old.kind) => false,
        kind if LASTING.contains(&kind) => counts,
        FORECASTING | METRICS_SOUND | PODS_REFUSED if counts => false,
        _ => autoscaler.vertical.is_some() && sizing.is_none(),
    };
    let kept: Vec<_> = old.iter().filter(stays).cloned().collect();
    all.extend(kept);
    all.sort_by(|a, b| a.kind.cmp(&b.kind));
    all
}
