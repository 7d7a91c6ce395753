//! The provider's calls. A group's target is the number of its containers, so none is ever unfilled.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use plimsoll_model::{CloudError, CloudErrorKind, CloudGroup, InstanceId, Listing, Name, NodeTemplate};
use plimsoll_provider::{Provider, expect_target, new_node_name, rejected, staying, uncertain};

use crate::cluster::{Cluster, provider_id};
use crate::containers::{Container, Containers};
use crate::kubelet::Kubelet;

/// Every node runs on one machine, so a mistyped replica count must not start hundreds.
const MOST_NODES: u32 = 30;
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

pub struct DockerCloud {
    cluster: Cluster,
    containers: Containers,
    /// Groups grow one at a time, so that together they keep within [`MOST_NODES`].
    growing: tokio::sync::Mutex<()>,
}

impl DockerCloud {
    pub fn new(cluster: Cluster, containers: Containers) -> Self {
        Self { cluster, containers, growing: Default::default() }
    }

    fn kubelet<'a>(&'a self, group: &'a Name, template: &'a NodeTemplate) -> Kubelet<'a> {
        Kubelet { group, template, machine: &self.containers.machine }
    }

    fn describe(&self, name: &Name, template: &NodeTemplate, containers: &[Container]) -> CloudGroup {
        let group = CloudGroup {
            id: name.clone(),
            max_size: Some(MOST_NODES),
            instances: containers.iter().filter(|own| own.group == *name).map(|own| own.instance.clone()).collect(),
            template: Some(template.clone()),
            labels_nodes: true,
            instance_prefix: Some(self.containers.provider_id(name, "").into()),
            no_growth: self.kubelet(name, template).obstacle(),
            ..CloudGroup::default()
        };
        CloudGroup { target: staying(&group), ..group }
    }

    /// Returns the group's template and the cluster's containers, if the group's target is `from`.
    async fn read(&self, name: &Name, from: u32) -> Result<(NodeTemplate, Vec<Container>), CloudError> {
        let (mut templates, containers) = tokio::try_join!(self.cluster.templates(), self.containers.list())?;
        let template = templates.remove(name).ok_or_else(|| rejected(format!("there is no NodeGroup {name}")))??;
        expect_target(name, self.describe(name, &template, &containers).target, from)?;
        Ok((template, containers))
    }

    /// Does a cloud controller's work. The Nodes are read first, so the container of each is in the later listing
    /// unless it has gone.
    async fn delete_nodes_without_containers(&self) -> Result<(), CloudError> {
        let (nodes, containers) = (self.cluster.nodes().await?, self.containers.list().await?);
        for node in nodes.iter().filter(|node| provider_id(node).starts_with(&self.containers.prefix())) {
            if !containers.iter().any(|container| container.instance.id == InstanceId::new(provider_id(node))) {
                self.cluster.delete_node(node).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Provider for DockerCloud {
    async fn list(&self) -> Result<Listing, CloudError> {
        let (templates, containers) = tokio::try_join!(self.cluster.templates(), self.containers.list())?;
        let listed = templates.into_iter().map(|(name, template)| {
            let group = template.map(|template| self.describe(&name, &template, &containers));
            (name, group)
        });
        Ok(listed.collect())
    }

    async fn grow(&self, group: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let _alone = self.growing.lock().await;
        let (template, containers) = self.read(group, from).await?;
        let kubelet = self.kubelet(group, &template);
        if let Some(why) = kubelet.obstacle().or_else(|| (to <= from).then(|| format!("{to} is not above {from}"))) {
            return Err(rejected(format!("{group} cannot grow: {why}")));
        }
        if containers.len() as u64 + u64::from(to - from) > MOST_NODES.into() {
            let message = format!("the Docker provider has a quota of {MOST_NODES} nodes for all groups together");
            return Err(CloudError::new(CloudErrorKind::Quota, message));
        }
        let (blueprint, invitation) = self.containers.prepare().await?;
        for started in from..to {
            let name = new_node_name(group);
            let join = kubelet.join(&name, &self.containers.provider_id(group, &name), &invitation);
            let result = self.containers.start(blueprint.clone(), group, &name, &join).await;
            result.map_err(|error| if started > from { uncertain(error.message) } else { error })?;
        }
        Ok(())
    }

    async fn delete(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let containers = self.containers.list().await?;
        let named = containers.iter().filter(|own| own.group == *group && instances.contains(&own.instance.id));
        let removals = named.filter(|own| own.instance.state.is_counted()).map(|own| self.containers.remove(own));
        try_join_all(removals).await.map(drop).map_err(|error| uncertain(error.message))
    }

    async fn withdraw(&self, group: &Name, from: u32, _: u32) -> Result<(), CloudError> {
        self.read(group, from).await.map(drop)
    }

    async fn lead(&self) {
        loop {
            if let Err(error) = self.delete_nodes_without_containers().await {
                tracing::warn!("cannot delete the Nodes of removed containers: {error}");
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}
