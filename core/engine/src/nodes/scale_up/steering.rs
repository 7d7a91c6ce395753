//! Has the scheduler fill new nodes as the plan did: they stay cordoned until their pods are nominated to them.
//!
//! Left alone, the scheduler gives small pods the largest nodes, and large pods then find no room. It tries a nominated
//! node first and keeps that room from other pods, but it erases the nomination whenever it fails to place the pod. So
//! pods are nominated just before their nodes open, a batch of nodes at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_model::clock::Moment;
use plimsoll_model::{Kind, Name, NodeState, ObjectKey, Pause, Placement, Pod, Warning};
use plimsoll_planner::{AssignReason, Lifetimes, Plan};
use rustc_hash::FxHashMap;

use super::daemon_cordons::{DaemonCordons, LONGEST_CORDON};
use crate::nodes::StepContext;
use crate::outbox::{Caller, Outbox};
use crate::{ApiError, ApiErrorKind, Call, Notice};

/// The longest that a ready node stays closed, and that pods are still nominated to one that has opened.
const PATIENCE: Duration = Duration::from_mins(1);
const NODES_AT_ONCE: usize = 100;
/// Opening nodes has the scheduler try every pod again, so the next batch waits this long.
const BETWEEN_BATCHES: Duration = Duration::from_secs(1);
/// A batch opens once no more than one of this many pods has lost its nomination.
const PODS_PER_LOSS: usize = 10;
/// After this long the watch is expected to show a nomination.
const ECHO_TIME: Duration = Duration::from_secs(3);
const MOST_ATTEMPTS: u32 = 4;
/// Steering is judged from this many pods on, and rests if fewer than a quarter have landed on their nodes. A purchase
/// is judged as a whole, because its last pods to be bound are those whose nominations failed.
const SAMPLE: u32 = 40;
const REST: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Steering {
    /// Each node has its phase, and when that ends at the latest.
    nodes: BTreeMap<Name, (Phase, Moment)>,
    pods: FxHashMap<ObjectKey, Nomination>,
    in_flight: usize,
    next_batch: Moment,
    /// How many nominated pods have been bound since the last judgement, and how many to their own nodes.
    bound: u32,
    landed: u32,
    rests_until: Moment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Booting,
    Ready,
    Nominating,
    Open,
}

struct Nomination {
    node: Name,
    attempts: u32,
    /// When it was asked for, until the watch has shown it.
    unseen_since: Option<Moment>,
}

type PodsByNode<'a> = FxHashMap<&'a Name, Vec<&'a Pod>>;

impl Steering {
    pub fn holds(&self, node: &Name) -> bool {
        self.nodes.get(node).is_some_and(|(phase, _)| *phase != Phase::Open)
    }

    pub fn follow(
        &mut self,
        plan: &Plan,
        daemons: &DaemonCordons,
        lifetimes: &Lifetimes,
        context: StepContext,
        out: &mut Outbox,
    ) {
        let now = context.now.at;
        self.pods.retain(|key, _| context.cluster.pods.get(key).is_some_and(|pod| pod.node().is_none()));
        if self.nodes.is_empty() && self.bound >= SAMPLE {
            (self.landed, self.bound) = (0, 0);
        }
        if !context.settings.scale_up.defers_nodes || context.inventory.pause == Pause::All || now < self.rests_until {
            return self.nodes.clear();
        }
        let (mut planned, mut launching) = (PodsByNode::default(), Vec::new());
        for own in plan.scale_up().flat_map(|own| &own.assign).filter(|own| own.why == AssignReason::Pending) {
            // Other schedulers may not read nominations.
            if let Some(pod) = context.cluster.pods.get(&own.pod).filter(|pod| pod.spec.scheduler.is_none()) {
                planned.entry(&own.node).or_default().push(pod);
                let kind = (&pod.spec.requests, lifetimes.of_short_job(pod, context.cluster).is_some());
                launching.extend(own.launching.is_some().then_some((&own.node, kind)));
            }
        }
        // With one node, or pods of one size and lifetime, it does not matter which pod goes where.
        if !launching.iter().map(|own| own.0).all_equal() && !launching.iter().map(|own| own.1).all_equal() {
            let booting = planned.keys().filter(|node| context.state_of(node) == Some(NodeState::Booting));
            booting.for_each(|node| {
                _ = self.nodes.entry((*node).clone()).or_insert((Phase::Booting, now + LONGEST_CORDON))
            });
        }
        self.advance(&planned, daemons, context, out);
        self.begin_batch(&planned, now, out);
        self.nominate(&planned, now, out);
    }

    fn advance(&mut self, planned: &PodsByNode, daemons: &DaemonCordons, context: StepContext, out: &mut Outbox) {
        let now = context.now.at;
        self.nodes.retain(|node, (phase, end)| {
            let (state, has_pods) = (context.state_of(node), planned.contains_key(node));
            let is_over = !has_pods || out.has_come_or_plan(*end, now);
            match (*phase, state) {
                (Phase::Open, Some(NodeState::Ready)) if is_over => return false,
                (Phase::Booting, Some(NodeState::Ready)) if !is_over && !daemons.holds(node) => {
                    (*phase, *end) = (Phase::Ready, now + PATIENCE);
                }
                _ if is_over => *phase = Phase::Open,
                _ => {}
            }
            matches!(state, Some(NodeState::Booting | NodeState::Ready))
        });
    }

