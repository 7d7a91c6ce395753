//! Serves one of Plimsoll's own providers as a plug-in. The protocol cannot say that a machine is preempted. Prices
//! and settings are left out, since the caller reads them from the NodeGroups.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{
    CloudError, CloudErrorKind, CloudGroup, CloudWrite, InstanceId, InstanceState, NodeTemplate, format_amount,
};
use plimsoll_provider::Provider;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request, Response, Status};

use crate::proto::cloud_provider_server::{CloudProvider, CloudProviderServer};
use crate::proto::*;

type Reply<T> = Result<Response<T>, Status>;

/// Calls are neither encrypted nor authenticated.
pub async fn serve(
    provider: Arc<dyn Provider>,
    listener: tokio::net::TcpListener,
) -> Result<(), tonic::transport::Error> {
    let service = CloudProviderServer::new(Plugin(provider.clone()));
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let own_work = async {
        provider.lead().await;
        std::future::pending().await
    };
    tokio::select! {
        ended = Server::builder().add_service(service).serve_with_incoming(incoming) => ended,
        never = own_work => never,
    }
}

/// Every call lists afresh, which suits a provider with few machines.
struct Plugin(Arc<dyn Provider>);

impl Plugin {
    async fn group(&self, id: &str) -> Result<CloudGroup, Status> {
        let group = self.0.list().await.map_err(status)?.remove(&id.into());
        group.ok_or_else(|| Status::not_found(format!("there is no group {id}")))?.map_err(status)
    }

    async fn write(&self, id: &str, write: CloudWrite) -> Reply<Empty> {
        self.0.write(&id.into(), &write).await.map(|()| Response::new(Empty {})).map_err(status)
    }

    /// Returns the group's target, and that target with `delta` added.
    async fn sizes(&self, Resize { id, delta }: &Resize) -> Result<(u32, u32), Status> {
        let from = self.group(id).await?.target;
        let to =
            from.checked_add_signed(*delta).ok_or_else(|| Status::out_of_range(format!("{id} has {from} nodes")))?;
        Ok((from, to))
    }
}

#[tonic::async_trait]
impl CloudProvider for Plugin {
    async fn refresh(&self, _: Request<Empty>) -> Reply<Empty> {
        Ok(Response::new(Empty {}))
    }

    async fn node_groups(&self, _: Request<Empty>) -> Reply<Groups> {
        let listing = self.0.list().await.map_err(status)?;
        let groups = listing.iter().map(|(name, group)| {
            let (min, max) = group.as_ref().map_or((None, None), |group| (group.min_size, group.max_size));
            Group { id: name.to_string(), min_size: min.map_or(0, size), max_size: max.map_or(i32::MAX, size) }
        });
        Ok(Response::new(Groups { groups: groups.collect() }))
    }

    async fn node_group_target_size(&self, request: Request<GroupId>) -> Reply<Target> {
        Ok(Response::new(Target { size: size(self.group(&request.get_ref().id).await?.target) }))
    }

    async fn node_group_nodes(&self, request: Request<GroupId>) -> Reply<Instances> {
        let instances = self.group(&request.get_ref().id).await?.instances.into_iter().map(|instance| {
            let state = match instance.state {
                InstanceState::Creating | InstanceState::Failed(_) => State::Creating,
                InstanceState::Running | InstanceState::Preempted => State::Running,
                InstanceState::Deleting | InstanceState::Parked => State::Deleting,
            };
            Instance { id: instance.id.to_string(), status: Some(InstanceStatus { state: state.into(), error: None }) }
        });
        Ok(Response::new(Instances { instances: instances.collect() }))
    }

    async fn node_group_increase_size(&self, request: Request<Resize>) -> Reply<Empty> {
        let (from, to) = self.sizes(request.get_ref()).await?;
        self.write(&request.get_ref().id, CloudWrite::Grow { from, to }).await
    }

    async fn node_group_decrease_target_size(&self, request: Request<Resize>) -> Reply<Empty> {
        let (from, to) = self.sizes(request.get_ref()).await?;
        self.write(&request.get_ref().id, CloudWrite::Withdraw { from, to }).await
    }

    async fn node_group_delete_nodes(&self, request: Request<Deletion>) -> Reply<Empty> {
        let Deletion { nodes, id } = request.into_inner();
        self.write(&id, CloudWrite::Delete(nodes.iter().map(|node| InstanceId::new(&node.provider_id)).collect())).await
    }

    async fn node_group_template_node_info(&self, request: Request<GroupId>) -> Reply<Template> {
        let template = self.group(&request.get_ref().id).await?.template;
        Ok(Response::new(Template { node: template.map(node), old_node: None }))
    }
}

fn size(count: u32) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn node(NodeTemplate { labels, taints, allocatable, .. }: NodeTemplate) -> Node {
    let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let taints = taints.iter().map(|taint| Taint {
        key: taint.key.to_string(),
        value: taint.value.to_string(),
        effect: taint.effect.to_string(),
    });
    let quantity =
        |(resource, amount): (&str, i64)| (resource.into(), Quantity { text: format_amount(resource, amount) });
    Node {
        metadata: Some(Metadata { labels, ..Default::default() }),
        spec: Some(NodeSpec { taints: taints.collect() }),
        status: Some(NodeStatus { allocatable: allocatable.iter().map(quantity).collect(), capacity: BTreeMap::new() }),
    }
}

fn status(error: CloudError) -> Status {
    let code = match error.kind {
        CloudErrorKind::StockOut | CloudErrorKind::Quota => Code::ResourceExhausted,
        CloudErrorKind::Throttled(_) | CloudErrorKind::Uncertain => Code::Unavailable,
        CloudErrorKind::Denied => Code::PermissionDenied,
        CloudErrorKind::Conflict => Code::Aborted,
        CloudErrorKind::Rejected => Code::FailedPrecondition,
    };
    Status::new(code, error.message)
}
