//! Resize requests, by which a group gets all of some instances at once or none.

use std::collections::BTreeSet;

use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::conflict;
use serde::Deserialize;

use crate::api::{Change, Compute, failure};
use crate::reference::GroupRef;

const PREFIX: &str = "plimsoll-";
/// Each growth leaves one request behind, so this many deletions keep up.
const MOST_DELETIONS: usize = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResizeRequest {
    name: String,
    state: String,
    instances: Vec<NamedInstance>,
    status: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedInstance {
    name: String,
}

impl ResizeRequest {
    fn is_active(&self) -> bool {
        !["SUCCEEDED", "FAILED", "CANCELLED"].contains(&self.state.as_str())
    }

    fn failure(&self) -> Option<CloudError> {
        let first = &self.status["error"]["errors"][0];
        let error = failure(first["code"].as_str(), first["message"].as_str(), CloudErrorKind::Rejected);
        (self.state == "FAILED")
            .then(|| CloudError::new(error.kind, format!("the last resize request failed with {error}")))
    }

    pub fn instances(&self) -> impl Iterator<Item = &str> {
        self.instances.iter().map(|own| own.name.as_str())
    }

    pub fn cancellation(&self) -> Change<'_> {
        Change::CancelRequest(&self.name)
    }
}

pub fn new_name() -> String {
    format!("{PREFIX}{}", uuid::Uuid::new_v4())
}

async fn own_requests(api: &Compute, place: &GroupRef) -> Result<Vec<ResizeRequest>, CloudError> {
    let all: Vec<ResizeRequest> = api.resize_requests(place).await?;
    Ok(all.into_iter().filter(|own| own.name.starts_with(PREFIX)).collect())
}

/// Returns Plimsoll's requests that still wait. Their instances cannot be deleted, and go when they are cancelled.
pub async fn waiting(api: &Compute, place: &GroupRef) -> Result<Vec<ResizeRequest>, CloudError> {
    Ok(own_requests(api, place).await?.into_iter().filter(ResizeRequest::is_active).collect())
}

/// Deletes requests that have ended, and fails if no new one should be made. `listed` are the group's instances.
pub async fn prepare(api: &Compute, place: &GroupRef, listed: &BTreeSet<&str>) -> Result<(), CloudError> {
    let (active, mut ended): (Vec<_>, Vec<_>) =
        own_requests(api, place).await?.into_iter().partition(|own| own.is_active());
    if active.iter().flat_map(ResizeRequest::instances).any(|name| !listed.contains(name)) {
        let message = format!("{} does not list the instances of its last resize request yet", place.name);
        return Err(conflict(message));
    }
    ended.sort_by_key(|own| own.failure().is_none());
    for request in ended.iter().take(MOST_DELETIONS) {
        // One that stays is deleted at a later growth.
        api.change(place, Change::DeleteRequest(&request.name)).await.ok();
    }
    // A failed request takes its instances with it, so no listing has shown the cause.
    ended.first().and_then(ResizeRequest::failure).map_or(Ok(()), Err)
}
