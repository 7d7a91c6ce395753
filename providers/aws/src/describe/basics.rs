//! What an Auto Scaling group says of itself, with no further call.

use aws_sdk_autoscaling::types::{self as aws, AutoScalingGroup};
use plimsoll_model::{CloudGroup, Instance, InstanceId, InstanceState};
use plimsoll_provider::NamedGroup;

use crate::api::group::{overrides, tag};
use crate::api::provider_id;
use crate::protection::protected_by_owner;

pub fn basics(group: &AutoScalingGroup, named: Option<&NamedGroup>) -> CloudGroup {
    let size = |size: Option<i32>| size.and_then(|size| u32::try_from(size).ok()).unwrap_or(0);
    let (own_min, own_max) = (size(group.min_size), size(group.max_size));
    let within = |size: u32| size.min(own_max).max(own_min);
    let (min, max) = named.map_or((own_min, own_max), |named| (named.min, named.max));

    let mut warnings = Vec::new();
    if (within(min), within(max)) != (min, max) {
        warnings.push(format!(
            "--nodes asks for {min} to {max} nodes, but the Auto Scaling group allows only {own_min} to {own_max}; \
             widen its MinSize and MaxSize"
        ));
    }
    // EKS drains the nodes of a managed node group itself, and its upgrades need the process.
    let is_managed = tag(group, "eks:nodegroup-name").is_some();
    if group.availability_zones().len() > 1 && !is_managed && !is_suspended(group, "AZRebalance") {
        warnings.push(
            "the group spans zones and AZRebalance is on, so AWS may terminate nodes that were not drained; \
             suspend the AZRebalance process, or use one group for each zone"
                .into(),
        );
    }
    if group.new_instances_protected_from_scale_in == Some(true) {
        warnings.push(
            "the group protects its new instances from scale-in, so they are never removed; to allow that, turn \
             NewInstancesProtectedFromScaleIn off and lift the protection of those that run"
                .into(),
        );
    }
    let suspended = |process: &str| {
        let why = || format!("its {process} process is suspended; run `aws autoscaling resume-processes` for it");
        is_suspended(group, process).then(why)
    };
    CloudGroup {
        id: group.auto_scaling_group_name().unwrap_or_default().into(),
        min_size: Some(within(min)),
        max_size: Some(within(max)),
        target: size(group.desired_capacity),
        instances: group.instances().iter().filter_map(|instance| self::instance(group, instance)).collect(),
        refusal: refusal(group),
        no_growth: suspended("Launch"),
        no_removal: suspended("Terminate"),
        protected: protected_by_owner(group).filter_map(instance_id).collect(),
        warnings,
        ..Default::default()
    }
}

fn is_suspended(group: &AutoScalingGroup, process: &str) -> bool {
    group.suspended_processes().iter().any(|suspended| suspended.process_name() == Some(process))
}

/// Instances on standby or detached are outside the target, and are left out so that none is removed.
fn instance(group: &AutoScalingGroup, instance: &aws::Instance) -> Option<Instance> {
    let doomed = instance.health_status().is_some_and(|health| health.eq_ignore_ascii_case("unhealthy"))
        && !["ReplaceUnhealthy", "Terminate", "Launch"].iter().any(|process| is_suspended(group, process));
    let state = match instance.lifecycle_state()?.as_str().split(':').next()? {
        "Pending" => InstanceState::Creating,
        "Terminating" | "Terminated" => InstanceState::Deleting,
        "EnteringStandby" | "Standby" | "Detaching" | "Detached" => return None,
        "Warmed" => InstanceState::Parked,
        _ if doomed => InstanceState::Preempted,
        _ => InstanceState::Running,
    };
    Some(Instance { id: instance_id(instance)?, state, created: None })
}

pub fn instance_id(instance: &aws::Instance) -> Option<InstanceId> {
    Some(provider_id(instance.availability_zone()?, instance.instance_id()?))
}

fn refusal(group: &AutoScalingGroup) -> Option<String> {
    let mut weights = (overrides(group).iter().filter_map(|choice| choice.weighted_capacity()))
        .chain(group.instances().iter().filter_map(|instance| instance.weighted_capacity()));
    if let Some(unit) = group.desired_capacity_type().filter(|unit| !["", "units"].contains(unit)) {
        Some(format!("its desired capacity counts {unit}, not instances; set its DesiredCapacityType to units"))
    } else if weights.any(|weight| weight != "1") {
        Some("its capacity is weighted, so its target is not a number of nodes; remove every WeightedCapacity".into())
    } else if let Some(principal) = group.operator().and_then(|operator| operator.principal()) {
        Some(format!("only {principal} may change it; leave it out of --nodes and --node-group-auto-discovery"))
    } else {
        // A group has a status only while it is being deleted.
        group.status().filter(|status| !status.is_empty()).map(|status| format!("its status in AWS is {status:?}"))
    }
}
