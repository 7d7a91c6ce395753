//! The provider's calls, each made of one or more calls to the plug-in.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use plimsoll_model::{CloudError, CloudErrorKind, CloudGroup, InstanceId, InstanceState, Listing, Name, Price, keys};
use plimsoll_provider::{Hints, PriceCache, Provider, RecentWrites, group_name, rejected, uncertain, unfilled};
use tonic::Code;

use crate::client::{Client, Failure, call};
use crate::nodes::Nodes;
use crate::proto::{self, Deletion, Empty, GroupId, NodeSummary, OptionsRequest, PriceRequest, Resize, Seconds};
use crate::{describe, options};

const GROUPS_AT_ONCE: usize = 8;
const HOUR: Duration = Duration::from_hours(1);
/// Cluster Autoscaler puts this on the Node that it makes up for an instance that has none.
const MADE_UP_NODE: &str = "k8s.io/cluster-autoscaler/fake-node-reason";
const ALL_OR_NOTHING: &str = "the plug-in scales it only to zero or to its maximum, which Plimsoll does not do; \
                              turn zeroOrMaxNodeScaling off";

pub struct External {
    client: Arc<Client>,
    nodes: Nodes,
    writes: RecentWrites,
    /// The key is the template node's name and labels.
    prices: PriceCache<(String, BTreeMap<String, String>)>,
    /// The groups of the last listing.
    groups: Mutex<BTreeMap<Name, proto::Group>>,
}

impl External {
    pub fn new(client: Client, nodes: Nodes) -> Self {
        let client = Arc::new(client);
        let pricing = client.clone();
        let prices = PriceCache::new(HOUR, move |(name, labels)| {
            hourly_price(pricing.clone(), NodeSummary { name, labels, ..Default::default() })
        });
        Self { client, nodes, writes: RecentWrites::default(), prices, groups: Mutex::default() }
    }

    /// The group's size and instances, with the instances also as the plug-in spells them.
    async fn read(&self, source: &proto::Group) -> Result<(CloudGroup, Vec<proto::Instance>), CloudError> {
        let (client, id) = (&self.client, || GroupId { id: source.id.clone() });
        let target = call!(client.node_group_target_size, "NodeGroupTargetSize", id()).await?.size;
        let instances = call!(client.node_group_nodes, "NodeGroupNodes", id()).await?.instances;
        let (min, max) = (source.min_size, source.max_size);
        if target < 0 || min < 0 || min > max {
            return Err(rejected(format!("the plug-in gives {} the target {target} within {min} to {max}", source.id)));
        }
        if instances.iter().any(|instance| instance.id.is_empty()) {
            return Err(rejected(format!("the plug-in lists an instance of {} with no id", source.id)));
        }
        let group = CloudGroup {
            id: source.id.as_str().into(),
            min_size: Some(min.unsigned_abs()),
            max_size: Some(max.unsigned_abs()),
            target: target.unsigned_abs(),
            instances: instances.iter().map(describe::instance).collect(),
            ..Default::default()
        };
        Ok((group, instances))
    }

    async fn read_named(&self, name: &Name) -> Result<(CloudGroup, Vec<proto::Instance>), CloudError> {
        let source = self.groups().get(name).cloned();
        self.read(&source.ok_or_else(|| rejected(format!("{name} is not among the plug-in's groups")))?).await
    }

    async fn describe(&self, name: &Name, source: &proto::Group) -> Result<CloudGroup, CloudError> {
        let (client, (mut group, _)) = (&self.client, self.read(source).await?);
        self.writes.correct(name, &mut group);
        let mut hints = Hints::default();

        // Either reply may hold a setting that forbids removing nodes, so a group is not reported while one is
        // in doubt. A plain error is taken as "none": that is how plug-ins written in Go say so.
        let request = GroupId { id: source.id.clone() };
        let node = match call!(client.node_group_template_node_info, "NodeGroupTemplateNodeInfo", request).await {
            Ok(template) => template.node.or(template.old_node),
            Err(Failure { code: Some(Code::Unimplemented), .. }) => None,
            Err(Failure { error, .. }) if error.kind == CloudErrorKind::Rejected => {
                hints.warnings.push(format!("the group cannot grow from zero: {error}"));
                None
            }
            Err(failure) => return Err(failure.into()),
        };
        if let Some(node) = node {
            let mut labels = node.metadata.clone().unwrap_or_default().labels;
            // Plug-ins make up a new name for each template, which would defeat the cache.
            labels.remove(keys::HOSTNAME);
            group.price = self.prices.get(&(format!("{}-template", source.id), labels));
            group.template = Some(describe::template(node, &mut hints));
        }
        let request = OptionsRequest { id: source.id.clone(), defaults: Some(options::defaults()) };
        match call!(client.node_group_get_options, "NodeGroupGetOptions", request).await.map(|reply| reply.options) {
            Ok(Some(given)) => {
                options::read(&given, &mut hints);
                group.refusal = given.zero_or_max_scaling.then(|| ALL_OR_NOTHING.into());
            }
            Err(failure) if failure.error.kind != CloudErrorKind::Rejected => return Err(failure.into()),
            Ok(None) | Err(_) => {}
        }
        Ok(CloudGroup { settings: hints.settings, warnings: hints.warnings, ..group })
    }

