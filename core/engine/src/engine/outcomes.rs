//! Hands each call's outcome to whoever waits for it.

use plimsoll_inventory::WriteResult;

use super::{Engine, context};
use crate::outbox::Caller;
use crate::{Notice, Outcome, Ticket};

impl Engine {
    pub(super) fn on_outcome(&mut self, ticket: Ticket, outcome: Outcome) {
        let Some(caller) = self.out.take_caller(ticket) else { return };
        let (now, out) = (self.now.at, &mut self.out);
        match (caller, outcome) {
            (Caller::Listing(id), Outcome::Listing(listing)) => {
                let results = self.nodes.cloud.on_listing(id, listing, now, out);
                results.into_iter().for_each(|result| self.on_write_result(result));
            }
            (Caller::CloudWrite(group), Outcome::CloudWritten(result)) => {
                if let Some(result) = self.nodes.cloud.on_written(&group, result, now, out) {
                    self.on_write_result(result);
                }
            }
            (Caller::Marks(node), Outcome::Marked(result)) => {
                self.nodes.down.markers.on_marked(&node, result, now, out)
            }
            (Caller::Nomination(pod), Outcome::Written(result)) => {
                self.nodes.up.steering.on_nominated(&pod, result, now, out)
            }
            (Caller::DeletionCost(pod), Outcome::Written(result)) => {
                self.nodes.ahead.deletion_costs.on_written(&pod, result, now, out)
            }
            (Caller::Drain(node), Outcome::Inspected(result)) => {
                if let Some(drain) = self.nodes.down.drains.get_mut(&node) {
                    drain.on_inspected(ticket, result, self.settings.drain.max_eviction_time, now);
                }
            }
            (Caller::Interruption(node), Outcome::Inspected(result)) => {
                self.nodes.down.interruptions.on_inspected(&node, result, context!(self), out)
            }
            (Caller::Eviction { node, pod }, Outcome::Written(result)) => {
                if result.is_ok() {
                    out.notify(Notice::Evicted { pod: pod.clone(), node: node.clone() });
                }
                if let Some(drain) = self.nodes.down.drains.get_mut(&node) {
                    drain.on_evicted(ticket, pod, result, now, out);
                }
            }
            (Caller::Surge { deployment, raises, from, to }, Outcome::Written(result)) => {
                if result.is_ok() && from != to {
                    out.notify(Notice::Surged { deployment: deployment.clone(), from, to });
                }
                self.nodes.down.drains.surges.on_written(deployment, raises, result, now, out)
            }
            (Caller::CapacityStatus(object, version), Outcome::Written(result)) => {
                self.nodes.statuses.on_written(object, &version, result, now, out)
            }
            (Caller::Groups, Outcome::Groups(result)) => self.groups.on_read(result, now),
            (Caller::Pods, outcome) => self.on_pod_outcome(ticket, outcome),
            (Caller::Memory, Outcome::Written(result)) => {
                self.memory.on_saved(result.is_ok(), now);
                self.nodes.cloud.on_stored(out);
            }
            _ => {}
        }
    }

    fn on_write_result(&mut self, result: WriteResult) {
        self.memory.mark_dirty();
        self.nodes.on_write_result(result, self.now.at, &mut self.out);
    }
}
