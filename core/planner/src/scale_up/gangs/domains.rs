//! The places in which a gang that must stay together is tried.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_model::{Name, keys};
use plimsoll_simulator::{ClassId, NodeId, PodId, Snapshot};

use super::GangDemand;
use crate::ids::OfferingId;
use crate::scale_up::serve::{Domain, Reserved};
use crate::state::PlanState;

/// Of the domains that can grow and of those that cannot, so many of the roomiest are tried.
const MOST_DOMAINS: usize = 16;

#[derive(Clone)]
pub enum Place {
    Anywhere,
    In(Domain),
    /// A new node has no hostname yet, so a gang that asks for one host is tried on a node of each offering.
    OneNewNode(OfferingId),
}

#[derive(Default)]
struct DomainRoom {
    has_reservation: bool,
    /// How many copies of the gang's smallest pod its nodes have room for.
    room: i64,
    can_grow: bool,
}

/// Returns the places to try, the likeliest first.
pub fn places(state: &mut PlanState, gang: &GangDemand, reserved: &Reserved) -> Vec<Place> {
    let (Some(key), Some(&smallest)) = (&gang.topology_key, gang.pods.last()) else { return vec![Place::Anywhere] };
    if let Some(value) = &gang.topology_value {
        return vec![Place::In(Domain::Label(key.clone(), value.clone()))];
    }
    let (class, is_one_host) = (state.snapshot.class_of(smallest), key == keys::HOSTNAME);
    let classes: Vec<_> = gang.pods.iter().map(|pod| state.snapshot.class_of(*pod)).unique().collect();
    let suits = |snapshot: &Snapshot, node| {
        let mut verdicts = classes.iter().map(|class| snapshot.check_labels(*class, node).is_ok());
        if is_one_host { verdicts.all(|suits| suits) } else { verdicts.any(|suits| suits) }
    };
    let (remaining, offerings) = (state.remaining(), state.offering_ids());
    let buyable: Vec<_> =
        offerings.filter(|it| remaining.room(*it) > 0 && state.probe(*it, suits) == Some(true)).collect();
    let state = &*state;
    let own: Vec<_> = gang.pods.iter().filter_map(|pod| reserved.get(&state.pod(*pod).key)).copied().unique().collect();
    let open = state.nodes().filter(|node| state.is_open(*node));
    if is_one_host {
        let least = gang.needed.max(1);
        let roomy = open.filter(|node| copies(state, class, *node) >= least as i64).take(MOST_DOMAINS);
        let new = buyable.into_iter().filter(|it| holds_all(state, *it, &gang.pods[gang.pods.len() - least..]));
        let new = new.sorted_by_cached_key(|it| (!holds_all(state, *it, &gang.pods), state.cost.of_launch(*it)));
        let existing = own.into_iter().chain(roomy).map(|node| Place::In(Domain::Node(node)));
        return existing.chain(new.take(MOST_DOMAINS).map(Place::OneNewNode)).collect();
    }

    let mut rooms = BTreeMap::<&Name, DomainRoom>::new();
    for (node, value) in open.filter_map(|node| Some((node, state.snapshot.node_spec(node).labels.lookup(key)?))) {
        let domain = rooms.entry(value).or_default();
        domain.room = domain.room.saturating_add(copies(state, class, node));
        domain.has_reservation |= own.contains(&node);
    }
    for offering in state.offering_ids() {
        if let Some(value) =
            state.offerings[offering].offering.template.as_ref().and_then(|node| node.labels.lookup(key))
        {
            rooms.entry(value).or_default().can_grow |= buyable.binary_search(&offering).is_ok();
        }
    }
    let best_first = rooms.into_iter().sorted_by_key(|(_, own)| Reverse((own.has_reservation, own.room)));
    let mut counts = [0, 0];
    let tried = best_first.filter(|(_, own)| {
        counts[usize::from(own.can_grow)] += 1;
        counts[usize::from(own.can_grow)] <= MOST_DOMAINS
    });
    tried.map(|(value, _)| Place::In(Domain::Label(key.clone(), value.clone()))).collect()
}

fn copies(state: &PlanState, class: ClassId, node: NodeId) -> i64 {
    let snapshot = &state.snapshot;
    let fits = snapshot.demand(class).iter().filter_map(|(at, amount)| snapshot.free(node)[*at].checked_div(*amount));
    if snapshot.check_labels(class, node).is_ok() { fits.min().unwrap_or(i64::MAX).max(0) } else { 0 }
}

fn holds_all(state: &PlanState, offering: OfferingId, pods: &[PodId]) -> bool {
    let mut room = state.offerings[offering].room.clone();
    pods.iter().flat_map(|pod| state.snapshot.demand(state.snapshot.class_of(*pod))).all(|(at, amount)| {
        room[*at] = room[*at].saturating_sub(*amount);
        room[*at] >= 0
    })
}
