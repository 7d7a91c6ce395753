//! Turns a plan's launches into requests to the cloud, and remembers which pods they were for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_inventory::{Cloud, Inventory, LaunchCause, Tracker, WriteResult};
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Name, NodeState, ObjectKey, Pod, Time};
use plimsoll_planner::{AssignReason, History, Launch, Plan, Reservation, Room};
use rustc_hash::{FxHashMap, FxHashSet};

use super::purchase_backoffs::Stranded;
use super::top_ups::TopUps;
use super::{gang_launches, scale_up_assignments};
use crate::Notice;
use crate::memory::Record;
use crate::nodes::StepContext;
use crate::outbox::Outbox;

/// The longest that pods wait for nodes that an earlier process asked for before more are bought.
const LONGEST_AWAITING: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Purchases {
    reservations: Vec<Reservation>,
    /// The pending pods that have had a node on its way, each with that node's group and the time since when.
    bought_for: FxHashMap<ObjectKey, (Name, Moment)>,
    top_ups: TopUps,
    launched_at: Option<Moment>,
    inherited: Option<InheritedLaunches>,
}

/// The launches of an earlier process.
struct InheritedLaunches {
    asked: Time,
    until: Moment,
    /// The groups that have had nodes on their way in every round so far.
    groups: Option<BTreeSet<Name>>,
}

/// The pods that a plan assigns to each node that is not ready.
pub struct PodsByNode<'a>(FxHashMap<&'a Name, Vec<&'a ObjectKey>>);

impl<'a> PodsByNode<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut pods = FxHashMap::<_, Vec<_>>::default();
        for assignment in scale_up_assignments(plan).filter(|assignment| assignment.launching.is_some()) {
            pods.entry(&assignment.node).or_default().push(&assignment.pod);
        }
        Self(pods)
    }

    fn on(&self, node: &Name) -> &[&'a ObjectKey] {
        self.0.get(node).map_or(&[], Vec::as_slice)
    }
}

impl Purchases {
    pub fn note_new_node(&mut self, now: Moment, out: &mut Outbox) {
        self.top_ups.note_progress(now, out);
    }

    pub fn note_bound(&mut self, pod: &Pod, now: Moment, out: &mut Outbox) {
        if self.bought_for.remove(&pod.key).is_some() {
            self.top_ups.note_progress(now, out);
        }
    }

    /// Returns what the planner must know of earlier purchases.
    pub fn history(&mut self, tracker: &Tracker, now: Moment, out: &mut Outbox) -> History {
        // The pods of a failed launch must not wait for anything.
        if tracker.has_failed_launch() {
            self.top_ups.release();
            self.inherited = None;
        }
        self.inherited.take_if(|launches| {
            let groups = launches.groups.get_or_insert_with(|| tracker.growing().clone());
            groups.retain(|group| tracker.growing().contains(group));
            groups.is_empty() || out.has_come_or_plan(launches.until, now)
        });
        History {
            reservations: std::mem::take(&mut self.reservations),
            awaiting_before: self.inherited.as_ref().map(|launches| launches.asked),
            ..History::default()
        }
    }

