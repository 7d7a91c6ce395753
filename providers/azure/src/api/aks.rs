//! AKS's clusters and agent pools. AKS does not support writes to its scale sets, and sets them back to the count
//! that it has on record.

use std::collections::BTreeMap;
use std::sync::Arc;

use azure_core_legacy::Method;
use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::{conflict, rejected, uncertain};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arm::{Arm, Operation, json};
use super::errors::Problem;

const API_VERSION: &str = "2025-05-01";
const CLUSTERS: &str = "providers/Microsoft.ContainerService/managedClusters";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    /// It leaves out deallocated machines.
    pub count: Option<u32>,
    pub mode: Option<String>,
    pub provisioning_state: Option<String>,
    pub power_state: Option<PowerState>,
    pub scale_down_mode: Option<String>,
    pub enable_auto_scaling: Option<bool>,
    pub max_pods: Option<u16>,
    pub node_labels: Option<BTreeMap<String, String>>,
    pub node_taints: Option<Vec<String>>,
    pub tags: Option<BTreeMap<String, String>>,
    e_tag: Option<String>,
    /// All that the list of clusters says of it.
    #[serde(skip)]
    pub source: Arc<Value>,
    #[serde(skip)]
    pub cluster: Arc<Cluster>,
}

#[derive(Clone, Default, Deserialize)]
pub struct PowerState {
    pub code: Option<String>,
}

#[derive(Default)]
pub struct Cluster {
    pub id: String,
    pub location: String,
    pub is_upgrading: bool,
    /// That of its control plane.
    pub version: String,
    /// AKS keeps the pools' Kubernetes version current, and their node image.
    pub upgrades_version: bool,
    pub upgrades_image: bool,
    /// The names of its API server.
    pub hosts: Vec<String>,
    pub power_state: Option<PowerState>,
}

/// A pool, read afresh for a write.
pub struct AgentPool {
    pub pool: Pool,
    /// A write replaces the whole pool, so every field is kept.
    properties: serde_json::Map<String, Value>,
}

impl Pool {
    /// Returns a pool of which only the place is known. `cluster` is a resource ID.
    pub fn named(cluster: &str, name: &str) -> Self {
        Self {
            name: name.into(),
            cluster: Arc::new(Cluster { id: cluster.into(), ..Default::default() }),
            ..Default::default()
        }
    }

    /// While AKS works on a pool, its scale set may not show the size that it is on its way to.
    pub fn is_idle(&self) -> bool {
        matches!(self.provisioning_state.as_deref(), None | Some("Succeeded" | "Failed" | "Canceled"))
    }

    /// Why its last operation failed.
    pub fn failure(&self) -> CloudError {
        let unexplained =
            |_| rejected(format!("the last operation on the node pool {} failed; see its activity log", self.name));
        Problem::deserialize(&self.source["status"]["provisioningError"]).map_or_else(unexplained, |it| it.failure())
    }

    fn if_match(&self) -> Option<(&'static str, &str)> {
        self.e_tag.as_deref().map(|etag| ("if-match", etag))
    }

    fn read(name: &str, source: impl Into<Value>, cluster: &Arc<Cluster>) -> Result<Self, CloudError> {
        let source = source.into();
        let pool = Self::deserialize(&source);
        let pool = pool.map_err(|error| uncertain(format!("AKS's node pool {name} could not be read ({error})")))?;
        Ok(Self { name: name.into(), source: Arc::new(source), cluster: cluster.clone(), ..pool })
    }
}

impl AgentPool {
    pub fn set_tag(&mut self, key: &str, value: &str) {
        let mut tags = self.pool.tags.clone().unwrap_or_default();
        tags.insert(key.into(), value.into());
        self.properties.insert("tags".into(), json!(tags));
    }
}

impl Cluster {
    pub fn name(&self) -> &str {
        self.after("managedClusters")
    }

    pub fn resource_group(&self) -> &str {
        self.after("resourceGroups")
    }

    fn after(&self, word: &str) -> &str {
        self.id.split('/').skip_while(|segment| !segment.eq_ignore_ascii_case(word)).nth(1).unwrap_or_default()
    }
}

