//! Brings running pods to their size: in place first, by eviction if that fails and a node is ready.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::autoscaling::{
    EVICTIONS_BACKED_OFF, LOW_CONFIDENCE, METRICS_SOUND, PAUSED, UPDATE_BLOCKED, UpdateMode, Vertical,
};
use plimsoll_model::{Name, ObjectKey, Pause, Phase, Pod, PodResources, ResizeState, Stage, Time};

use super::need::{Need, WORTHWHILE_CHANGE, relative_change};
use super::sizer::Sizer;
use crate::predict::{successor, with_resources};
use crate::report::Trace;
use crate::{BudgetRoom, Conditions, View};

const DEFAULT_MIN_REPLICAS: u32 = 2;
const LONGEST_DEFERRAL: Duration = Duration::from_mins(5);
const LONGEST_RESIZE: Duration = Duration::from_hours(1);
const FIRST_BACKOFF: Duration = Duration::from_mins(25);
const LONGEST_BACKOFF: Duration = Duration::from_hours(24);
/// An evicted pod that is not replaced in this time never will be.
const LONGEST_REPLACEMENT: Duration = Duration::from_hours(1);
/// A rollout that has made no pod for this long is paused, partitioned or stuck, and is not waited for.
const LONGEST_ROLLOUT_STEP: Duration = Duration::from_hours(1);
/// The label that tells the revisions of a StatefulSet or DaemonSet apart. A Deployment's differ in their owner.
const REVISION: &str = "controller-revision-hash";

#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub pod: ObjectKey,
    pub uid: Name,
    pub method: Method,
    pub sized: PodResources,
    pub cause: &'static str,
    /// The pod that is expected in its place, if the eviction counts on room for it on a Ready node.
    pub replacement: Option<Pod>,
}

/// What the evictions of one round have already counted on, over all autoscalers.
#[derive(Default)]
pub(crate) struct Promised {
    nodes: BTreeSet<Name>,
    /// How many evictions draw on each PodDisruptionBudget.
    budgets: BTreeMap<ObjectKey, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The engine drops one that would restart a container of a protected pod.
    Resize,
    Evict,
}

/// An eviction whose replacement has not been seen yet.
#[derive(Debug)]
struct AwaitedReplacement {
    at: Time,
    promised: PodResources,
}

#[derive(Debug, Default)]
pub(super) struct Updater {
    /// Pods whose resize the API server refused.
    refused: BTreeSet<Name>,
    /// The pods of the last round.
    known: BTreeSet<Name>,
    awaited: Option<AwaitedReplacement>,
    /// The last replacement came at its new size, so more than one pod may go at a time.
    is_proven: bool,
    /// Until when evictions stop, and for how long that was.
    backoff: Option<(Time, Duration)>,
    /// The replacements of pods that wait for a node, each with the pod's uid.
    pub awaiting_nodes: Vec<(Name, Pod)>,
}

pub(super) struct Round<'a> {
    pub view: &'a View<'a>,
    pub spec: &'a Vertical,
    pub sizer: &'a Sizer,
    pub pods: &'a [&'a Pod],
    /// How many pods there should be.
    pub replicas: u32,
    /// A replica has been added for a drain.
    pub is_surged: bool,
    /// Why no pod may be evicted.
    pub eviction_ban: Option<&'a str>,
}

enum Next {
    Wait,
    Resize,
    Evict,
    Blocked(&'static str, String),
}

impl Updater {
    pub fn resume(spec: &Vertical, now: Time) -> Self {
        Self { backoff: spec.backed_off.then(|| (now + FIRST_BACKOFF, FIRST_BACKOFF)), ..Self::default() }
    }

    pub fn resize_refused(&mut self, update: &Update) {
        self.refused.insert(update.uid.clone());
    }

    pub fn has_refused(&self, pod: &Pod) -> bool {
        self.refused.contains(&pod.uid)
    }

    pub fn evicted(&mut self, update: &Update, now: Time) {
        self.awaited = Some(AwaitedReplacement { at: now, promised: update.sized.clone() });
        self.awaiting_nodes.retain(|(uid, _)| *uid != update.uid);
    }

