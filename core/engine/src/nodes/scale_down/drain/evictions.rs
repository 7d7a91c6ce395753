//! What a drain does next, given what the API server says is on the node.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_inventory::Group;
use plimsoll_model::clock::Moment;
use plimsoll_model::{Blocker, Cluster, Condition, Name, Pod, PodVolume, Price, Role, demand_key};
use plimsoll_planner::{Turn, comes_back, eviction_turns};

use super::PutBackReason;
use super::grace::{GracePeriods, grace_period, tier};
use crate::disruptions::Evictor;
use crate::nodes::StepContext;
use crate::nodes::scale_down::surge::Surges;
use crate::outbox::Outbox;
use crate::{Call, Inspection};

/// Kubernetes itself detaches a volume by force after six minutes, so a longer wait gains nothing.
const LONGEST_DETACHMENT: Duration = Duration::from_mins(6);

pub enum Next {
    Evict(Vec<Call>),
    /// The node is looked at again in a while, and at this moment at the latest.
    Wait(Option<Moment>),
    Delete,
    GiveUp(PutBackReason),
}

/// What one drain needs of the rest of the engine.
pub struct DrainContext<'a> {
    pub context: StepContext<'a>,
    pub draining: &'a BTreeSet<Name>,
    pub surges: &'a mut Surges,
    pub out: &'a mut Outbox,
}

/// The progress of one node's evictions.
#[derive(Default)]
pub struct Evictions {
    /// The uids of the pods that the last plan found room for.
    pub vetted: BTreeSet<Name>,
    /// The last plan counts on room that is not there yet, so the node may still be needed.
    pub awaits_room: bool,
    /// Whether the node had pods to evict when the drain began. It is `None` until a plan has said.
    pub was_occupied: Option<bool>,
    pub has_begun: bool,
    /// No pod is left that must be evicted.
    pub is_done: bool,
    /// When to ask again after a refusal.
    pub retry: Moment,
    pub last_refusal: Option<String>,
    grace_periods: GracePeriods,
    /// The uids of the pods that were here when the first was evicted.
    residents: BTreeSet<Name>,
    /// The workloads that have lost a pod, by [`demand_key`].
    evicted: BTreeSet<String>,
    /// Since when no pod has left or been stopping.
    idle_since: Option<Moment>,
    /// Since when there has been a pod to evict, and none was.
    trying_since: Option<Moment>,
    surging_since: Option<Moment>,
    /// Since when no pod has been left to wait for, and none has gone.
    empty_since: Option<Moment>,
    stopping: usize,
    has_evicted_daemons: bool,
}

type Versioned = (Pod, String);

/// Returns whether the pod is evicted last and only once, because the node is where its successor would go.
pub fn goes_with_its_node(pod: &Pod, context: StepContext) -> bool {
    pod.is_node_local() || comes_back(context.cluster, context.settings, pod).is_some()
}

