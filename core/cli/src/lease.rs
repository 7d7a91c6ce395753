//! Who holds a Lease, as far as one look at it tells.

use std::time::Duration;

use plimsoll_controller::{Api, Failure};
use plimsoll_model::Time;
use serde_json::Value;

use crate::api::text_at;
use crate::flags::Options;
use crate::inputs::present;

/// Who holds the Lease that the flags name.
pub async fn lease_holder(api: &Api, options: &Options) -> Result<Option<String>, Failure> {
    let lease = api.find(&options.lease().1).await?.unwrap_or_default();
    Ok(holder_of(&lease).map(str::to_owned))
}

/// A Lease that has run out has no holder.
pub fn holder_of(lease: &Value) -> Option<&str> {
    let term = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0));
    let is_live = text_at(lease, "/spec/renewTime").parse().is_ok_and(|renewed: Time| present() < renewed + term);
    Some(text_at(lease, "/spec/holderIdentity")).filter(|holder| is_live && !holder.is_empty())
}
