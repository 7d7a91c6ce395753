//! Taking over the instances that Karpenter launched.

use plimsoll_model::{CapacityType, CloudError, InstanceId, Name, OpenSpec};
use plimsoll_provider::{rejected, retry_once};

use super::members::Member;
use super::{Fleets, like, tags};
use crate::api::Ec2Instance;

impl Fleets {
    /// Changes nothing unless every instance is this cluster's, and either Karpenter's or already the group's.
    pub(super) async fn take_over(&self, group: &Name, spec: &OpenSpec, ids: &[InstanceId]) -> Result<(), CloudError> {
        let cluster = self.finder.cluster()?;
        let digest = self.catalogues.source(like(spec)?).await?.digest();
        let ids: Vec<_> = ids.iter().map(InstanceId::short).collect();
        let found = retry_once(|| self.api.instances_with_ids(&ids)).await?;
        let mut instances = Vec::new();
        for id in ids {
            let unknown = || {
                rejected(format!(
                    "there is no instance {id} in {}; check AWS_REGION and the account, or delete its Node",
                    self.api.region()
                ))
            };
            let instance = found.iter().find(|instance| instance.instance_id == id).ok_or_else(unknown)?;
            if instance.instance_state.name != "terminated" {
                instances.push((instance, is_adopted(instance, cluster, group)?));
            }
        }
        for (instance, is_adopted) in instances {
            let id = &instance.instance_id;
            // Ours come first, so that at no moment the instance is nobody's.
            if !is_adopted {
                let own = tags::own(cluster, group, capacity_type(instance), &digest);
                retry_once(|| self.api.tag(id, &own)).await?;
                if let Some(member) = Member::read(&instance.with_tags(&own)) {
                    self.recent().add(member);
                }
            }
            if tags::KARPENTERS.iter().any(|key| instance.tag_set.get(key).is_some()) {
                retry_once(|| self.api.untag(id, tags::KARPENTERS)).await?;
            }
        }
        Ok(())
    }
}

fn is_adopted(instance: &Ec2Instance, cluster: &str, group: &Name) -> Result<bool, CloudError> {
    let (id, tag) = (&instance.instance_id, |key: &str| instance.tag_set.get(key));
    let is_karpenters = tag(&tags::of_cluster(cluster)) == Some("owned") && tag(tags::KARPENTERS[0]).is_some();
    match (tag(tags::CLUSTER), tag(tags::GROUP).unwrap_or_default()) {
        (Some(own), own_group) if own == cluster && *group == own_group => Ok(true),
        (Some(own), own_group) => {
            Err(rejected(format!("{id} is already in the group {own_group} of the cluster {own}")))
        }
        (None, _) if is_karpenters && tag("aws:autoscaling:groupName").is_none() => Ok(false),
        (None, _) => Err(rejected(format!("by its tags, Karpenter did not launch {id} for the cluster {cluster}"))),
    }
}

/// Karpenter calls a node reserved only if it was launched into a reservation by its id.
fn capacity_type(instance: &Ec2Instance) -> CapacityType {
    let target = &instance.capacity_reservation_specification.capacity_reservation_target;
    match instance.instance_lifecycle.as_str() {
        "spot" => CapacityType::Spot,
        _ if target.capacity_reservation_id.is_empty() => CapacityType::OnDemand,
        _ => CapacityType::Reserved,
    }
}
