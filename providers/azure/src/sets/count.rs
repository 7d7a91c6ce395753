//! An AKS pool's count beside its machines. In any operation on the cluster, AKS sets the scale set back to the count.

use std::collections::BTreeSet;

use plimsoll_model::{CloudGroup, Instance, InstanceId, InstanceState};
use plimsoll_provider::staying;

use crate::api::Pool;

/// The machines that a pool's count leaves out. An evicted spot machine is in the group's target all the same.
pub struct Deallocated(BTreeSet<InstanceId>);

impl Deallocated {
    /// The instances are as they were read, before `add_instances` has judged them.
    pub fn among(instances: &[Instance]) -> Self {
        let parked = instances.iter().filter(|instance| instance.state == InstanceState::Parked);
        Self(parked.map(|instance| instance.id.clone()).collect())
    }

    /// How many of them count towards the group's target.
    pub fn in_target(&self, group: &CloudGroup) -> u32 {
        group.instances.iter().map(|it| u32::from(it.state.is_counted() && self.0.contains(&it.id))).sum()
    }

    /// Says so if the scale set was grown without AKS knowing, so that AKS would remove machines.
    pub fn undercount(&self, pool: &Pool, group: &CloudGroup) -> Option<String> {
        let running = staying(group).saturating_sub(self.in_target(group));
        let count = pool.count.filter(|count| *count < running && pool.is_idle())?;
        Some(format!("AKS counted {count} of the pool's {running} machines"))
    }
}