    /// A nomination keeps no room from a pod of higher priority, so those pods get their own nodes first.
    fn begin_batch(&mut self, planned: &PodsByNode, now: Moment, out: &mut Outbox) {
        let has = |wanted| self.nodes.values().any(|(phase, _)| *phase == wanted);
        if has(Phase::Ready) && !has(Phase::Nominating) && out.has_come_or_plan(self.next_batch, now) {
            let priority = |node: &Name| planned.get(node)?.iter().map(|pod| pod.spec.priority).max();
            let ready = self.nodes.iter_mut().filter(|(_, (phase, _))| *phase == Phase::Ready);
            let batch = ready.sorted_by_cached_key(|(node, _)| Reverse(priority(node))).take(NODES_AT_ONCE);
            batch.for_each(|(_, (phase, _))| *phase = Phase::Nominating);
        }
    }

    /// Nominates the pods of the batch, and those of open nodes again. Opens the batch once that has held.
    fn nominate(&mut self, planned: &PodsByNode, now: Moment, out: &mut Outbox) {
        let (was_idle, mut in_batch, mut missing) = (self.in_flight == 0, 0, 0);
        for (node, (phase, end)) in &self.nodes {
            let is_batch = *phase == Phase::Nominating;
            let pods = planned.get(node).filter(|_| is_batch || (*phase == Phase::Open && now < *end));
            for pod in pods.into_iter().flatten() {
                in_batch += usize::from(is_batch);
                let fresh = || Nomination { node: node.clone(), attempts: 0, unseen_since: None };
                let nomination = self.pods.entry(pod.key.clone()).or_insert_with(fresh);
                let is_awaited = nomination.unseen_since.is_some_and(|since| now.since(since) < ECHO_TIME);
                let has_none = matches!(pod.placement, Placement::Unschedulable | Placement::Unjudged);
                if has_none && !is_awaited && nomination.attempts < MOST_ATTEMPTS {
                    let attempts = nomination.attempts + 1;
                    *nomination = Nomination { node: node.clone(), attempts, unseen_since: Some(now) };
                    let call = Call::Nominate { pod: pod.key.clone(), uid: pod.uid.clone(), node: node.clone() };
                    out.call(Caller::Nomination(pod.key.clone()), call);
                    self.in_flight += 1;
                    missing += usize::from(is_batch);
                }
            }
        }
        if in_batch > 0 && was_idle && missing * PODS_PER_LOSS <= in_batch {
            let batch = self.nodes.values_mut().filter(|(phase, _)| *phase == Phase::Nominating);
            batch.for_each(|own| *own = (Phase::Open, now + PATIENCE));
            self.next_batch = now + BETWEEN_BATCHES;
            out.plan_timer.plan_by(self.next_batch);
        }
    }

    pub fn on_nominated(&mut self, pod: &ObjectKey, result: Result<(), ApiError>, now: Moment, out: &mut Outbox) {
        self.in_flight = self.in_flight.saturating_sub(1);
        if let Err(error @ ApiError { kind: ApiErrorKind::Forbidden | ApiErrorKind::Invalid, .. }) = result {
            self.rest(pod, &format!("it could not be nominated: {error}"), now, out);
        }
        if self.in_flight == 0 && self.nodes.values().any(|(phase, _)| *phase == Phase::Nominating) {
            out.plan_timer.plan_by(now);
        }
    }

    /// Takes note of a pod whose placement has changed.
    pub fn note_placement(&mut self, pod: &Pod, now: Moment, out: &mut Outbox) {
        let Some(nomination) = self.pods.get_mut(&pod.key) else { return };
        match &pod.placement {
            Placement::Steered(_) => nomination.unseen_since = None,
            Placement::Bound(node) => {
                (self.bound, self.landed) = (self.bound + 1, self.landed + u32::from(*node == nomination.node));
                self.pods.remove(&pod.key);
            }
            _ => {}
        }
        if let (landed, bound @ SAMPLE..) = (self.landed, self.bound)
            && landed < bound / 4
        {
            (self.landed, self.bound) = (0, 0);
            let cause = format!("only {landed} of {bound} pods went to the nodes that they were nominated to");
            self.rest(&pod.key, &cause, now, out);
        }
    }

    fn rest(&mut self, pod: &ObjectKey, cause: &str, now: Moment, out: &mut Outbox) {
        if now >= self.rests_until {
            self.rests_until = now + REST;
            let message = format!("for an hour, new nodes are left to the scheduler to fill, because {cause}");
            out.notify(Notice::Warning(Warning::new(Kind::Pod, pod, message)));
            out.plan_timer.plan_by(now);
        }
    }
}
