//! A call's way to the API server or the cloud, and its answer's way back.

use std::time::Duration;

use plimsoll_engine::{ApiError, ApiErrorKind, Call, Event, Outcome, StoredGroups, Ticket};
use plimsoll_model::{Name, ObjectKey};

use super::faults::timeout;
use crate::{Fact, Injected, ScalingFact, World};

/// How long the disruption controller waits for a pod that was granted an eviction to be deleted.
const DEBIT_TIME: Duration = Duration::from_mins(2);

impl World {
    pub(super) fn send_call(&mut self, ticket: Ticket, mut call: Call, informed_until: Duration) {
        let (sender, there, back) = (self.shell.deaths, self.travel_time(&call), self.travel_time(&call));
        self.after(there, move |world| {
            let injected = world.inject(&mut call);
            let real = matches!(injected, Injected::Proceed | Injected::LoseAnswer)
                .then(|| world.carry_out(&call, informed_until));
            if let Call::WriteCloud { group, .. } = &call
                && real != Some(Outcome::CloudWritten(Ok(())))
            {
                world.record(Fact::CloudWriteFailed(group.clone()));
            }
            let outcome = match (injected, real) {
                (Injected::Proceed, Some(outcome)) => outcome,
                (Injected::Answer(outcome), _) => *outcome,
                _ => timeout(&call),
            };
            world.after(back, move |world| {
                if world.shell.deaths == sender {
                    world.shell.send(Event::Done(ticket, outcome));
                }
            });
        });
    }

    /// Carries out a call at once, as if the engine had made it.
    pub fn perform(&mut self, call: &Call) -> Outcome {
        self.carry_out(call, self.elapsed)
    }

    fn carry_out(&mut self, call: &Call, informed_until: Duration) -> Outcome {
        match call {
            Call::ListCloud(_) => Outcome::Listing(Ok(self.cloud.list())),
            Call::WriteCloud { group, write } => Outcome::CloudWritten(self.write_cloud(group, write, informed_until)),
            Call::Mark { node, uid, marks } => Outcome::Marked(self.api.mark(node, uid, *marks)),
            Call::Nominate { pod, uid, node } => Outcome::Written(self.api.nominate(pod, uid, node)),
            Call::Inspect { node } => Outcome::Inspected(self.api.inspect(node)),
            Call::Evict { pod, uid, version, grace } => {
                Outcome::Written(self.evict(pod, uid, version, *grace, informed_until))
            }
            Call::Surge { deployment, from, to, surged_from } => {
                Outcome::Written(self.api.surge(deployment, *from, *to, *surged_from))
            }
            Call::WriteStatus { object, version, conditions, details } => {
                Outcome::Written(self.api.write_status(object, version, conditions.clone(), details.clone()))
            }
            Call::ReadGroups => {
                Outcome::Groups(Ok(StoredGroups { listing: self.cloud.list(), memory: self.api.memory.clone() }))
            }
            Call::Pods(call) => self.carry_out_pod_call(call, informed_until),
            Call::SaveMemory(record) => {
                self.api.memory = Some(record.clone());
                Outcome::Written(Ok(()))
            }
        }
    }

    fn evict(
        &mut self,
        key: &ObjectKey,
        uid: &Name,
        version: &str,
        grace: Duration,
        informed_until: Duration,
    ) -> Result<(), ApiError> {
        let pod = self.api.pod(key)?;
        let has_changed = pod.uid != *uid || self.api.version_of(key) != version;
        let counts = !pod.is_node_local() && pod.deleting.is_none();
        if let Err(refusal) = self.api.allow_eviction(key) {
            self.record_detail(|| ScalingFact::EvictionRefused { pod: key.clone(), informed_until });
            return Err(refusal);
        }
        if has_changed {
            // The real server debits the budget before it checks the preconditions.
            if let Some(budget) = self.api.debit_budget(key) {
                self.after(DEBIT_TIME, move |world| world.api.refund_budget(&budget));
            }
            return Err(ApiError::new(ApiErrorKind::Conflict, "the pod has changed"));
        }
        self.totals.evictions += u64::from(counts);
        self.record(Fact::Evicted { pod: key.clone(), grace, informed_until });
        if counts {
            self.count_failure(key);
        }
        self.stop_pod(key, Some(grace));
        Ok(())
    }
}
