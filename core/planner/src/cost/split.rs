//! What the nodes cost above the floor, by cause.

use plimsoll_model::{KeepReason, Name, NodeState, Overspend};

use super::floor::Floor;
use super::premiums::Premiums;
use crate::state::{Origin, PlanState};

/// A cent a month is not worth a line.
const NEGLIGIBLE: f64 = 1e-5;

/// The amounts are by the hour, or in all where splits have been added up over time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CostSplit {
    pub floor: f64,
    /// The dearest comes first.
    pub above: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub cause: Overspend,
    pub amount: f64,
    /// The part of the amount that is due to the node which the cause names.
    example: f64,
}

impl CostSplit {
    /// `reason_of` says why a node stays. One that has no reason is taken to be unneeded.
    pub(crate) fn of<'r>(
        state: &mut PlanState,
        floor: &Floor,
        reason_of: impl Fn(&Name) -> Option<&'r KeepReason>,
    ) -> Self {
        let (mut split, premiums) = (Self::default(), Premiums::of(state, floor));
        for (id, (planned, load)) in state.nodes().zip(state.planned_nodes.iter().zip(&floor.loads)) {
            let Some(pool) = planned.offering.map(|offering| floor.pool(offering)) else { continue };
            let (node, is_booting) = match planned.origin {
                Origin::Existing(_, NodeState::Gone) => continue,
                Origin::Existing(node, state) => (Some(&node.name), state == NodeState::Booting),
                _ => (None, true),
            };
            let premium = premiums.on_node(state, id, pool);
            let worth = (premium * pool.worth(load.used)).min(planned.price.amount());
            let excess = planned.price.amount() - worth;
            split.floor += worth;
            let (Some(node), false) = (node, is_booting) else {
                split.charge(Overspend::Booting, excess, excess);
                continue;
            };
            let free = (premium * pool.worth(load.free)).min(excess);
            let held = |reason: &KeepReason| Overspend::Held { node: node.clone(), reason: reason.clone() };
            let is_gap = || !pool.pods.iter().any(|(size, _)| size.fits(load.free));
            use KeepReason::*;
            let (cause, is_whole) = match reason_of(node) {
                None | Some(Waiting(_) | Leaving | AwaitsNodes | Returning) => (Overspend::Unneeded, true),
                Some(Booting) => (Overspend::Booting, true),
                Some(Headroom(_) | Growth) => (Overspend::Spare, worth == 0.0),
                Some(Needed(pod)) if !state.input.cluster.pods.contains_key(pod) => (Overspend::Spare, worth == 0.0),
                Some(Utilized { .. } | NotRepaid(_) | NoRoom { .. } | TightFit | Needed(_)) if is_gap() => {
                    (Overspend::Gaps, false)
                }
                Some(NoRoom { .. } | TightFit | SpotShare(_) | Needed(_)) => (Overspend::Scattered, false),
                Some(reason @ (Utilized { .. } | NotRepaid(_))) => (held(reason), false),
                Some(reason) => (held(reason), true),
            };
            let amount = if is_whole { excess } else { free };
            split.charge(cause, amount, amount);
            split.charge(Overspend::WrongShape, excess - amount, 0.0);
        }
        split.sort();
        split
    }

    /// Adds what `hourly` comes to in so many hours.
    pub fn accrue(&mut self, hourly: &Self, hours: f64) {
        self.floor += hourly.floor * hours;
        hourly.above.iter().for_each(|share| self.charge(share.cause.clone(), share.amount * hours, share.example));
        self.sort();
    }

    pub fn total(&self) -> f64 {
        self.floor + self.above.iter().map(|share| share.amount).sum::<f64>()
    }

    fn charge(&mut self, cause: Overspend, amount: f64, example: f64) {
        let is_same = |own: &&mut Share| (own.cause.code(), own.cause.reason()) == (cause.code(), cause.reason());
        match self.above.iter_mut().find(is_same) {
            Some(share) if example > share.example => *share = Share { cause, amount: share.amount + amount, example },
            Some(share) => share.amount += amount,
            None if amount > NEGLIGIBLE => self.above.push(Share { cause, amount, example }),
            None => {}
        }
    }

    fn sort(&mut self) {
        self.above.sort_by(|a, b| b.amount.total_cmp(&a.amount));
    }
}
