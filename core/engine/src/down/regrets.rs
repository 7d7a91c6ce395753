//! Moves that backfired, so that none is repeated for ever.
//!
//! The scheduler may put evicted pods where the plan did not, and the node then comes back or is bought again.
//! Under steady load the same move would follow. It is known again by its node, or by the mix of pods on it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use plimsoll_model::{AddReason, Cluster, KeepReason, Name, Pod, Time};
use plimsoll_planner::{Fleet, NodeState, Plan, SeatReason, demand_key};
use rustc_hash::FxBuildHasher;

use crate::clock::{Moment, Now, doubled};
use crate::memory::{Record, SavedRegret, bounded};
use crate::outbox::Outbox;
use crate::scene::Scene;

/// Once may be chance.
const TOLERATED: u32 = 1;
/// How long a move is barred although the workloads or the groups have changed.
const FIRST_BAR: Duration = Duration::from_mins(30);
const LONGEST_BAR: Duration = Duration::from_hours(6);
const MEMORY: Duration = Duration::from_hours(24);
/// A purchase this soon after a move is put down to it.
const AFTERMATH: Duration = Duration::from_mins(2);

/// How long a pod counts as just moved.
const REST: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Regrets {
    /// When the present run of moves began, and when it last had one.
    run: Option<(Moment, Moment)>,
    /// By node: those under way, and those that have just ended.
    moves: BTreeMap<Name, Move>,
    by_trait: BTreeMap<u64, Regret>,
}

struct Move {
    traits: [u64; 2],
    owners: BTreeSet<String>,
    last_seen: Moment,
    /// The groups that could not grow when it began.
    refusing: BTreeSet<Name>,
    has_backfired: bool,
}

struct Regret {
    count: u32,
    at: Moment,
    circumstances: u64,
}

impl Regrets {
    /// Keeps track of the nodes that are `moving`: being drained or replaced.
    pub fn observe(&mut self, moving: BTreeSet<&Name>, scene: Scene) {
        let now = scene.now.at;
        let may_yet_backfire = |made: &Move| !made.has_backfired && now.since(made.last_seen) < AFTERMATH;
        self.moves.retain(|node, made| moving.contains(node) || may_yet_backfire(made));
        for (node, pods) in movers(scene.cluster, |node| moving.contains(node) && !self.moves.contains_key(node)) {
            let owners = pods.iter().copied().map(demand_key).collect();
            let traits = traits(scene.cluster, scene.fleet, node, &pods);
            let refusing = refusing(scene.fleet).cloned().collect();
            self.moves.insert(node.clone(), Move { traits, owners, refusing, last_seen: now, has_backfired: false });
        }
        self.moves.iter_mut().filter(|(node, _)| moving.contains(node)).for_each(|(_, made)| made.last_seen = now);
        self.run.take_if(|(_, last)| now.since(*last) > REST);
        if !self.moves.is_empty() {
            self.run = Some((self.run.map_or(now, |(first, _)| first), now));
        }
    }

    /// Pods created since then may stand in for evicted ones.
    pub fn moved_since(&self, now: Now) -> Option<Time> {
        self.run.map(|(first, _)| now.time_of(first.max(now.at - REST)))
    }

    /// Counts each move that the plan undoes, or buys a node to make up for.
    pub fn judge(&mut self, plan: &Plan, scene: Scene) {
        if self.moves.is_empty() {
            return;
        }
        let new_nodes = |reason| plan.add.iter().filter(move |new| new.reason == reason).map(|new| &new.node);
        let for_pods: BTreeSet<_> = new_nodes(AddReason::Pods).collect();
        let stranded =
            plan.place.iter().filter(|seat| seat.why == SeatReason::Pending && for_pods.contains(&seat.node));
        let stranded: BTreeSet<_> =
            stranded.filter_map(|seat| scene.cluster.pods.get(&seat.pod)).map(demand_key).collect();
        let lacks_headroom = new_nodes(AddReason::Headroom).next().is_some();
        let lacks_room = |reason: &KeepReason| {
            use KeepReason::{Headroom, Needed, NoRoom, TightFit, Utilized};
            matches!(reason, NoRoom { .. } | TightFit | Needed(_) | Headroom(_) | Utilized { .. })
        };
        let undone: BTreeSet<_> =
            plan.kept.iter().filter(|kept| lacks_room(&kept.reason)).map(|kept| &kept.node).collect();

        let has_backfired = |(node, made): &(&Name, &Move)| {
            lacks_headroom || undone.contains(node) || !made.owners.is_disjoint(&stranded)
        };
        let nodes: Vec<_> = self.moves.iter().filter(has_backfired).map(|(node, _)| node.clone()).collect();
        nodes.iter().for_each(|node| self.count(node, scene));
    }

    /// Counts the node's move as one that backfired, once.
    pub fn count(&mut self, node: &Name, scene: Scene) {
        let Some(made) = self.moves.get_mut(node).filter(|made| !made.has_backfired) else { return };
        made.has_backfired = true;
        // A cloud that fails has back-offs of its own.
        if refusing(scene.fleet).all(|group| made.refusing.contains(group)) {
            let circumstances = circumstances(scene.cluster, scene.fleet);
            for known_by in made.traits {
                let count = self.by_trait.get(&known_by).map_or(1, |regret| regret.count.saturating_add(1));
                self.by_trait.insert(known_by, Regret { count, at: scene.now.at, circumstances });
            }
        }
    }

