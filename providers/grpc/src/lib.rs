//! Any cloud, through Cluster Autoscaler's externalgrpc protocol.

mod client;
mod config;
mod describe;
#[cfg(feature = "example")]
pub mod example;
mod nodes;
mod options;
mod provider;
mod server;

/// The messages, the client and the server that `proto/externalgrpc.proto` compiles to.
pub mod proto {
    tonic::include_proto!("clusterautoscaler.cloudprovider.v1.externalgrpc");
}

use std::sync::Arc;

use plimsoll_model::CloudError;
use plimsoll_provider::{CloudOptions, Provider, rejected};

use crate::client::Client;
use crate::config::Config;
use crate::nodes::Nodes;
use crate::provider::External;
pub use crate::server::serve;

/// The plug-in is first dialled by the first call. `cluster` is read only to tell it which Nodes it is to delete.
pub async fn connect(options: &CloudOptions, cluster: kube::Config) -> Result<Arc<dyn Provider>, CloudError> {
    let missing = || rejected("externalgrpc needs --cloud-config, a YAML file with `address: HOST:PORT`");
    let config = Config::parse(&options.config_text()?.ok_or_else(missing)?).map_err(|why| options.bad_config(why))?;
    if !options.nodes.is_empty() || !options.discovery.is_empty() {
        tracing::warn!("--nodes and --node-group-auto-discovery have no effect: the plug-in chooses the groups");
    }
    if config.tls.is_none() {
        tracing::warn!("calls to the plug-in are not encrypted; set cert, key and cacert in --cloud-config");
    }
    Ok(Arc::new(External::new(Client::new(config)?, Nodes::new(cluster)?)))
}