impl Evictions {
    /// `lb_excluded` is when the load balancers were told to let go of the node.
    pub fn next(&mut self, live: &Inspection, group: &Group, lb_excluded: Moment, around: &mut DrainContext) -> Next {
        let context @ StepContext { cluster, settings, now, .. } = around.context;
        let pods = live.pods.iter().filter(|(pod, _)| !pod.is_finished() && pod.policy.role != Role::Mirror);
        let (mut staying, ending): (Vec<_>, Vec<_>) = pods.partition(|(pod, _)| pod.deleting.is_none());
        // Within a tier, this is the order in which the plan tried them on the scheduler.
        staying.sort_by_key(|(pod, _)| (tier(pod, &settings.drain).0, Reverse(Price::estimate(&pod.spec.requests))));
        let turns = eviction_turns(cluster, settings, &Vec::from_iter(staying.iter().map(|(pod, _)| pod)), now.wall);
        let (mut workload, mut last) = (Vec::new(), Vec::new());
        for (versioned @ (pod, _), turn) in staying.into_iter().zip(turns) {
            let turn = match turn {
                Ok(turn) => turn,
                // The drain's own evictions and surges use a budget up for a while.
                Err(Blocker::Budget(_)) if self.has_begun || self.surging_since.is_some() => Turn::Later,
                Err(blocker) => return Next::GiveUp(PutBackReason::Blocked(pod.key.clone(), blocker)),
            };
            if goes_with_its_node(pod, context) {
                last.push(versioned);
            } else if !self.residents.contains(&pod.uid) && self.evicted.contains(&demand_key(pod)) {
                // On a broken node it does not run, and only the machine's deletion gets it another place.
                if pod.ready || live.node.condition == Condition::Ready {
                    return Next::GiveUp(PutBackReason::PodCameBack(pod.key.clone()));
                }
            } else {
                workload.push((versioned, turn));
            }
        }
        self.is_done = workload.is_empty();
        // A pod that outlasts the cap on its grace period lets go of its volumes only when it ends.
        if ending.len() < std::mem::replace(&mut self.stopping, ending.len()) && !self.has_evicted_daemons {
            self.empty_since = None;
        }

        self.grace_periods.note_condition(live.node.condition, now.at);
        let cap = group.settings.max_graceful_termination;
        let within_grace = ending.iter().filter(|(pod, _)| self.grace_periods.is_within_grace(pod, cap, now));
        let lowest_ending = within_grace.map(|(pod, _)| tier(pod, &settings.drain).0).min();
        self.idle_since.take_if(|_| lowest_ending.is_some());
        match workload.first().map(|((pod, _), _)| tier(pod, &settings.drain).0) {
            Some(lowest) if lowest_ending.is_none_or(|ending| ending >= lowest) => {
                self.evict_tier(lowest, &workload, group, around)
            }
            None if lowest_ending.is_none() && !self.awaits_room => {
                self.finish(live, &last, group, lb_excluded, context)
            }
            _ => {
                self.trying_since = None;
                Next::Wait(None)
            }
        }
    }

    pub fn note_progress(&mut self) {
        (self.idle_since, self.trying_since) = (None, None);
    }

    fn evict_tier(
        &mut self,
        lowest: i32,
        workload: &[(&Versioned, Turn)],
        group: &Group,
        around: &mut DrainContext,
    ) -> Next {
        let context @ StepContext { settings, now, .. } = around.context;

        let is_late = now.since(*self.trying_since.get_or_insert(now.at)) > settings.drain.max_eviction_time;
        if let Some(((pod, _), _)) = workload.iter().find(|((pod, _), _)| !self.vetted.contains(&pod.uid)) {
            if is_late || self.was_occupied == Some(false) {
                return Next::GiveUp(PutBackReason::NoRoomPlanned(pod.key.clone()));
            }
            around.out.plan_timer.note_change();
            return Next::Wait(None);
        }

        // A surge replica or a successor may need a new node, so it gets as long as one does.
        let patience = group.settings.max_provision_time.max(settings.drain.max_eviction_time);
        let due: Vec<_> = workload.iter().filter(|((pod, _), _)| tier(pod, &settings.drain).0 == lowest).collect();
        let pods: Vec<_> = due.iter().map(|((pod, _), _)| pod).collect();
        match around.surges.first_uncovered(&pods, around.draining, context, around.out) {
            Ok(None) => {}
            Ok(Some(_)) if now.since(*self.surging_since.get_or_insert(now.at)) < patience => {
                self.note_progress();
                return Next::Wait(None);
            }
            Ok(Some(pod)) => return Next::GiveUp(PutBackReason::NoOtherReplica(pod.key.clone())),
            Err(error) => return Next::GiveUp(PutBackReason::NotSurged(error)),
        }

        let (mut ready, mut earlier) = (Vec::new(), Vec::new());
        for &&(versioned @ (pod, _), turn) in &due {
            if turn == Turn::Now && around.out.disruptions.leaves_budget_for(pod, &earlier, context.cluster, now.at) {
                ready.push(versioned);
                earlier.push(pod);
            }
        }
        if let Some((pod, _)) = ready.first().filter(|_| is_late) {
            return Next::GiveUp(PutBackReason::EvictionTimedOut(pod.key.clone(), self.last_refusal.clone()));
        }
        if let Some(pod) = pods.first().filter(|_| now.since(*self.idle_since.get_or_insert(now.at)) > patience) {
            return Next::GiveUp(PutBackReason::BudgetExhausted(pod.key.clone(), self.last_refusal.clone()));
        }
        if ready.is_empty() {
            self.trying_since = None;
            return Next::Wait(None);
        }
        if now.at < self.retry {
            return Next::Wait(Some(self.retry));
        }
        self.has_begun = true;
        for (pod, _) in &ready {
            around.out.disruptions.note_eviction(pod, Evictor::Drain, context.cluster, now.at);
        }
        self.residents.extend(workload.iter().map(|((pod, _), _)| pod.uid.clone()));
        self.evicted.extend(ready.iter().map(|(pod, _)| demand_key(pod)));
        Next::Evict(ready.into_iter().map(|pod| eviction(pod, group, context)).collect())
    }

