//! The provider's calls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_model::{
    CloudError, CloudErrorKind, CloudGroup, Instance, InstanceId, InstanceState, Kind, Listing, Name,
};
use plimsoll_provider::local::{Launches, LocalMachine, News, Notices, local_group};
use plimsoll_provider::{Launcher, Provider, conflict, new_node_name, rejected};
use tokio::sync::Semaphore;

use crate::api::Collection;
use crate::behaviour::{CallFailure, Stock};
use crate::kubelet;
use crate::node::{Blueprint, new_node, provider_id};
use crate::state::{CloudState, Group, ListedNode};

const WRITES_AT_ONCE: usize = 16;

pub struct FakeCloud {
    pub client: kube::Client,
    /// The last reading, and when it began.
    state: tokio::sync::Mutex<Option<(Instant, Arc<CloudState>)>>,
    shortfalls: Mutex<BTreeMap<Name, Shortfall>>,
    pub launches: Launches,
    news: News,
    permits: Semaphore,
}

/// The part of a group's target that has no Node, because of a fault that was asked for.
#[derive(Default)]
struct Shortfall {
    unfilled: u32,
    unregistered: Vec<LocalMachine>,
}

impl FakeCloud {
    pub fn new(client: kube::Client) -> Self {
        let permits = Semaphore::new(WRITES_AT_ONCE);
        let (shortfalls, launches, news) = Default::default();
        Self { client, state: None.into(), shortfalls, launches, news, permits }
    }

    /// A reading that began after this call did. Calls that come together share one.
    pub async fn state(&self) -> Result<Arc<CloudState>, CloudError> {
        let called = Instant::now();
        let mut last = self.state.lock().await;
        if let Some((_, state)) = last.as_ref().filter(|(began, _)| *began > called) {
            return Ok(state.clone());
        }
        let began = Instant::now();
        let state = Arc::new(CloudState::read(&self.client).await?);
        *last = Some((began, state.clone()));
        Ok(state)
    }

    fn shortfalls(&self) -> MutexGuard<'_, BTreeMap<Name, Shortfall>> {
        plimsoll_provider::lock(&self.shortfalls)
    }

    /// Every fake node, and every instance that has none.
    pub fn machines(&self, state: &CloudState) -> Vec<LocalMachine> {
        let shortfalls = self.shortfalls();
        let unregistered = shortfalls.values().flat_map(|shortfall| shortfall.unregistered.iter().cloned());
        state.nodes.iter().filter_map(ListedNode::machine).chain(unregistered).collect()
    }

    pub fn describe(&self, name: &Name, group: &Group, machines: &[LocalMachine]) -> CloudGroup {
        let mut listed = local_group(name, machines);
        listed.target += self.shortfalls().get(name).map_or(0, |shortfall| shortfall.unfilled);
        listed.warnings.extend(group.warnings.iter().cloned());
        CloudGroup { template: group.template.clone(), instance_prefix: Some(provider_id(name, "").into()), ..listed }
    }

    pub fn describe_if_readable(
        &self,
        name: &Name,
        group: &Group,
        machines: &[LocalMachine],
    ) -> Result<CloudGroup, CloudError> {
        match group.behaviour.call_failure {
            Some(CallFailure::Listing) => Err(injected(CloudErrorKind::Uncertain)),
            _ => Ok(self.describe(name, group, machines)),
        }
    }

    /// Applies the group's injected delay and failure, and checks the target if one is expected.
    pub async fn begin_write(&self, name: &Name, from: Option<u32>) -> Result<(Group, Arc<CloudState>), CloudError> {
        let mut state = self.state().await?;
        let unknown = || Err(rejected(format!("there is no NodeGroup {name}")));
        let group = state.groups.get(name).cloned().unwrap_or_else(unknown)?;
        if !group.behaviour.call_delay.is_zero() {
            tokio::time::sleep(group.behaviour.call_delay).await;
            state = self.state().await?;
        }
        match group.behaviour.call_failure {
            Some(CallFailure::Error | CallFailure::Listing) => return Err(injected(CloudErrorKind::Uncertain)),
            Some(CallFailure::Throttled) => return Err(injected(CloudErrorKind::Throttled(None))),
            Some(CallFailure::Denied) => return Err(injected(CloudErrorKind::Denied)),
            Some(CallFailure::LostReply) | None => {}
        }
        let target = self.describe(name, &group, &self.machines(&state)).target;
        match from.filter(|from| *from != target) {
            Some(from) => Err(conflict(format!("{name} has {target} nodes, not {from}"))),
            None => Ok((group, state)),
        }
    }

    /// Runs the writes, within the limit that all groups share.
    async fn write_all<T>(&self, writes: Vec<impl Future<Output = Result<T, CloudError>>>) -> Result<(), CloudError> {
        let mut limited = Vec::new();
        for write in writes {
            limited.push(async {
                let _permit = self.permits.acquire().await;
                write.await.map(drop)
            });
        }
        stream::iter(limited).buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }

    /// The first node goes alone: if the API server refuses it, nothing was made.
    pub async fn make(&self, blueprint: &Blueprint<'_>, count: u32) -> Result<(), CloudError> {
        let (name, asked) = (blueprint.group, jiff::Timestamp::now().into());
        if blueprint.behaviour.never_registers {
            let id = || InstanceId::new(&provider_id(name, &new_node_name(name)));
            let machines = (0..count).map(|_| LocalMachine {
                group: name.clone(),
                instance: Instance { id: id(), state: InstanceState::Running, created: Some(asked) },
                origin: blueprint.origin.cloned(),
                offering: blueprint.origin.map(|origin| origin.offering.clone()),
                notices: Notices::default(),
            });
            self.shortfalls().entry(name.clone()).or_default().unregistered.extend(machines);
            return Ok(());
        }
        let nodes = Collection::of(&self.client, Kind::Node);
        let create = async || nodes.create(&new_node(&new_node_name(name), blueprint, asked)).await;
        let batch = |size| (0..size).map(|_| create()).collect();
        self.write_all(batch(1)).await?;
        for done in (1..count).step_by(4 * WRITES_AT_ONCE) {
            let size = (count - done).min(4 * WRITES_AT_ONCE as u32);
            self.write_all(batch(size)).await.map_err(as_uncertain)?;
        }
        Ok(())
    }
}

