//! What the planner is handed.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use plimsoll_model::{
    Drift, GroupSettings, KeepReason, Name, NodeClaim, NodeClaimId, NodeState, NodeTemplate, Offering, OpenSpec, Pause,
    Price, Refusal, Stage, Time, Warning,
};
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::Offerings;
use crate::claims::adopted_id;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub groups: BTreeMap<Name, Group>,
    /// Every node of the cluster is here, in a group or not. A [`crate::Tracker`] lists them by name.
    pub nodes: IndexMap<Name, NodeStatus, FxBuildHasher>,
    /// The claims of nodes that have outlived their groups.
    pub orphans: Vec<NodeClaim>,
    pub pause: Pause,
    /// Nodes that must stay, whatever their load.
    pub held: BTreeMap<Name, KeepReason>,
    /// New nodes did not help these workloads, so their pods that were created up to this time buy none. The key is a
    /// [`plimsoll_model::demand_key`].
    pub futile: BTreeMap<String, Time>,
    /// The scheduler keeps refusing these workloads, so nodes that were created up to this time are not believed to
    /// take their pods. The key is a [`plimsoll_model::demand_key`].
    pub refused: BTreeMap<String, Time>,
    /// What is left of each commitment that has an amount: see [`plimsoll_model::Commitment::size`].
    #[serde(default)]
    pub unused_commitments: BTreeMap<Name, i64>,
    /// The spot offerings that have lately had a node at risk. No node that could stay is replaced by one of them.
    #[serde(default)]
    pub risky: BTreeSet<Name>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: Name,
    /// The priority expander matches this: the cloud's id, or else the name.
    pub id: Name,
    /// The settings from every source. Bounds and prices are resolved in the fields below.
    pub settings: GroupSettings,
    pub min: u32,
    pub max: u32,
    /// The target, which counts every node that is asked for and is not [`NodeState::Gone`].
    pub size: u32,
    #[serde(default)]
    pub open: Option<Box<OpenSpec>>,
    /// One is always named as the group is. In an open group it cannot be bought, and stands for whatever a claim
    /// names that the group no longer offers.
    pub offerings: Offerings,
    /// See [`plimsoll_model::OpenListing::free_addresses`].
    #[serde(default)]
    pub free_addresses: BTreeMap<Name, u32>,
    /// There is one for each machine, and one for each node that is asked for and has no machine yet.
    pub claims: Vec<NodeClaim>,
    /// One of its machines is, or has been, a Node of this cluster.
    pub has_joined: bool,
    /// Why the group may not grow, its maximum aside. If every offering has a refusal, the group has one of them.
    pub refusal: Option<Refusal>,
    /// Why the group may lose no node, its minimum aside.
    pub hold: Option<KeepReason>,
}

/// What is known of one Node. Its group, offering, price and state are its claim's, if it has one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeStatus {
    pub claim: Option<NodeClaimId>,
    pub group: Option<Name>,
    /// The offering of that group which it was launched from.
    pub offering: Option<Name>,
    /// What it costs by the hour. A node in no group costs nothing.
    pub price: Price,
    pub state: NodeState,
    /// How far the autoscaler has taken it on its way out, which the watch may not show yet.
    pub stage: Stage,
    /// It is set whether or not its group replaces such nodes.
    pub drift: Option<Drift>,
    /// The cloud expects to lose it, and it is old enough to be replaced for that.
    #[serde(default)]
    pub is_at_risk: bool,
}

/// What the autoscaler has concluded from the outcome of its own purchases and removals.
pub struct Restrictions {
    /// These reasons win over those that [`Inventory::held`] has already.
    pub held: BTreeMap<Name, KeepReason>,
    pub futile: BTreeMap<String, Time>,
    pub refused: BTreeMap<String, Time>,
    /// Why no group may lose a node.
    pub hold_all: Option<KeepReason>,
}

impl Inventory {
    pub fn group_of(&self, node: &Name) -> Option<&Group> {
        self.groups.get(self.nodes.get(node)?.group.as_ref()?)
    }

    /// Returns the offering that the node is of, if its group still has that.
    pub fn offering_of(&self, node: &Name) -> Option<&Offering> {
        self.group_of(node)?.offering(self.nodes.get(node)?.offering.as_ref()?)
    }

    pub fn offering(&self, name: &Name) -> Option<&Offering> {
        self.groups.values().find_map(|group| group.offering(name))
    }

