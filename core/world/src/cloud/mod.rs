//! A cloud of groups that each chase a target size or launch what they are told to, with the write semantics of the provider trait.

mod bill;
mod boot;
mod machines;
mod open;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use machines::{Machines, Supply};
use plimsoll_model::{
    CloudError, CloudErrorKind, CloudGroup, CloudWrite, Instance, InstanceId, InstanceState, InstanceType, Listing,
    Name, NodeTemplate, OfferingKey, OpenListing, Order, Price,
};

use crate::{Fact, World};

#[derive(Default)]
pub(crate) struct Cloud {
    pub pools: BTreeMap<Name, Pool>,
    /// Nodes whose kubelet does not run.
    pub silent: BTreeSet<Name>,
    /// Every name that a machine has had, so that none is given twice.
    names: BTreeSet<Name>,
    /// The orders that it has taken. A repeat of one makes nothing.
    orders: Vec<Order>,
    pub down_until: Duration,
    /// The InstanceType objects, as open groups list them.
    pub types: Arc<Vec<InstanceType>>,
}

pub(crate) struct Pool {
    pub machines: Machines,
    pub target: u32,
    /// The oldest member comes first.
    pub members: Vec<Member>,
    pub launched: u32,
    /// What a machine is billed at: the NodeGroup's annotation, else the cloud's price, else an estimate.
    pub price: Price,
    /// It is set for an open group, and holds only its shortfalls.
    pub open: Option<OpenListing>,
}

pub(crate) struct Member {
    pub instance: Instance,
    /// The name of its Node, once it registers.
    pub node: Name,
    /// It is set in an open group.
    pub launched_as: Option<LaunchedAs>,
}

#[derive(Clone)]
pub(crate) struct LaunchedAs {
    pub offering: OfferingKey,
    pub node: NodeTemplate,
    pub price: Price,
}

impl Pool {
    /// Returns the members that count towards the target.
    pub fn alive(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.instance.state.is_counted())
    }

    pub fn billed(&self) -> impl Iterator<Item = &Member> {
        self.alive().filter(|member| !matches!(member.instance.state, InstanceState::Failed(_)))
    }

    fn left_in_stock(&self) -> u32 {
        self.machines.stock.map_or(u32::MAX, |stock| stock.saturating_sub(self.alive().count() as u32))
    }

    fn describe(&self, name: &Name, types: &Arc<Vec<InstanceType>>) -> Result<CloudGroup, CloudError> {
        let machines = &self.machines;
        if let Some(error) = &machines.broken {
            return Err(error.clone());
        }
        let is_short = (self.alive().count() as u32) < self.target;
        let supply = if self.left_in_stock() == 0 { &Supply::stock_out() } else { &machines.supply };
        Ok(CloudGroup {
            id: name.clone(),
            target: self.target,
            instances: self.members.iter().map(|member| member.instance.clone()).collect(),
            launch_failure: supply.launch_failure().filter(|_| is_short && self.open.is_none()),
            open: self.describe_open(types),
            labels_nodes: true,
            ..machines.listed.clone()
        })
    }
}

impl Cloud {
    pub fn list(&self) -> Listing {
        self.pools
            .iter()
            .filter(|(_, pool)| pool.machines.discovered)
            .map(|(name, pool)| (name.clone(), pool.describe(name, &self.types)))
            .collect()
    }

    /// The group and the machine behind a node.
    fn find(&self, node: &Name) -> Option<(&Name, &Member)> {
        self.pools.iter().find_map(|(group, pool)| Some((group, pool.members.iter().find(|m| m.node == *node)?)))
    }

    pub fn instance_of(&self, node: &Name) -> Option<(Name, InstanceId)> {
        self.find(node).map(|(group, member)| (group.clone(), member.instance.id.clone()))
    }

    pub fn is_terminated(&self, node: &Name) -> bool {
        self.find(node).is_some_and(|(_, member)| !member.instance.state.is_counted())
    }

    pub fn set_state(&mut self, group: &Name, id: &InstanceId, state: InstanceState) -> Option<Name> {
        let member = self.pools.get_mut(group)?.members.iter_mut().find(|member| member.instance.id == *id)?;
        (member.instance.state != InstanceState::Deleting).then(|| {
            member.instance.state = state;
            member.node.clone()
        })
    }
}

