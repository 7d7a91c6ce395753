//! Tries what an open group needs, with reads and dry runs.

use plimsoll_model::{CapacityType, CloudError, Name, NodeClaimId, OpenSpec, Order, Price};
use plimsoll_provider::rejected;

use super::catalogue::Catalogue;
use super::{Fleets, launch};

impl Fleets {
    pub(super) async fn try_everything(&self, group: &Name, spec: &OpenSpec) -> Vec<(String, Result<(), CloudError>)> {
        let (members, catalogue) = tokio::join!(self.members(), self.catalogue(spec));
        let mut tried = vec![("list the cluster's instances", members.clone().map(drop))];
        tried.push(("read the copied group, its subnets and the instance types", catalogue.clone().map(drop)));
        if let (Ok(catalogue), Ok(cluster)) = (catalogue, self.finder.cluster()) {
            let unread = catalogue.unread.first().cloned();
            tried.push(("read prices, rates and capacity reservations", unread.map_or(Ok(()), Err)));
            let order = cheapest(&catalogue, group, spec);
            let fleet = order
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|it| launch::fleet(&catalogue, cluster, (group, spec), it));
            tried.push(("write the user data of a node", fleet.as_ref().map(drop).map_err(Clone::clone)));
            if let Ok(fleet) = fleet {
                tried.push(("create a fleet (a dry run)", self.api.may_create_fleet(&fleet).await));
                tried.push((
                    "run an instance with the group's role (a dry run)",
                    self.api.may_run_instances(&fleet).await,
                ));
            }
        }
        if let Some(member) = members.iter().flatten().find(|member| member.group == *group) {
            tried.push(("terminate an instance (a dry run)", self.api.may_terminate(member.instance.id.short()).await));
        }
        tried.extend(self.notices.check().await.map(|result| ("read the interruption queue", result)));
        tried.into_iter().map(|(what, result)| (what.into(), result)).collect()
    }
}

fn cheapest(catalogue: &Catalogue, group: &Name, spec: &OpenSpec) -> Result<Order, CloudError> {
    let requirements = spec.requirements_in_force(Some(&catalogue.arch.into()));
    let offerings = catalogue.types.iter().flat_map(|of_type| of_type.offerings.iter().map(move |it| (of_type, it)));
    let allowed = offerings.filter(|(of_type, it)| requirements.matches(&spec.node(group, of_type, it).labels));
    let cheapest =
        allowed.min_by_key(|(_, it)| (it.capacity_type == CapacityType::Reserved, it.price.unwrap_or(Price(i64::MAX))));
    let (of_type, offering) = cheapest.ok_or_else(|| rejected(format!("no offering meets {requirements}")))?;
    Ok(Order { offering: of_type.key_of(offering), count: 1, minimum: 0, token: NodeClaimId(0) })
}
