//! The status subresource of ProvisioningRequests, CapacityBuffers and CapacityQuotas.

use plimsoll_engine::{ApiError, ApiErrorKind};
use plimsoll_model::{
    CapacityBuffer, CapacityQuota, Conditions, Kind, Object, ObjectKey, ProvisioningRequest, StatusDetails,
};

use super::Api;

impl Api {
    pub fn write_status(
        &mut self,
        (_, key): &(Kind, ObjectKey),
        read: &str,
        conditions: Conditions,
        details: StatusDetails,
    ) -> Result<(), ApiError> {
        let (version, cluster) = (self.next_serial().to_string(), &self.cluster);
        let written = match details {
            StatusDetails::Request { topology_value } => cluster.provisioning_requests.get(key).map(|old| {
                let topology_value = topology_value.or(old.topology_value.clone());
                let new = ProvisioningRequest { version, conditions, topology_value, ..old.clone() };
                (&old.version, Object::ProvisioningRequest(new.into()))
            }),
            StatusDetails::Buffer { replicas, template, .. } => cluster.capacity_buffers.get(key).map(|old| {
                let (reported_replicas, reported_generation) =
                    (Some(replicas), template.map(|(_, generation)| generation));
                let new = CapacityBuffer { version, conditions, reported_replicas, reported_generation, ..old.clone() };
                (&old.version, Object::CapacityBuffer(new.into()))
            }),
            StatusDetails::Quota { used } => cluster.capacity_quotas.get(&key.name).map(|old| {
                (
                    &old.version,
                    Object::CapacityQuota(CapacityQuota { version, conditions, reported_use: used, ..old.clone() }),
                )
            }),
        };
        match written {
            None => Err(ApiError::new(ApiErrorKind::NotFound, "no such object")),
            Some((stored, _)) if stored != read => Err(ApiError::new(ApiErrorKind::Conflict, "the object has changed")),
            Some((_, object)) => {
                self.put(object);
                Ok(())
            }
        }
    }
}
