//! Who takes a group's writes: AKS for a node pool, and Compute for any other scale set.

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use plimsoll_model::{CloudError, CloudErrorKind, CloudGroup};
use plimsoll_provider::{conflict, rejected, staying};

use super::count::Deallocated;
use crate::api::scale_set::name;
use crate::api::{AKS_IS_BUSY_FOR, AgentPool, Arm, Operation, Pool, Vm};
use crate::describe::parked;

/// A group, read afresh for a write.
pub struct Fresh {
    pub set: VirtualMachineScaleSet,
    pub pool: Option<AgentPool>,
    pub machines: Vec<Vm>,
    pub deallocated: Deallocated,
    pub group: CloudGroup,
}

impl Fresh {
    pub async fn resize(&self, api: &Arm, target: u32) -> Result<Option<Operation>, CloudError> {
        match &self.pool {
            Some(pool) => api.scale_pool(idle(pool)?, self.count_for(&pool.pool, target)?).await,
            None => api.resize(&self.set, target.saturating_add(parked(&self.group))).await,
        }
    }

    pub async fn delete(&self, api: &Arm, machines: &[&Vm]) -> Result<Option<Operation>, CloudError> {
        let Some(pool) = &self.pool else {
            let handles = machines.iter().filter_map(|machine| machine.id.rsplit('/').next()).map(String::from);
            return api.delete(name(&self.set), handles.collect()).await;
        };
        let pool = idle(pool)?;
        if let Some(undercount) = self.raise_count(api).await? {
            return Err(busy(format!("{undercount}, and is told of the rest first")));
        }
        let names = machines.iter().map(|machine| machine.host_name.clone()).collect::<Option<_>>();
        let names =
            names.ok_or_else(|| rejected("Azure gives no host name for a machine, and AKS deletes by that name"))?;
        api.delete_machines(&pool.pool, names).await
    }

    /// Tells AKS of the machines that its count lacks, and returns what was wrong. It adds and removes none.
    pub async fn raise_count(&self, api: &Arm) -> Result<Option<String>, CloudError> {
        let Some(read) = &self.pool else { return Ok(None) };
        let undercount = self.deallocated.undercount(&read.pool, &self.group);
        if undercount.is_some() {
            let size = staying(&self.group).max(self.group.target);
            api.scale_pool(read, size.saturating_sub(self.deallocated.in_target(&self.group))).await?;
        }
        Ok(undercount)
    }

    /// The count that gives the group this target. The scale set may be misread, and AKS picks the machines to remove
    /// when a count falls, so it falls only by the capacity that is withdrawn.
    fn count_for(&self, pool: &Pool, target: u32) -> Result<u32, CloudError> {
        let from = self.group.target;
        let count = pool.count.unwrap_or(from);
        let uncounted = self.deallocated.in_target(&self.group).min(from.saturating_sub(count));
        let (wanted, least) = (target.saturating_sub(uncounted), count.saturating_sub(from.saturating_sub(target)));
        if least > wanted && self.group.max_size.is_some_and(|max| least > max) {
            let message = format!(
                "AKS counts {count} machines in the node pool {} and its scale set has {from}; if the scale set is \
                 right, run `az aks nodepool scale --node-count {from}`",
                pool.name
            );
            return Err(conflict(message));
        }
        Ok(wanted.max(least))
    }
}

fn idle(read: &AgentPool) -> Result<&AgentPool, CloudError> {
    let Pool { name, provisioning_state, .. } = &read.pool;
    match provisioning_state.as_ref().filter(|_| !read.pool.is_idle()) {
        None => Ok(read),
        Some(state) => Err(busy(format!("the node pool {name} is {state}, and AKS takes one change at a time"))),
    }
}

fn busy(message: String) -> CloudError {
    CloudError::new(CloudErrorKind::Throttled(Some(AKS_IS_BUSY_FOR)), message)
}
