//! Auto Scaling, through its SDK.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::config::Builder;
use aws_sdk_autoscaling::types::builders::TagBuilder;
use aws_sdk_autoscaling::types::{Activity, AutoScalingGroup, Filter, Instance, InstanceRefreshStatus, Tag};
use plimsoll_model::CloudError;
use plimsoll_provider::rejected;

use super::errors::{Call, endless};
use super::{LaunchSpec, Volume};

const PAGE: usize = 100;
const INSTANCES_PER_PROTECTION: usize = 50;
/// This bounds the paging of a list that belongs to one group.
const MOST_PAGES: usize = 100;
const LONGEST_LISTING: Duration = Duration::from_mins(2);

pub struct AutoScaling {
    reader: Client,
    /// It never retries: no write has an idempotency token, and a repeated termination lowers the target again.
    writer: Client,
    region: String,
}

impl AutoScaling {
    pub fn new(config: &SdkConfig, region: &str) -> Self {
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(Duration::from_secs(20))
            .operation_timeout(Duration::from_secs(50));
        let builder = Builder::from(config).timeout_config(timeouts.build());
        Self {
            reader: Client::from_conf(builder.clone().build()),
            writer: Client::from_conf(builder.retry_config(RetryConfig::disabled()).build()),
            region: region.into(),
        }
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    pub async fn groups_matching(&self, filters: Vec<Filter>) -> Result<Vec<AutoScalingGroup>, CloudError> {
        self.groups(None, Some(filters)).await
    }

    pub async fn groups_named(&self, names: &[String]) -> Result<Vec<AutoScalingGroup>, CloudError> {
        let mut groups = Vec::new();
        for names in names.chunks(PAGE) {
            groups.extend(self.groups(Some(names.to_vec()), None).await?);
        }
        Ok(groups)
    }

    /// The SDK's paginator is not used: on a repeated token it ends as if the listing were whole.
    async fn groups(
        &self,
        names: Option<Vec<String>>,
        filters: Option<Vec<Filter>>,
    ) -> Result<Vec<AutoScalingGroup>, CloudError> {
        let call = self.call("autoscaling:DescribeAutoScalingGroups");
        let request = self.reader.describe_auto_scaling_groups().max_records(PAGE as i32);
        let request = request.set_auto_scaling_group_names(names).set_filters(filters);
        let pages = async {
            let (mut groups, mut token) = (Vec::new(), None);
            loop {
                let page = request.clone().set_next_token(token.clone()).send().await;
                let page = page.map_err(|error| call.failed(&error))?;
                groups.extend(page.auto_scaling_groups.unwrap_or_default());
                match page.next_token.filter(|next| !next.is_empty()) {
                    None => return Ok(groups),
                    next if next == token => return Err(endless(call.action)),
                    next => token = next,
                }
            }
        };
        tokio::time::timeout(LONGEST_LISTING, pages).await.map_err(|_| endless(call.action))?
    }

    /// The latest ones, newest first, up to the page that holds one which `is_enough`. A page may be short, or
    /// empty, though more follow.
    pub async fn activities(
        &self,
        group: &str,
        is_enough: impl Fn(&Activity) -> bool,
    ) -> Result<Vec<Activity>, CloudError> {
        let request = self.reader.describe_scaling_activities().auto_scaling_group_name(group).max_records(20);
        let (mut all, mut token) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let page = request.clone().set_next_token(token).send().await;
            let page = page.map_err(|error| self.call("autoscaling:DescribeScalingActivities").failed(&error))?;
            let is_last = page.activities().iter().any(&is_enough);
            all.extend(page.activities.unwrap_or_default());
            token = page.next_token.filter(|next| !next.is_empty());
            if is_last || token.is_none() {
                break;
            }
        }
        Ok(all)
    }

