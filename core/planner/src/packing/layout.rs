//! A proposal of new nodes and assignments, which can be applied to the plan's state again and again.

use plimsoll_model::Price;
use plimsoll_simulator::{NodeId, PodId};

use super::PackRequest;
use crate::ids::OfferingId;
use crate::state::{Checkpoint, FirstFit, PlanState};

#[derive(Clone, Default)]
pub struct Layout {
    /// The assignments to nodes that the state has already.
    pub existing: Vec<(PodId, NodeId)>,
    /// The offering and the pods of each new node.
    pub nodes: Vec<(OfferingId, Vec<PodId>)>,
}

impl Layout {
    /// Returns what has been done to the state since the checkpoint.
    pub fn on(state: &PlanState, since: Checkpoint) -> Self {
        let nodes =
            state.planned_nodes[since.nodes..].iter().map(|planned| (planned.offering.unwrap_or_default(), Vec::new()));
        let mut layout = Self { nodes: nodes.collect(), ..Self::default() };
        for &(pod, node) in &state.assignments[since.assignments..] {
            match (node.index()).checked_sub(since.nodes) {
                Some(new) => layout.nodes[new].1.push(pod),
                None => layout.existing.push((pod, node)),
            }
        }
        layout
    }

    pub fn with(mut self, more: Layout) -> Self {
        self.existing.extend(more.existing);
        self.nodes.extend(more.nodes);
        self
    }

    pub fn cost(&self, state: &PlanState) -> Price {
        state.cost.of_launches(self.nodes.iter().map(|(offering, _)| *offering))
    }

    /// Drops the new nodes that have no pod. Returns whether there were any.
    pub fn drop_empty_nodes(&mut self) -> bool {
        let before = self.nodes.len();
        self.nodes.retain(|(_, pods)| !pods.is_empty());
        self.nodes.len() < before
    }

    /// Applies this layout to the state, and returns the request's pods that it leaves unassigned.
    ///
    /// Every node comes before any pod, since a new node is a new domain for every spread constraint.
    pub fn apply(&self, state: &mut PlanState, request: &PackRequest) -> Vec<PodId> {
        state.roll_back(request.start);
        let (mut remaining, mut assignments) = (state.remaining(), self.existing.clone());
        for (offering, pods) in &self.nodes {
            if remaining.room(*offering) > 0
                && let Some(node) = state.launch(*offering, request.reason)
            {
                remaining.take(*offering);
                assignments.extend(pods.iter().map(|pod| (*pod, node)));
            }
        }
        state.replay(assignments);
        let left = state.unassigned(request.pods, request.start.assignments);
        if left.is_empty() || self.nodes.is_empty() {
            return left;
        }
        let nodes = request.hosts.iter().copied().chain(state.nodes_from(request.start.nodes));
        FirstFit::new(nodes.collect()).assign(state, left)
    }
}
