//! What GKE says of the node pool that a group belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::CloudError;
use plimsoll_provider::{Lookup, Pending, uncertain};
use tokio::time::Instant;

use super::ClusterIdentity;
use crate::api::{Cluster, Clusters, NodePool, Rest};
use crate::reference::GroupRef;

/// The default stands for a group that is not GKE's.
#[derive(Clone, Default)]
pub struct Pool {
    pub refusal: Option<String>,
    pub no_growth: Option<String>,
    pub upgrading: bool,
    pub max_pods: Option<i64>,
}

struct Reading {
    pools: BTreeMap<GroupRef, Pool>,
    missing_zones: Vec<String>,
}

pub struct Pools {
    /// A group that the project's reading lacks may be newer than it, and gets a reading of its own.
    by_project: Lookup<(String, Option<GroupRef>), Arc<Reading>>,
}

impl Pools {
    pub fn new(api: &Arc<Rest>, identity: ClusterIdentity) -> Self {
        let source = Arc::new((api.clone(), identity));
        let by_project =
            Lookup::new(&source, Duration::from_secs(50), |source, (project, _): (String, _)| async move {
                let (api, identity) = &*source;
                Ok(Arc::new(Reading::new(api.clusters(&project).await?, identity)))
            });
        Self { by_project }
    }

    /// A group is refused unless GKE lists it in our cluster.
    pub async fn of(&self, place: &GroupRef, deadline: Instant) -> Result<Pool, CloudError> {
        let unknown = |why: String| {
            let why = format!("which GKE cluster it belongs to, and whether GKE autoscales it, is unknown: {why}");
            Ok(Pool { refusal: Some(why), ..Default::default() })
        };
        let mut missing_zones = String::new();
        for newcomer in [None, Some(place.clone())] {
            let reading = match self.by_project.get((place.project.clone(), newcomer), deadline).await {
                Ok(Ok(reading)) => reading,
                Ok(Err(error)) if error.is_lasting() => return unknown(error.message),
                Ok(Err(error)) => return Err(error),
                Err(Pending) => return Err(uncertain("its GKE node pool is still being read")),
            };
            if let Some(pool) = reading.pools.get(place) {
                return Ok(pool.clone());
            }
            missing_zones = reading.missing_zones.join(", ");
        }
        if !missing_zones.is_empty() {
            return Err(uncertain(format!("its GKE node pool is unknown while GKE cannot list {missing_zones}")));
        }
        unknown(format!("no cluster of {} lists it", place.project))
    }
}

impl Reading {
    fn new(listed: Clusters, identity: &ClusterIdentity) -> Self {
        let (ours, mut pools) = (identity.position(&listed).and_then(|at| listed.clusters.get(at)), BTreeMap::new());
        for cluster in listed.clusters.iter().filter(|_| ours.is_some() || listed.missing_zones.is_empty()) {
            for (pool, _) in cluster.pools() {
                for group in pool.groups() {
                    let described = Pool {
                        refusal: refusal(ours, cluster, &pool),
                        no_growth: no_growth(&pool, &group),
                        upgrading: ["PROVISIONING", "RECONCILING", "STOPPING"].contains(&pool.status.as_str())
                            || pool.is_in_blue_green_upgrade(),
                        max_pods: pool.max_pods_constraint.max_pods_per_node.parse::<u16>().ok().map(i64::from),
                    };
                    pools.insert(group, described);
                }
            }
        }
        Self { pools, missing_zones: listed.missing_zones }
    }
}

fn refusal(ours: Option<&Cluster>, cluster: &Cluster, pool: &NodePool) -> Option<String> {
    let Cluster { name, location, .. } = cluster;
    match ours {
        None => Some(format!(
            "it belongs to the GKE cluster {name} in {location}, and nothing shows that to be this cluster; reach the \
             API server by GKE's own address and certificate, or set --cluster-name to a name that only one cluster has"
        )),
        Some(ours) if (&ours.name, &ours.location) != (name, location) => Some(format!(
            "it belongs to the GKE cluster {name} in {location}, and this is {} in {}",
            ours.name, ours.location
        )),
        _ if cluster.autopilot.enabled => {
            Some(format!("{name} is an Autopilot cluster, whose nodes only GKE may change"))
        }
        _ => pool.autoscaling.enabled.then(|| {
            format!(
                "GKE's autoscaler controls its node pool; run `gcloud container node-pools update {} --cluster={name} \
                 --location={location} --no-enable-autoscaling`",
                pool.name
            )
        }),
    }
}

fn no_growth(pool: &NodePool, group: &GroupRef) -> Option<String> {
    let upgrade = &pool.update_info.blue_green_info;
    let is_undone = upgrade.phase == "ROLLBACK_STARTED";
    let leaving = if is_undone { &upgrade.green_instance_group_urls } else { &upgrade.blue_instance_group_urls };
    let is_leaving = leaving.iter().any(|url| GroupRef::parse(url).as_ref() == Some(group));
    is_leaving.then(|| "GKE will delete it at the end of its node pool's blue-green upgrade".into())
}
