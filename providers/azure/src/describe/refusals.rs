//! Why a scale set must be left alone.

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use plimsoll_provider::CloudOptions;

use crate::api::scale_set::{profile, provisioning_state, tag};
use crate::api::{Pool, PowerState};

const CLUSTER_TAG: &str = "cluster-autoscaler-name";
/// The domains of AKS's API servers, in the three clouds.
const AKS_DOMAINS: [&str; 3] = [".azmk8s.io", ".aks.containerservice.azure.us", ".cx.prod.service.azk8s.cn"];

/// What shows which cluster is ours.
pub struct ClusterIdentity {
    name: Option<String>,
    host: String,
    /// The sets are chosen by their cluster's tag, which then says nothing new.
    is_chosen_by_tag: bool,
}

impl ClusterIdentity {
    pub fn new(options: &CloudOptions) -> Self {
        Self {
            name: options.cluster_name.clone(),
            host: options.api_server.host.to_lowercase(),
            is_chosen_by_tag: options.discovery.iter().any(|flag| flag.to_lowercase().contains(CLUSTER_TAG)),
        }
    }

    /// The API server's address wins over `--cluster-name`, which may be the cluster's name or its sets' tag.
    pub fn refusal(&self, set: &VirtualMachineScaleSet, pool: Option<&Pool>) -> Option<String> {
        let (host, cluster) = (&self.host, pool.map(|pool| &pool.cluster));
        if let Some(cluster) = cluster.filter(|cluster| !cluster.hosts.is_empty()) {
            if cluster.hosts.iter().any(|own| own.eq_ignore_ascii_case(host)) {
                return None;
            }
            if AKS_DOMAINS.iter().any(|domain| host.ends_with(domain)) {
                let name = cluster.name();
                return Some(format!(
                    "it belongs to the AKS cluster {name}, whose API server is not {host}; check ARM_RESOURCE_GROUP"
                ));
            }
        }
        let (ours, tagged) = (self.name.as_deref()?, tag(set, CLUSTER_TAG));
        let theirs = cluster.map(|cluster| cluster.name()).or(tagged.filter(|_| !self.is_chosen_by_tag))?;
        let is_ours = [Some(theirs), tagged].iter().flatten().any(|name| name.eq_ignore_ascii_case(ours));
        (!is_ours).then(|| {
            format!(
                "it belongs to the cluster {theirs}, and this is {ours}; check ARM_RESOURCE_GROUP and --cluster-name"
            )
        })
    }
}

pub fn pool_refusal(pool: &Pool) -> Option<String> {
    let is_stopped =
        |state: &Option<PowerState>| state.as_ref().is_some_and(|it| it.code.as_deref() == Some("Stopped"));
    let (group, cluster, name) = (pool.cluster.resource_group(), pool.cluster.name(), &pool.name);
    if pool.enable_auto_scaling == Some(true) {
        Some(format!(
            "AKS's autoscaler controls its node pool; run `az aks nodepool update --resource-group {group} \
             --cluster-name {cluster} --name {name} --disable-cluster-autoscaler`"
        ))
    } else if is_stopped(&pool.cluster.power_state) {
        Some(format!("its cluster is stopped; run `az aks start --resource-group {group} --name {cluster}`"))
    } else {
        is_stopped(&pool.power_state).then(|| {
            format!(
                "its node pool is stopped; run `az aks nodepool start --resource-group {group} --cluster-name \
                 {cluster} --name {name}`"
            )
        })
    }
}

pub fn set_refusal(set: &VirtualMachineScaleSet) -> Option<String> {
    if set.properties.as_ref().and_then(|properties| properties.overprovision) == Some(true) {
        Some(format!(
            "Azure overprovisions it, and deletes the spare nodes without draining them; run `az vmss update --ids {} \
             --set overprovision=false`",
            set.resource.id.as_deref().unwrap_or_default()
        ))
    } else if profile(set).is_none() || set.sku.as_ref().and_then(|sku| sku.capacity).is_none() {
        Some("it has no scaling profile, so Azure cannot make its machines; attach one".into())
    } else {
        (provisioning_state(set) == "Deleting").then(|| "it is being deleted".into())
    }
}
