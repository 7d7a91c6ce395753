//! The account's Savings Plans and Reserved Instances, as Commitments.

use std::collections::BTreeMap;

use plimsoll_model::{CloudError, Commitment, Committed, Price, Requirement, Selector, keys};

use super::catalogue::Catalogues;
use crate::api::{InstanceType, ReservedInstances, SavingsPlan, Signed, has_prices};

type Prices = BTreeMap<String, Price>;

/// A discount is a share of the list price, so a region without a price list has none to give.
pub async fn read(api: &Signed, catalogues: &Catalogues) -> Result<Vec<Commitment>, CloudError> {
    if !has_prices(api.region()) {
        return Ok(Vec::new());
    }
    let (plans, reserved, prices, types) = tokio::try_join!(
        api.savings_plans(),
        api.reserved_instances(),
        catalogues.on_demand_prices(),
        catalogues.types()
    )?;
    let mut commitments: Vec<_> = reserved.iter().filter_map(|it| of_instances(it, &types, &prices)).collect();
    let applies = |plan: &&SavingsPlan| match plan.savings_plan_type.as_str() {
        "EC2Instance" => plan.region.as_deref() == Some(api.region()),
        kind => kind == "Compute",
    };
    for plan in plans.iter().filter(applies) {
        commitments.extend(of_plan(plan, &api.savings_plan_rates(&plan.savings_plan_id).await?, &prices));
    }
    Ok(commitments)
}

/// The discount differs from type to type, and the median stands for them all.
fn of_plan(plan: &SavingsPlan, rates: &[(String, Price)], prices: &Prices) -> Option<Commitment> {
    let mut discounts: Vec<_> =
        rates.iter().filter_map(|(name, rate)| discount(rate.amount(), prices.get(name)?)).collect();
    discounts.sort_by(f64::total_cmp);
    let family = plan.ec2_instance_family.as_deref().filter(|family| !family.is_empty());
    Some(Commitment {
        name: format!("savings-plan-{}", plan.savings_plan_id).into(),
        requirements: Selector(
            family.map(|family| Requirement::equals(keys::INSTANCE_FAMILY, family)).into_iter().collect(),
        ),
        discount: *discounts.get(discounts.len() / 2)?,
        amount: Some(Committed::Spend(plan.commitment.parse().ok()?)),
    })
}

fn of_instances(reserved: &ReservedInstances, types: &[InstanceType], prices: &Prices) -> Option<Commitment> {
    let found = types.iter().find(|found| found.name == reserved.instance_type)?;
    let recurring: f64 = reserved.recurring_charges.item.iter().map(|charge| charge.amount).sum();
    let hourly = reserved.fixed_price * 3600.0 / reserved.duration.max(1.0) + reserved.usage_price + recurring;
    let (count, zone) = (reserved.instance_count, reserved.availability_zone.as_str());
    // A regional one covers any size of its family. Cores measure that, but for burstable and accelerated types.
    let (requirements, amount) = if zone.is_empty() && !found.is_burstable && found.driver.is_empty() {
        let cores = u32::try_from(found.size.cpu / 1000).ok()?.saturating_mul(count);
        (vec![(keys::INSTANCE_FAMILY, found.family())], Committed::Cores(cores))
    } else {
        (vec![(keys::INSTANCE_TYPE, found.name.as_str()), (keys::ZONE, zone)], Committed::Nodes(count))
    };
    let stated = requirements.into_iter().filter(|(_, value)| !value.is_empty());
    Some(Commitment {
        name: format!("reserved-instances-{}", reserved.reserved_instances_id).into(),
        requirements: Selector(stated.map(|(key, value)| Requirement::equals(key, value)).collect()),
        discount: discount(hourly, prices.get(&found.name)?)?,
        amount: Some(amount),
    })
}

/// It is rounded to a tenth of a percent.
fn discount(paid: f64, listed: &Price) -> Option<f64> {
    Some(((1.0 - paid / listed.amount()) * 1e3).round() / 1e3).filter(|share| (0.0..1.0).contains(share))
}