impl World {
    pub(crate) fn write_cloud(
        &mut self,
        group: &Name,
        write: &CloudWrite,
        informed_until: Duration,
    ) -> Result<(), CloudError> {
        let rejected = |message| CloudError::new(CloudErrorKind::Rejected, message);
        let mut write = write.clone();
        if let CloudWrite::Launch { orders, .. } = &mut write {
            orders.retain(|order| !self.cloud.orders.contains(order));
        }
        let pool = self.cloud.pools.get_mut(group).ok_or_else(|| rejected("there is no such group"))?;
        if let Some(error) = &pool.machines.broken {
            return Err(error.clone());
        }
        let is_for_open_groups = matches!(write, CloudWrite::Launch { .. } | CloudWrite::Cancel(_));
        if is_for_open_groups != pool.open.is_some() && !matches!(write, CloudWrite::Delete(_)) {
            return Err(rejected("it is not that kind of group"));
        }
        let (before, listed) = (pool.target, &pool.machines.listed);
        let mut to_delete = Vec::new();
        let after = match &write {
            CloudWrite::Grow { from, .. } | CloudWrite::Withdraw { from, .. } if *from != before => {
                return Err(CloudError::new(CloudErrorKind::Conflict, format!("the target is {before}, not {from}")));
            }
            CloudWrite::Grow { to, .. } => match &pool.machines.supply {
                _ if listed.max_size.is_some_and(|max| *to > max) => return Err(rejected("above the group's maximum")),
                Supply::Refused(error) => return Err(error.clone()),
                _ => before.max(*to),
            },
            CloudWrite::Withdraw { to, .. } => before.min((*to).max(pool.alive().count() as u32)),
            CloudWrite::Launch { orders, .. } => match &pool.machines.supply {
                Supply::Refused(error) => return Err(error.clone()),
                _ => before + orders.iter().map(|order| order.count).sum::<u32>(),
            },
            CloudWrite::Cancel(orders) => before - pool.open.as_mut().map_or(0, |open| open.cancel(orders)),
            CloudWrite::Delete(ids) => {
                to_delete.extend(pool.alive().map(|member| member.instance.id.clone()).filter(|id| ids.contains(id)));
                before.saturating_sub(to_delete.len() as u32)
            }
        };
        if after < before && listed.min_size.is_some_and(|min| after < min) {
            return Err(rejected("below the group's minimum"));
        }
        pool.target = after;
        self.record(Fact::CloudWritten { group: group.clone(), write: write.clone(), before, after, informed_until });
        to_delete.iter().for_each(|id| self.terminate(group, id, true));
        if let CloudWrite::Launch { spec, orders } = write {
            orders.iter().for_each(|order| self.fill_order(group, &spec, order));
            self.cloud.orders.extend(orders);
        }
        self.reconcile_target(group);
        Ok(())
    }

    /// Launches the machines that the target lacks, or terminates the oldest ones if there are too many.
    pub(crate) fn reconcile_target(&mut self, group: &Name) {
        let Some(pool) = self.cloud.pools.get(group) else { return };
        if pool.open.is_some() {
            return self.recount_open(group);
        }
        let (alive, target) = (pool.alive().count(), pool.target as usize);
        let surplus: Vec<_> = pool.alive().take(alive.saturating_sub(target)).map(|m| m.instance.id.clone()).collect();
        let in_stock = pool.left_in_stock() as usize;
        if alive < target && (pool.machines.supply != Supply::Plenty || in_stock < target - alive) {
            self.record(Fact::LaunchFailed(group.clone()));
        }
        surplus.iter().for_each(|id| self.terminate(group, id, false));
        (alive..target).take(in_stock).for_each(|_| self.launch(group, None));
    }

    /// Switches a machine off, and leaves the target as it is.
    pub(crate) fn terminate(&mut self, group: &Name, id: &InstanceId, by_engine: bool) {
        let Some(node) = self.cloud.set_state(group, id, InstanceState::Deleting) else { return };
        self.record(Fact::Terminated { group: group.clone(), instance: id.clone(), by_engine });
        self.totals.removed += u64::from(by_engine);
        self.silence_node(&node);
        self.make_pods_unready(&node);
        let shutdown = self.cloud.pools.get(group).map(|pool| pool.machines.shutdown).unwrap_or_default();
        let group = group.clone();
        self.after(shutdown, move |world| {
            if let Some(pool) = world.cloud.pools.get_mut(&group) {
                pool.members.retain(|member| member.node != node);
            }
            world.delete_node(&node);
        });
    }
}
