//! A request as a bin-packing problem: sizes, counts and prices.

use indexmap::IndexMap;
use plimsoll_simulator::{ClassId, FilterFailure, NodeId, PodId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Layout, PackRequest, affinity, devices, spot, spread};
use crate::cost::markup_for_pod_limit;
use crate::ids::{BinId, ItemId, OfferingId};
use crate::state::{PlanState, RemainingLimits};

pub struct Problem {
    pub items: Vec<Item>,
    pub bins: Vec<Bin>,
    pub remaining: RemainingLimits,
    /// The assignments to existing nodes, for pods that spread will admit once the new nodes have theirs.
    pub existing: Vec<(PodId, NodeId)>,
    /// The pods that affinity ties to the node of an item's pod.
    pub followers: FxHashMap<PodId, Vec<PodId>>,
}

/// Pods of one class that may use the same bins.
#[derive(Clone)]
pub struct Item {
    pub class: ClassId,
    pub pods: Vec<PodId>,
    /// How many followers of each class every one of the pods has.
    pub followers: Vec<(ClassId, u32)>,
    /// What a pod and its followers take of each dimension.
    pub demand: Vec<i64>,
    /// Whether each bin may take the pods.
    pub allowed: Vec<bool>,
    /// How much the pods prefer each bin. It is empty if they like all bins the same.
    pub preference: Vec<f32>,
    /// Items with the same number may have this many pods on one node between them.
    pub caps: Vec<(usize, u32)>,
}

/// A new node of one offering.
#[derive(Clone)]
pub struct Bin {
    pub offering: OfferingId,
    pub rank: u32,
    /// The price is above zero, so that a free offering is not bought without end.
    pub price: f64,
    /// What the node has of each dimension.
    pub room: Vec<i64>,
}

/// One node to buy, with how many pods of each item.
#[derive(Clone)]
pub struct PackedNode {
    pub bin: BinId,
    pub items: Vec<(ItemId, u32)>,
}

/// How pods that spread over nodes are counted on new ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostSpread {
    /// Each node gets no more than `maxSkew`, which holds whatever the other nodes have.
    Strict,
    /// Each node gets as many as the existing nodes allow, in the hope that the new ones come out even.
    Optimistic,
}

impl Problem {
    pub fn new(state: &mut PlanState, request: &PackRequest, pods: &[PodId], host_spread: HostSpread) -> Self {
        let remaining = state.remaining();
        let bin = |(at, rank): (OfferingId, &Option<u32>)| {
            let (offering, rank) = (&state.offerings[at], rank.filter(|_| remaining.room(at) > 0)?);
            let mut room = offering.room.clone();
            room[..2].iter_mut().for_each(|amount| *amount -= (*amount as f64 * request.slack) as i64);
            // The choice of a type's size is left to Plimsoll only in an open group, and only by more pods than one holds.
            let is_sized = offering.group.is_open() && pods.len() as i64 > room[2];
            let markup = if is_sized { markup_for_pod_limit(&room, state.mean_pod()) } else { 0.0 };
            Some(Bin { offering: at, rank, price: state.cost.in_search(at) * (1.0 + markup), room })
        };
        let mut bins: Vec<_> = state.offering_ids().zip(request.ranks).filter_map(bin).collect();
        let mut items = items_by_class(state, pods);
        for (at, bin) in BinId::enumerate(bins.iter()) {
            state.probe(bin.offering, |snapshot, node| {
                for item in &mut items {
                    // Spread is the last rule to be checked, and is planned for separately.
                    let passes = matches!(snapshot.check(item.class, node), Ok(()) | Err(FilterFailure::Spread(_)));
                    item.allowed.push(passes && fits(&item.demand, &bin.room));
                    let preference = if passes { snapshot.preference(item.class, node) } else { 0.0 };
                    if preference != 0.0 {
                        item.preference.resize(bins.len(), 0.0);
                        item.preference[at] = preference;
                    }
                }
            });
        }
        devices::add_dimensions(state, &mut bins, &mut items);
        let (items, followers) = affinity::attach_followers(state, &bins, items);
        let (mut items, existing) = spread::share_out(state, request, &bins, items, host_spread);
        for item in &mut items {
            let best = bins.iter().zip(&item.allowed).filter(|(_, allowed)| **allowed).map(|(bin, _)| bin.rank).min();
            item.allowed.iter_mut().zip(&bins).for_each(|(allowed, bin)| *allowed &= Some(bin.rank) == best);
        }
        items.retain(|item| !item.pods.is_empty() && item.allowed.contains(&true));
        Self { items: spot::share_out(state, &bins, items), bins, remaining, existing, followers }
    }

