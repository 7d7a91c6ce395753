//! Replays a world's journal and judges every step of it.
//!
//! It uses plain types, and no logic of the engine, the planner or the simulator. It goes by what really happened, and
//! takes from the engine's notices only when a drain began or was cut short by an interruption.

mod drains;
mod pods;
mod purchases;
mod room;
pub mod scaling;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use plimsoll_engine::Notice;
use plimsoll_model::{
    CapacityType, Change, CloudWrite, Cluster, DeviceObject, GroupSettings, InstanceId, Name, Node, Object, Pod,
    RemoveReason, Stage, format_duration, keys,
};
use plimsoll_world::{Entry, Fact};

use crate::scenario::Setup;
use crate::scenario::devices::DEVICES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    PodBudget,
    NodeBudget,
    Protection,
    GracePeriod,
    Wait,
    Bounds,
    BoughtTwice,
    PodLeftPending,
    MarkLeft,
    InstanceLeaked,
    NeverRests,
    NotOurs,
    EvictedTwice,
    CordonedAgain,
    JobFailed,
    VolumeAttached,
    NoSurgeReplica,
    UselessPurchase,
    IdleNodeLeft,
    ScaledWhatIsNotOurs,
    ScaledOutOfBounds,
    ScaledWhilePaused,
    WokeAZeroSetByHand,
    ShrankWithoutMetrics,
    BudgetOverdrawn,
    SurgeReplicaRemoved,
    LoadNotFollowed,
    ClaimIdentity,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub at: Duration,
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}: {}", self.rule, format_duration(self.at), self.detail)
    }
}

/// How often each kind of thing happened.
pub type Counts = BTreeMap<&'static str, u64>;

pub const EXPECTED: [&str; 27] = [
    "cancelled launches",
    "clock steps",
    "crashes",
    "crashes in mid-drain",
    "crashes in mid-launch",
    "evictions",
    "evictions from an interrupted node",
    "evictions in mid-rollout",
    "evictions under a budget",
    "evictions of Job pods",
    "evictions of pods with claims",
    "failed cloud writes",
    "failed launches",
    "launches of machines with devices",
    "launches of reserved machines",
    "launches of spot machines",
    "outside terminations",
    "preempted pods",
    "purchases",
    "purchases of useless nodes",
    "removals",
    "removals for drift or risk",
    "removals of machines with no Node",
    "rollouts",
    "succeeded pods",
    "surges",
    "withdrawals",
];

/// The cluster and the cloud as they were at one entry of the journal.
struct State<'a> {
    setup: &'a Setup,
    now: Duration,
    cluster: Cluster,
    /// The group of each machine that has not been terminated.
    machines: BTreeMap<InstanceId, Name>,
    targets: BTreeMap<Name, u32>,
    /// The machines that the cloud has given notice for.
    interrupted: BTreeSet<InstanceId>,
    /// The nodes that have ever published devices.
    with_devices: BTreeSet<Name>,
}

impl State<'_> {
    fn pods_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Pod> {
        self.cluster.pods.on_node(&node.name).filter(|pod| !pod.is_finished())
    }

    fn node_of(&self, instance: &InstanceId) -> Option<&Node> {
        self.cluster.nodes.values().find(|node| node.instance.as_ref() == Some(instance))
    }

    fn is_running(&self, node: &Node) -> bool {
        node.instance.as_ref().is_some_and(|instance| self.machines.contains_key(instance))
    }

    fn is_on_an_interrupted_node(&self, pod: &Pod) -> bool {
        let instance = pod.node().and_then(|node| self.cluster.nodes.get(node)?.instance.as_ref());
        instance.is_some_and(|instance| self.interrupted.contains(instance))
    }

    fn settings_of(&self, node: &Node) -> &GroupSettings {
        &self.setup.groups[group_of(node)]
    }
}

fn group_of(node: &Node) -> &Name {
    node.labels.get(keys::NODE_GROUP).unwrap()
}

fn is_draining(node: &Node) -> bool {
    matches!(node.marks.stage, Stage::Draining(_))
}

/// Replicas of one app have one label, whichever ReplicaSet they belong to.
fn are_replicas(one: &Pod, other: &Pod) -> bool {
    one.labels.get("app") == other.labels.get("app")
}

fn is_in_mid_rollout(state: &State, pod: &Pod) -> bool {
    state.cluster.pods.values().any(|other| are_replicas(pod, other) && other.owner != pod.owner)
}

type Findings = Vec<(Rule, String)>;

