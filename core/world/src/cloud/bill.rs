//! What the cloud charges for the machines that run.

use plimsoll_model::{CapacityType, Commitment, Name, NodeTemplate, Price};

use crate::World;

const PRICE_ANNOTATION: &str = "plimsoll.dev/price";

#[derive(Default)]
pub(crate) struct Bill {
    pub machines: u32,
    pub gpus: i64,
    /// What is paid by the hour beyond what commitments have prepaid.
    pub price: Price,
}

struct Charge<'a> {
    node: &'a NodeTemplate,
    capacity_type: CapacityType,
    price: Price,
    /// The user has stated the price, after their discounts.
    is_stated: bool,
}

impl World {
    pub(crate) fn reprice(&mut self, group: &Name) {
        let annotations = self.api.cluster.node_groups.get(group).map(|group| &group.annotations);
        let stated = annotations.and_then(|all| all.get(PRICE_ANNOTATION)?.trim().parse().ok());
        if let Some(pool) = self.cloud.pools.get_mut(group) {
            let estimate = || pool.machines.real.estimated_price();
            pool.price = stated.or(pool.machines.listed.price).unwrap_or_else(estimate);
        }
    }

    pub(crate) fn billed(&self) -> Bill {
        let cluster = &self.api.cluster;
        let charges = self.cloud.pools.iter().flat_map(|(name, pool)| {
            let stated = cluster.node_groups.get(name).map(|group| &group.annotations);
            let is_stated = stated.is_some_and(|all| all.contains_key(PRICE_ANNOTATION));
            pool.billed().map(move |member| match &member.launched_as {
                Some(own) => {
                    let price = if is_stated { pool.price } else { own.price };
                    Charge { node: &own.node, capacity_type: own.offering.capacity_type, price, is_stated }
                }
                None => {
                    let capacity_type =
                        if pool.machines.listed.spot { CapacityType::Spot } else { CapacityType::OnDemand };
                    Charge { node: &pool.machines.real, capacity_type, price: pool.price, is_stated }
                }
            })
        });
        let mut commitments: Vec<_> = cluster.commitments.values().map(|own| (own, own.size() as f64)).collect();
        commitments.sort_by(|a, b| b.0.discount.total_cmp(&a.0.discount));
        charges.fold(Bill::default(), |bill, charge| Bill {
            machines: bill.machines + 1,
            gpus: bill.gpus.saturating_add(charge.node.gpus()),
            price: bill.price + charge.after(&mut commitments),
        })
    }
}

impl Charge<'_> {
    /// Each commitment comes with what is left of it, and the largest discount comes first.
    fn after(&self, commitments: &mut [(&Commitment, f64)]) -> Price {
        let covers = |own: &Commitment| own.covers(&self.node.labels, self.capacity_type);
        let plain = commitments.iter().find(|(own, _)| own.amount.is_none() && !self.is_stated && covers(own));
        let (price, mut unpaid) = (self.price.times(plain.map_or(1.0, |(own, _)| 1.0 - own.discount)), 1.0);
        for (own, left) in commitments.iter_mut().filter(|(own, left)| *left > 0.0 && covers(own)) {
            let whole = own.taken_by(self.node.machine(), price).max(1) as f64;
            let paid = left.min(unpaid * whole);
            (*left, unpaid) = (*left - paid, unpaid - paid / whole);
        }
        price.times(unpaid)
    }
}
