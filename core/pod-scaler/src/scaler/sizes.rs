//! The vertical half of a sync: who may size what, the recommendations, and the updates.

use std::collections::BTreeMap;

use plimsoll_model::autoscaling::{
    CONFIG_UNSUPPORTED, Id, NO_PODS_MATCHED, NOT_OWNED, RECOMMENDATION_PROVIDED, ScalingKind, UPDATE_BLOCKED,
    UpdateMode, VpaMode, WATCH_STALE,
};
use plimsoll_model::{ObjectKey, Pause, Pod, counted, in_namespace};
use rustc_hash::FxHashMap;

use super::context::{Entry, SyncContext};
use super::{Decisions, STALE_WATCH, SyncMode};
use crate::Sizing;
use crate::ownership::{OwnerTree, owns};
use crate::report::Trace;
use crate::vertical::{self, Memory, Promised, SizeContext};
use crate::view::count_live;

/// A sync in which usage is sampled and pods are updated.
#[derive(Clone, Copy)]
pub(super) struct Round<'a> {
    pub eviction_ban: Option<&'a str>,
    pub evicted: &'a BTreeMap<ObjectKey, Pod>,
}

pub(super) fn decide(
    context: &SyncContext,
    memories: &mut BTreeMap<Id, Memory>,
    round: Option<Round>,
    mode: SyncMode,
    decisions: &mut Decisions,
) {
    let mut owners = FxHashMap::default();
    let mut promised = Promised::default();
    for entry in &context.entries {
        let (autoscaler, id) = (entry.autoscaler, &entry.autoscaler.id);
        let Some(spec) = &autoscaler.vertical else { continue };
        let (mut sizing, mut trace) = (Sizing::empty(id), Trace::new(mode.traced == Some(id)));
        let pods = entry.owned(context.view.cluster);
        match (&entry.selector, older_autoscaler(entry, &pods, context, &owners)) {
            (Some(selector), None) => {
                owners.extend(pods.iter().map(|pod| (&pod.key, id)));
                let scale = entry.scale.as_ref().ok();
                let evicted = round.into_iter().flat_map(|round| in_namespace(round.evicted, &id.key.namespace));
                let evicted: Vec<_> =
                    evicted.filter(|pod| owns(&autoscaler.target, pod, context.view.cluster)).collect();
                let at = SizeContext {
                    view: context.view,
                    settings: context.settings,
                    autoscaler,
                    spec,
                    selector,
                    owners: OwnerTree::of(&autoscaler.target, &entry.matching, context.view.cluster),
                    pods: &pods,
                    measured: &entry.measured(context.view.cluster),
                    evicted: &evicted,
                    replicas: scale.and_then(|scale| scale.replicas).unwrap_or(count_live(&pods)),
                    is_surged: scale.is_some_and(|scale| scale.is_surged),
                    is_stale: entry.is_stale,
                    peers: context.peers(autoscaler),
                };
                size(&at, context, memories.get_mut(id), round, &mut promised, (&mut sizing, &mut trace), decisions);
            }
            (_, older) => {
                let (reason, message) = match (older, &entry.scale) {
                    (Some(older), _) => ("OlderAutoscalerWins", format!("{older} is older and sizes the same pods")),
                    (None, Err(error)) => ("TargetNotFound", error.to_string()),
                    (None, Ok(_)) => ("InvalidSelector", "the target has no usable selector".into()),
                };
                trace.step(|| format!("nothing is sized: {message}"));
                sizing.conditions.set(CONFIG_UNSUPPORTED, true, reason, message);
            }
        }
        sizing.steps = trace.into_steps();
        decisions.sizings.extend(round.map(|_| sizing));
    }
}

fn older_autoscaler<'a>(
    entry: &Entry<'a>,
    pods: &[&Pod],
    context: &SyncContext<'a>,
    owners: &FxHashMap<&ObjectKey, &'a Id>,
) -> Option<&'a Id> {
    let own = entry.autoscaler;
    let first = context.peers(own).iter().find(|peer| peer.vertical.is_some()).map(|peer| &peer.id);
    first.filter(|first| **first != own.id).or_else(|| pods.iter().find_map(|pod| owners.get(&pod.key).copied()))
}