impl Arm {
    /// The node pools of the AKS cluster whose nodes are in the resource group, if Plimsoll may see it.
    pub async fn pools(&self) -> Result<Vec<Pool>, CloudError> {
        #[derive(Deserialize)]
        struct Listed {
            id: String,
            #[serde(default)]
            location: String,
            properties: Properties,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Properties {
            node_resource_group: String,
            agent_pool_profiles: Vec<Value>,
            provisioning_state: Value,
            current_kubernetes_version: Option<String>,
            auto_upgrade_profile: Value,
            power_state: Option<PowerState>,
            fqdn: Option<String>,
            #[serde(rename = "privateFQDN")]
            private_fqdn: Option<String>,
        }
        let link = format!("/subscriptions/{}/{CLUSTERS}?api-version={API_VERSION}", self.subscription);
        let is_ours = |it: &Listed| it.properties.node_resource_group.eq_ignore_ascii_case(&self.resource_group);
        let Some(Listed { id, location, properties }) = self.list(&link).await?.into_iter().find(is_ours) else {
            return Ok(Vec::new());
        };
        let is_among = |channel: &str, values: &[&str]| {
            values.contains(&properties.auto_upgrade_profile[channel].as_str().unwrap_or_default())
        };
        let cluster = Arc::new(Cluster {
            id,
            location: location.replace(' ', "").to_lowercase(),
            is_upgrading: properties.provisioning_state == "Upgrading",
            version: properties.current_kubernetes_version.unwrap_or_default(),
            upgrades_version: is_among("upgradeChannel", &["patch", "stable", "rapid"]),
            upgrades_image: is_among("upgradeChannel", &["node-image"])
                || is_among("nodeOSUpgradeChannel", &["NodeImage", "SecurityPatch"]),
            hosts: properties.fqdn.into_iter().chain(properties.private_fqdn).collect(),
            power_state: properties.power_state,
        });
        let pool = |source: &Value| Pool::read(source["name"].as_str().unwrap_or_default(), source.clone(), &cluster);
        properties.agent_pool_profiles.iter().map(pool).collect()
    }

    pub async fn agent_pool(&self, listed: &Pool) -> Result<AgentPool, CloudError> {
        #[derive(Deserialize)]
        struct Resource {
            properties: serde_json::Map<String, Value>,
        }
        let Resource { properties } = json(self.get(self.pool_url(listed, "")?).await?).await?;
        Ok(AgentPool { pool: Pool::read(&listed.name, properties.clone(), &listed.cluster)?, properties })
    }

    /// The same call would also overwrite a pool of that name, so one is looked for first, and Azure is told to refuse.
    pub async fn create_pool(&self, pool: &Pool, properties: Value) -> Result<(), CloudError> {
        match self.agent_pool(pool).await {
            Err(CloudError { kind: CloudErrorKind::Rejected, .. }) => {}
            Err(error) => return Err(error),
            Ok(_) => {
                return Err(conflict(format!("the node pool {} exists", pool.name)));
            }
        }
        let (url, body) = (self.pool_url(pool, "")?, json!({"properties": properties}));
        self.send(Method::Put, url, Some(body), Some(("if-none-match", "*"))).await.map(drop)
    }

    /// Fails with a conflict if the pool has changed since it was read.
    pub async fn delete_pool(&self, read: &AgentPool) -> Result<(), CloudError> {
        self.send(Method::Delete, self.pool_url(&read.pool, "")?, None, read.pool.if_match()).await.map(drop)
    }

    /// Fails with a conflict if the pool has changed since it was read.
    pub async fn scale_pool(&self, read: &AgentPool, count: u32) -> Result<Option<Operation>, CloudError> {
        let mut properties = read.properties.clone();
        properties.insert("count".into(), count.into());
        let (url, body) = (self.pool_url(&read.pool, "")?, json!({"properties": properties}));
        Ok(Operation::new(self.send(Method::Put, url, Some(body), read.pool.if_match()).await?.headers()))
    }

    /// Deletes the machines, which lowers the count by as many. A machine's name is its host name.
    pub async fn delete_machines(&self, pool: &Pool, names: Vec<String>) -> Result<Option<Operation>, CloudError> {
        let (url, body) = (self.pool_url(pool, "/deleteMachines")?, json!({"machineNames": names}));
        Ok(Operation::new(self.send(Method::Post, url, Some(body), None).await?.headers()))
    }

    fn pool_url(&self, pool: &Pool, action: &str) -> Result<Url, CloudError> {
        let (subscription, group, cluster) = (&self.subscription, pool.cluster.resource_group(), pool.cluster.name());
        let path = format!("/subscriptions/{subscription}/resourceGroups/{group}/{CLUSTERS}/{cluster}/agentPools");
        self.url(&format!("{path}/{}{action}?api-version={API_VERSION}", pool.name))
    }
}
