//! Reading, tagging and terminating instances.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::primitives::{DateTime, DateTimeFormat};
use plimsoll_model::{CloudError, InstanceId, Time};
use serde::de::IgnoredAny;

use super::query::{Items, Query, Tag, elements};
use super::templates::{Placement, ReservationChoice};
use super::{Refusal, Signed};

const VALUES_PER_FILTER: usize = 200;

elements! {
    Launched { instances_set: Items<Ec2Instance> }
    Ec2Instance {
        instance_id: String,
        instance_type: String,
        instance_state: State,
        state_reason: Reason,
        instance_lifecycle: String,
        launch_time: String,
        placement: Placement,
        capacity_reservation_id: String,
        capacity_reservation_specification: ReservationChoice,
        tag_set: Items<Tag>,
    }
    State { name: String }
    Reason { code: String, message: String }
}

/// Returns the providerID of the instance's Node.
pub fn provider_id(zone: &str, id: &str) -> InstanceId {
    InstanceId::new(&format!("aws:///{zone}/{id}"))
}

impl Ec2Instance {
    pub fn with_tags(&self, tags: &BTreeMap<String, String>) -> Self {
        let added = tags.iter().map(|(key, value)| Tag { key: key.clone(), value: value.clone() });
        Self { tag_set: Items { item: added.chain(self.tag_set.item.iter().cloned()).collect() }, ..self.clone() }
    }

    pub fn launched(&self) -> Option<Time> {
        DateTime::from_str(&self.launch_time, DateTimeFormat::DateTime).ok()?.to_millis().ok().map(Time)
    }
}

impl Signed {
    /// Returns the instances with this tag, among them those that were terminated in about the last hour.
    pub async fn instances_tagged(&self, key: &str, value: &str) -> Result<Vec<Ec2Instance>, CloudError> {
        let mut found = self.instances(&format!("tag:{key}"), &[value]).await?;
        // A filter takes wildcards, and a name is not meant as one.
        found.retain(|instance| instance.tag_set.get(key) == Some(value));
        Ok(found)
    }

    /// An id that EC2 does not know is left out.
    pub async fn instances_with_ids(&self, ids: &[&str]) -> Result<Vec<Ec2Instance>, CloudError> {
        let mut found = Vec::new();
        for ids in ids.chunks(VALUES_PER_FILTER) {
            found.extend(self.instances("instance-id", ids).await?);
        }
        Ok(found)
    }

    async fn instances(&self, filter: &str, values: &[&str]) -> Result<Vec<Ec2Instance>, CloudError> {
        let query = Query::new("DescribeInstances").filter(filter, values).with("MaxResults", 1000);
        Ok(self.describe::<Launched>(query).await?.into_iter().flat_map(|launch| launch.instances_set.item).collect())
    }

    /// One bad id fails the whole call. A repeat does no harm.
    pub async fn terminate(&self, ids: &[&str]) -> Result<(), Refusal> {
        self.ec2::<IgnoredAny>(&Query::new("TerminateInstances").list("InstanceId", ids)).await.map(drop)
    }

    pub async fn may_terminate(&self, id: &str) -> Result<(), CloudError> {
        self.dry_run(Query::new("TerminateInstances").list("InstanceId", [id])).await
    }

    pub async fn tag(&self, id: &str, tags: &BTreeMap<String, String>) -> Result<(), CloudError> {
        self.ec2::<IgnoredAny>(&Query::new("CreateTags").list("ResourceId", [id]).tags("Tag", tags)).await?;
        Ok(())
    }

    pub async fn untag(&self, id: &str, keys: [&str; 2]) -> Result<(), CloudError> {
        let query = Query::new("DeleteTags").list("ResourceId", [id]);
        self.ec2::<IgnoredAny>(&query.with("Tag.1.Key", keys[0]).with("Tag.2.Key", keys[1])).await?;
        Ok(())
    }
}
