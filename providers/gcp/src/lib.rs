//! Google Compute Engine's managed instance groups, zonal and regional, GKE's node pools among them.

mod api;
mod config;
mod describe;
mod discovery;
mod groups;
mod open;
mod provider;
mod reference;
mod resize_requests;

use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::Credentials;
use plimsoll_model::CloudError;
use plimsoll_provider::{CloudOptions, Provider};

pub use crate::config::Config;
use crate::provider::Gcp;

/// The longest that Compute Engine's reads are taken to trail its writes.
const READ_LAG: Duration = Duration::from_secs(30);

/// Uses Application Default Credentials. The metadata server gives what `--cloud-config` leaves out.
pub async fn connect(options: &CloudOptions) -> Result<Arc<dyn Provider>, CloudError> {
    let metadata_host = std::env::var("GCE_METADATA_HOST").unwrap_or_else(|_| "metadata.google.internal".into());
    let config = Config::read(options, &metadata_host).await?;
    let credentials = google_cloud_auth::credentials::Builder::default().build();
    let credentials = credentials.map_err(|error| api::no_credentials(&error))?;
    connect_with(config, credentials, READ_LAG).await
}

/// Like [`connect`], but takes nothing from the environment. `lag` is the longest that reads trail writes.
pub async fn connect_with(
    config: Config,
    credentials: Credentials,
    lag: Duration,
) -> Result<Arc<dyn Provider>, CloudError> {
    Ok(Arc::new(Gcp::new(config, credentials, lag).await?))
}