pub fn check(journal: &[Entry], setup: &Setup) -> (Vec<Violation>, Counts) {
    let targets = setup.groups.keys().map(|group| (group.clone(), 0)).collect();
    let mut state = State {
        setup,
        now: Duration::ZERO,
        cluster: Cluster::default(),
        machines: BTreeMap::new(),
        targets,
        interrupted: BTreeSet::new(),
        with_devices: BTreeSet::new(),
    };
    let (mut pods, mut waits, mut purchases) = <(pods::Checker, waits::Checker, purchases::Checker)>::default();
    let (mut drains, mut scaling) = <(drains::Checker, scaling::Checker)>::default();
    let (mut violations, mut counts) = (Vec::new(), Counts::new());
    for Entry { at, fact } in journal {
        state.now = *at;
        let mut findings = Findings::new();
        pods.before(&state, fact, &mut findings);
        drains.before(&state, fact, &mut findings);
        waits.before(&state, fact, &mut findings);
        if scaling.may_predict(&state) {
            purchases.note_cause(state.now);
        }
        purchases.before(&state, fact, &mut findings);
        scaling.before(&state, fact, &mut findings, &mut counts);
        violations.extend(findings.into_iter().map(|(rule, detail)| Violation { at: *at, rule, detail }));
        kinds_of(&state, fact).into_iter().for_each(|kind| *counts.entry(kind).or_default() += 1);
        match fact {
            Fact::Changed(change) => {
                if let Change::Put(Object::Device(object)) = &**change
                    && let DeviceObject::Slice(slice) = &**object
                {
                    state.with_devices.extend(slice.node().cloned());
                }
                state.cluster.apply(Change::clone(change));
                waits.after(&state, change);
            }
            Fact::Launched { group, instance, .. } => drop(state.machines.insert(instance.clone(), group.clone())),
            Fact::Adopted { group, instance } => {
                state.machines.insert(instance.clone(), group.clone());
                *state.targets.get_mut(group).unwrap() += 1;
            }
            Fact::CloudWritten { group, after, .. } | Fact::Resized { group, after, .. } => {
                state.targets.insert(group.clone(), *after);
            }
            Fact::Preempted(instance) => drop(state.interrupted.insert(instance.clone())),
            Fact::Terminated { group, instance, by_engine } => {
                state.machines.remove(instance);
                // An open group does not replace what it loses.
                if !by_engine && setup.open.contains(group) {
                    *state.targets.get_mut(group).unwrap() -= 1;
                }
            }
            _ => {}
        }
    }
    counts.insert("simulated minutes", state.now.as_secs() / 60);
    (violations, counts)
}

fn kinds_of(state: &State, fact: &Fact) -> Vec<&'static str> {
    let is_budgeted = |pod| pods::budgets_over(state, &state.cluster.pods[pod]).next().is_some();
    let is_launching =
        |(instance, group)| state.setup.open.contains::<Name>(group) && state.node_of(instance).is_none();
    match fact {
        Fact::Crashed if state.cluster.nodes.values().any(is_draining) => vec!["crashes", "crashes in mid-drain"],
        Fact::Crashed if state.machines.iter().any(is_launching) => vec!["crashes", "crashes in mid-launch"],
        Fact::Crashed => vec!["crashes"],
        Fact::ClockStepped(_) => vec!["clock steps"],
        Fact::Evicted { pod, .. } if state.is_on_an_interrupted_node(&state.cluster.pods[pod]) => {
            vec!["evictions", "evictions from an interrupted node"]
        }
        Fact::Evicted { pod, .. } if is_in_mid_rollout(state, &state.cluster.pods[pod]) => {
            vec!["evictions", "evictions in mid-rollout"]
        }
        Fact::Evicted { pod, .. } if is_budgeted(pod) => vec!["evictions", "evictions under a budget"],
        Fact::Evicted { pod, .. } if state.cluster.pods[pod].is_owned_by("Job") => {
            vec!["evictions", "evictions of Job pods"]
        }
        Fact::Evicted { pod, .. } if !state.cluster.pods[pod].spec.claims.is_empty() => {
            vec!["evictions", "evictions of pods with claims"]
        }
        Fact::Evicted { .. } => vec!["evictions"],
        Fact::PodPreempted { .. } => vec!["preempted pods"],
        Fact::CloudWriteFailed(_) => vec!["failed cloud writes"],
        Fact::LaunchFailed(_) => vec!["failed launches"],
        Fact::CloudWritten { write: CloudWrite::Grow { .. }, group, .. }
            if Some(group) == state.setup.useless.as_ref() =>
        {
            vec!["purchases", "purchases of useless nodes"]
        }
        Fact::CloudWritten { write: CloudWrite::Grow { .. } | CloudWrite::Launch { .. }, .. } => vec!["purchases"],
        Fact::CloudWritten { write: CloudWrite::Cancel(_), .. } => vec!["cancelled launches"],
        Fact::Launched { group, .. } if state.setup.shapes.get(group).is_some_and(|own| own.1.get(DEVICES) > 0) => {
            vec!["launches of machines with devices"]
        }
        Fact::Launched { offering: Some(offering), .. } => match offering.capacity_type {
            CapacityType::Spot => vec!["launches of spot machines"],
            CapacityType::Reserved => vec!["launches of reserved machines"],
            CapacityType::OnDemand => Vec::new(),
        },
        Fact::Noticed(Notice::Removed { reason: RemoveReason::Drifted(_) | RemoveReason::AtRisk, .. }) => {
            vec!["removals for drift or risk"]
        }
        Fact::Noticed(Notice::DriftHalted { .. }) => vec!["halts of drift"],
        Fact::CloudWritten { write: CloudWrite::Withdraw { .. }, .. } => vec!["withdrawals"],
        Fact::Terminated { by_engine: true, instance, .. } if state.node_of(instance).is_none() => {
            vec!["removals", "removals of machines with no Node"]
        }
        Fact::Terminated { by_engine: true, .. } => vec!["removals"],
        Fact::Terminated { .. } => vec!["outside terminations"],
        Fact::Changed(change) => match &**change {
            Change::Put(Object::Workload(workload)) if workload.surged_from.is_some() => vec!["surges"],
            Change::Put(Object::Workload(set))
                if set.generation > 0 && !state.cluster.workloads.contains_key(&(set.kind, set.key.clone())) =>
            {
                vec!["rollouts"]
            }
            Change::Put(Object::Pod(pod)) if pod.is_finished() => vec!["succeeded pods"],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}
