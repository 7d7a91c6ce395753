//! The groups' and the cluster's bounds, and how much of them is left.

use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;
use plimsoll_model::{Bounds, Cluster, Labels, Name, NodeState, Refusal, Resources, Setting, keys};
use rustc_hash::FxHashMap;

use super::shared_limits::shared_limits;
use super::{MOST_NODES, Origin, PlannedNode, PlannedOffering};
use crate::PlanInput;
use crate::ids::{GroupId, OfferingId};

/// One of the cluster's limits.
struct Limit {
    flag: Setting,
    measure: Measure,
    bounds: Bounds,
    total: i64,
    /// The GPUs of the nodes whose capacity does not show them all.
    unlisted_gpus: FxHashMap<Name, i64>,
}

enum Measure {
    Nodes,
    Cores,
    Memory,
    /// GPUs are counted by their accelerator label, or by the resource's name.
    Gpus(Name),
}

impl Measure {
    fn of(&self, labels: &Labels, machine: &Resources) -> i64 {
        match self {
            Self::Nodes => 1,
            Self::Cores => machine.cores(),
            Self::Memory => machine.memory,
            Self::Gpus(kind) if keys::GPU_LABELS.iter().any(|key| labels.get(key) == Some(kind)) => machine.gpus(),
            Self::Gpus(resource) => machine.get(resource),
        }
    }

    fn of_node(&self, planned: &PlannedNode) -> i64 {
        let (Origin::Existing(node, _), false) = (planned.origin, planned.is_virtual) else { return 0 };
        self.of(&node.labels, if node.capacity.is_empty() { &node.allocatable } else { &node.capacity })
    }

    /// A node's capacity never shows the GPUs that a DRA driver serves.
    fn of_devices(&self, planned: &PlannedNode, cluster: &Cluster) -> i64 {
        let (Self::Gpus(_), Origin::Existing(node, _), false) = (self, planned.origin, planned.is_virtual) else {
            return 0;
        };
        self.of(&node.labels, &Resources::default().with(keys::NVIDIA_GPU, cluster.devices.nvidia_gpus_on(&node.name)))
    }

    fn of_new_node(&self, offering: &PlannedOffering) -> i64 {
        let of_template = |template: &plimsoll_model::NodeTemplate| {
            let whole = template.capacity.as_ref().map_or(0, |capacity| self.of(&template.labels, capacity));
            whole.max(self.of(&template.labels, &template.allocatable))
        };
        offering.offering.template.as_ref().map_or(i64::from(matches!(self, Self::Nodes)), of_template)
    }
}

pub struct Limits {
    cluster: Vec<Limit>,
    /// Why nothing is bought once each of [`RemainingLimits::by_limit`] is used up.
    refusals: Vec<Refusal>,
    unspent: RemainingLimits,
}

/// What may still be bought.
#[derive(Clone)]
pub struct RemainingLimits {
    by_group: Vec<u32>,
    /// The first has no end, and the second is empty. Each of the others is an offering's that has only so many machines.
    by_stock: Vec<u32>,
    /// The cluster's limits come first, and then those that some offerings share.
    by_limit: Vec<i64>,
    takes: Arc<[Takes]>,
}

/// What one node of an offering takes from.
struct Takes {
    group: GroupId,
    stock: usize,
    amounts: Vec<i64>,
}

const ENDLESS_STOCK: usize = 0;
const EMPTY_STOCK: usize = 1;

