//! How much more than their pool's prices pods are worth if they fit only on its dearer offerings.
//!
//! An offering's premium is its price over the worth of its room. A pod has the lowest premium of the offerings that
//! would take it. So a node's pods are still worth no more than it costs, and the floor stays one.

use itertools::Itertools;
use plimsoll_simulator::{ClassId, NodeId};
use rustc_hash::FxHashMap;

use super::floor::{Floor, Pool, Size, admitted, sets_prices, workloads_on};
use crate::state::PlanState;

pub struct Premiums(FxHashMap<ClassId, f64>);

impl Premiums {
    pub fn of(state: &mut PlanState, floor: &Floor) -> Self {
        let premium = |id| {
            let own = Some(&state.offerings[id]).filter(|own| sets_prices(own))?;
            let premium = own.offering.price.amount() / floor.pool(id).worth(Size::of_offering(own));
            premium.is_finite().then_some((id, premium.max(1.0)))
        };
        let lowest_first = state.offering_ids().filter_map(premium).sorted_by(|a, b| a.1.total_cmp(&b.1));
        let (mut left, mut premiums) = (floor.classes.clone(), FxHashMap::default());
        for (offering, premium) in lowest_first {
            if left.is_empty() {
                break;
            }
            let mut verdicts = admitted(state, offering, left.iter().copied()).unwrap_or_default().into_iter();
            premiums.extend(left.extract_if(.., |_| verdicts.next() == Some(true)).map(|class| (class, premium)));
        }
        Self(premiums)
    }

    /// Returns the mean premium of the node's pods, weighted by their worth.
    pub fn on_node(&self, state: &PlanState, node: NodeId, pool: &Pool) -> f64 {
        let (mut plain, mut raised) = (0.0, 0.0);
        for (pod, size) in workloads_on(state, node).filter(|(pod, _)| state.pod(*pod).deleting.is_none()) {
            plain += pool.worth(size);
            raised += pool.worth(size) * self.0.get(&state.snapshot.class_of(pod)).unwrap_or(&1.0);
        }
        if plain > 0.0 { raised / plain } else { 1.0 }
    }
}
