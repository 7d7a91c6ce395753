//! Reading our cluster's node pools, with the instance groups of those that open groups have.

use std::collections::BTreeMap;

use plimsoll_model::{CloudError, CloudErrorKind, OfferingKey, keys};
use plimsoll_provider::pools::{NodePool, PoolState, Survey, is_pool_name, is_same_minor, kept};
use plimsoll_provider::{rejected, uncertain};
use serde_json::Value;

use super::Gke;
use crate::api::{self, Cluster, failure};
use crate::discovery::{Bounds, Found};
use crate::reference::GroupRef;

impl Gke {
    /// Returns our cluster and its project.
    pub(super) async fn cluster(&self) -> Result<(&str, Cluster), CloudError> {
        let mut missing_zones = Vec::new();
        for project in &self.projects {
            let mut listed = self.rest.clusters(project).await?;
            if let Some(at) = self.identity.position(&listed) {
                return Ok((project, listed.clusters.swap_remove(at)));
            }
            missing_zones.append(&mut listed.missing_zones);
        }
        if !missing_zones.is_empty() {
            return Err(uncertain(format!("GKE cannot list the clusters in {} now", missing_zones.join(", "))));
        }
        Err(rejected(
            "open groups need GKE, and nothing shows which of its clusters this is; reach the API server by GKE's own \
             address and certificate, or set --cluster-name to a name that only one cluster has",
        ))
    }

    pub(super) async fn read_pools(&self) -> Result<Survey, CloudError> {
        let (project, cluster) = self.cluster().await?;
        let Cluster { name, location, .. } = &cluster;
        if cluster.autopilot.enabled {
            return Err(rejected(format!("{name} is an Autopilot cluster, whose nodes only GKE may change")));
        }
        let (mut pools, places): (Vec<_>, Vec<_>) =
            cluster.pools().map(|(pool, source)| read(pool, source, &cluster)).unzip();
        let absent = |place: &GroupRef| Err(uncertain(format!("Compute Engine does not list {} yet", place.name)));
        let mut found: BTreeMap<_, _> = places.iter().flatten().map(|place| (place.key(), absent(place))).collect();
        let mut unreachable = Vec::new();
        if !found.is_empty() {
            let listed = self.compute.groups(project).await?;
            unreachable = listed.unreachable;
            for (place, source) in listed.groups {
                if let Some(entry) = found.get_mut(&place.key()) {
                    *entry = Ok(Found { place, bounds: Bounds::default(), source });
                }
            }
        }
        // A group in a zone that did not answer may exist, and have machines.
        let reached = places.iter().flatten().filter(|place| !unreachable.contains(&place.scope));
        let absent: Vec<_> =
            reached.map(GroupRef::key).filter(|key| found.get(key).is_some_and(Result::is_err)).collect();
        let mut listing = self.groups.list(found).await;
        for (pool, places) in pools.iter_mut().zip(places) {
            pool.groups = places.iter().filter_map(|place| listing.remove_entry(&place.key())).collect();
            // A pool whose creation failed may name a group that was never made.
            if matches!(pool.state, PoolState::Failed(_)) {
                pool.groups.retain(|key, _| !absent.contains(key));
            }
        }
        let path = format!("projects/{project}/locations/{location}/clusters/{name}");
        Ok(Survey {
            cluster: name.clone(),
            path,
            location: location.clone(),
            is_upgrading: cluster.status == "RECONCILING",
            pools,
        })
    }
}

/// Also returns the groups that are to be read.
fn read(pool: api::NodePool, source: &Value, cluster: &Cluster) -> (NodePool, Vec<GroupRef>) {
    let (config, text) = (&source["config"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    let mut places: Vec<_> = pool.groups().collect();
    let aliases = places.iter().flat_map(|place| [place.key().to_string(), place.url(), place.name.clone()]).collect();
    let state = match pool.status.as_str() {
        "PROVISIONING" => PoolState::Creating,
        "STOPPING" => PoolState::Deleting,
        "ERROR" => {
            let condition = &source["conditions"][0];
            let message = condition["message"].as_str().or(source["statusMessage"].as_str());
            let code = condition["code"].as_str().or(condition["canonicalCode"].as_str());
            PoolState::Failed(failure(code, message.or(Some("GKE has failed the node pool")), CloudErrorKind::Rejected))
        }
        "RECONCILING" => PoolState::Upgrading,
        _ if pool.is_in_blue_green_upgrade() => PoolState::Upgrading,
        _ if places.is_empty() => PoolState::Busy,
        _ => PoolState::Ready,
    };
    places.retain(|_| is_pool_name(&pool.name) && state != PoolState::Creating);
    let tags = config["resourceLabels"].as_object().into_iter().flatten();
    let described = NodePool {
        name: pool.name,
        aliases,
        state,
        tags: tags.map(|(key, value)| (key.clone(), text(value))).collect(),
        offering: OfferingKey {
            instance_type: text(&config["machineType"]).into(),
            zone: text(&source["locations"][0]).into(),
            capacity_type: text(&config["labels"][keys::CAPACITY_TYPE]).parse().unwrap_or_default(),
        },
        version: if source["management"]["autoUpgrade"] == true { String::new() } else { text(&source["version"]) },
        groups: BTreeMap::new(),
        source: to_copy(source, cluster),
    };
    (described, places)
}

/// Returns the pool without what GKE works out afresh for a copy.
fn to_copy(source: &Value, cluster: &Cluster) -> Value {
    // GKE withdraws old patches, and gives a pool that names no version the control plane's.
    let is_default = is_same_minor(source["version"].as_str().unwrap_or_default(), &cluster.current_master_version);
    let mut source = kept(source, |key, _| key != "version" || !is_default);
    // These follow the machine type, whose change must not make the copies outdated.
    if let Some(reserved) = source.pointer_mut("/config/kubeletConfig/reservedResourcesConfig") {
        *reserved = kept(reserved, |key, _| !key.starts_with("effective"));
    }
    source
}
