//! What the coming hours should bring to each offering's nodes, if pods go on arriving as they have.

use std::collections::BTreeMap;

use plimsoll_model::{Name, Pod};
use serde::{Deserialize, Serialize};

use super::floor::{Floor, Size, admitted};
use crate::state::PlanState;

/// A node is bought for this many hours.
pub(super) const HORIZON: f64 = 8.0;
/// Room that is not bought now is bought later, and a purchase costs about this many times the floor.
const LATER_MARKUP: f64 = 1.1;
/// More room at once leaves fewer gaps, and more idle if the growth ends. As with any lot size, the two balance at some
/// multiple of the geometric mean of a node's gap and its pool's demand.
const LOT_SIZE: f64 = 0.6;
/// In a small pool, room may still be bought for this many average pods.
const LEAST_LOT: f64 = 6.0;
/// A node that is all of its pool is taken to cost this much more, since it cannot be given back in part.
const SIZE_MARKUP: f64 = 0.15;

/// It is empty unless workloads have been growing and shrinking for a while.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    /// The key is an offering's name.
    pub(super) prospects: BTreeMap<Name, Prospect>,
    /// Room for these pods is kept where there is some. They buy none. Each has the waits for a new node that its room
    /// should avoid in an hour.
    pub spare_pods: Vec<(Pod, f64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prospect {
    /// The CPU, memory and pods that arrive in an hour and could run on the offering's nodes.
    arrivals: [f64; 3],
    /// The least of each that one such pod takes.
    smallest: [f64; 3],
    /// What the arrivals are worth by the hour.
    arriving_worth: f64,
    /// The worth of the room that is left on a full node, because pods do not add up to it.
    gap: f64,
    /// The share of its pool's pods that come, and so go, in an hour.
    pub(super) turnover: f64,
    /// What an average pod of its pool is worth by the hour.
    pub(super) mean_pod: f64,
    /// What all of its pool's pods are worth by the hour.
    demand: f64,
}

impl Outlook {
    /// The state's predicted pods stand for the arrivals, and `rates` says how many of each come in an hour.
    pub(crate) fn of(state: &mut PlanState, floor: &Floor, rates: &[f64]) -> Self {
        let classes: Vec<_> = state.pod_sets.predicted.iter().map(|pod| state.snapshot.class_of(*pod)).collect();
        let mut prospects = BTreeMap::new();
        for offering in state.offering_ids().filter(|_| !classes.is_empty()) {
            let pool = floor.pool(offering);
            let demand = pool.worth(pool.demand);
            let Some(verdicts) = admitted(state, offering, classes.iter().copied()).filter(|_| demand > 0.0) else {
                continue;
            };
            let (mut all, mut arrivals, mut smallest) = (Size::default(), Size::default(), [f64::MAX; 3]);
            for ((class, rate), _) in classes.iter().zip(rates).zip(verdicts).filter(|(_, is_admitted)| *is_admitted) {
                let size = Size::of_pod(&state.snapshot.spec_of(*class).requests);
                all.add(size, *rate);
                // GPUs are too dear to be bought for pods that may not come.
                if size.gpus() == 0.0 && state.snapshot.device_needs(*class).is_none() {
                    arrivals.add(size, *rate);
                    smallest = std::array::from_fn(|at| smallest[at].min(size.0[at]));
                }
            }
            let squares: f64 = pool.pods.iter().map(|(size, count)| count * pool.worth(*size).powi(2)).sum();
            let prospect = Prospect {
                arrivals: [0, 1, 2].map(|at| arrivals.0[at]),
                smallest,
                arriving_worth: pool.worth(arrivals),
                gap: squares / demand / 2.0,
                turnover: pool.worth(all) / demand,
                demand,
                mean_pod: demand / pool.demand.pods(),
            };
            prospects.insert(state.offerings[offering].offering.name.clone(), prospect);
        }
        Self { prospects, spare_pods: Vec::new() }
    }
}

impl Prospect {
    /// Returns by how much a node of this price is dearer than it seems, where pods come and go.
    pub fn markup_for_size(&self, price: f64) -> f64 {
        if self.turnover > 0.0 { SIZE_MARKUP * price / (self.demand + price) } else { 0.0 }
    }

    /// Returns what free room on a new node is worth by the hour, on average over the horizon. It is worth nothing
    /// until arrivals fill it.
    pub fn worth_of_room(&self, free: [f64; 3]) -> f64 {
        if self.arriving_worth <= 0.0 || free.iter().zip(self.smallest).any(|(free, least)| *free < least) {
            return 0.0;
        }
        let hours = free.iter().zip(self.arrivals).filter(|(_, rate)| *rate > 0.0).map(|(free, rate)| free / rate);
        let lot = (LOT_SIZE * (self.gap * self.demand).sqrt()).max(LEAST_LOT * self.mean_pod);
        let longest = HORIZON.min(lot / self.arriving_worth);
        let hours = (hours.fold(f64::MAX, f64::min) - self.gap / self.arriving_worth).min(longest).max(0.0);
        LATER_MARKUP * self.arriving_worth * hours * (1.0 - hours / (2.0 * HORIZON))
    }
}