    pub fn counts(&self) -> Vec<u32> {
        self.items.iter().map(|item| item.pods.len() as u32).collect()
    }

    pub fn pod_count(&self) -> usize {
        self.items.iter().map(|item| item.pods.len()).sum()
    }

    pub fn cost(&self, packed: &[PackedNode]) -> f64 {
        packed.iter().map(|packed_node| self.bins[packed_node.bin].price).sum()
    }

    /// Returns what the pods take together of each dimension, or `None` if they may not share a node.
    pub fn load(&self, items: &[(ItemId, u32)]) -> Option<Vec<i64>> {
        let (mut load, mut cap_usage) = (vec![0i64; self.bins.first()?.room.len()], CapUsage::default());
        for &(item, count) in items {
            let item = &self.items[item];
            for (sum, amount) in load.iter_mut().zip(&item.demand) {
                *sum = sum.saturating_add(amount.saturating_mul(count.into()));
            }
            (cap_usage.room_for(item) >= count).then(|| cap_usage.add(item, count))?;
        }
        Some(load)
    }

    pub fn holds(&self, bin: BinId, items: &[(ItemId, u32)], load: &[i64]) -> bool {
        fits(load, &self.bins[bin].room) && items.iter().all(|(item, _)| self.items[*item].allowed[bin])
    }

    pub fn layout(&self, packed: Vec<PackedNode>) -> Layout {
        let mut queues: Vec<_> = self.items.iter().map(|item| item.pods.iter().copied()).collect();
        let mut node = |packed_node: PackedNode| {
            let mut pods = Vec::new();
            packed_node
                .items
                .iter()
                .for_each(|(item, count)| pods.extend(queues[*item].by_ref().take(*count as usize)));
            let followers: Vec<_> = pods.iter().filter_map(|pod| self.followers.get(pod)).flatten().collect();
            pods.extend(followers);
            (self.bins[packed_node.bin].offering, pods)
        };
        Layout { existing: self.existing.clone(), nodes: packed.into_iter().map(&mut node).collect() }
    }
}

fn items_by_class(state: &PlanState, pods: &[PodId]) -> Vec<Item> {
    let mut classes: IndexMap<_, Vec<_>, FxBuildHasher> = IndexMap::default();
    pods.iter().for_each(|pod| classes.entry(state.snapshot.class_of(*pod)).or_default().push(*pod));
    let item = |(class, pods)| {
        let mut demand = vec![0; state.snapshot.dimensions()];
        state.snapshot.demand(class).iter().for_each(|(dimension, amount)| demand[*dimension] += amount);
        let (followers, allowed, preference, caps) = Default::default();
        Item { class, pods, followers, demand, allowed, preference, caps }
    };
    classes.into_iter().map(item).collect()
}

#[inline]
pub fn fits(demand: &[i64], room: &[i64]) -> bool {
    demand.iter().zip(room).all(|(amount, room)| amount <= room)
}

pub fn placed(packed: &[PackedNode]) -> usize {
    packed.iter().flat_map(|packed_node| &packed_node.items).map(|(_, count)| *count as usize).sum()
}

/// The pods on one node that count against [`Item::caps`].
#[derive(Default)]
pub struct CapUsage(Vec<(usize, u32)>);

impl CapUsage {
    #[inline]
    pub fn room_for(&self, item: &Item) -> u32 {
        let present = |number: usize| self.0.iter().filter(|(own, _)| *own == number).map(|(_, count)| count).sum();
        item.caps.iter().map(|(number, cap)| cap.saturating_sub(present(*number))).min().unwrap_or(u32::MAX)
    }

    pub fn add(&mut self, item: &Item, count: u32) {
        self.0.extend(item.caps.iter().map(|(number, _)| (*number, count)));
    }
}
