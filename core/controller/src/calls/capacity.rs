//! Writes the status of ProvisioningRequests, CapacityBuffers and CapacityQuotas.

use kube::core::params::Patch;
use plimsoll_model::{Kind, ObjectKey};
use serde_json::{Value, json};

use crate::api::{Api, Collection, Failure, in_served_version};

/// The patch replaces every condition, so it holds only for the version that they were read from.
pub async fn write_status(
    api: &Api,
    (kind, key): &(Kind, ObjectKey),
    version: &str,
    status: Value,
) -> Result<(), Failure> {
    let patch = &json!({"metadata": {"resourceVersion": version}, "status": status});
    in_served_version(Collection::versions_of(*kind, Some(&key.namespace)), |collection| async move {
        api.patch(&collection.object(&key.name).subresource("status"), Patch::Merge(patch)).await.map(drop)
    })
    .await
}
