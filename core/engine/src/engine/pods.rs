//! Hands pod scaling and the dry run what they read of the engine. Both also run in a process that does not lead.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use plimsoll_model::Name;
use plimsoll_model::autoscaling::Id;
use plimsoll_pod_scaler::Sizers;

use super::Engine;
use crate::groups::GroupReader;
use crate::outbox::Outbox;
use crate::pods::{PodContext, PodScaling};
use crate::{DryRunStatus, Outcome, Ticket, Watches};

impl Engine {
    /// What the webhook sizes new pods with, on a standby too. It is `None` until the autoscalers have been listed, and
    /// stays the same `Arc` until a size changes.
    pub fn sizers(&self) -> Option<&Arc<Sizers>> {
        self.pods.sizers()
    }

    pub fn autoscaler_uid(&self, id: &Id) -> Option<&Name> {
        self.pods.uid_of(id)
    }

    /// Returns `None` unless this is a dry run that has planned.
    pub fn dry_run_status(&self) -> Option<DryRunStatus> {
        self.dry_run.as_ref()?.status()
    }

    pub(super) fn begin_dry_run(&mut self) {
        self.dry_run.get_or_insert_default();
        self.pods.start_acting();
    }

    pub(super) fn scale_pods(&mut self) {
        if let Some(predicted) = self.with_pods(|pods, at, groups, out| pods.advance(at, groups, out)) {
            self.on_predicted(predicted);
        }
    }

    pub(super) fn on_pod_outcome(&mut self, ticket: Ticket, outcome: Outcome) {
        self.with_pods(|pods, at, _, out| pods.on_outcome(ticket, outcome, at, out));
    }

    pub(super) fn advance_dry_run(&mut self) {
        if let Some(dry_run) = self.dry_run.as_mut().filter(|_| self.watches != Watches::Stale) {
            dry_run.advance(&self.cluster, &self.settings, &self.predicted, self.now, &mut self.groups, &mut self.out);
        }
    }

    fn with_pods<T>(
        &mut self,
        work: impl FnOnce(&mut PodScaling, PodContext, &mut GroupReader, &mut Outbox) -> T,
    ) -> T {
        let at = PodContext {
            cluster: &self.cluster,
            settings: &self.settings,
            now: self.now,
            is_watching: self.watches != Watches::Stale,
            inventory: self.has_planned.then_some(self.nodes.tracker.inventory()),
            groups: &self.reporter.status().groups,
            is_draining: &|node| self.nodes.down.drains.get(node).is_some(),
        };
        work(&mut self.pods, at, &mut self.groups, &mut self.out)
    }
}
