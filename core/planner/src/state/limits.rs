//! The groups' and the cluster's bounds, and how much of them is left.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_model::{Bounds, ClusterLimits, Labels, Name, NodeState, Refusal, Resources, Setting, keys};

use super::{MOST_NODES, Origin, PlannedNode, PlannedOffering};
use crate::ids::{GroupId, OfferingId};

/// One of the cluster's limits.
struct Limit {
    flag: Setting,
    measure: Measure,
    bounds: Bounds,
    total: i64,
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
            Self::Cores => (machine.cpu + 999) / 1000,
            Self::Memory => machine.memory,
            Self::Gpus(kind) if keys::GPU_LABELS.iter().any(|key| labels.get(key) == Some(kind)) => machine.gpus(),
            Self::Gpus(resource) => machine.get(resource),
        }
    }

    fn of_node(&self, planned: &PlannedNode) -> i64 {
        let (Origin::Existing(node, _), false) = (planned.origin, planned.is_virtual) else { return 0 };
        self.of(&node.labels, if node.capacity.is_empty() { &node.allocatable } else { &node.capacity })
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
    unspent: RemainingLimits,
}

/// What may still be bought.
#[derive(Clone)]
pub struct RemainingLimits {
    by_group: Vec<u32>,
    by_offering: Vec<u32>,
    by_limit: Vec<i64>,
    /// For each offering, its group and what one node takes of each of the cluster's limits.
    takes: Arc<[(GroupId, Vec<i64>)]>,
}

impl Limits {
    pub fn new(settings: &ClusterLimits, offerings: &[PlannedOffering], planned_nodes: &[PlannedNode]) -> Self {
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
            let existing = planned_nodes.iter().map(|planned| match (planned.origin, planned.offering) {
                (Origin::Existing(_, NodeState::Booting), Some(offering)) => {
                    measure.of_node(planned).max(measure.of_new_node(&offerings[offering]))
                }
                (Origin::Existing(_, state), _) if state != NodeState::Gone => measure.of_node(planned),
                _ => 0,
            });
            let upcoming =
                groups().map(|own| measure.of_new_node(own).saturating_mul(own.group.upcoming().count() as i64));

            Limit { flag, bounds, total: existing.chain(upcoming).fold(0, i64::saturating_add), measure }
        };
        let cluster: Vec<_> = fixed.into_iter().chain(gpus).map(limit).collect();
        let left = |own: &PlannedOffering| own.group.max.saturating_sub(own.group.size).min(MOST_NODES);
        let takes = |own: &PlannedOffering| {
            (own.group_id, cluster.iter().map(|limit| limit.measure.of_new_node(own)).collect())
        };
        let unspent = RemainingLimits {
            by_group: groups().map(left).collect(),
            by_offering: offerings.iter().map(|own| if own.can_be_bought() { u32::MAX } else { 0 }).collect(),

            by_limit: cluster.iter().map(|limit| limit.bounds.max.saturating_sub(limit.total)).collect(),
            takes: offerings.iter().map(takes).collect(),
        };
        Self { cluster, unspent }
    }

    pub(super) fn remaining(&self) -> RemainingLimits {
        self.unspent.clone()
    }

    /// Returns why the group may not have one more node, if so.
    pub fn refusal(&self, remaining: &RemainingLimits, at: OfferingId, offering: &PlannedOffering) -> Option<Refusal> {
        let at_maximum = || {
            (remaining.by_group[offering.group_id].min(remaining.by_offering[at]) == 0)
                .then_some(Refusal::MaxSize(offering.group.max))
        };
        let at_limit = || {
            let spent = remaining.fits(at).position(|count| count == 0)?;
            Some(Refusal::ClusterLimit(self.cluster[spent].flag))
        };
        offering
            .group
            .refusal
            .as_ref()
            .or(offering.offering.refusal.as_ref())
            .cloned()
            .or_else(at_maximum)
            .or_else(at_limit)
    }

    /// Returns how far the cluster is above each of its minimums.
    pub fn surplus(&self) -> Vec<i64> {
        self.cluster.iter().map(|limit| limit.total.saturating_sub(limit.bounds.min)).collect()
    }

    pub fn credit(&self, surplus: &mut [i64], offering: OfferingId) {
        for (surplus, amount) in surplus.iter_mut().zip(&self.unspent.takes[offering].1) {
            *surplus = surplus.saturating_add(*amount);
        }
    }

    /// Takes the node out of the surplus. Fails with the flag whose minimum that would pass.
    pub fn debit(&self, surplus: &mut [i64], planned: &PlannedNode) -> Result<(), Setting> {
        for (surplus, limit) in surplus.iter_mut().zip(&self.cluster) {
            let amount = limit.measure.of_node(planned);
            *surplus = surplus.saturating_sub(amount);
            if amount > 0 && *surplus < 0 {
                return Err(limit.flag);
            }
        }
        Ok(())
    }
}

impl RemainingLimits {
    fn fits(&self, offering: OfferingId) -> impl Iterator<Item = u32> {
        let fits = |(left, takes): (&i64, &i64)| left.checked_div(*takes).unwrap_or(i64::MAX);
        self.by_limit.iter().zip(&self.takes[offering].1).map(fits).map(|count| count.clamp(0, u32::MAX.into()) as u32)
    }

    /// Returns how many more nodes the group may have, if no other grows.
    pub fn room(&self, offering: OfferingId) -> u32 {
        self.fits(offering).fold(self.by_group[self.takes[offering].0].min(self.by_offering[offering]), u32::min)
    }

    pub fn take(&mut self, offering: OfferingId) {
        for left in [&mut self.by_group[self.takes[offering].0], &mut self.by_offering[offering]] {
            *left = left.saturating_sub(1);
        }
        for (left, takes) in self.by_limit.iter_mut().zip(&self.takes[offering].1) {
            *left = left.saturating_sub(*takes);
        }
    }
}
