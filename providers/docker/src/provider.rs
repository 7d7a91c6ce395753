//! The provider's calls. A group's target is the number of its containers, so none is ever unfilled.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use kube::ResourceExt;
use plimsoll_model::{CloudError, CloudErrorKind, CloudGroup, InstanceId, Listing, Name, NodeTemplate};
use plimsoll_objects::LocalGroup;
use plimsoll_provider::local::{Due, Launches, LocalMachine, News, Origin, local_group};
use plimsoll_provider::{Launcher, Provider, expect_target, new_node_name, rejected, uncertain};

use crate::cluster::{Cluster, provider_id};
use crate::containers::{Containers, NodeSetup};
use crate::kubelet::Kubelet;
use crate::state::{PREFIX, State, notices_of};

/// Every node runs on one machine, so a mistyped replica count must not start hundreds.
const MOST_NODES: u32 = 30;
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

pub struct DockerCloud {
    pub cluster: Cluster,
    pub containers: Containers,
    /// Groups grow one at a time, so that together they keep within [`MOST_NODES`].
    pub growing: tokio::sync::Mutex<()>,
    pub launches: Launches,
    news: News,
}

/// How many more nodes the quota allows.
pub fn room_beside(machines: &[LocalMachine]) -> u32 {
    MOST_NODES.saturating_sub(machines.len().try_into().unwrap_or(u32::MAX))
}

pub fn no_quota() -> CloudError {
    let message = format!("the Docker provider has a quota of {MOST_NODES} nodes for all groups together");
    CloudError::new(CloudErrorKind::Quota, message)
}

impl DockerCloud {
    pub fn new(cluster: Cluster, containers: Containers) -> Self {
        let (growing, launches, news) = Default::default();
        Self { cluster, containers, growing, launches, news }
    }

    pub fn kubelet<'a>(&'a self, group: &'a Name, template: &'a NodeTemplate) -> Kubelet<'a> {
        Kubelet { group, template, machine: &self.containers.machine }
    }

    pub async fn read(&self) -> Result<State, CloudError> {
        State::read(&self.cluster, &self.containers).await
    }

    pub fn describe(&self, name: &Name, object: &LocalGroup, state: &State) -> CloudGroup {
        let (group, image) = (local_group(name, &state.machines), state.image_of(object));
        let is_outdated =
            |id: &&InstanceId| image.as_ref().is_ok_and(|new| state.made_from.get(id).is_some_and(|old| old != new));
        let obstacle = object.template.as_ref().and_then(|template| self.kubelet(name, template).obstacle());
        CloudGroup {
            max_size: Some(MOST_NODES),
            template: object.template.clone(),
            instance_prefix: Some(self.containers.provider_id(name, "").into()),
            outdated: group.instances.iter().map(|instance| &instance.id).filter(is_outdated).cloned().collect(),
            no_growth: obstacle.or(image.err().map(|error| error.message)),
            ..group
        }
    }

    /// Returns the state, if the group's target is `from`.
    async fn read_at(&self, name: &Name, from: u32) -> Result<State, CloudError> {
        let state = self.read().await?;
        expect_target(name, self.describe(name, state.group(name)?, &state).target, from)?;
        Ok(state)
    }

    pub async fn start(
        &self,
        setup: &NodeSetup,
        kubelet: &Kubelet<'_>,
        origin: Option<&Origin>,
        count: u32,
    ) -> Result<(), CloudError> {
        for started in 0..count {
            let (group, name) = (kubelet.group, new_node_name(kubelet.group));
            let join = kubelet.join(&name, &self.containers.provider_id(group, &name), &setup.bootstrap);
            let result = self.containers.start(setup, group, origin, &name, &join).await;
            result.map_err(|error| if started > 0 { uncertain(error.message) } else { error })?;
        }
        Ok(())
    }

    /// Does a cloud's work: it takes interrupted machines back, and deletes the Nodes of those that have gone. The Nodes
    /// are read first, so the container of each is in the later listing unless it has gone.
    async fn sweep(&self) -> Result<(), CloudError> {
        let (nodes, containers) = (self.cluster.nodes().await?, self.containers.list().await?);
        let own = nodes.iter().filter(|node| provider_id(node).starts_with(&self.containers.prefix()));
        let own: Vec<_> = own.map(|node| (node, notices_of(node))).collect();
        self.news.note(own.iter().map(|(node, notices)| (provider_id(node), notices)));
        for (node, notices) in &own {
            let container = containers.iter().find(|it| it.instance.id == InstanceId::new(provider_id(node)));
            let due = notices.due(PREFIX, &node.resource_version().unwrap_or_default(), jiff::Timestamp::now().into());
            match (container, due) {
                (None, _) => self.cluster.delete_node(node).await?,
                (Some(_), Some(Due::Patch(patch))) => self.cluster.patch_node(node, &patch).await?,
                (Some(it), Some(Due::TakeBack)) if it.instance.state.is_counted() => self.containers.remove(it).await?,
                _ => {}
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Provider for DockerCloud {
    async fn list(&self) -> Result<Listing, CloudError> {
        let state = self.read().await?;
        let ordinary = state.groups.iter().filter(|(_, group)| !group.as_ref().is_ok_and(|it| it.template.is_none()));
        let listed =
            ordinary.map(|(name, group)| (name.clone(), group.clone().map(|it| self.describe(name, &it, &state))));
        Ok(listed.collect())
    }

    async fn grow(&self, group: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let _alone = self.growing.lock().await;
        let state = self.read_at(group, from).await?;
        let object = state.group(group)?;
        let template = object.template.as_ref().ok_or_else(|| rejected(format!("{group} is an open group")))?;
        let kubelet = self.kubelet(group, template);
        if let Some(why) = kubelet.obstacle().or_else(|| (to <= from).then(|| format!("{to} is not above {from}"))) {
            return Err(rejected(format!("{group} cannot grow: {why}")));
        }
        if to - from > room_beside(&state.machines) {
            return Err(no_quota());
        }
        self.start(&self.containers.prepare(state.image_of(object)?).await?, &kubelet, None, to - from).await
    }

    async fn delete(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let containers = self.containers.list().await?;
        let named = containers.iter().filter(|own| own.group == *group && instances.contains(&own.instance.id));
        let removals = named.filter(|own| own.instance.state.is_counted()).map(|own| self.containers.remove(own));
        try_join_all(removals).await.map(drop).map_err(|error| uncertain(error.message))
    }

    async fn withdraw(&self, group: &Name, from: u32, _: u32) -> Result<(), CloudError> {
        self.read_at(group, from).await.map(drop)
    }

    async fn lead(&self) {
        loop {
            if let Err(error) = self.sweep().await {
                tracing::warn!("cannot serve notices or delete the Nodes of removed containers: {error}");
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn urgent_news(&self) {
        self.news.next().await;
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }
}