    /// The nodes whose move has backfired too often. Empty, unready and expired ones go regardless.
    pub fn barred(&mut self, cluster: &Cluster, fleet: &Fleet, now: Now, out: &mut Outbox) -> Vec<Name> {
        let is_any_barred = self.by_trait.values().any(|regret| regret.count > TOLERATED);
        let present = is_any_barred.then(|| circumstances(cluster, fleet));
        let is_unchanged = |regret: &Regret| regret.count > TOLERATED && Some(regret.circumstances) == present;
        self.by_trait.retain(|_, regret| is_unchanged(regret) || now.since(regret.at) < MEMORY);
        if !is_any_barred {
            return Vec::new();
        }
        let mut is_barred = |regret: &Regret| {
            let until = regret.at + doubled(FIRST_BAR, regret.count.saturating_sub(TOLERATED), LONGEST_BAR);
            is_unchanged(regret) || (regret.count > TOLERATED && !out.has_come_or_plan(until, now.at))
        };
        let has_begun = |node: &Name| self.moves.get(node).is_some_and(|made| !made.has_backfired);
        let nodes = movers(cluster, |node| !has_begun(node) && may_stay(cluster, fleet, node, now.wall));
        let barred = nodes.into_iter().filter(|(node, pods)| {
            traits(cluster, fleet, node, pods)
                .iter()
                .filter_map(|known_by| self.by_trait.get(known_by))
                .any(&mut is_barred)
        });
        barred.map(|(node, _)| node.clone()).collect()
    }

    pub fn save(&self, record: &mut Record, now: Now) {
        let mut newest: Vec<_> = self.by_trait.iter().collect();
        newest.sort_by_key(|(_, regret)| std::cmp::Reverse(regret.at));
        record.regrets = bounded(newest.into_iter().map(|(known_by, &Regret { count, at, circumstances })| {
            (*known_by, SavedRegret { count, at: now.time_of(at), circumstances })
        }));
    }

    pub fn restore(&mut self, record: &Record, now: Now) {
        let regret = |(known_by, &SavedRegret { count, at, circumstances }): (&u64, &SavedRegret)| {
            (*known_by, Regret { count, at: now.moment_of(at).min(now.at), circumstances })
        };
        self.by_trait = record.regrets.iter().map(regret).collect();
    }
}

fn refusing(fleet: &Fleet) -> impl Iterator<Item = &Name> {
    fleet.groups.values().filter(|group| group.refusal.is_some()).map(|group| &group.name)
}

fn may_stay(cluster: &Cluster, fleet: &Fleet, node: &Name, now: Time) -> bool {
    let member = fleet.nodes.get(node).filter(|member| member.state == NodeState::Ready);
    let Some(group) = member.and_then(|member| fleet.groups.get(member.group.as_ref()?)) else { return false };
    cluster.nodes.get(node).is_none_or(|node| !group.settings.has_expired(node, now))
}

/// The pods that a drain would evict, for each of the wanted nodes that has some.
fn movers(cluster: &Cluster, is_wanted: impl Fn(&Name) -> bool) -> BTreeMap<&Name, Vec<&Pod>> {
    let mut nodes: BTreeMap<_, _> =
        cluster.nodes.keys().filter(|node| is_wanted(node)).map(|node| (node, Vec::new())).collect();
    if !nodes.is_empty() {
        for pod in cluster.pods.values().filter(|pod| !pod.is_node_local() && pod.deleting.is_none()) {
            pod.node().and_then(|node| nodes.get_mut(node)).into_iter().for_each(|pods| pods.push(pod));
        }
    }
    nodes.retain(|_, pods| pods.iter().any(|pod| !pod.is_finished()));
    nodes
}

/// The node's name, and its group with its pods' owners and their sizes.
fn traits(cluster: &Cluster, fleet: &Fleet, node: &Name, pods: &[&Pod]) -> [u64; 2] {
    let replicas = |pod: &Pod| Some(cluster.workload(&pod.key.namespace, pod.owner.as_ref()?)?.replicas);
    let mut mix: Vec<_> = pods.iter().map(|pod| (demand_key(pod), replicas(pod))).collect();
    mix.sort();
    let group = fleet.nodes.get(node).and_then(|member| member.group.as_deref());
    [digest(node.as_str()), digest((group, mix))]
}

/// Changes with whatever could make the same move end otherwise.
fn circumstances(cluster: &Cluster, fleet: &Fleet) -> u64 {
    let workloads = cluster.workloads.values().filter(|workload| workload.owner.is_none()).map(|workload| {
        let requests = &workload.template.spec.requests;
        (workload.surged_from.unwrap_or(workload.replicas), requests.cpu, requests.memory)
    });
    let groups = fleet.groups.values().map(|group| {
        (group.price.0, group.min, group.max, group.settings.headroom.as_ref().map(|headroom| format!("{headroom:?}")))
    });
    digest((workloads.collect::<Vec<_>>(), groups.collect::<Vec<_>>()))
}

/// Its high bits, which any reader of JSON keeps whole.
fn digest(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value) >> 12
}
