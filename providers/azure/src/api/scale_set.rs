//! The fields of a scale set that take some digging.

use azure_mgmt_compute::models::{Priority, VirtualMachineScaleSet, VirtualMachineScaleSetVmProfile};

/// AKS gives it to the scale set of a node pool.
pub const POOL_TAG: &str = "aks-managed-poolName";

pub fn name(set: &VirtualMachineScaleSet) -> &str {
    set.resource.name.as_deref().unwrap_or_default()
}

pub fn tags(set: &VirtualMachineScaleSet) -> impl Iterator<Item = (&str, &str)> {
    let tags = set.resource.tags.iter().filter_map(|tags| tags.as_object()).flatten();
    tags.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default().trim()))
}

pub fn tag<'a>(set: &'a VirtualMachineScaleSet, key: &str) -> Option<&'a str> {
    tags(set).find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

pub fn provisioning_state(set: &VirtualMachineScaleSet) -> &str {
    set.properties.as_ref().and_then(|properties| properties.provisioning_state.as_deref()).unwrap_or_default()
}

pub fn profile(set: &VirtualMachineScaleSet) -> Option<&VirtualMachineScaleSetVmProfile> {
    set.properties.as_ref()?.virtual_machine_profile.as_ref()
}

pub fn is_spot(set: &VirtualMachineScaleSet) -> bool {
    profile(set).is_some_and(|profile| matches!(profile.priority, Some(Priority::Spot | Priority::Low)))
}

pub fn restores_spot(set: &VirtualMachineScaleSet) -> bool {
    set.properties.as_ref().and_then(|properties| properties.spot_restore_policy.as_ref()?.enabled) == Some(true)
}
