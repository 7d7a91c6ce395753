//! The horizontal half of a sync: who may scale what, the verdicts, and the pods that they predict.

use std::collections::BTreeMap;

use plimsoll_model::autoscaling::{
    ABLE_TO_SCALE, Autoscaler, HpaMode, Id, PODS_REFUSED, SCALING_ACTIVE, ScalingKind, WATCH_STALE,
};
use plimsoll_model::{Labels, Name, Pod, Siblings, counted};
use rustc_hash::FxHashMap;

use super::context::{Entry, SyncContext};
use super::{Decisions, STALE_WATCH, SyncMode};
use crate::Verdict;
use crate::horizontal::{CountContext, Memory};
use crate::predict::{MOST_PREDICTED, copies, next_replica};
use crate::readings::ScaleError;
use crate::report::Trace;
use crate::view::count_live;

/// Maps a namespace and a set of labels to the autoscalers that select such pods.
type Selecting<'a> = FxHashMap<(&'a Name, &'a Labels), Vec<&'a Autoscaler>>;

pub(super) fn decide<'a>(
    context: &'a SyncContext<'a>,
    memories: &mut BTreeMap<Id, Memory>,
    hpas_known: bool,
    mode: SyncMode,
    decisions: &mut Decisions,
) {
    let cluster = context.view.cluster;
    let with_pods = |entry: &'a Entry<'a>| {
        let spec = entry.autoscaler.horizontal.as_ref()?;
        let drives = entry.autoscaler.id.kind == ScalingKind::PodScaler || context.settings.hpa == HpaMode::Own;
        Some((entry, spec, drives, if drives { entry.replicas(cluster) } else { entry.matching.clone() }))
    };
    let entries: Vec<_> = context.entries.iter().filter_map(with_pods).collect();
    let mut selecting = Selecting::default();
    for (entry, _, _, pods) in &entries {
        for labels in label_sets(pods) {
            selecting.entry((&entry.autoscaler.id.key.namespace, labels)).or_default().push(entry.autoscaler);
        }
    }
    for (entry, spec, drives, pods) in entries {
        let autoscaler = entry.autoscaler;
        let mut trace = Trace::new(mode.traced == Some(&autoscaler.id));
        let scale = entry.scale.as_ref().map_err(ScaleError::clone).and_then(|scale| {
            let replicas = scale.replicas.ok_or_else(|| ScaleError::NoCount(autoscaler.target.kind.clone()))?;
            Ok((replicas, scale))
        });
        let mut verdict = Verdict::unchanged(autoscaler, drives, scale.as_ref().map_or(0, |(replicas, _)| *replicas));
        match (scale, &entry.selector, conflict(autoscaler, &pods, context, &selecting, hpas_known)) {
            _ if entry.is_stale => verdict.stop(WATCH_STALE, STALE_WATCH.into(), &mut trace),
            (Err(error), ..) => {
                trace.step(|| error.to_string());
                verdict.conditions.set(ABLE_TO_SCALE, false, "FailedGetScale", error.to_string());
                // `kubectl get podscalers` shows this condition's reason. An HPA's are as Kubernetes writes them.
                if autoscaler.id.kind == ScalingKind::PodScaler {
                    verdict.conditions.set(SCALING_ACTIVE, false, "FailedGetScale", error.to_string());
                }
            }
            (_, None, _) => {
                verdict.stop("InvalidSelector", "the target's scale has no usable selector".into(), &mut trace)
            }
            (_, _, Some((reason, message))) => verdict.stop(reason, message, &mut trace),
            (Ok((replicas, scale)), Some(selector), None) => {
                let own = entry.replicas(cluster);
                let at = CountContext {
                    view: context.view,
                    settings: context.settings,
                    autoscaler,
                    drives,
                    current: replicas - u32::from(drives && scale.is_surged),
                    is_surged: scale.is_surged,
                    existing: scale.existing.unwrap_or(count_live(&own)),
                    selector,
                    pods: &pods,
                    unlisted: context.namespaces.get(&autoscaler.id.key.namespace).map_or(&[], |index| &index.unlisted),
                };
                let memory = memories.entry(autoscaler.id.clone()).or_default();
                memory.sync(spec, &at, mode.is_one_off, &mut verdict, &mut decisions.costs, &mut trace);
                predict(autoscaler, &own, context, &mut verdict, decisions, &mut trace);
            }
        }
        verdict.steps = trace.into_steps();
        decisions.verdicts.push(verdict);
    }
}

