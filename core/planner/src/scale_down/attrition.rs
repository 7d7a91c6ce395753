//! Ranks the nodes that are least worth keeping, so that they can empty as their pods come and go.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_model::{KeepReason, Name, NodeState, keys};

use crate::cost::{Floor, Load};
use crate::state::{Origin, PlanState, PlannedNode};

/// A node gets one rank for each of these multiples of its pool's free room that would cover it, together with the
/// nodes that are less worth keeping.
const COVERS: [f64; 4] = [4.0, 2.0, 1.0, 0.5];
pub const HIGHEST_RANK: u8 = COVERS.len() as u8;

/// Each rank that a node has counts as this much less of it in use, so that two alike nodes do not keep changing places.
const STICKINESS: f64 = 0.015;

/// So many nodes of a pool stay unranked, and one in each zone, so that replicas are still spread.
const LEAST_UNRANKED: usize = 2;

/// A node with a higher rank should lose its pods sooner. Those that are worth keeping are left out.
pub type Ranks = BTreeMap<Name, u8>;

pub fn rank<'r>(
    state: &PlanState,
    floor: &Floor,
    earlier: &Ranks,
    reason_of: impl Fn(&Name) -> Option<&'r KeepReason>,
) -> Ranks {
    let described = |(planned, load): (&PlannedNode<'_>, &Load)| {
        let (Origin::Existing(node, NodeState::Ready), offering) = (planned.origin, planned.offering?) else {
            return None;
        };
        let (pool, group) = (floor.pool(offering), state.offerings[offering].group);
        let may_go = group.size > group.min && reason_of(&node.name).is_none_or(is_only_for_its_pods);
        let bonus = STICKINESS * f64::from(earlier.get(&node.name).copied().unwrap_or(0));
        let lasting = state.input.history.lifetimes.nodes.get(&node.name).map_or(1.0, |stay| stay.lasting);
        let merit =
            if may_go { lasting * pool.worth(load.used) / planned.price.amount().max(1e-9) - bonus } else { f64::MAX };
        let zone = node.labels.get(keys::ZONE).cloned();
        let [used, free] = [load.used, load.free].map(|size| pool.worth(size));
        Some((floor.pool_of[offering], Ranked { name: node.name.clone(), zone, merit, used, free }))
    };
    let mut ranks = Ranks::new();
    for mut nodes in state.planned_nodes.iter().zip(&floor.loads).filter_map(described).into_group_map().into_values() {
        nodes.sort_by(|a, b| a.merit.total_cmp(&b.merit));
        let best = nodes.iter().rev().unique_by(|node| &node.zone).chain(nodes.iter().rev().take(LEAST_UNRANKED));
        let unranked: Vec<_> = best.map(|node| &node.name).collect();
        let (free, mut before) = (nodes.iter().map(|node| node.free).sum::<f64>(), 0.0);
        for node in nodes.iter().filter(|node| node.merit < f64::MAX && !unranked.contains(&&node.name)) {
            let middle = before + (node.used + node.free) / 2.0;
            before += node.used + node.free;
            let rank = COVERS.iter().filter(|times| middle < *times * free).count() as u8;
            ranks.extend((rank > 0).then(|| (node.name.clone(), rank)));
        }
    }
    ranks
}

struct Ranked {
    name: Name,
    zone: Option<Name>,
    /// The share of its price that its pods are worth, without the jobs that end soon.
    merit: f64,
    used: f64,
    free: f64,
}

/// Returns whether the node would go once it had fewer pods. Any other is paid for anyway, and so is best kept full.
fn is_only_for_its_pods(reason: &KeepReason) -> bool {
    use KeepReason::*;
    matches!(
        reason,
        Utilized { .. } | NoRoom { .. } | TightFit | SpotShare(_) | Needed(_) | NotRepaid(_) | Growth | Backfired
    ) || matches!(reason, Waiting(_) | Cooldown { .. } | Queued(_) | AwaitsNodes | OutsideWindow(_))
}