    /// Returns those of the plan's launches for pods, headroom and minimum sizes that can be asked for now.
    pub fn choose<'a>(
        &mut self,
        plan: &'a Plan,
        pods: &PodsByNode,
        context: StepContext,
        cloud: &mut Cloud,
        out: &mut Outbox,
    ) -> Vec<&'a Launch> {
        let now = context.now.at;
        self.bought_for.retain(|key, _| context.cluster.pods.get(key).is_some_and(|pod| pod.node().is_none()));
        let mut wanted: Vec<_> = plan.scale_up().flat_map(|own| &own.launch).collect();
        let is_top_up = |launch: &Launch| {
            let pods = pods.on(&launch.node);
            !pods.is_empty() && pods.iter().all(|pod| self.bought_for.contains_key(pod))
        };
        let wants_top_up = wanted.iter().any(|launch| is_top_up(launch));
        if self.top_ups.must_wait(wants_top_up, !context.tracker.growing().is_empty(), now, out) {
            wanted.retain(|launch| !is_top_up(launch));
        } else if wants_top_up {
            let suspect = groups_with_unwanted_booting_nodes(context.inventory, pods);
            let was_sent_there =
                |pod: &&ObjectKey| self.bought_for.get(*pod).is_some_and(|(group, _)| suspect.contains(group));
            wanted.retain(|launch| !(is_top_up(launch) && pods.on(&launch.node).iter().any(was_sent_there)));
        }
        wanted.retain(|launch| cloud.may_grow(&launch.group, now, out));
        // A move is made whole or not at all, and the first is made however large it is.
        let (allowed, mut wanted) = (wanted.iter().map(|launch| &launch.node).collect::<FxHashSet<_>>(), Vec::new());
        let most = context.settings.scale_up.max_nodes_at_once as usize;
        for own in plan.scale_up().filter(|own| own.launch.iter().all(|launch| allowed.contains(&launch.node))) {
            if most > 0 && !wanted.is_empty() && wanted.len() + own.launch.len() > most {
                cloud.await_answer();
                break;
            }
            wanted.extend(&own.launch);
        }
        wanted
    }

    /// The nodes that did come for such a gang stand empty, which says nothing against them or its pods.
    pub fn forget_gangs_that_fell_short(&mut self, plan: &Plan, context: StepContext) {
        let short =
            plan.gangs.iter().filter(|own| context.tracker.has_failed_launch() || matches!(own.room, Room::Missing(_)));
        short
            .flat_map(|gang| context.cluster.pods.naming_gang(&gang.id))
            .for_each(|pod| _ = self.bought_for.remove(&pod.key));
    }

    /// Asks the cloud for the nodes. Returns the groups that were asked to grow.
    pub fn launch(
        &mut self,
        (plan, wanted): (&Plan, &[&Launch]),
        pods: &PodsByNode,
        predicted: &[Pod],
        context: StepContext,
        cloud: &mut Cloud,
        out: &mut Outbox,
    ) -> Vec<Name> {
        let predicted = predicted.iter().take_while(|_| !wanted.is_empty());
        let autoscalers: FxHashMap<_, _> =
            predicted.filter_map(|pod| Some((&pod.key, pod.predicted_by.as_ref()?))).collect();
        let (now, mut by_group) = (context.now.at, BTreeMap::<&Name, (Vec<_>, LaunchCause)>::new());
        let groups = &context.inventory.groups;
        for launch in wanted {
            let (offerings, cause) =
                by_group.entry(&launch.group).or_insert_with(|| (Vec::new(), LaunchCause::new(launch.reason)));
            offerings.extend(groups.get(&launch.group).and_then(|group| group.offering(&launch.offering)));
            for &pod in pods.on(&launch.node) {
                cause.pods.extend(context.cluster.pods.contains_key(pod).then(|| pod.clone()));
                cause.autoscalers.extend(autoscalers.get(pod).map(|own| (own.kind.clone(), pod.sibling(&own.name))));
            }
        }
        let bought: Vec<_> = by_group.keys().copied().cloned().collect();
        let minimums = gang_launches::minimums(plan, wanted, context.tracker);
        for (group, (offerings, cause)) in by_group {
            let cause = LaunchCause { minimums: minimums.clone(), ..cause };
            self.launched_at = Some(now);
            self.bought_for.extend(cause.pods.iter().map(|pod| (pod.clone(), (group.clone(), now))));
            if let Some(group) = groups.get(group) {
                cloud.launch(group, &offerings, cause, context.now, out);
            }
        }
        bought
    }

    /// Remembers the assignments to nodes that really are on their way.
    pub fn keep_reservations(&mut self, plan: &Plan, bought: &[&Launch], pods: &PodsByNode, now: Moment) {
        let mut unbought: FxHashSet<_> = plan.launches().map(|launch| &launch.node).collect();
        bought.iter().for_each(|launch| _ = unbought.remove(&launch.node));
        let unserved: FxHashSet<_> = unbought.iter().flat_map(|node| pods.on(node)).copied().collect();
        let is_real = |reservation: &&Reservation| !reservation.pods.iter().any(|pod| unserved.contains(pod));
        self.reservations = plan.reservations.iter().filter(is_real).cloned().collect();
        for own in
            scale_up_assignments(plan).filter(|own| own.why == AssignReason::Pending && !unbought.contains(&own.node))
        {
            if let Some(group) = &own.launching {
                self.bought_for.entry(own.pod.clone()).or_insert((group.clone(), now)).0 = group.clone();
            }
        }
    }

    /// Returns the pods that have had nodes come for them, and are to be bought for again or have no place at all.
    /// Each node is reported once for a pod.
    pub fn take_stranded<'a>(
        &mut self,
        plan: &Plan,
        wanted: &[&Launch],
        pods: &PodsByNode,
        tracker: &'a Tracker,
    ) -> Vec<Stranded<'a>> {
        let expects_no_more =
            |pod: &&ObjectKey| self.bought_for.get(*pod).is_some_and(|(group, _)| !tracker.growing().contains(group));
        let unplaced: Vec<_> = plan.unplaced.iter().map(|unplaced| &unplaced.pod).filter(expects_no_more).collect();
        let again = wanted.iter().flat_map(|launch| pods.on(&launch.node)).copied();
        let stranded = |pod: &ObjectKey| {
            let (group, since) = self.bought_for.get_mut(pod)?;
            let nodes: Vec<_> =
                tracker.boot_results().iter().filter(|(_, it)| it.group == *group && it.at > *since).collect();
            *since = nodes.iter().map(|(_, result)| result.at).max()?;
            Some(Stranded { pod: pod.clone(), nodes })
        };
        again.chain(unplaced).filter_map(stranded).collect()
    }

    /// Reports how a request for nodes ended.
    pub fn on_write_result(&mut self, result: WriteResult, now: Moment, out: &mut Outbox) {
        let WriteResult { group, from, claims, cause: Some(cause), result, .. } = result else { return };
        let to = from.saturating_add(claims.len() as u32);
        let LaunchCause { reason, pods, autoscalers, .. } = cause;
        if result.is_ok() {
            out.notify(Notice::ScaledUp {
                group,
                from,
                to,
                reason,
                pods,
                autoscalers: autoscalers.into_iter().collect(),
            });
            // The next round starts the launch's clock, and can wait for the next batch of pods.
            out.plan_timer.note_urgent(now);
        } else {
            pods.iter().for_each(|pod| _ = self.bought_for.remove(pod));
            out.plan_timer.plan_by(now);
        }
    }

    pub fn add_reservations(&mut self, reservations: Vec<Reservation>) {
        self.reservations.extend(reservations);
    }

    /// Returns whether a pod that has had a node on its way is still pending.
    pub fn has_unbound_pods(&self) -> bool {
        !self.bought_for.is_empty()
    }

    pub fn save(&self, record: &mut Record, now: Now) {
        record.launched_at = self.launched_at.map(|at| now.time_of(at));
    }

    pub fn restore(&mut self, record: &Record, now: Now) {
        self.launched_at = record.launched_at.map(|at| now.past_moment_of(at));
        let launches = |at| InheritedLaunches { asked: now.time_of(at), until: at + LONGEST_AWAITING, groups: None };
        self.inherited = self.launched_at.map(launches);
    }
}

/// Such a node is not what its template promised. More is learned from it once it is ready, and until then another
/// purchase for its pods would repeat the mistake.
fn groups_with_unwanted_booting_nodes<'a>(inventory: &'a Inventory, pods: &PodsByNode) -> FxHashSet<&'a Name> {
    let booting = inventory.nodes.iter().filter(|(_, status)| status.state == NodeState::Booting);
    booting.filter(|(node, _)| pods.on(node).is_empty()).flat_map(|(_, status)| &status.group).collect()
}