    pub fn run(
        &mut self,
        round: &Round,
        promised: &mut Promised,
        conditions: &mut Conditions,
        trace: &mut Trace,
    ) -> Vec<Update> {
        let now = round.view.now;
        let live: Vec<&Pod> = round.pods.iter().copied().filter(|pod| pod.is_active()).collect();
        if round.view.pause == Pause::All {
            // The webhook sizes nothing now, so a replacement says nothing of it.
            self.awaited = None;
        }
        self.judge_replacements(&live, round);
        self.awaiting_nodes.clear();
        // A boosted pod waits for its boost to end, unless it was OOM-killed and so may never be Ready.
        let was_killed = |pod: &Pod| pod.incidents.as_ref().is_some_and(|all| !all.oom_kills.is_empty()) && !pod.ready;
        let plain = live.iter().filter(|pod| was_killed(pod) || !round.sizer.boosts.is_boosted(pod, now));
        let mut needs: Vec<_> = plain.filter_map(|pod| Need::of(pod, round.sizer, now)).collect();
        // Shrinking takes evidence: current metrics, and a day of them unless the pod is far too large.
        let is = |kind, holds| conditions.get(kind).is_some_and(|condition| condition.holds == holds);
        let (lacks_metrics, lacks_history) = (is(METRICS_SOUND, false), is(LOW_CONFIDENCE, true));
        needs.retain(|need| need.grows || (!lacks_metrics && (need.is_outside || !lacks_history)));
        needs.sort_by(|a, b| b.grows.cmp(&a.grows).then(b.change.total_cmp(&a.change)));
        trace.step(|| format!("pods that need a new size: {} of {}", needs.len(), live.len()));

        let mut disruptions = disruptions_allowed(&live, round.replicas);
        let mut evictions = if self.is_proven { usize::MAX } else { 1 };
        let (mut updates, mut blocked) = (Vec::new(), None);
        for need in needs {
            let is_free = !is_serving(need.pod);
            let mut next = self.next_step(&need, round, live.len());
            if matches!(next, Next::Resize | Next::Evict) && !is_free && disruptions == 0 {
                next = Next::Wait;
            }
            if matches!(next, Next::Evict) {
                next = if evictions == 0 { Next::Wait } else { self.find_room(&need, round, promised) };
                evictions = evictions.saturating_sub(usize::from(matches!(next, Next::Evict)));
                disruptions -= usize::from(!is_free && matches!(next, Next::Blocked(..)));
            }
            let (pod, cause) = (need.pod, need.cause);
            let method = match next {
                Next::Resize => Method::Resize,
                Next::Evict => Method::Evict,
                Next::Wait => {
                    trace.detail(|| format!("{} waits its turn: {cause}", pod.key.name));
                    continue;
                }
                Next::Blocked(reason, why) => {
                    trace.detail(|| format!("{} stays as it is: {why}", pod.key.name));
                    blocked = blocked.or(Some((reason, format!("pod {} needs a new size, but {why}", pod.key.name))));
                    continue;
                }
            };
            trace.detail(|| {
                format!("{} is {}: {cause}", pod.key.name, if method == Method::Evict { "evicted" } else { "resized" })
            });
            disruptions -= usize::from(!is_free);
            let needs_room = method == Method::Evict && pod.node().is_some() && !pod.is_node_local();
            let replacement = needs_room.then(|| replacement_of(&need, &round.sizer.boosts.raise(&need.sized)));
            updates.push(Update {
                pod: pod.key.clone(),
                uid: pod.uid.clone(),
                method,
                sized: need.sized,
                cause,
                replacement,
            });
        }
        match blocked {
            Some((reason, message)) => conditions.set(UPDATE_BLOCKED, true, reason, message),
            None => conditions.set(UPDATE_BLOCKED, false, "NotBlocked", "no pod is kept from its size"),
        }
        updates
    }

