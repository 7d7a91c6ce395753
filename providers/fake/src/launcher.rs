//! The calls for open groups.

use async_trait::async_trait;
use plimsoll_model::{
    CloudError, CloudErrorKind, FailureScope, InstanceId, InstanceType, Listing, Name, OfferingKey, OpenGroups,
    OpenSpec, Order,
};
use plimsoll_provider::Launcher;
use plimsoll_provider::local::{Purchase, Supply};

use crate::behaviour::{Behaviour, Stock};
use crate::node::Blueprint;
use crate::provider::{FakeCloud, as_uncertain, end_write};
use crate::state::{Group, read_types};

#[async_trait]
impl Launcher for FakeCloud {
    async fn list(&self, groups: &OpenGroups) -> Result<Listing, CloudError> {
        let types = async { if groups.is_empty() { Ok(Vec::new()) } else { read_types(&self.client).await } };
        let (state, types) = tokio::try_join!(self.state(), types)?;
        let machines = self.machines(&state);
        Ok(self.launches.list(groups, types, &machines, |name| {
            let group = state.groups.get(name).cloned().unwrap_or_else(|| Ok(Group::default()))?;
            self.describe_if_readable(name, &group, &machines)
        }))
    }

    async fn launch(&self, name: &Name, spec: &OpenSpec, orders: &[Order]) -> Result<(), CloudError> {
        let (group, state) = self.begin_write(name, None).await?;
        let (types, machines) = (read_types(&self.client).await?, self.machines(&state));
        let (behaviour, size) = (&group.behaviour, self.describe(name, &group, &machines).target);
        let supply = |of_type: &_, key: &_, promised| supply(behaviour, of_type, key, size.saturating_add(promised));
        let purchases = self.launches.accept((name, spec, orders), &types, &machines, supply)?;
        for Purchase { count, node, origin } in &purchases {
            let (origin, startup_taints) = (Some(origin), &*spec.startup_taints);
            let blueprint = Blueprint { group: name, template: node, behaviour, origin, startup_taints };
            self.make(&blueprint, *count).await.map_err(as_uncertain)?;
        }
        end_write(&group)
    }

    async fn cancel(&self, name: &Name, orders: &[Order]) -> Result<(), CloudError> {
        let (group, _) = self.begin_write(name, None).await?;
        self.launches.cancel(name, orders);
        end_write(&group)
    }

    async fn terminate(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        plimsoll_provider::Provider::delete(self, name, instances).await
    }
}

/// `size` is how many machines the group has before this order.
fn supply(behaviour: &Behaviour, of_type: &InstanceType, key: &OfferingKey, size: u32) -> Supply {
    use CloudErrorKind::{Quota, StockOut};
    let says = |what: &str, setting: &str| format!("{what}, as fake.plimsoll.dev/{setting} says");
    if behaviour.sold_out.include(key) {
        return Supply::failing_after(
            0,
            StockOut,
            FailureScope::Offering,
            says(&format!("{key} is sold out"), "sold-out"),
        );
    }
    if behaviour.no_quota.include(key) {
        let scope = if of_type.quota.is_empty() { FailureScope::Offering } else { FailureScope::Quota };
        return Supply::failing_after(0, Quota, scope, says(&format!("there is no quota for {key}"), "no-quota"));
    }
    match (behaviour.stock, behaviour.quota) {
        (Stock::SoldOut, _) => {
            Supply::failing_after(0, StockOut, FailureScope::Group, says("no machines are to be had", "stock-out"))
        }
        (Stock::SilentlySoldOut, _) => Supply::Only(0, None),
        (Stock::Plenty, Some(quota)) => {
            let why = says(&format!("the group may have {quota} nodes"), "quota");
            Supply::failing_after(quota.saturating_sub(size), Quota, FailureScope::Group, why)
        }
        (Stock::Plenty, None) => Supply::All,
    }
}