    pub fn state_of(&self, node: &Name) -> Option<NodeState> {
        self.nodes.get(node).map(|status| status.state)
    }

    /// Returns every claim, those of the orphans last.
    pub fn claims(&self) -> impl Iterator<Item = &NodeClaim> {
        self.groups.values().flat_map(|group| &group.claims).chain(&self.orphans)
    }

    /// Returns the hourly price of every node that a group has or has asked for.
    pub fn cost_per_hour(&self) -> Price {
        self.groups.values().map(Group::cost_per_hour).sum()
    }

    pub fn orphans_cost_per_hour(&self) -> Price {
        self.orphans.iter().map(|claim| claim.price).sum()
    }

    /// Projects a plan: the group gets a ready Node, for one of the offering's upcoming claims or else for a new one.
    pub fn add_node(&mut self, node: &Name, group: &Name, offering: &Name, is_upcoming: bool) {
        let Some(group) = self.groups.get_mut(group) else { return };
        let is_awaited = |claim: &NodeClaim| is_upcoming && claim.state.is_upcoming() && claim.offering == *offering;
        let awaited = group.claims.iter().position(is_awaited).map(|at| group.claims.remove(at));
        let new = || Some(NodeClaim::requested(adopted_id(node), &group.name, group.offering(offering)?));
        let added = u32::from(awaited.is_none());
        let Some(claim) = awaited.or_else(new) else { return };
        let claim = NodeClaim { node: Some(node.clone()), state: NodeState::Ready, ..claim };
        let status = NodeStatus {
            claim: Some(claim.id),
            group: Some(claim.group.clone()),
            offering: Some(claim.offering.clone()),
            price: claim.price,
            state: claim.state,
            stage: Stage::InUse,
            ..NodeStatus::default()
        };
        self.nodes.insert(node.clone(), status);
        group.size = group.size.saturating_add(added);
        group.claims.push(claim);
    }

    /// Projects a plan: the Node goes with its claim, and its group shrinks.
    pub fn remove_node(&mut self, node: &Name) {
        let group = self.nodes.swap_remove(node).and_then(|status| self.groups.get_mut(&status.group?));
        if let Some(group) = group {
            group.claims.retain(|claim| claim.node.as_ref() != Some(node));
            group.size = group.size.saturating_sub(1);
        }
    }
}

impl Group {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Returns the claims that are still expected and have no Node yet, the oldest first.
    pub fn upcoming(&self) -> impl DoubleEndedIterator<Item = &NodeClaim> {
        self.claims.iter().filter(|claim| claim.state.is_upcoming())
    }

    /// Projects a plan: up to `most` of the newest upcoming claims are taken back. Returns how many were.
    pub fn cancel_upcoming(&mut self, most: u32) -> u32 {
        let newest: FxHashSet<_> = self.upcoming().rev().take(most as usize).map(|claim| claim.id).collect();
        self.claims.retain(|claim| !newest.contains(&claim.id));
        self.size = self.size.saturating_sub(newest.len() as u32);
        newest.len() as u32
    }

    /// Machines beyond the target are left out, since the cloud is about to remove them.
    pub fn cost_per_hour(&self) -> Price {
        let live = self.claims.iter().filter(|claim| claim.state != NodeState::Gone);
        live.take(self.size as usize).map(|claim| claim.price).sum()
    }

    pub(crate) fn has_no_offering_left(&self) -> bool {
        self.offerings.iter().all(|offering| offering.refusal.is_some())
    }

    /// Returns the offering that stands for the group where only one can be shown.
    pub fn cheapest_offering(&self) -> Option<&Offering> {
        self.offerings.cheapest()
    }

    pub fn offering(&self, name: &Name) -> Option<&Offering> {
        self.offerings.position(name).map(|at| &self.offerings[at])
    }

    /// Returns the price of the cheapest offering.
    pub fn price(&self) -> Price {
        self.cheapest_offering().map(|offering| offering.price).unwrap_or_default()
    }

    pub fn price_is_estimate(&self) -> bool {
        self.cheapest_offering().is_some_and(|offering| offering.price_is_estimate)
    }

    /// Returns the template of the cheapest offering.
    pub fn template(&self) -> Option<&NodeTemplate> {
        self.cheapest_offering()?.template.as_ref()
    }
}
