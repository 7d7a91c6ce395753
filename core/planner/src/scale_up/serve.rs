//! Finds or buys room for one set of pods.

use plimsoll_model::{AddReason, Condition, Name, NodeState, ObjectKey};
use plimsoll_simulator::{NodeId, PodId, Presence};
use rustc_hash::FxHashMap;

use super::{Demand, hosts, ranks, short_jobs};
use crate::Room;
use crate::ids::OfferingId;
use crate::packing::PackRequest;
use crate::state::{Checkpoint, FirstFit, Origin, PlanState};

/// See [`PlanState::reserved_nodes`].
pub type Reserved<'a> = FxHashMap<&'a ObjectKey, NodeId>;

/// Where a set of pods may go.
#[derive(Clone, Copy)]
pub struct Scope<'r> {
    pub reserved: &'r Reserved<'r>,
    /// With `None`, nothing is bought.
    pub purchase: Option<AddReason>,
    pub domain: Option<&'r Domain>,
    pub only_ready_nodes: bool,
    /// What was assigned since then is checked again, with the nodes that are bought now.
    pub rechecked_from: Option<Checkpoint>,
}

/// Nodes that are near each other.
#[derive(Clone, PartialEq)]
pub enum Domain {
    /// It holds a label's key and value.
    Label(Name, Name),
    Node(NodeId),
}

impl<'r> Scope<'r> {
    pub fn anywhere(reserved: &'r Reserved<'r>, reason: AddReason) -> Self {
        Self { reserved, purchase: Some(reason), domain: None, only_ready_nodes: false, rechecked_from: None }
    }

    fn has_node(&self, state: &PlanState, node: NodeId) -> bool {
        (!self.only_ready_nodes || is_ready(state, node))
            && self.domain.is_none_or(|domain| match domain {
                Domain::Label(key, value) => state.snapshot.node_spec(node).labels.lookup(key) == Some(value),
                Domain::Node(own) => *own == node,
            })
    }

    fn has_offering(&self, state: &PlanState, offering: OfferingId) -> bool {
        self.domain.is_none_or(|domain| match (domain, &state.offerings[offering].offering.template) {
            (Domain::Label(key, value), Some(template)) => template.labels.lookup(key) == Some(value),
            _ => false,
        })
    }
}

fn is_ready(state: &PlanState, node: NodeId) -> bool {
    matches!(state.planned(node).origin, Origin::Existing(_, NodeState::Ready))
}

/// Tells whether these nodes, which have been given some pods, could take them now.
pub fn room_on(state: &PlanState, nodes: impl IntoIterator<Item = NodeId>) -> Room {
    if nodes.into_iter().all(|node| is_ready(state, node)) { Room::Ready } else { Room::Coming }
}

/// Returns the pods that get no room.
pub fn serve(state: &mut PlanState, demand: &Demand, pods: &[PodId], scope: &Scope) -> Vec<PodId> {
    if pods.is_empty() {
        return Vec::new();
    }
    let mut start = state.checkpoint();
    let (mut hosts, mut left) = assign(state, pods, scope);
    let Some(reason) = scope.purchase else { return left };
    let mut recalled = nodes_to_recall(state, demand, &left, scope);
    if !recalled.is_empty() {
        state.roll_back(start);
        (hosts, left) = state.with_room_of_terminating_pods(|state| assign(state, pods, scope));
        state.standby.append(&mut recalled);
        recalled = nodes_to_recall(state, demand, &left, scope);
    }
    if !recalled.is_empty() {
        state.roll_back(start);
        recalled.into_iter().for_each(|node| state.snapshot.set_presence(node, Presence::Open));
        start = state.checkpoint();
        (hosts, left) = assign(state, pods, scope);
    }
    let (buyers, non_buying): (Vec<_>, Vec<_>) = left.into_iter().partition(|pod| demand.may_buy(*pod));
    if buyers.is_empty() {
        return non_buying;
    }
    let ranks = ranks::for_pods(state, &buyers).into_iter().zip(state.offering_ids());
    let ranks: Vec<_> = ranks.map(|(rank, offering)| rank.filter(|_| scope.has_offering(state, offering))).collect();
    let start = scope.rechecked_from.unwrap_or(start);
    hosts.retain(|node| node.index() < start.nodes);
    let pods: Vec<_> =
        state.assignments[start.assignments..].iter().map(|(pod, _)| *pod).chain(buyers.iter().copied()).collect();
    let request = PackRequest { start, pods: &pods, hosts: &hosts, ranks: &ranks, reason, slack: 0.0 };
    let mut left = short_jobs::pack(state, &request, &buyers);
    left.extend(FirstFit::new(state.nodes_from(start.nodes).collect()).assign(state, non_buying));
    left
}

/// Assigns pods to the nodes that there are. Returns those nodes, and the pods that are left.
fn assign(state: &mut PlanState, pods: &[PodId], scope: &Scope) -> (Vec<NodeId>, Vec<PodId>) {
    let (since, hosts) = (state.assignments.len(), hosts(state, |node| scope.has_node(state, node)));
    let reserved = pods.iter().filter_map(|pod| Some((*pod, *scope.reserved.get(&state.pod(*pod).key)?)));
    let reserved: Vec<_> = reserved.filter(|(_, node)| scope.has_node(state, *node)).collect();
    state.replay(reserved);
    let unreserved = state.unassigned(pods, since);
    let left = FirstFit::new(hosts.clone()).minding_preferences().assign(state, unreserved);
    (hosts, left)
}

/// Returns the draining nodes that the pods could use. Putting one back is quicker and cheaper than buying one.
fn nodes_to_recall(state: &mut PlanState, demand: &Demand, pods: &[PodId], scope: &Scope) -> Vec<NodeId> {
    let mut pods: Vec<_> = pods.iter().copied().filter(|pod| demand.may_buy(*pod)).collect();
    let (start, mut recalled) = (state.checkpoint(), Vec::new());
    for node in state.nodes() {
        let Origin::Existing(object, NodeState::Draining) = state.planned(node).origin else { continue };
        if pods.is_empty()
            || state.is_open(node)
            || object.condition != Condition::Ready
            || !scope.has_node(state, node)
        {
            continue;
        }
        let (before, waiting) = (state.checkpoint(), pods.len());
        state.snapshot.set_presence(node, Presence::Open);
        pods = FirstFit::new(vec![node]).assign(state, pods);
        if pods.len() < waiting { recalled.push(node) } else { state.roll_back(before) }
    }
    state.roll_back(start);
    recalled
}
