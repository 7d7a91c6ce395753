//! A local cloud for kind or any API server. Its groups are the NodeGroups, its instances are the Nodes
//! with a providerID `fake://GROUP/NAME`, and it plays their kubelet. It touches no other node.

mod api;
mod behaviour;
mod kubelet;
mod launcher;
mod node;
mod provider;
mod state;

use std::sync::Arc;

use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::{Provider, rejected};

use crate::provider::FakeCloud;
use crate::state::CloudState;

/// Refuses a cluster that has nodes of a real cloud, unless the caller insists.
pub async fn connect(mut config: kube::Config, insist: bool) -> Result<Arc<dyn Provider>, CloudError> {
    let url = config.cluster_url.clone();
    config.default_retry = false;
    let client = kube::Client::try_from(config).map_err(api::describe)?;
    let state = CloudState::read(&client).await.map_err(|error| match error.kind {
        CloudErrorKind::Uncertain => {
            let advice = "Check that it runs, and --kubeconfig";
            CloudError::new(error.kind, format!("cannot reach the Kubernetes API server at {url}: {error}. {advice}"))
        }
        _ => error,
    })?;
    if let Some(node) = state.nodes.iter().find(|node| node.is_of_a_real_cloud()).filter(|_| !insist) {
        let message = format!(
            "node {} is a real cloud's ({}), and pods bound to fake nodes would never run. \
             Name that cloud in --cloud-provider, or pass --fake-allow-cloud-nodes",
            node.metadata.name, node.spec.provider_id
        );
        return Err(rejected(message));
    }
    Ok(Arc::new(FakeCloud::new(client)))
}
