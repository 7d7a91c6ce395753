//! What every state machine reads.

use plimsoll_inventory::{Inventory, NodeStatus, Tracker};
use plimsoll_model::clock::Now;
use plimsoll_model::{Cluster, Name, Node, NodeState, Settings, Stage};

#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub cluster: &'a Cluster,
    /// The tracker and its inventory are as of the last round.
    pub tracker: &'a Tracker,
    pub inventory: &'a Inventory,
    pub settings: &'a Settings,
    pub now: Now,
    /// Every watch is current. Until then nodes are bought, and none is removed.
    pub is_current: bool,
}

impl<'a> StepContext<'a> {
    pub fn new(cluster: &'a Cluster, tracker: &'a Tracker, settings: &'a Settings, now: Now, is_current: bool) -> Self {
        Self { cluster, tracker, inventory: tracker.inventory(), settings, now, is_current }
    }

    pub fn state_of(&self, node: &Name) -> Option<NodeState> {
        self.inventory.state_of(node)
    }

    pub fn stage_of(&self, node: &Name) -> Option<Stage> {
        self.inventory.nodes.get(node).map(|status| status.stage)
    }

    /// Returns whether the node has a pod that is not node-local, even a finished one.
    pub fn is_used(&self, node: &Name) -> bool {
        self.cluster.pods.on_node(node).any(|pod| !pod.is_node_local())
    }

    /// Returns each node that the last round saw, with its status, in the order of their names.
    pub fn nodes(self) -> impl Iterator<Item = (&'a Node, &'a NodeStatus)> {
        self.cluster.nodes.values().filter_map(move |node| Some((node, self.inventory.nodes.get(&node.name)?)))
    }
}
