//! Stops holding nodes for a PodGroup that Volcano leaves `Pending` though it has room. Volcano's plug-ins have reasons
//! that no object shows.

use std::time::Duration;

use plimsoll_inventory::MOST_ENTRIES;
use plimsoll_model::clock::doubled;
use plimsoll_model::{GangId, Time};
use plimsoll_planner::{Plan, Room};
use serde::{Deserialize, Serialize};

use crate::nodes::StepContext;
use crate::outbox::Outbox;

/// Volcano looks at every group once a second.
const PATIENCE: Duration = Duration::from_mins(5);
const FIRST_PAUSE: Duration = Duration::from_hours(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(24);

/// It is stored as it is, in the memory record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EnqueueWaits(Vec<Wait>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wait {
    gang: GangId,
    ready_since: Option<Time>,
    strikes: u32,
    paused_until: Time,
}

impl EnqueueWaits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns [`plimsoll_planner::History::passed_over`].
    pub fn passed_over(&self, now: Time) -> Vec<(GangId, Time)> {
        self.0.iter().filter(|own| now < own.paused_until).map(|own| (own.gang.clone(), own.paused_until)).collect()
    }

    pub fn follow(&mut self, plan: &Plan, context: StepContext, out: &mut Outbox) {
        let (cluster, now) = (context.cluster, context.now.wall);
        let ready = plan.gangs.iter().filter(|own| own.room == Room::Ready && cluster.awaits_enqueuing(&own.id));
        let ready: Vec<_> = ready.map(|own| &own.id).collect();
        self.0.retain(|own| ready.contains(&&own.gang) || (own.strikes > 0 && cluster.awaits_enqueuing(&own.gang)));
        for &gang in &ready {
            if self.0.len() < MOST_ENTRIES && self.0.iter().all(|own| own.gang != *gang) {
                self.0.push(Wait { gang: gang.clone(), ready_since: None, strikes: 0, paused_until: now });
            }
        }
        for wait in &mut self.0 {
            wait.ready_since = ready.contains(&&wait.gang).then(|| wait.ready_since.unwrap_or(now));
            if wait.ready_since.take_if(|since| now.since(*since) >= PATIENCE).is_some() {
                wait.strikes = wait.strikes.saturating_add(1);
                wait.paused_until = now + doubled(FIRST_PAUSE, wait.strikes, LONGEST_PAUSE);
                out.plan_timer.plan_by(context.now.at);
            }
            let next = wait.ready_since.map_or(wait.paused_until, |since| since + PATIENCE);
            if next > now {
                out.plan_timer.plan_by(context.now.moment_of(next));
            }
        }
    }
}
