//! Reading our cluster's node pools, with the scale sets of those that open groups have.

use std::collections::BTreeMap;

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use plimsoll_model::{CloudError, OfferingKey, keys};
use plimsoll_provider::pools::{NodePool, PoolState, Survey, is_pool_name, is_same_minor, kept};
use plimsoll_provider::{rejected, uncertain};
use serde_json::Value;

use super::{Aks, zone_name};
use crate::api::Pool;
use crate::api::scale_set::{POOL_TAG, name, tag};
use crate::discovery::{is_of_open_group, key};

impl Aks {
    pub(super) async fn read_pools(&self) -> Result<Survey, CloudError> {
        let pools = self.api.pools().await?;
        let Some(cluster) = pools.first().map(|pool| &pool.cluster) else {
            return Err(rejected(format!(
                "open groups need AKS, and no cluster that Plimsoll may see has its nodes in {}; check \
                 ARM_RESOURCE_GROUP, and allow Microsoft.ContainerService/managedClusters/read",
                self.api.resource_group
            )));
        };
        let sets = self.api.scale_sets().await?;
        // One set that shows the cluster to be ours is enough, since only some may have the tag that names it.
        let refusals = sets.iter().map(|set| self.describer.identity.refusal(set, pools.first()));
        if let Some(why) = refusals.min().ok_or_else(|| uncertain("Azure lists no scale set of the cluster"))? {
            return Err(rejected(format!("no node pool is made in {}: {why}", self.api.resource_group)));
        }

        let owned = sets.iter().filter(|set| is_of_open_group(set));
        let mut listing = self.sets.list(owned.map(|set| (key(name(set)), Ok(set.clone()))).collect()).await;
        let mut described = Vec::new();
        for pool in &pools {
            let is_its = |set: &&VirtualMachineScaleSet| tag(set, POOL_TAG) == Some(&pool.name);
            let names: Vec<_> = sets.iter().filter(is_its).map(name).collect();
            let mut node_pool = read(pool, &names);
            if node_pool.state != PoolState::Creating {
                node_pool.groups = names.iter().filter_map(|name| listing.remove_entry(&key(name))).collect();
            }
            for (name, group) in node_pool.groups.iter_mut().filter_map(|(name, it)| Some((name, it.as_mut().ok()?))) {
                self.sets.add_awaited(name, pool, group);
            }
            if names.is_empty() && is_pool_name(&pool.name) && pool.count > Some(0) {
                node_pool.groups.insert(key(&pool.name), Err(uncertain("Azure does not list its scale set")));
            }
            described.push(node_pool);
        }
        let (path, is_upgrading) = (cluster.id.clone(), cluster.is_upgrading);
        Ok(Survey {
            cluster: cluster.name().to_lowercase(),
            path,
            location: cluster.location.clone(),
            is_upgrading,
            pools: described,
        })
    }
}

fn read(pool: &Pool, sets: &[&str]) -> NodePool {
    let (source, cluster) = (&*pool.source, &pool.cluster);
    let state = match pool.provisioning_state.as_deref().unwrap_or_default() {
        "Creating" => PoolState::Creating,
        "Deleting" => PoolState::Deleting,
        "Failed" | "Canceled" if sets.is_empty() => PoolState::Failed(pool.failure()),
        state if state.starts_with("Upgrading") => PoolState::Upgrading,
        _ if pool.is_idle() && !sets.is_empty() => PoolState::Ready,
        _ => PoolState::Busy,
    };
    // An image's name ends in its date, as in AKSUbuntu-2204gen2containerd-202501.12.0.
    let image = text(&source["nodeImageVersion"]).rsplit('-').next().filter(|_| !cluster.upgrades_image);
    let version = Some(text(&source["currentOrchestratorVersion"])).filter(|_| !cluster.upgrades_version);
    // AKS withdraws old patches, and gives a pool that names no version the control plane's.
    let is_default = is_same_minor(text(&source["currentOrchestratorVersion"]), &cluster.version);
    NodePool {
        name: pool.name.clone(),
        aliases: sets.iter().flat_map(|name| [(*name).to_owned(), key(name).to_string()]).collect(),
        state,
        tags: pool.tags.clone().unwrap_or_default(),
        offering: OfferingKey {
            instance_type: text(&source["vmSize"]).into(),
            zone: zone_name(&cluster.location, text(&source["availabilityZones"][0])),
            capacity_type: text(&source["nodeLabels"][keys::CAPACITY_TYPE]).parse().unwrap_or_default(),
        },
        // An automatic upgrade of the version brings a new image too.
        version: version.map(|version| format!("{version} {}", image.unwrap_or_default())).unwrap_or_default(),
        groups: BTreeMap::new(),
        source: kept(source, |key, _| key != "currentOrchestratorVersion" || !is_default),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
