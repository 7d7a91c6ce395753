//! Nodes that wait for their replacements. They are marked first, so that no crash leaves new nodes without a purpose.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_inventory::{Cloud, LaunchCause};
use plimsoll_model::clock::Moment;
use plimsoll_model::{AddReason, Name, Node, RemoveReason, Stage, Time};
use plimsoll_planner::{Move, Plan, Removal, Reservation};

use crate::nodes::{NodeMarkers, StepContext};
use crate::outbox::Outbox;

/// A plan that could not be begun within this time is too old to act on.
const LONGEST_PREPARATION: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Replacements {
    /// When each was marked and, unless an earlier process did that, why.
    marks: BTreeMap<Name, (Time, Option<RemoveReason>)>,
    unlaunched: Option<UnlaunchedBatch>,
}

/// The replacements of one plan, while their old nodes are being marked.
struct UnlaunchedBatch {
    planned: Moment,
    nodes: Vec<Name>,
    /// For each group, the offering of each new node.
    launches: BTreeMap<Name, Vec<Name>>,
    reservations: Vec<Reservation>,
}

impl Replacements {
    pub fn mark_of(&self, node: &Name) -> Option<Time> {
        self.marks.get(node).map(|(since, _)| *since)
    }

    /// Returns the reason whose budget the removal is held to, which for a replacement is the one that it began for.
    pub fn reason_for(&self, removal: &Removal) -> RemoveReason {
        self.marks.get(&removal.node).and_then(|(_, reason)| *reason).unwrap_or(removal.reason)
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.marks.keys()
    }

    pub fn is_preparing(&self) -> bool {
        self.unlaunched.is_some()
    }

    pub fn is_launched(&self, node: &Name) -> bool {
        self.marks.contains_key(node) && !self.unlaunched.as_ref().is_some_and(|batch| batch.nodes.contains(node))
    }

    pub fn launched(&self) -> Vec<Name> {
        self.marks.keys().filter(|node| self.is_launched(node)).cloned().collect()
    }

    pub fn adopt(&mut self, node: &Node, since: Time) {
        self.marks.insert(node.name.clone(), (since, None));
    }

    pub fn end(&mut self, node: &Name) {
        self.marks.remove(node);
    }

    pub fn begin(&mut self, moves: &[&Move], plan: &Plan, context: StepContext) {
        let (mut launches, mut new_nodes) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for launch in moves.iter().flat_map(|own| &own.launch) {
            launches.entry(launch.group.clone()).or_default().push(launch.offering.clone());
            new_nodes.insert(&launch.node);
        }
        let assignments = moves.iter().flat_map(|own| &own.assign);
        let moved: BTreeSet<_> = assignments.filter(|own| new_nodes.contains(&own.node)).map(|own| &own.pod).collect();

        let reservations =
            plan.reservations.iter().filter(|reservation| reservation.pods.iter().any(|pod| moved.contains(pod)));
        let removals = || moves.iter().flat_map(|own| &own.remove);
        let nodes = removals().map(|removal| removal.node.clone()).collect();
        self.marks.extend(removals().map(|own| (own.node.clone(), (context.now.stamp(), Some(own.reason)))));
        self.unlaunched = Some(UnlaunchedBatch {
            planned: context.now.at,
            nodes,
            launches,
            reservations: reservations.cloned().collect(),
        });
    }

    /// Forgets the replacements for which nothing has been bought yet.
    pub fn cancel_unlaunched(&mut self) {
        for node in self.unlaunched.take().into_iter().flat_map(|batch| batch.nodes) {
            self.marks.remove(&node);
        }
    }

    /// Returns whether every node that is being marked is still one that the plan could remove.
    pub fn still_holds(&self, is_free_to_go: impl Fn(&Name) -> bool) -> bool {
        self.unlaunched.iter().flat_map(|batch| &batch.nodes).all(is_free_to_go)
    }

    /// Buys the new nodes once the old ones are marked. Returns the pods' reservations on them.
    pub fn launch(
        &mut self,
        markers: &NodeMarkers,
        context: StepContext,
        cloud: &mut Cloud,
        out: &mut Outbox,
    ) -> Vec<Reservation> {
        let (Some(batch), now) = (&self.unlaunched, context.now.at) else { return Vec::new() };
        let has_room = batch.launches.iter().all(|(name, offerings)| {
            let group = context.inventory.groups.get(name).filter(|group| group.refusal.is_none());
            group
                .zip(cloud.group(name))
                .is_some_and(|(group, listed)| listed.target.saturating_add(offerings.len() as u32) <= group.max)
        });
        if !has_room || out.has_come(batch.planned + LONGEST_PREPARATION, now) {
            self.cancel_unlaunched();
            out.plan_timer.plan_soon(now);
            return Vec::new();
        }
        let is_marked = |node| {
            self.mark_of(node).is_some_and(|at| markers.has_written(node, |own| own.stage == Stage::Replacing(at)))
        };
        let is_ready =
            batch.nodes.iter().all(is_marked) && batch.launches.keys().all(|group| cloud.may_grow(group, now, out));
        let Some(batch) = self.unlaunched.take_if(|_| is_ready) else { return Vec::new() };
        for (name, offerings) in &batch.launches {
            let Some(group) = context.inventory.groups.get(name) else { continue };
            let offerings: Vec<_> = offerings.iter().filter_map(|offering| group.offering(offering)).collect();
            cloud.launch(group, &offerings, LaunchCause::new(AddReason::Replacement), context.now, out);
        }
        out.plan_timer.plan_soon(now);
        batch.reservations
    }
}