impl Limits {
    pub fn new(input: &PlanInput, offerings: &[PlannedOffering], planned_nodes: &[PlannedNode]) -> Self {
        let settings = &input.settings.limits;
        let groups = || offerings.iter().dedup_by(|a, b| a.group_id == b.group_id);
        let bytes = |gibibytes: i64| gibibytes.saturating_mul(1 << 30);
        let nodes = Bounds { min: 0, max: settings.max_nodes.map_or(i64::MAX, i64::from) };
        let memory = Bounds { min: bytes(settings.memory.min), max: bytes(settings.memory.max) };
        let fixed = [
            (Setting::MaxNodesTotal, Measure::Nodes, nodes),
            (Setting::CoresTotal, Measure::Cores, settings.cores),
            (Setting::MemoryTotal, Measure::Memory, memory),
        ];
        let gpus = settings.gpus.iter().map(|(kind, bounds)| (Setting::GpuTotal, Measure::Gpus(kind.clone()), *bounds));
        let limit = |(flag, measure, bounds): (_, Measure, _)| {
            let (mut existing, mut unlisted_gpus) = (0, FxHashMap::default());
            for planned in planned_nodes {
                let Origin::Existing(node, state) = planned.origin else { continue };
                if state == NodeState::Gone {
                    continue;
                }
                // A driver may have yet to publish, or be restarting.
                let offering = planned.offering.map(|own| &offerings[own]);
                let expected = offering.filter(|own| state == NodeState::Booting || own.has_devices());
                let expected = expected.map_or(0, |own| measure.of_new_node(own));
                let listed = measure.of_node(planned);
                let amount = listed.max(expected).max(measure.of_devices(planned, input.cluster));
                if amount > listed && matches!(measure, Measure::Gpus(_)) {
                    unlisted_gpus.insert(node.name.clone(), amount);
                }
                existing = amount.saturating_add(existing);
            }
            let upcoming = offerings
                .iter()
                .filter(|own| own.upcoming > 0)
                .map(|own| measure.of_new_node(own).saturating_mul(own.upcoming.into()));
            Limit { flag, bounds, total: upcoming.fold(existing, i64::saturating_add), measure, unlisted_gpus }
        };
        let cluster: Vec<_> = fixed.into_iter().chain(gpus).map(limit).collect();
        let left = |own: &PlannedOffering| own.group.max.saturating_sub(own.group.size).min(MOST_NODES);
        let (shared, (by_stock, stocks)) = (shared_limits(input, offerings, planned_nodes), stocks(input, offerings));
        let takes = |((at, own), stock): ((usize, &PlannedOffering), usize)| {
            let of_cluster = cluster.iter().map(|limit| limit.measure.of_new_node(own));
            Takes {
                group: own.group_id,
                stock,
                amounts: of_cluster.chain(shared.iter().map(|it| it.takes[at])).collect(),
            }
        };
        let of_cluster = cluster.iter().map(|limit| limit.bounds.max.saturating_sub(limit.total));
        let unspent = RemainingLimits {
            by_group: groups().map(left).collect(),
            by_stock,
            by_limit: of_cluster.chain(shared.iter().map(|limit| limit.left)).collect(),
            takes: offerings.iter().enumerate().zip(stocks).map(takes).collect(),
        };
        let refusals = cluster.iter().map(|limit| Refusal::ClusterLimit(limit.flag));
        Self { refusals: refusals.chain(shared.into_iter().map(|limit| limit.refusal)).collect(), cluster, unspent }
    }

    pub(super) fn remaining(&self) -> RemainingLimits {
        self.unspent.clone()
    }

    pub(super) fn was_spent_at_start(&self, offering: OfferingId) -> bool {
        self.unspent.room(offering) == 0
    }

    /// Returns why the group may not have one more node of the offering, if so.
    pub fn refusal(&self, remaining: &RemainingLimits, at: OfferingId, offering: &PlannedOffering) -> Option<Refusal> {
        let PlannedOffering { group, offering, group_id, .. } = offering;
        let at_maximum = || (remaining.by_group[*group_id] == 0).then_some(Refusal::MaxSize(group.max));
        let used_up = || offering.available.filter(|_| remaining.by_stock[remaining.takes[at].stock] == 0);
        let at_limit = || Some(self.refusals[remaining.fits(at).position(|count| count == 0)?].clone());
        let stated = group.refusal.as_ref().or(offering.refusal.as_ref()).cloned();
        stated.or_else(at_maximum).or_else(|| used_up().map(Refusal::UsedUp)).or_else(at_limit)
    }