    /// Waits for load balancers, volumes and other controllers to let go, and then evicts the pods that go `last`.
    fn finish(
        &mut self,
        live: &Inspection,
        last: &[&Versioned],
        group: &Group,
        lb_excluded: Moment,
        context: StepContext,
    ) -> Next {
        let StepContext { cluster, settings, now, .. } = context;
        let emptied = *self.empty_since.get_or_insert(now.at);
        let mut earliest = lb_excluded + group.settings.load_balancer_drain_time;
        if live.node.delays_deletion {
            earliest = earliest.max(emptied + settings.drain.deletion_delay_timeout);
        }
        // The cloud frees the disks of a deleted machine only minutes later. A dead kubelet unmounts nothing.
        if live.node.condition != Condition::Lost && !self.has_evicted_daemons && has_volumes_to_detach(live, cluster) {
            earliest = earliest.max(emptied + LONGEST_DETACHMENT);
        }
        if now.at < earliest {
            return Next::Wait(Some(earliest));
        }
        // Daemons go last of all, since they carry the node's traffic and logs, and unmount its volumes.
        let by_flag = match self.was_occupied {
            Some(true) => settings.drain.evict_daemons_from_occupied,
            _ => settings.drain.evict_daemons_from_empty,
        };
        let last = last.iter().filter(|(pod, _)| !pod.is_node_local() || pod.policy.evict_daemon.unwrap_or(by_flag));
        let calls: Vec<_> = last.map(|pod| eviction(pod, group, context)).collect();
        if calls.is_empty() || std::mem::replace(&mut self.has_evicted_daemons, true) {
            Next::Delete
        } else {
            Next::Evict(calls)
        }
    }
}

/// Returns whether a volume is attached to the node that none of its remaining pods uses.
fn has_volumes_to_detach(live: &Inspection, cluster: &Cluster) -> bool {
    let claims = |(pod, _): &Versioned| {
        let name = |volume: &PodVolume| match volume {
            PodVolume::Claim(claim) => Some(claim.clone()),
            PodVolume::Ephemeral { volume, .. } => Some(format!("{}-{volume}", pod.key.name).into()),
            _ => None,
        };
        Vec::from_iter(pod.volumes.iter().filter_map(name).map(|claim| pod.key.sibling(&claim)))
    };
    let running = live.pods.iter().filter(|(pod, _)| !pod.is_finished());
    let in_use: BTreeSet<_> =
        running.flat_map(claims).filter_map(|claim| cluster.claims.get(&claim)?.volume.as_ref()).collect();
    let mut attached = cluster.attachments.values().filter(|attachment| attachment.node == live.node.name);
    attached.any(|attachment| attachment.volume.as_ref().is_none_or(|volume| !in_use.contains(volume)))
}

pub fn eviction((pod, version): &Versioned, group: &Group, context: StepContext) -> Call {
    let grace = grace_period(pod, group.settings.max_graceful_termination, &context.settings.drain);
    Call::Evict { pod: pod.key.clone(), uid: pod.uid.clone(), version: version.clone(), grace }
}