    /// A replacement at the old size means that the webhook failed, and evicting more would do no good.
    fn judge_replacements(&mut self, live: &[&Pod], round: &Round) {
        let now = round.view.now;
        let known = std::mem::replace(&mut self.known, live.iter().map(|pod| pod.uid.clone()).collect());
        self.refused.retain(|uid| self.known.contains(uid));
        let new: Vec<_> = live.iter().filter(|pod| !known.contains(&pod.uid)).collect();
        let Some(awaited) =
            self.awaited.take_if(|awaited| !new.is_empty() || now.since(awaited.at) > LONGEST_REPLACEMENT)
        else {
            return;
        };
        let is_sized = |pod: &&&Pod| {
            relative_change(&pod.resources, &awaited.promised) == 0.0
                || relative_change(&pod.resources, &round.sizer.boosts.raise(&awaited.promised)) < WORTHWHILE_CHANGE
                    && round.sizer.boosts.is_boosted(pod, now)
                || Need::of(pod, round.sizer, now).is_none()
                    && relative_change(&pod.resources, &round.sizer.targets.size(&pod.resources)) < WORTHWHILE_CHANGE
        };
        self.is_proven = !new.is_empty() && new.iter().all(is_sized);
        let wait = self.backoff.map_or(FIRST_BACKOFF, |(_, last)| (last * 2).min(LONGEST_BACKOFF));
        self.backoff = (!self.is_proven).then(|| (now + wait, wait));
    }

    fn next_step(&self, need: &Need, round: &Round, live: usize) -> Next {
        let (pod, spec, now) = (need.pod, round.spec, round.view.now);
        let least = spec.min_replicas.unwrap_or(DEFAULT_MIN_REPLICAS);
        let pause = round.view.pause;
        if pause == Pause::All || (pause == Pause::ScaleDown && need.lowers_a_request()) {
            return Next::Blocked(PAUSED, pause.to_string());
        } else if round.is_surged {
            // The extra replica is there so that one pod keeps serving.
            return Next::Wait;
        } else if live < least as usize {
            return Next::Blocked(
                "TooFewReplicas",
                format!("there are fewer than updatePolicy.minReplicas ({least}) pods"),
            );
        } else if !round.sizer.quota.allows(&pod.resources, &need.sized, true) {
            return Next::Blocked("QuotaExceeded", "a ResourceQuota has no room for it".into());
        } else if !spec.eviction_requirements.iter().all(|requirement| need.meets(requirement)) {
            let why = "the change does not meet updatePolicy.evictionRequirements";
            return Next::Blocked("EvictionRequirements", why.into());
        }
        let is_in_place = match spec.mode {
            UpdateMode::Recreate => false,
            UpdateMode::Auto => !need.lowers_a_memory_limit(),
            _ => true,
        };
        if is_in_place && pod.node().is_some() && !self.refused.contains(&pod.uid) {
            match pod.incidents.as_ref().and_then(|incidents| incidents.resize) {
                None if pod.resources.as_specified() != *pod.resources => return Next::Wait,
                None if takes_reserved_room(need, round) => return Next::Wait,
                None => return Next::Resize,
                Some((ResizeState::Deferred, since)) if now.since(since) < LONGEST_DEFERRAL => return Next::Wait,
                Some((ResizeState::InProgress, since)) if now.since(since) < LONGEST_RESIZE => return Next::Wait,
                Some(_) if spec.mode == UpdateMode::InPlace && pod.resources.is_lowered_by(&need.sized) => {
                    return Next::Resize;
                }
                Some(_) => {}
            }
        }
        if spec.mode == UpdateMode::InPlace {
            Next::Blocked("ResizeFailed", "it cannot be resized in place, and the mode InPlace never evicts".into())
        } else if let Some(protection) = pod.protection_at(now) {
            Next::Blocked("PodProtected", format!("it is annotated {}", protection.annotation))
        } else if pod.is_owned_by("Job") && pod.node().is_some() {
            Next::Blocked("JobPod", "it is a Job's, whose work would be lost, and which the eviction could fail".into())
        } else if pause != Pause::Running {
            Next::Blocked(PAUSED, pause.to_string())
        } else if !round.sizer.admits_replacement(&pod.resources, &need.sized) {
            Next::Blocked("ReplacementRefused", "a ResourceQuota or LimitRange would refuse its replacement".into())
        } else if let Some(ban) = round.eviction_ban {
            Next::Blocked("EvictionsOff", ban.into())
        } else if let Some((until, _)) = self.backoff.filter(|(until, _)| now < *until) {
            let until = until.whole_seconds();
            let why = format!("the webhook did not size the last replacement, so evictions stop until {until}");
            Next::Blocked(EVICTIONS_BACKED_OFF, why)
        } else if self.awaited.is_some() || (!need.grows && is_moving_anyway(pod, round)) {
            Next::Wait
        } else {
            Next::Evict
        }
    }