fn label_sets<'a>(pods: &[&'a Pod]) -> impl Iterator<Item = &'a Labels> {
    pods.chunk_by(|a, b| a.labels == b.labels).filter_map(|alike| Some(&alike.first()?.labels))
}

/// Why the autoscaler must leave its target to another. An HPA never yields to a PodScaler, of which
/// the built-in controller knows nothing.
fn conflict<'a>(
    own: &'a Autoscaler,
    pods: &[&'a Pod],
    context: &SyncContext<'a>,
    selecting: &Selecting,
    hpas_known: bool,
) -> Option<(&'static str, String)> {
    let is_pod_scaler = own.id.kind == ScalingKind::PodScaler;
    if is_pod_scaler {
        let peers = || context.peers(own).iter().filter(|peer| peer.horizontal.is_some());
        let first = peers().find(|peer| peer.id.kind == ScalingKind::Hpa).or_else(|| peers().next());
        if let Some(first) = first.filter(|first| first.id != own.id) {
            return Some(("TargetAlreadyScaled", format!("{} has the same target", first.id)));
        } else if !hpas_known {
            return Some((
                "HpasUnknown",
                "HorizontalPodAutoscalers cannot be listed, and one may have the same target".into(),
            ));
        }
    }
    let competes = |other: &&&Autoscaler| match other.id.kind {
        _ if other.id == own.id => false,
        ScalingKind::Hpa => true,
        _ => is_pod_scaler && other.target.identity() != own.target.identity(),
    };
    let other =
        label_sets(pods).find_map(|labels| selecting.get(&(&own.id.key.namespace, labels))?.iter().find(competes))?;
    Some(("AmbiguousSelector", format!("{} selects some of the same pods", other.id)))
}

fn predict(
    autoscaler: &Autoscaler,
    pods: &[&Pod],
    context: &SyncContext,
    verdict: &mut Verdict,
    decisions: &mut Decisions,
    trace: &mut Trace,
) {
    let (target, cluster, live) = (&autoscaler.target, context.view.cluster, count_live(pods));
    let missing = verdict.expected.saturating_sub(live).min(MOST_PREDICTED);
    let Some(replica) = (missing > 0).then(|| next_replica(target, pods, cluster)).flatten() else { return };
    let replica = decisions.sizers.apply(replica);
    let mut quota_room = context.quota_room(&target.key.namespace);
    if let Some(refusal) = quota_room.refusal(&replica, cluster) {
        let message = format!("no node is planned, because a new pod would be refused: {refusal}");
        trace.step(|| message.clone());
        return verdict.conditions.set(PODS_REFUSED, true, "FailsAdmission", message);
    }
    let count = quota_room.take(&replica, missing, cluster);
    trace.step(|| {
        let (pods, exist) = (counted(live, "pod"), if live == 1 { "exists" } else { "exist" });
        format!("{pods} {exist}, so nodes are planned for {count} more, each with {}", replica.spec.requests)
    });
    if count < missing {
        trace.detail(|| format!("a ResourceQuota has no room for the other {}", missing - count));
    }
    if live.saturating_add(count) < verdict.desired.min(live.saturating_add(missing)) {
        let more = counted(count, "more pod");
        let message = format!("a ResourceQuota has room for only {more}, and no node is planned for others");
        verdict.conditions.set(PODS_REFUSED, true, "QuotaExceeded", message);
    }
    let pinned = pods.iter().filter(|pod| pod.is_active() && pod.is_pinned()).count() as u32;
    let mut siblings = Siblings { replicas: live.saturating_add(missing), pinned, position: live };
    decisions.predicted.extend(copies(&autoscaler.id.predicts(replica), live, count).map(|pod| siblings.admit(pod)));
}
