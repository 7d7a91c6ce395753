//! Removes nodes from the plan's state one move at a time, promising each piece of room and each disruption once.

use plimsoll_model::{AddReason, KeepReason, Kind, Mismatch, Name, NodeState, ObjectKey, Price};
use plimsoll_simulator::{NodeId, PodId, Presence, Snapshot};
use rustc_hash::FxHashMap;

use super::candidates::{Candidate, Cause};
use super::ledger::Ledger;
use super::replay::DrainReplay;
use crate::Search;
use crate::ids::{GroupId, OfferingId};
use crate::scale_up::Headrooms;
use crate::state::{Checkpoint, FirstFit, Origin, PlanState};

/// How many of the roomiest nodes are searched for the nearest miss.
const NEAREST_AMONG: usize = 48;

/// Nodes that go together, with the nodes bought for them.
#[derive(Clone)]
pub struct NodeMove {
    pub nodes: Vec<NodeId>,
    pub bought: Vec<NodeId>,
    pub awaits_nodes: bool,
    pub is_repacked: bool,
}

pub struct ScaleDownSearch<'t, 'a> {
    pub state: &'t mut PlanState<'a>,
    pub moves: Vec<NodeMove>,
    pub kept: FxHashMap<NodeId, KeepReason>,
    /// The ready nodes, in the order in which they take pods.
    pub hosts: FirstFit,
    /// Nodes that were promised to a pod.
    needed: FxHashMap<NodeId, PodId>,
    ledger: &'t mut Ledger<'a>,
    replay: DrainReplay<'a>,
    /// How many nodes each group has above its minimum.
    above_minimum: Vec<i64>,
    surplus: Vec<i64>,
    headroom: HeadroomLeft<'a>,
    skips_underused: bool,
}

/// No move may leave a group with less of its headroom than it has.
struct HeadroomLeft<'a> {
    groups: Headrooms<'a>,
    missing: Vec<(OfferingId, f64)>,
    first_replacement: usize,
}

impl HeadroomLeft<'_> {
    /// Returns what is missing if the nodes are filled as in `snapshot`.
    fn check(&self, state: &PlanState, snapshot: &Snapshot) -> Result<Vec<(OfferingId, f64)>, KeepReason> {
        let missing = self.groups.missing(state, snapshot, self.first_replacement);
        match missing.iter().zip(&self.missing).find(|(after, before)| after.1 > before.1) {
            Some(((offering, _), _)) => Err(KeepReason::Headroom(state.offerings[*offering].group.name.clone())),
            None => Ok(missing),
        }
    }
}

impl<'t, 'a> ScaleDownSearch<'t, 'a> {
    pub fn new(
        state: &'t mut PlanState<'a>,
        ledger: &'t mut Ledger<'a>,
        hosts: Vec<NodeId>,
        skips_underused: bool,
    ) -> Self {
        ledger.refund_all();
        let groups = state.input.inventory.groups.values();
        let mut above_minimum: Vec<_> = groups.map(|group| i64::from(group.size) - i64::from(group.min)).collect();
        let mut surplus = state.limits.surplus();
        for planned in &state.planned_nodes {
            if let Origin::Existing(_, NodeState::Leaving) = planned.origin {
                planned
                    .offering
                    .into_iter()
                    .for_each(|offering| above_minimum[state.offerings[offering].group_id] -= 1);
                _ = state.limits.debit(&mut surplus, planned);
            }
        }
        let (groups, first_replacement) = (Headrooms::new(state), state.planned_nodes.len());
        let missing = groups.missing(state, &state.snapshot, first_replacement);
        let headroom = HeadroomLeft { groups, missing, first_replacement };
        let (replay, hosts) = (DrainReplay::of(state), FirstFit::new(hosts));
        let (moves, kept, needed) = Default::default();
        Self { state, moves, kept, hosts, needed, ledger, replay, above_minimum, surplus, headroom, skips_underused }
    }

    pub fn is_still_kept(&self, candidate: &Candidate) -> bool {
        !self.needed.contains_key(&candidate.id) && self.kept.contains_key(&candidate.id)
    }

    /// Returns whether the node is one to seek cheaper replacements for.
    pub fn may_consolidate(&self, candidate: &Candidate) -> bool {
        candidate.is_replaceable && candidate.is_underused() && self.is_still_kept(candidate)
    }

    /// Returns whether a full search would have tried the node further.
    pub fn has_left_out(&self, candidate: &Candidate) -> bool {
        self.skips(candidate) || (self.state.input.history.search != Search::Full && self.may_consolidate(candidate))
    }

    pub fn was_skipped_and_is_needed(&self, candidate: &Candidate) -> bool {
        self.skips_underused && candidate.is_underused() && self.needed.contains_key(&candidate.id)
    }

    fn skips(&self, candidate: &Candidate) -> bool {
        self.skips_underused
            && candidate.is_underused()
            && !candidate.is_due
            && !self.needed.contains_key(&candidate.id)
            && !self.kept.contains_key(&candidate.id)
    }

    pub fn is_at_minimum(&self, group: GroupId) -> bool {
        self.above_minimum[group] <= 0
    }

