//! A scale set's machines, and what the set says of them without listing them.

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use plimsoll_model::{CloudGroup, Instance, InstanceId, InstanceState, Time};
use plimsoll_provider::Summary;

use crate::api::scale_set::{is_spot, provisioning_state, restores_spot};
use crate::api::{Pool, Problem, Vm};

pub fn summary(set: &VirtualMachineScaleSet) -> Summary {
    Summary {
        target: set.sku.as_ref().and_then(|sku| sku.capacity?.try_into().ok()).unwrap_or(0),
        busy: !["Succeeded", "Failed"].contains(&provisioning_state(set)),
        version: format!("{} {}", provisioning_state(set), set.etag.as_deref().unwrap_or_default()),
    }
}

/// A deallocated machine is parked until [`add_instances`] has judged it.
pub fn instance(machine: &Vm) -> Instance {
    let id = InstanceId::new(&format!("azure://{}", machine.id));
    Instance { id, state: state(machine), created: machine.created.map(Time::from_seconds) }
}

/// Deallocated machines stay parked only if Azure will start them again. They are in the set's capacity, and not
/// in the group's target.
pub fn add_instances(
    set: &VirtualMachineScaleSet,
    pool: Option<&Pool>,
    group: &mut CloudGroup,
    instances: Vec<Instance>,
) {
    group.instances = instances;
    if !restores_spot(set) && pool.is_none_or(|pool| pool.scale_down_mode.as_deref() != Some("Deallocate")) {
        for instance in group.instances.iter_mut().filter(|instance| instance.state == InstanceState::Parked) {
            instance.state = if is_spot(set) { InstanceState::Preempted } else { InstanceState::Running };
        }
    }
    let parked = parked(group);
    group.target = group.target.saturating_sub(parked);
    // AKS starts parked machines before it makes new ones. Restored spot machines come on top.
    if pool.is_none() {
        group.max_size = group.max_size.map(|max| max.saturating_sub(parked).max(group.min_size.unwrap_or(0)));
    }
}

pub fn parked(group: &CloudGroup) -> u32 {
    group.instances.iter().map(|instance| u32::from(instance.state == InstanceState::Parked)).sum()
}

fn state(machine: &Vm) -> InstanceState {
    let status = |prefix: &str| {
        machine.statuses.iter().find_map(|status| Some((status.code.as_deref()?.strip_prefix(prefix)?, status)))
    };
    let power = status("PowerState/").map(|(power, _)| power);
    match (machine.provisioning_state.as_str(), power, status("ProvisioningState/failed")) {
        ("Deleting", ..) => InstanceState::Deleting,
        ("Creating", ..) => InstanceState::Creating,
        // A failed update, of an extension say, marks a machine that works.
        (_, Some("running" | "starting"), _) => InstanceState::Running,
        ("Failed", _, Some((code, status))) => {
            let code = code.strip_prefix('/').unwrap_or("ProvisioningFailed").into();
            let problem = Problem { code, message: status.message.clone().unwrap_or_default(), ..Default::default() };
            InstanceState::Failed(problem.failure())
        }
        (_, Some("deallocating" | "deallocated"), _) => InstanceState::Parked,
        _ => InstanceState::Running,
    }
}