    /// Reads a group whose target must be `from`.
    async fn read_to_resize(&self, name: &Name, from: u32, to: u32) -> Result<CloudGroup, CloudError> {
        let (mut group, _) = self.read_named(name).await?;
        self.writes.check_resize(name, &mut group, from, to)?;
        self.writes.check_relative_resize(name, from)?;
        Ok(group)
    }

    async fn resize(&self, name: &Name, group: &CloudGroup, to: u32) -> Result<(), CloudError> {
        let delta = i32::try_from(i64::from(to) - i64::from(group.target));
        let delta = delta.map_err(|_| rejected(format!("{name} cannot have {to} instances")))?;
        let (client, request) = (&self.client, Resize { delta, id: group.id.to_string() });
        let reply = match delta > 0 {
            true => call!(client.node_group_increase_size, "NodeGroupIncreaseSize", request).await,
            false => call!(client.node_group_decrease_target_size, "NodeGroupDecreaseTargetSize", request).await,
        };
        let result = reply.map(drop).map_err(CloudError::from);
        self.writes.resized(name, group.target, to, &result);
        result
    }

    fn groups(&self) -> MutexGuard<'_, BTreeMap<Name, proto::Group>> {
        plimsoll_provider::lock(&self.groups)
    }
}

#[async_trait]
impl Provider for External {
    async fn list(&self) -> Result<Listing, CloudError> {
        let client = &self.client;
        client.reload_certificates();
        call!(client.refresh, "Refresh", Empty {}).await?;
        let found = call!(client.node_groups, "NodeGroups", Empty {}).await?.groups;
        if found.is_empty() {
            return Err(rejected("the plug-in lists no node group; choose the groups in its own configuration"));
        }
        let found: BTreeMap<_, _> = found.into_iter().map(|group| (group_name(&group.id), group)).collect();
        self.groups().clone_from(&found);
        let groups = found.into_iter().map(|(name, source)| async move {
            let group = self.describe(&name, &source).await;
            (name, group)
        });
        Ok(stream::iter(groups).buffer_unordered(GROUPS_AT_ONCE).collect().await)
    }

    async fn grow(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let group = self.read_to_resize(name, from, to).await?;
        if to <= from {
            return Err(rejected(format!("{name} cannot grow from {from} to {to}")));
        }
        self.resize(name, &group, to).await
    }

    async fn delete(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let (mut group, spellings) = self.read_named(name).await?;
        let doomed = self.writes.deletable(name, &mut group, instances)?;
        if doomed.is_empty() {
            return Ok(());
        }
        let mut registered = self.nodes.of(&doomed).await?;
        let chosen = group.instances.iter().zip(spellings).filter(|(instance, _)| doomed.contains(&instance.id));
        let nodes = chosen.map(|(instance, proto::Instance { id, .. })| {
            registered.remove(&instance.id).unwrap_or_else(|| {
                let reason =
                    if matches!(instance.state, InstanceState::Failed(_)) { "create-error" } else { "unregistered" };
                let annotations = [(MADE_UP_NODE.into(), reason.into())].into();
                NodeSummary { provider_id: id.clone(), name: id, annotations, ..Default::default() }
            })
        });
        let (client, request) = (&self.client, Deletion { nodes: nodes.collect(), id: group.id.to_string() });
        let reply = call!(client.node_group_delete_nodes, "NodeGroupDeleteNodes", request).await;
        // A plain error does not say how far the plug-in got.
        let result = reply.map(drop).map_err(|Failure { error, code }| match code {
            Some(Code::Unknown) => uncertain(error.message),
            _ => error,
        });
        self.writes.deleted(name, group.target, &doomed, &result);
        result
    }

    async fn withdraw(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let group = self.read_to_resize(name, from, to).await?;
        let to = to.max(from.saturating_sub(unfilled(&group))).max(group.min_size.unwrap_or(0));
        if to >= from { Ok(()) } else { self.resize(name, &group, to).await }
    }
}

async fn hourly_price(client: Arc<Client>, node: NodeSummary) -> Result<Option<Price>, CloudError> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let [start, end] = [now, now + HOUR].map(|time| Some(Seconds { seconds: time.as_secs().cast_signed(), nanos: 0 }));
    let request = PriceRequest { node: Some(node), old_start: start, old_end: end, start, end };
    match call!(client.pricing_node_price, "PricingNodePrice", request).await {
        // A stub that answers with an empty message does not mean that its nodes are free.
        Ok(reply) => Ok(Price::per_hour(reply.price).filter(|price| price.0 > 0)),
        Err(Failure { code: Some(Code::Unimplemented), .. }) => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}