#[async_trait]
impl Provider for FakeCloud {
    async fn list(&self) -> Result<Listing, CloudError> {
        let state = self.state().await?;
        self.shortfalls().retain(|name, _| state.groups.contains_key(name));
        let machines = self.machines(&state);
        let ordinary = state.groups.iter().filter(|(_, group)| !group.as_ref().is_ok_and(|it| it.template.is_none()));
        let listed = ordinary.map(|(name, group)| {
            (name.clone(), group.clone().and_then(|group| self.describe_if_readable(name, &group, &machines)))
        });
        Ok(listed.collect())
    }

    async fn grow(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let (group, _) = self.begin_write(name, Some(from)).await?;
        let (behaviour, count) = (&group.behaviour, to.saturating_sub(from));
        let template = group.template.as_ref().ok_or_else(|| rejected(format!("{name} is an open group")))?;
        if count == 0 {
            return Err(rejected(format!("{to} is no larger than {from}")));
        }
        if let Some(quota) = behaviour.quota.filter(|quota| to > *quota) {
            let message = format!("{to} nodes exceed the fake.plimsoll.dev/quota of {quota}");
            return Err(CloudError::new(CloudErrorKind::Quota, message));
        }
        match behaviour.stock {
            Stock::SoldOut => {
                let message = "no machines are to be had, as fake.plimsoll.dev/stock-out says";
                return Err(CloudError::new(CloudErrorKind::StockOut, message));
            }
            Stock::SilentlySoldOut => self.shortfalls().entry(name.clone()).or_default().unfilled += count,
            Stock::Plenty => {
                self.make(&Blueprint { group: name, template, behaviour, origin: None, startup_taints: &[] }, count)
                    .await?;
            }
        }
        end_write(&group)
    }

    async fn delete(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let (group, state) = self.begin_write(name, None).await?;
        if let Some(shortfall) = self.shortfalls().get_mut(name) {
            shortfall.unregistered.retain(|machine| !instances.contains(&machine.instance.id));
        }
        let named = state.nodes_of(name).filter(|node| instances.contains(&InstanceId::new(&node.spec.provider_id)));
        let nodes = Collection::of(&self.client, Kind::Node);
        let deletions = named.map(|node| nodes.delete(&node.metadata.name, Some(&node.metadata.uid))).collect();
        self.write_all(deletions).await.map_err(as_uncertain)?;
        end_write(&group)
    }

    async fn withdraw(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let (group, _) = self.begin_write(name, Some(from)).await?;
        if let Some(shortfall) = self.shortfalls().get_mut(name) {
            shortfall.unfilled = shortfall.unfilled.saturating_sub(from.saturating_sub(to));
        }
        end_write(&group)
    }

    async fn lead(&self) {
        kubelet::run(&self.client, &self.news).await;
    }

    async fn urgent_news(&self) {
        self.news.next().await;
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }
}

pub fn end_write(group: &Group) -> Result<(), CloudError> {
    match group.behaviour.call_failure {
        Some(CallFailure::LostReply) => Err(injected(CloudErrorKind::Uncertain)),
        _ => Ok(()),
    }
}

fn injected(kind: CloudErrorKind) -> CloudError {
    CloudError::new(kind, "the call failed, as fake.plimsoll.dev/fail-calls says")
}

/// Some of several writes may have taken effect.
pub fn as_uncertain(error: CloudError) -> CloudError {
    CloudError { kind: CloudErrorKind::Uncertain, ..error }
}
