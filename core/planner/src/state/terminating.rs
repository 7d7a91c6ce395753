//! The room that terminating pods are about to free. Only a drain that would otherwise be given up counts on it.

use std::time::Duration;

use plimsoll_simulator::PodId;

use super::PlanState;

/// A pod counts as nearly gone if its grace period ends within this time. One that has outlived it may be stuck.
const SOON: Duration = Duration::from_mins(1);

impl PlanState<'_> {
    /// Runs `trial` with that room free, and then takes the room again, so that nothing else is promised it.
    pub fn with_room_of_terminating_pods<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let now = self.input.now;
        let ends_soon = |pod: &&PodId| self.pod(**pod).deleting.is_some_and(|end| now < end && end <= now + SOON);
        let nodes = self.nodes().zip(&self.cache.nodes).filter(|(_, cached)| cached.has_terminating_pod);
        let ending: Vec<_> = nodes
            .filter(|(node, _)| self.is_open(*node))
            .flat_map(|(node, _)| self.snapshot.pods_on(node).iter().filter(ends_soon).map(move |pod| (*pod, node)))
            .collect();
        ending.iter().for_each(|(pod, node)| self.snapshot.reserve_for(*pod, *node, -1));
        let outcome = trial(self);
        ending.iter().for_each(|(pod, node)| self.snapshot.reserve_for(*pod, *node, 1));
        outcome
    }
}
