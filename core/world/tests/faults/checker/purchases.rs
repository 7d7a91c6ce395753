//! No group leaves its bounds, and no request is bought twice.
//!
//! A purchase is a repeat if, since the engine decided on the one before, nothing has happened that could call
//! for more machines, and those that are on their way plainly hold the pods that wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::{
    Change, CloudWrite, Condition, InstanceId, Kind, Marks, Name, Node, NodeClaimId, Object, Order, Stage,
};
use plimsoll_world::Fact;

use super::{Findings, Rule, State, room};

/// The engine hears of the cloud only by listing it, which can fail for this long in a scenario.
const LONGEST_LISTING_LAG: Duration = Duration::from_mins(35);
const LISTING_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Checker {
    /// What the engine knew when it decided on its last purchase.
    last_informed_until: Option<Duration>,
    last_cause: Duration,
    last_cloud_cause: Option<Duration>,
    skew: i64,
    resized: BTreeMap<Name, Duration>,
    /// When each machine was launched, and the name of its shape.
    launched: BTreeMap<InstanceId, (Duration, Name)>,
    tokens: BTreeSet<NodeClaimId>,
    started: Duration,
    /// The record that the running process started with.
    memory: String,
    /// When the cloud last took an order from a dead process, which its successor could not know of.
    late_launch: Option<Duration>,
    /// The useless group's machines since anything happened that could excuse one more.
    useless: u32,
}

fn could_raise_demand(state: &State, change: &Change) -> bool {
    match change {
        Change::Put(Object::Pod(pod)) => state.cluster.pods.get(&pod.key).is_none_or(|old| old.ready == pod.ready),
        Change::Put(Object::Node(node)) => state.cluster.nodes.get(&node.name).is_some_and(|old| {
            let is_idle_mark = |node: &Node| matches!(node.marks.stage, Stage::InUse | Stage::Unneeded(_));
            let unmarked = |node: &Node| Node { marks: Marks::default(), taints: Default::default(), ..node.clone() };
            old.marks == node.marks || !is_idle_mark(old) || !is_idle_mark(node) || unmarked(old) != unmarked(node)
        }),
        Change::Put(Object::Device(_)) | Change::Delete(Kind::ResourceClaim, _) => false,
        Change::Put(Object::Budget(_)) | Change::Delete(Kind::PodDisruptionBudget, _) => false,
        _ => true,
    }
}

impl Checker {
    pub(super) fn before(&mut self, state: &State, fact: &Fact, findings: &mut Findings) {
        self.check_useless(state, fact, findings);
        if let Fact::Started(memory) = fact {
            (self.started, self.memory) = (state.now, memory.clone().unwrap_or_default());
        }
        match fact {
            Fact::Changed(change) if could_raise_demand(state, change) => self.last_cause = state.now,
            Fact::Launched { group, instance, failed: false, offering } => {
                let shape = offering.as_ref().map_or(group.clone(), |key| key.to_string().into());
                self.launched.insert(instance.clone(), (state.now, shape));
            }
            Fact::ClockStepped(millis) => self.skew += millis,
            // To a new process with a wrong clock, a booting node looks long dead.
            Fact::Started(_) | Fact::Crashed if self.skew != 0 => self.last_cloud_cause = Some(state.now),
            Fact::CloudWriteFailed(_) => self.last_cause = state.now,
            Fact::LaunchFailed(_) | Fact::Preempted(_) | Fact::Terminated { by_engine: false, .. } => {
                self.last_cloud_cause = Some(state.now);
            }
            Fact::Resized { group, .. } => {
                self.last_cloud_cause = Some(state.now);
                self.resized.insert(group.clone(), state.now);
            }
            Fact::CloudWritten { group, write, before, after, informed_until } if after > before => {
                let orders = if let CloudWrite::Launch { orders, .. } = write { &orders[..] } else { &[] };
                // A cloud would take the second order for a repeat of the first, and make nothing.
                if let Some(order) = orders.iter().find(|order| !self.tokens.insert(order.token)) {
                    findings.push((Rule::ClaimIdentity, format!("the token of {order:?} has been used before")));
                }
                let mut shapes: Vec<Name> = orders.iter().map(|order| order.offering.to_string().into()).collect();
                shapes.extend(orders.is_empty().then(|| group.clone()));
                // An order is sent even if the record cannot be written, and a wrong clock makes any record look old.
                let is_known = |order: &Order| self.skew == 0 && self.memory.contains(&format!(":{}}}", order.token));
                if *informed_until < self.started && !orders.iter().all(is_known) {
                    self.late_launch = Some(state.now);
                }
                if self.late_launch.is_some_and(|at| *informed_until < at + LISTING_INTERVAL) {
                    return;
                }
                self.check_growth(state, group, after - before, findings);
                self.check_cause(state, group, &shapes, *informed_until, findings);
            }
            Fact::CloudWritten { group, write: CloudWrite::Delete(instances), after, .. } => {
                let works = |instance| state.node_of(instance).is_some_and(|node| node.condition == Condition::Ready);
                let min = state.setup.groups[group].min_size.unwrap();
                // A deletion names no size, so it can cross an outside resize.
                if *after < min
                    && instances.iter().any(works)
                    && !may_be_unknown_yet(state, self.resized.get(group).copied())
                {
                    findings.push((Rule::Bounds, format!("{group} shrank to {after}, below {min}")));
                }
            }
            _ => {}
        }
    }

