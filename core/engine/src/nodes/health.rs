//! Whether too much of the cluster is broken, or out of sight, for any node to be judged.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_model::{CloudError, Condition, HealthSettings, KeepReason, NodeState, Time};

use super::StepContext;

/// A node that has been down for longer is no sign of an outage that will pass.
const LONGEST_OUTAGE: Duration = Duration::from_hours(1);

/// Why no node is removed at present.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Doubt {
    #[error("the watches on the API server are not current")]
    StaleWatches,
    #[error("the cloud cannot be listed: {0}")]
    CloudUnlisted(CloudError),
    #[error("{unready} of {} {} not ready", plimsoll_model::counted(*total, "node"), if *unready == 1 { "is" } else { "are" })]
    ManyUnready { unready: u32, total: u32 },
}

impl Doubt {
    pub fn keep_reason(&self) -> KeepReason {
        KeepReason::Unsure(self.to_string())
    }
}

pub fn are_too_many_unready(unready: u32, total: u32, health: &HealthSettings) -> bool {
    unready > health.ok_unready_count && f64::from(unready) * 100.0 > f64::from(total) * health.max_unready_percent
}

/// Many nodes failing at once points at the network or the control plane, and their pods may be running well.
pub fn mass_failure(context: StepContext) -> Option<Doubt> {
    let StepContext { cluster, inventory, settings, now, .. } = context;
    let is_long_ago = |at: &Time| now.wall.since(*at) > LONGEST_OUTAGE;
    let (mut unready, mut others, mut failures) = (0, Vec::new(), Vec::new());
    for (name, status) in inventory.nodes.iter().filter(|(_, status)| status.state != NodeState::Gone) {
        if status.state != NodeState::Unready {
            others.push(name);
        } else if let Some(node) = cluster.nodes.get(name) {
            let is_abandoned = status.group.is_none() && node.condition_since.as_ref().is_some_and(is_long_ago);
            // New nodes that fail to start must not stop their own removal. Their kubelets report, and they run nothing.
            let has_never_worked = node.condition != Condition::Lost && !context.is_used(name);
            if !is_abandoned && !has_never_worked {
                unready += 1;
                failures.extend(node.condition_since.filter(|at| !is_long_ago(at)));
            }
        }
    }
    // The nodes that are bought for the lost ones' pods would otherwise make the outage look smaller, and end the doubt.
    if let Some(began) = failures.into_iter().sorted().nth(settings.health.ok_unready_count as usize) {
        others.retain(|name| cluster.nodes.get(*name).is_some_and(|node| node.created <= Some(began)));
    }
    let total = unready + others.len() as u32;
    are_too_many_unready(unready, total, &settings.health).then_some(Doubt::ManyUnready { unready, total })
}
