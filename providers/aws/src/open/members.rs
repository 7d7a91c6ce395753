//! The instances of open groups, as EC2 describes them.

use plimsoll_model::{CapacityType, Instance, InstanceState, LaunchFailure, Name, OfferingKey};

use super::tags;
use crate::api::{Ec2Instance, fleet_failure, provider_id};

#[derive(Clone)]
pub struct Member {
    pub instance: Instance,
    pub group: Name,
    pub offering: OfferingKey,
    /// The digest of what it was launched from.
    pub source: Option<String>,
    pub order: Option<String>,
    /// The capacity reservation that a reserved one runs in.
    pub reservation: Option<String>,
    pub is_terminated: bool,
    /// Why EC2 ended it, if that was for a fault.
    pub failure: Option<LaunchFailure>,
}

impl Member {
    /// Returns `None` for an instance that is in no open group. An Auto Scaling group's never is, whatever its tags.
    pub fn read(found: &Ec2Instance) -> Option<Self> {
        let tag = |key| found.tag_set.get(key);
        let group = tag(tags::GROUP).filter(|_| tag("aws:autoscaling:groupName").is_none())?;
        let (state, reason) = (found.instance_state.name.as_str(), found.state_reason.code.as_str());
        let is_reserved = tag(tags::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str());
        let reservation = Some(found.capacity_reservation_id.clone()).filter(|id| is_reserved && !id.is_empty());
        let capacity_type = match () {
            () if found.instance_lifecycle == "spot" || tag(tags::CAPACITY_TYPE) == Some("spot") => CapacityType::Spot,
            // One that has outlived its reservation is billed on demand.
            () if is_reserved && (reservation.is_some() || state != "running") => CapacityType::Reserved,
            () => CapacityType::OnDemand,
        };
        let is_ending = ["shutting-down", "terminated"].contains(&state);
        let is_fault =
            !reason.is_empty() && !["Shutdown", "Spot", "Hibernate"].iter().any(|word| reason.contains(word));
        let zone = &found.placement.availability_zone;
        Some(Self {
            instance: Instance {
                id: provider_id(zone, &found.instance_id),
                state: match state {
                    "pending" => InstanceState::Creating,
                    "stopping" | "stopped" => InstanceState::Preempted,
                    "shutting-down" if reason == "Server.SpotInstanceTermination" => InstanceState::Preempted,
                    _ if is_ending => InstanceState::Deleting,
                    _ => InstanceState::Running,
                },
                created: found.launched(),
            },
            group: group.into(),
            offering: OfferingKey {
                instance_type: found.instance_type.as_str().into(),
                zone: zone.as_str().into(),
                capacity_type,
            },
            source: tag(tags::SOURCE).map(String::from),
            order: tag(tags::ORDER).map(String::from),
            reservation,
            is_terminated: state == "terminated",
            failure: (is_ending && is_fault).then(|| fleet_failure(reason, &found.state_reason.message)),
        })
    }

    /// Returns one that a fleet has just reported.
    pub fn launched(id: &str, group: &Name, offering: &OfferingKey) -> Self {
        Self {
            instance: Instance { id: provider_id(&offering.zone, id), state: InstanceState::Creating, created: None },
            group: group.clone(),
            offering: offering.clone(),
            source: None,
            order: None,
            reservation: None,
            is_terminated: false,
            failure: None,
        }
    }
}