fn size(
    at: &SizeContext,
    context: &SyncContext,
    mut memory: Option<&mut Memory>,
    round: Option<Round>,
    promised: &mut Promised,
    (sizing, trace): (&mut Sizing, &mut Trace),
    decisions: &mut Decisions,
) {
    let (spec, namespace) = (at.spec, &at.autoscaler.id.key.namespace);
    let recommends = !spec.is_recommended_elsewhere;
    if let Some(memory) = memory.as_mut().filter(|_| round.is_some() && recommends) {
        memory.recommend(at, sizing, trace);
    }
    let own = memory.as_ref().and_then(|memory| memory.own_recommendation()).filter(|_| recommends);
    let is_own = own.is_some();
    if !is_own {
        trace.step(|| match spec.recommended.len() {
            0 => "there is no size to give: no usage has been seen, and the status has no recommendation".into(),
            count => format!("the status has recommendations for {}", counted(count as u32, "container")),
        });
    }
    let sizer = vertical::sizer(
        at,
        own.unwrap_or(&spec.recommended),
        // A status of our own has been fitted already, by a leader that knew the node groups.
        is_own || !recommends,
        &context.quota_room(namespace),
        &mut sizing.conditions,
        trace,
    );
    sizing.recommended = is_own.then(|| sizer.targets.containers.iter().map(|(own, _)| own.clone()).collect());
    if recommends {
        let (holds, reason, message) = match sizer.targets.containers.is_empty() {
            false => (true, "Recommended", "the recommendation is in the status"),
            true if is_own => (false, "NothingToSize", "no resource is left to size"),
            true => (false, "NoSamples", "no usage has been seen yet"),
        };
        sizing.conditions.set(RECOMMENDATION_PROVIDED, holds, reason, message);
    }
    if at.pods.is_empty() && !at.measured.is_empty() {
        let message = format!(
            "the selector matches {}, but the target is not known to control any",
            counted(at.measured.len() as u32, "pod")
        );
        trace.step(|| message.clone());
        sizing.conditions.set(NO_PODS_MATCHED, true, NOT_OWNED, message);
    } else if at.pods.is_empty() && recommends {
        sizing.conditions.set(NO_PODS_MATCHED, true, NO_PODS_MATCHED, "the target has no pods");
    }

    // Without the webhook, a PodScaler still resizes in place.
    let has_webhook = context.has_webhook(namespace);
    let updates = !matches!(spec.mode, UpdateMode::Off | UpdateMode::Initial)
        && (context.settings.vpa == VpaMode::Apply || at.autoscaler.id.kind == ScalingKind::PodScaler);
    if updates && at.is_stale {
        sizing.conditions.set(UPDATE_BLOCKED, true, WATCH_STALE, STALE_WATCH);
    } else if let Some(memory) = memory.as_mut().filter(|_| updates) {
        if let Some(round) = round {
            let ban = match context.settings.vpa {
                _ if has_webhook => round.eviction_ban,
                VpaMode::Apply => Some("--webhook-namespace-selector leaves this namespace out, or AKS manages it"),
                _ => Some("evicting needs the webhook of --vpa=apply"),
            };
            memory.update(at, &sizer, ban, promised, sizing, trace);
        }
        decisions.predicted.extend(memory.awaiting_nodes(at.pods).map(|pod| at.autoscaler.id.predicts(pod)));
    }
    let ends_boosts = round.is_some() && has_webhook && !at.is_stale && at.view.pause == Pause::Running;
    if let Some(memory) = memory.filter(|_| ends_boosts && !sizer.boosts.is_empty()) {
        memory.take_boosts_back(at, &sizer, sizing);
    }
    if has_webhook && at.view.pause != Pause::All {
        decisions.sizers.0.entry(namespace.clone()).or_default().push(sizer);
    }
}