    fn find_room(&mut self, need: &Need, round: &Round, promised: &mut Promised) -> Next {
        let pod = need.pod;
        // A pod with no node loses nothing. While a sibling has none, the room that there is may be spoken for.
        if pod.node().is_none() {
            return Next::Evict;
        } else if round.pods.iter().any(|sibling| sibling.is_active() && sibling.node().is_none()) {
            return Next::Wait;
        }
        // The budget comes first, so that no node is bought and kept for a pod that may not move to it.
        let budget = round.view.capacity.budget_of(pod);
        if let Some(BudgetRoom { budget, allowed: 0, .. }) = &budget {
            return Next::Blocked("DisruptionBudget", format!("PodDisruptionBudget {budget} allows no disruption"));
        }
        let replacement = replacement_of(need, &round.sizer.boosts.raise(&need.sized));
        let nodes = round.view.capacity.ready_nodes_for(&replacement, pod);
        // A DaemonSet's pod can only return to its own node.
        let usable = |node: &&Name| !pod.is_node_local() || pod.node() == Some(*node);
        let is_free = |node: &&Name| !round.view.capacity.is_reserved(node, &replacement, pod);
        if let Some(node) = nodes.iter().filter(usable).filter(is_free).find(|node| !promised.nodes.contains(*node)) {
            return promised.take(node, budget);
        } else if nodes.iter().any(|node| usable(&node)) {
            return Next::Wait;
        } else if !pod.is_node_local() {
            self.awaiting_nodes.push((pod.uid.clone(), replacement));
        }
        Next::Blocked("WaitingForNode", "no Ready node has room for it yet".into())
    }
}

impl Promised {
    /// Counts on the node and on one disruption of the budget, if the budget has one left.
    fn take(&mut self, node: &Name, budget: Option<BudgetRoom>) -> Next {
        if let Some(BudgetRoom { budget, allowed, taken }) = budget {
            let own = self.budgets.entry(budget).or_default();
            if taken.saturating_add(*own) >= allowed {
                return Next::Wait;
            }
            *own += 1;
        }
        self.nodes.insert(node.clone());
        Next::Evict
    }
}

fn replacement_of(need: &Need, resources: &PodResources) -> Pod {
    with_resources(successor(need.pod, format!("{}-resized", need.pod.key.name).into()), resources.as_specified())
}

/// Whether growing in place would take room that the pods of a drain may need.
fn takes_reserved_room(need: &Need, round: &Round) -> bool {
    let is_reserved = |node| round.view.capacity.is_reserved(node, &replacement_of(need, &need.sized), need.pod);
    need.grows && need.pod.node().is_some_and(is_reserved)
}

/// Whether a drain or a rollout is about to replace the pod, and the webhook to size its successor.
fn is_moving_anyway(pod: &Pod, round: &Round) -> bool {
    let revision = |pod: &Pod| (pod.owner.clone(), pod.labels.get(REVISION).cloned());
    let live = || round.pods.iter().filter(|other| other.is_active());
    let is_rolling = live().any(|other| revision(other) != revision(pod))
        && live().any(|other| round.view.now.since(other.created) < LONGEST_ROLLOUT_STEP);
    let node = pod.node().and_then(|node| round.view.cluster.nodes.get(node));
    is_rolling || node.is_some_and(|node| node.marks.stage != Stage::InUse || (node.cordoned && !node.marks.cordon))
}

fn is_serving(pod: &Pod) -> bool {
    pod.phase == Phase::Running && pod.ready
}

/// Half the replicas may be disturbed at once, and one always may while all are well.
fn disruptions_allowed(live: &[&Pod], replicas: u32) -> usize {
    let is_resizing =
        |pod: &Pod| matches!(pod.incidents.as_ref().and_then(|all| all.resize), Some((ResizeState::InProgress, _)));
    let well = live.iter().filter(|pod| is_serving(pod) && !is_resizing(pod)).count();
    let replicas = replicas as usize;
    well.saturating_sub(replicas - replicas / 2).max(usize::from(well >= replicas))
}
