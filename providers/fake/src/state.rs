//! The NodeGroups and Nodes, as read from the API server at one moment.

use std::collections::BTreeMap;

use plimsoll_model::{
    CloudError, Instance, InstanceId, InstanceState, InstanceType, Kind, Labels, Name, NodeTemplate, OfferingKey,
};
use plimsoll_objects::{LocalGroup, local_instance_type, local_node_group};
use plimsoll_provider::local::{LocalMachine, Notices, Origin};
use plimsoll_provider::{rejected, uncertain};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::Collection;
use crate::behaviour::{Behaviour, PREFIX};
use crate::node::{ORIGIN, group_of};

const REAL_CLOUDS: [&str; 3] = ["aws://", "gce://", "azure://"];
/// Cluster API's providers each have a scheme of their own, but all their Nodes have this annotation.
const CLUSTER_API_MACHINE: &str = "cluster.x-k8s.io/machine";

pub struct CloudState {
    pub groups: BTreeMap<Name, Result<Group, CloudError>>,
    pub nodes: Vec<ListedNode>,
}

#[derive(Clone, Default)]
pub struct Group {
    /// An open group has none.
    pub template: Option<NodeTemplate>,
    pub behaviour: Behaviour,
    pub warnings: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct ListedNode {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    creation_timestamp: jiff::Timestamp,
    deletion_timestamp: Option<jiff::Timestamp>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Spec {
    #[serde(default, rename = "providerID")]
    pub provider_id: String,
}

impl ListedNode {
    pub fn is_of_a_real_cloud(&self) -> bool {
        REAL_CLOUDS.iter().any(|scheme| self.spec.provider_id.starts_with(scheme))
            || self.metadata.annotations.contains_key(CLUSTER_API_MACHINE)
    }

    /// Returns `None` unless it is a fake node.
    pub fn machine(&self) -> Option<LocalMachine> {
        let Metadata { creation_timestamp, deletion_timestamp, labels, annotations, .. } = &self.metadata;
        let origin = annotations.get(ORIGIN).and_then(|text| Origin::read(text));
        Some(LocalMachine {
            group: group_of(&self.spec.provider_id)?.into(),
            instance: Instance {
                id: InstanceId::new(&self.spec.provider_id),
                state: deletion_timestamp.map_or(InstanceState::Running, |_| InstanceState::Deleting),
                created: Some((*creation_timestamp).into()),
            },
            offering: origin.as_ref().map(|origin| origin.offering.clone()).or_else(|| OfferingKey::of_labels(labels)),
            origin,
            notices: Notices::read(PREFIX, annotations),
        })
    }
}

impl CloudState {
    pub async fn read(client: &kube::Client) -> Result<Self, CloudError> {
        let missing = "the NodeGroup CRD, which the fake provider needs, is not installed. \
                       Run `plimsoll crds | kubectl apply -f -`";
        let [groups, nodes] = [Kind::NodeGroup, Kind::Node].map(|kind| Collection::of(client, kind));
        let (groups, nodes) = tokio::try_join!(groups.list::<Box<RawValue>>(), nodes.list())?;
        let groups = groups.ok_or_else(|| rejected(missing))?;
        let nodes = nodes.ok_or_else(|| uncertain("it does not serve nodes"))?;
        Ok(Self { groups: groups.iter().map(|json| read_group(json.get())).collect(), nodes })
    }

    pub fn nodes_of(&self, group: &str) -> impl Iterator<Item = &ListedNode> {
        self.nodes.iter().filter(move |node| group_of(&node.spec.provider_id) == Some(group))
    }
}

/// There are none without the CRD.
pub async fn read_types(client: &kube::Client) -> Result<Vec<InstanceType>, CloudError> {
    let types = Collection::of(client, Kind::InstanceType).list::<Box<RawValue>>().await?;
    Ok(types.iter().flatten().filter_map(|json| local_instance_type(json.get())).collect())
}

fn read_group(json: &str) -> (Name, Result<Group, CloudError>) {
    let (name, group) = local_node_group(json);
    let group = group.map(|LocalGroup { template, annotations }| {
        let (behaviour, warnings) = Behaviour::read(&annotations);
        Group { template, behaviour, warnings }
    });
    (name, group)
}
