//! Azure's virtual machine scale sets, Uniform and Flexible, AKS's node pools among them.

mod api;
mod config;
mod describe;
mod discovery;
mod open;
mod provider;
mod sets;

use std::sync::Arc;
use std::time::Duration;

use azure_core::http::Transport;
use plimsoll_model::CloudError;
use plimsoll_provider::{CloudOptions, Provider};

pub use crate::config::Config;
use crate::describe::ClusterIdentity;
use crate::discovery::Discovery;
use crate::provider::Azure;

/// The longest that Resource Manager's reads are taken to trail its writes.
const READ_LAG: Duration = Duration::from_secs(30);

/// Takes its settings from the `azure.json` of `--cloud-config` and from Cluster Autoscaler's variables.
/// A token is first asked for by the first call.
pub async fn connect(options: &CloudOptions) -> Result<Arc<dyn Provider>, CloudError> {
    connect_with(options, Config::read(options, |name| std::env::var(name).ok())?, None, READ_LAG)
}

/// Like [`connect`], but takes nothing from the environment. `tokens` carries the requests for tokens, and `lag` is
/// the longest that reads trail writes.
pub fn connect_with(
    options: &CloudOptions,
    config: Config,
    tokens: Option<Transport>,
    lag: Duration,
) -> Result<Arc<dyn Provider>, CloudError> {
    Ok(Arc::new(Azure::new(Discovery::new(options)?, ClusterIdentity::new(options), config, tokens, lag)?))
}