    pub async fn warm_pool(&self, group: &str) -> Result<Vec<Instance>, CloudError> {
        let call = self.call("autoscaling:DescribeWarmPool");
        let request = self.reader.describe_warm_pool().auto_scaling_group_name(group);
        let (mut all, mut token) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let page = request.clone().set_next_token(token).send().await.map_err(|error| call.failed(&error))?;
            all.extend(page.instances.unwrap_or_default());
            token = page.next_token.filter(|next| !next.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(endless(call.action))
    }

    pub async fn is_refreshing(&self, group: &str) -> Result<bool, CloudError> {
        use InstanceRefreshStatus::{Baking, Cancelling, InProgress, Pending, RollbackInProgress};
        let request = self.reader.describe_instance_refreshes().auto_scaling_group_name(group).max_records(1);
        let reply =
            request.send().await.map_err(|error| self.call("autoscaling:DescribeInstanceRefreshes").failed(&error));
        let latest = reply?.instance_refreshes().first().and_then(|refresh| refresh.status.clone());
        Ok(matches!(latest, Some(Pending | InProgress | Baking | Cancelling | RollbackInProgress)))
    }

    pub async fn launch_configuration(&self, name: &str) -> Result<LaunchSpec, CloudError> {
        let reply = self.reader.describe_launch_configurations().launch_configuration_names(name).send().await;
        let reply = reply.map_err(|error| self.call("autoscaling:DescribeLaunchConfigurations").failed(&error))?;
        let found = reply.launch_configurations().first();
        let found = found.ok_or_else(|| rejected(format!("there is no launch configuration {name}")))?;
        let volumes = found.block_device_mappings().iter().filter_map(|mapping| {
            Some(Volume { device: mapping.device_name()?.into(), gibibytes: mapping.ebs()?.volume_size()?.into() })
        });
        Ok(LaunchSpec {
            instance_type: found.instance_type.clone(),
            image: found.image_id.clone(),
            volumes: volumes.collect(),
            spot: found.spot_price().is_some_and(|price| !price.is_empty()),
            ..Default::default()
        })
    }

    pub async fn set_target(&self, group: &str, target: u32) -> Result<(), CloudError> {
        let target = i32::try_from(target).map_err(|_| rejected(format!("{group} cannot have {target} instances")))?;
        let request = self.writer.set_desired_capacity().auto_scaling_group_name(group).desired_capacity(target);
        let reply = request.honor_cooldown(false).send().await;
        reply.map(drop).map_err(|error| self.call("autoscaling:SetDesiredCapacity").failed(&error))
    }

    pub async fn terminate(&self, instance: &str) -> Result<(), CloudError> {
        let request = self.writer.terminate_instance_in_auto_scaling_group().instance_id(instance);
        let reply = request.should_decrement_desired_capacity(true).send().await;
        reply.map(drop).map_err(|error| self.call("autoscaling:TerminateInstanceInAutoScalingGroup").failed(&error))
    }

    pub async fn protect(&self, group: &str, instances: &[String], protected: bool) -> Result<(), CloudError> {
        for instances in instances.chunks(INSTANCES_PER_PROTECTION) {
            let request = self.writer.set_instance_protection().auto_scaling_group_name(group);
            let reply = request.set_instance_ids(Some(instances.to_vec())).protected_from_scale_in(protected).send();
            reply.await.map_err(|error| self.call("autoscaling:SetInstanceProtection").failed(&error))?;
        }
        Ok(())
    }

    pub async fn tag(&self, group: &str, tags: Vec<(String, String)>) -> Result<(), CloudError> {
        if tags.is_empty() {
            return Ok(());
        }
        let tags = tags.into_iter().map(|(key, value)| tag(group, key).value(value).propagate_at_launch(false).build());
        let reply = self.writer.create_or_update_tags().set_tags(Some(tags.collect())).send().await;
        reply.map(drop).map_err(|error| self.call("autoscaling:CreateOrUpdateTags").failed(&error))
    }

    pub async fn untag(&self, group: &str, keys: Vec<String>) -> Result<(), CloudError> {
        let tags = keys.into_iter().map(|key| tag(group, key).build());
        let reply = self.writer.delete_tags().set_tags(Some(tags.collect())).send().await;
        reply.map(drop).map_err(|error| self.call("autoscaling:DeleteTags").failed(&error))
    }

    fn call(&self, action: &'static str) -> Call<'_> {
        Call { action, region: &self.region }
    }
}

fn tag(group: &str, key: String) -> TagBuilder {
    Tag::builder().resource_type("auto-scaling-group").resource_id(group).key(key)
}
