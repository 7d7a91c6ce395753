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

use google_cloud_auth::credentials::Credentials;
use plimsoll_model::CloudError;
use plimsoll_provider::{CloudOptions, Provider, RecentWrites};

pub use crate::config::Config;
use crate::provider::Gcp;

/// Uses Application Default Credentials. The metadata server gives what `--cloud-config` leaves out.
pub async fn connect(options: &CloudOptions) -> Result<Arc<dyn Provider>, CloudError> {
    let metadata_host = std::env::var("GCE_METADATA_HOST").unwrap_or_else(|_| "metadata.google.internal".into());
    let config = Config::read(options, &metadata_host).await?;
    let credentials = google_cloud_auth::credentials::Builder::default().build();
    let credentials = credentials.map_err(|error| api::no_credentials(&error))?;
    connect_with(config, credentials, RecentWrites::default()).await
}

/// Like [`connect`], but takes nothing from the environment.
pub async fn connect_with(
    config: Config,
    credentials: Credentials,
    writes: RecentWrites,
) -> Result<Arc<dyn Provider>, CloudError> {
    Ok(Arc::new(Gcp::new(config, credentials, writes).await?))
}
