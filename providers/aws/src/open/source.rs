//! The group that an open group copies: its launch template, subnets and tags.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter};
use plimsoll_model::CloudError;
use plimsoll_provider::{group_name, rejected};

use super::tags;
use crate::api::group::{launch_template, name_and_version, overrides};
use crate::api::{AutoScaling, Signed, Template};
use crate::discovery::Discovery;
use crate::owner::clusters;
use crate::user_data::UserData;

pub struct Source {
    pub template: Template,
    pub image: String,
    pub user_data: UserData,
    /// The types that the group itself launches.
    pub types: Vec<String>,
    pub subnets: Vec<String>,
    pub tags: BTreeMap<String, String>,
}

pub struct Finder {
    pub scaling: Arc<AutoScaling>,
    pub api: Arc<Signed>,
    pub discovery: Discovery,
}

impl Source {
    /// An instance with another is outdated.
    pub fn digest(&self) -> String {
        format!("{}:{}:{}", self.template.id, self.template.spec.version, self.image)
    }
}

impl Finder {
    pub fn cluster(&self) -> Result<&str, CloudError> {
        self.discovery.own_name().ok_or_else(|| rejected("open groups need the cluster's name; set --cluster-name"))
    }

    pub async fn read(&self, like: &str) -> Result<Source, CloudError> {
        let source = async { self.copy(&self.find(like).await?).await };
        source.await.map_err(|error| CloudError::new(error.kind, format!("{like:?} cannot be copied: {error}")))
    }

    /// The name is an Auto Scaling group's, an EKS node group's, or that of the NodeGroup of a managed group.
    async fn find(&self, like: &str) -> Result<AutoScalingGroup, CloudError> {
        if let Some(group) = self.scaling.groups_named(&[like.into()]).await?.pop() {
            return Ok(group);
        }
        let filters = [("tag:eks:cluster-name", self.cluster()?), ("tag:eks:nodegroup-name", like)];
        let filters = filters.map(|(name, value)| Filter::builder().name(name).values(value).build());
        let of_eks = self.scaling.groups_matching(filters.into()).await?;
        if let Some(group) = of_eks.into_iter().max_by_key(|group| group.created_time) {
            return Ok(group);
        }
        let managed = self.discovery.find(&self.scaling).await?.into_iter().find(|(id, _)| group_name(id) == like);
        let region = self.api.region();
        let missing =
            || format!("no Auto Scaling group or EKS node group in {region} has that name; correct spec.like");
        managed.map_or_else(|| Err(rejected(missing())), |(_, group)| group)
    }

    async fn copy(&self, group: &AutoScalingGroup) -> Result<Source, CloudError> {
        let (ours, theirs) = (self.cluster()?, clusters(group));
        if let Some(other) = theirs.first().filter(|_| !theirs.contains(&ours)) {
            return Err(rejected(format!("it belongs to the cluster {other}, and this is {ours}; see --cluster-name")));
        }
        let template =
            launch_template(group).ok_or_else(|| rejected("it has no launch template; copy another group"))?;
        let (name, version) = name_and_version(template);
        let template = self.api.launch_template(name, version, true).await?;
        let karpenters = tags::KARPENTERS.into_iter().find(|key| template.tag_keys.iter().any(|own| own == key));
        if let Some(obstacle) = template.obstacle.or(karpenters) {
            return Err(rejected(format!("its launch template sets {obstacle}; remove that, or copy another group")));
        }
        let image = template.spec.image.clone().filter(|image| image.starts_with("ami-"));
        let listed = group.vpc_zone_identifier().unwrap_or_default().split(',').map(str::trim);
        let subnets: Vec<String> = match &template.subnet {
            Some(subnet) => vec![subnet.clone()],
            None => listed.filter(|id| !id.is_empty()).map(String::from).collect(),
        };
        if subnets.is_empty() {
            return Err(rejected("it names no subnet; set its VPCZoneIdentifier"));
        }
        // A type with a template or an image of its own says nothing about this one.
        let alike =
            overrides(group).iter().filter(|it| it.launch_template_specification.is_none() && it.image_id.is_none());
        let types: Vec<_> = alike.filter_map(|choice| choice.instance_type.clone()).collect();
        let tags = tags::copied(group, ours);
        let count = tags.len() + template.tag_keys.iter().filter(|key| !tags.contains_key(*key)).count();
        if count > tags::MOST_COPIED {
            return Err(rejected(format!(
                "it gives its instances {count} tags, and EC2 has room for {} beside Plimsoll's; remove some",
                tags::MOST_COPIED
            )));
        }
        Ok(Source {
            image: image.ok_or_else(|| rejected("its launch template names no image"))?,
            user_data: UserData::parse(&template.user_data)?,
            types: if types.is_empty() { Vec::from_iter(template.spec.instance_type.clone()) } else { types },
            subnets,
            tags,
            template,
        })
    }
}
