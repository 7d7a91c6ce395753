//! What a set's tags and its AKS node pool say about its nodes.

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use plimsoll_model::keys;
use plimsoll_provider::Hints;

use crate::api::Pool;
use crate::api::scale_set::{POOL_TAG, is_spot, profile, tag, tags};

/// It is also the key of the taint that AKS puts on every spot node.
pub const SPOT_LABEL: &str = "kubernetes.azure.com/scalesetpriority";
pub const PRIORITY_LABEL: &str = "kubernetes.azure.com/priority";
pub const SYSTEM_LABEL: &str = "kubernetes.azure.com/os-sku";
const SETTING_PREFIX: &str = "plimsoll.dev_";
const TEMPLATE_PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";

/// What the node pool says overrides the tags.
pub fn read(set: &VirtualMachineScaleSet, pool: Option<&Pool>) -> Hints {
    let mut hints = Hints::default();
    for (key, value) in tags(set) {
        hints.tag(&with_slashes(key), value);
    }
    if let Some(name) = tag(set, POOL_TAG) {
        let disk = profile(set).and_then(|profile| profile.storage_profile.as_ref()?.os_disk.as_ref());
        let kind = disk.map(|disk| if disk.diff_disk_settings.is_some() { "ephemeral" } else { "managed" });
        let tier = serde_json::json!(disk.and_then(|disk| disk.managed_disk.as_ref()?.storage_account_type.as_ref()));
        for (key, value) in [("agentpool", Some(name)), ("storageprofile", kind), ("storagetier", tier.as_str())] {
            let Some(value) = value else { continue };
            hints.label(key, value);
            hints.label(&format!("kubernetes.azure.com/{key}"), value);
        }
        hints.label(PRIORITY_LABEL, if is_spot(set) { "spot" } else { "regular" });
        if is_spot(set) {
            hints.label(SPOT_LABEL, "spot");
            hints.taint(SPOT_LABEL, "spot:NoSchedule");
        }
    }
    let Some(pool) = pool else { return hints };
    if let Some(system) = pool.source["osSKU"].as_str() {
        hints.label(SYSTEM_LABEL, system);
    }
    if let Some(mode) = &pool.mode {
        hints.label("kubernetes.azure.com/mode", &mode.to_lowercase());
    }
    for (key, value) in pool.node_labels.iter().flatten() {
        hints.label(key, value);
    }
    for taint in pool.node_taints.iter().flatten() {
        let (key, value) = taint.split_once(['=', ':']).unwrap_or((taint, ""));
        hints.taint(key, value);
    }
    hints
}

/// A tag's key may not hold a slash. Cluster Autoscaler writes `_` for one, and `~2` for an underscore, except in
/// the name of a resource, where both are slashes.
fn with_slashes(key: &str) -> String {
    let after =
        |prefix: &str| key.get(..prefix.len())?.eq_ignore_ascii_case(prefix).then(|| key.get(prefix.len()..))?;
    if let Some(setting) = after(SETTING_PREFIX) {
        format!("{}{}", keys::SETTING_PREFIX, setting.to_lowercase())
    } else if let Some(hint) = after(TEMPLATE_PREFIX) {
        let escaped = if hint.starts_with("resources_") { "/" } else { "_" };
        format!("{TEMPLATE_PREFIX}{hint}").replace('_', "/").replace("~2", escaped)
    } else {
        key.into()
    }
}