    pub fn has_lost_headroom(&self) -> bool {
        self.headroom.check(self.state, &self.state.snapshot).is_err()
    }

    pub fn saving(&self) -> Price {
        let price = |nodes: &[NodeId]| nodes.iter().map(|node| self.state.planned(*node).price).sum::<Price>();
        self.moves.iter().map(|made| price(&made.nodes) - price(&made.bought)).sum()
    }

    /// Removes the node if its pods fit on the ready ones.
    pub fn delete(&mut self, candidate: &Candidate<'a>) {
        if self.skips(candidate) {
            return;
        }
        let (start, set) = (self.state.checkpoint(), [candidate]);
        self.hosts.begin();
        let outcome = self
            .check_minimums(&set, start)
            .and_then(|_| self.vacate(&set))
            .and_then(|pods| self.hosts.assign_all(self.state, pods).map_err(|pod| self.no_room(pod)));
        if let Err(reason) = outcome.and_then(|()| self.commit(&set, start)) {
            self.hosts
                .undo(self.state.assignments[start.assignments..].iter().map(|(_, node)| *node).chain([candidate.id]));
            self.state.roll_back(start);
            self.kept.insert(candidate.id, reason);
        }
    }

    /// Removes nodes whose replacements have been asked for, onto any node that is ready or on its way.
    pub fn hand_over(
        &mut self,
        set: &[&Candidate<'a>],
        reserved: &FxHashMap<&ObjectKey, NodeId>,
    ) -> Result<(), KeepReason> {
        let start = self.state.checkpoint();
        let mut awaits_room = set.iter().any(|candidate| self.state.standby.contains(&candidate.id));
        let outcome = self.vacate(set).and_then(|pods| {
            let state = &mut *self.state;
            let is_coming =
                |node: &NodeId| !matches!(state.planned(*node).origin, Origin::New(_)) && state.is_launching(*node);
            let mut nodes: Vec<_> = self.hosts.nodes().iter().copied().chain(state.nodes().filter(is_coming)).collect();
            nodes.sort_by_key(|node| state.holds_headroom(*node));
            let vacated = state.checkpoint();
            let assignments: Vec<_> =
                pods.iter().filter_map(|pod| Some((*pod, *reserved.get(&state.pod(*pod).key)?))).collect();
            let has_reservations = !assignments.is_empty();
            state.replay(assignments);
            let mut left = FirstFit::new(nodes.clone()).assign(state, state.unassigned(&pods, vacated.assignments));
            if !left.is_empty() && has_reservations {
                state.roll_back(vacated);
                left = FirstFit::new(nodes.clone()).assign(state, pods);
            }
            if !left.is_empty() {
                awaits_room = true;
                left = state.with_room_of_terminating_pods(|state| FirstFit::new(nodes).assign(state, left));
            }
            left.first().map_or(Ok(()), |pod| Err(self.no_room(*pod)))
        });
        outcome.and_then(|()| self.commit(set, start)).inspect_err(|_| self.state.roll_back(start))?;
        self.moves.last_mut().into_iter().for_each(|made| made.awaits_nodes |= awaits_room);
        Ok(())
    }

    /// Takes the nodes out of use, and returns the pods that need other nodes.
    pub fn vacate(&mut self, set: &[&Candidate<'a>]) -> Result<Vec<PodId>, KeepReason> {
        if let Some(pod) = set.iter().find_map(|candidate| self.needed.get(&candidate.id)) {
            return Err(KeepReason::Needed(self.state.pod(*pod).key.clone()));
        }
        let within_budgets = self.spend(set);
        set.iter().flat_map(|candidate| &candidate.charges).for_each(|(_, charge)| self.ledger.refund(*charge));
        within_budgets?;
        let mut pods = Vec::new();
        for candidate in set {
            candidate.displaced.iter().for_each(|pod| self.state.snapshot.evict(*pod, candidate.id));
            self.state.snapshot.set_presence(candidate.id, Presence::Draining);
            pods.extend(&candidate.displaced);
        }
        if set.len() > 1 {
            self.state.sort_largest_first(&mut pods);
        }
        Ok(pods)
    }

    fn spend(&mut self, set: &[&Candidate<'a>]) -> Result<(), KeepReason> {
        let mut verdict = Ok(());
        for candidate in set {
            for (pod, charge) in &candidate.charges {
                // A drain's own evictions use an account up, so the drain itself judges what is left.
                if !self.ledger.spend(*charge) && candidate.cause != Cause::Draining {
                    let (pod, blocker) = (self.state.pod(*pod).key.clone(), charge.account.blocker());
                    verdict = verdict.and(Err(KeepReason::Pod { pod, blocker }));
                }
            }
        }
        verdict
    }

    /// Returns what would be left of the cluster's surplus. A move's own new nodes count, and no other's.
    pub fn check_minimums(&self, set: &[&Candidate], start: Checkpoint) -> Result<Vec<i64>, KeepReason> {
        let bought = || self.state.planned_nodes[start.nodes..].iter().filter_map(|planned| planned.offering);
        let mut surplus = self.surplus.clone();
        bought().for_each(|offering| self.state.limits.credit(&mut surplus, offering));
        for candidate in set {
            let lost = set.iter().filter(|other| other.group == candidate.group).count() as i64;
            let gained =
                bought().filter(|offering| self.state.offerings[*offering].group_id == candidate.group).count() as i64;
            if lost - gained > self.above_minimum[candidate.group].max(0) {
                return Err(KeepReason::MinSize(self.state.offerings[candidate.offering].group.min));
            }
            self.state
                .limits
                .debit(&mut surplus, &self.state.planned(candidate.id))
                .map_err(KeepReason::ClusterMinimum)?;
        }
        Ok(surplus.into_iter().zip(&self.surplus).map(|(after, before)| after.min(*before)).collect())
    }

    /// Makes a move of what has been done since `start`, if it passes the last checks.
    pub fn commit(&mut self, set: &[&Candidate<'a>], start: Checkpoint) -> Result<(), KeepReason> {
        let surplus = self.check_minimums(set, start)?;
        let is_optional = set.iter().all(|candidate| candidate.cause == Cause::Idle);
        if let Some(pod) = is_optional.then(|| self.state.crowds_a_spot_offering(start.assignments)).flatten() {
            return Err(KeepReason::SpotShare(self.state.pod(pod).key.clone()));
        }
        let check_headroom = |snapshot: &Snapshot| self.headroom.check(self.state, snapshot);
        let missing = check_headroom(&self.state.snapshot)?;
        let nodes: Vec<_> = set.iter().map(|candidate| candidate.id).collect();
        let has_begun = set.iter().all(|candidate| candidate.cause <= Cause::Replacing);
        let check = (!has_begun).then_some(|snapshot: &Snapshot| check_headroom(snapshot).map(drop));
        self.replay.drain(self.state, &nodes, self.hosts.nodes(), check)?;
        _ = self.spend(set);
        (self.surplus, self.headroom.missing) = (surplus, missing);
        let bought: Vec<_> = self.state.nodes_from(start.nodes).collect();
        let mut credits: Vec<_> = bought.iter().filter_map(|node| self.state.group_of(*node)).collect();
        for candidate in set {
            self.kept.remove(&candidate.id);
            match credits.iter().position(|group| *group == candidate.group) {
                Some(at) => _ = credits.swap_remove(at),
                None => self.above_minimum[candidate.group] -= 1,
            }
        }
        let assignments = &self.state.assignments[start.assignments..];
        assignments.iter().for_each(|(pod, node)| _ = self.needed.entry(*node).or_insert(*pod));
        // A node that is replaced for a buffer, or its group's headroom or minimum, has no pod on its successor to show for it.
        let has_successor = |candidate: &&Candidate| {
            let is_coming = |node| self.state.group_of(node) == Some(candidate.group) && self.state.is_launching(node);
            let is_spare = candidate.displaced.is_empty() || self.state.holds_headroom(candidate.id);
            let holds_a_buffer = |(pod, node): &(PodId, NodeId)| {
                self.state.is_launching(*node)
                    && matches!(self.state.pod(*pod).placeholder_of(), Some((Kind::CapacityBuffer, _)))
            };
            candidate.cause == Cause::Replacing
                && ((is_spare && self.state.nodes().any(is_coming))
                    || self.state.assignments.iter().any(holds_a_buffer))
        };
        let awaits_nodes = !bought.is_empty()
            || assignments.iter().any(|(_, node)| self.state.is_launching(*node))
            || set.iter().any(has_successor);
        self.moves.push(NodeMove { nodes, bought, awaits_nodes, is_repacked: false });
        Ok(())
    }

    /// Buys a node like the candidate, or else another of its group's.
    pub fn launch_like(&mut self, candidate: &Candidate) {
        let (state, remaining) = (&*self.state, self.state.remaining());
        let suits = |own: &OfferingId| remaining.room(*own) > 0 && !candidate.avoids(state, *own);
        let cheapest =
            || state.offerings_of(candidate.group).filter(suits).min_by_key(|own| state.cost.of_launch(*own));
        let mut choices = [candidate.offering].into_iter().chain(state.default_offering(candidate.group));
        if let Some(offering) = choices.find(suits).or_else(cheapest) {
            self.state.launch(offering, AddReason::Replacement);
        }
    }

    fn no_room(&self, pod: PodId) -> KeepReason {
        KeepReason::NoRoom { pod: self.state.pod(pod).key.clone(), nearest: self.nearest_miss(pod) }
    }

    fn nearest_miss(&self, pod: PodId) -> Option<(Name, Mismatch)> {
        let (snapshot, class) = (&self.state.snapshot, self.state.snapshot.class_of(pod));
        let open = self.hosts.nodes().iter().rev().filter(|node| self.state.is_open(**node)).take(NEAREST_AMONG);
        let node = *open.max_by_key(|node| (snapshot.check_labels(class, **node).is_ok(), snapshot.free(**node)[0]))?;
        Some((
            snapshot.node_spec(node).name.clone(),
            snapshot.describe(class, node, snapshot.check(class, node).err()?),
        ))
    }
}