    /// A predicted pod leaves no trace in the journal, so the checker is told whenever there may be one.
    pub(super) fn note_cause(&mut self, now: Duration) {
        self.last_cause = now;
    }

    /// The one pod of the useless group may cause two purchases at most.
    fn check_useless(&mut self, state: &State, fact: &Fact, findings: &mut Findings) {
        let is_useless = |group: &Name| Some(group) == state.setup.useless.as_ref();
        match fact {
            Fact::CloudWritten { group, before, after, .. } if is_useless(group) && after > before => {
                self.useless += after - before;
                if self.useless > 2 {
                    findings.push((Rule::UselessPurchase, format!("{group} got machine {} for one pod", self.useless)));
                }
            }
            // What became of a node is lost with a process that had yet to see or store it.
            Fact::Crashed | Fact::Started(_) | Fact::Resized { .. } | Fact::Preempted(_) => self.useless = 0,
            Fact::Terminated { group, by_engine: false, .. } if is_useless(group) => self.useless = 0,
            Fact::Changed(change) if matches!(**change, Change::Put(Object::NodeGroup(_))) => self.useless = 0,
            _ => {}
        }
    }

    fn check_growth(&self, state: &State, group: &Name, by: u32, findings: &mut Findings) {
        let (size, max) = (state.targets[group] + by, state.setup.groups[group].max_size.unwrap());
        if size > max {
            findings.push((Rule::Bounds, format!("{group} grew to {size}, above {max}")));
        }
        let ours = state.targets.iter().filter(|(own, _)| Some(*own) != state.setup.foreign.as_ref());
        let all = ours.map(|(_, target)| target).sum::<u32>() + by;
        if state.setup.settings.limits.max_nodes.is_some_and(|max| all > max)
            && !may_be_unknown_yet(state, self.last_cloud_cause)
        {
            findings.push((Rule::Bounds, format!("the cluster grew to {all} nodes")));
        }
    }

    fn check_cause(
        &mut self,
        state: &State,
        group: &Name,
        shapes: &[Name],
        informed_until: Duration,
        findings: &mut Findings,
    ) {
        let earlier = self.last_informed_until.replace(informed_until);
        let is_uncalled_for = earlier.is_some_and(|earlier| earlier < informed_until && self.last_cause < earlier);
        if is_uncalled_for
            && !may_be_unknown_yet(state, self.last_cloud_cause)
            && room::is_on_its_way(state, &self.launched, group, shapes)
        {
            findings
                .push((Rule::BoughtTwice, format!("{group} grew, and nothing has happened since the last purchase")));
        }
    }
}

fn may_be_unknown_yet(state: &State, happened: Option<Duration>) -> bool {
    happened.is_some_and(|at| state.now - at < LONGEST_LISTING_LAG)
}