    /// Returns how far the cluster is above each of its minimums.
    pub fn surplus(&self) -> Vec<i64> {
        self.cluster.iter().map(|limit| limit.total.saturating_sub(limit.bounds.min)).collect()
    }

    pub fn credit(&self, surplus: &mut [i64], offering: OfferingId) {
        for (surplus, amount) in surplus.iter_mut().zip(&self.unspent.takes[offering].amounts) {
            *surplus = surplus.saturating_add(*amount);
        }
    }

    /// Takes the node out of the surplus. Fails with the flag whose minimum that would pass.
    pub fn debit(&self, surplus: &mut [i64], planned: &PlannedNode) -> Result<(), Setting> {
        for (surplus, limit) in surplus.iter_mut().zip(&self.cluster) {
            let unlisted = match planned.origin {
                Origin::Existing(node, _) => limit.unlisted_gpus.get(&node.name).copied(),
                _ => None,
            };
            let amount = unlisted.unwrap_or_else(|| limit.measure.of_node(planned));
            *surplus = surplus.saturating_sub(amount);
            if amount > 0 && *surplus < 0 {
                return Err(limit.flag);
            }
        }
        Ok(())
    }
}

/// Returns how many machines each stock has left, and each offering's stock. Groups share the stock of one type, zone and
/// capacity type.
fn stocks(input: &PlanInput, offerings: &[PlannedOffering]) -> (Vec<u32>, Vec<usize>) {
    let (mut left, mut keys) = (vec![u32::MAX, 0], IndexSet::new());
    let mut stock_of = |own: &PlannedOffering| match own.offering.available {
        _ if !own.can_be_bought() => EMPTY_STOCK,
        None => ENDLESS_STOCK,
        Some(available) => {
            let (at, is_new) = keys.insert_full(own.offering.key().to_string());
            left.extend(is_new.then_some(available));
            EMPTY_STOCK + 1 + at
        }
    };
    let stocks = offerings.iter().map(&mut stock_of).collect();
    for group in input.inventory.groups.values().filter(|group| group.is_open() && !keys.is_empty()) {
        // A claim's offering is named for its group and its key, also once the group has ceased to offer it.
        let live = group.claims.iter().filter(|claim| claim.state != NodeState::Gone);
        for at in live.filter_map(|claim| keys.get_index_of(claim.offering.get(group.name.len() + 1..)?)) {
            left[EMPTY_STOCK + 1 + at] = left[EMPTY_STOCK + 1 + at].saturating_sub(1);
        }
    }
    (left, stocks)
}

impl RemainingLimits {
    /// Returns whether the offering lasts for as long as the group of `other` has room.
    pub fn is_only_limited_by_group_of(&self, offering: OfferingId, other: &PlannedOffering) -> bool {
        self.takes[offering].group == other.group_id && self.room(offering) == self.by_group[other.group_id]
    }

    fn fits(&self, offering: OfferingId) -> impl Iterator<Item = u32> {
        let fits = |(left, takes): (&i64, &i64)| left.checked_div(*takes).unwrap_or(i64::MAX);
        self.by_limit
            .iter()
            .zip(&self.takes[offering].amounts)
            .map(fits)
            .map(|count| count.clamp(0, u32::MAX.into()) as u32)
    }

    /// Returns how many more nodes the group may have, if no other grows.
    pub fn room(&self, offering: OfferingId) -> u32 {
        self.fits(offering)
            .fold(self.by_group[self.takes[offering].group].min(self.by_stock[self.takes[offering].stock]), u32::min)
    }

    pub fn take(&mut self, offering: OfferingId) {
        for left in [&mut self.by_group[self.takes[offering].group], &mut self.by_stock[self.takes[offering].stock]] {
            *left = left.saturating_sub(1);
        }
        for (left, takes) in self.by_limit.iter_mut().zip(&self.takes[offering].amounts) {
            *left = left.saturating_sub(*takes);
        }
    }
}
