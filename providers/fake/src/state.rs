//! The NodeGroups and Nodes, as read from the API server at one moment.

use std::collections::BTreeMap;

use plimsoll_model::{CloudError, CloudErrorKind, Kind, Name, NodeTemplate, Time};
use plimsoll_objects::group_template;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::Collection;
use crate::behaviour::Behaviour;
use crate::node::group_of;

pub struct CloudState {
    pub groups: BTreeMap<Name, Result<Group, CloudError>>,
    pub nodes: Vec<ListedNode>,
}

#[derive(Clone)]
pub struct Group {
    pub template: NodeTemplate,
    pub behaviour: Behaviour,
    pub warnings: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct ListedNode {
    pub metadata: Identity,
    #[serde(default)]
    pub spec: Machine,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub name: String,
    pub uid: String,
    creation_timestamp: jiff::Timestamp,
    pub deletion_timestamp: Option<jiff::Timestamp>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Machine {
    #[serde(default, rename = "providerID")]
    pub provider_id: String,
}

impl ListedNode {
    pub fn created(&self) -> Time {
        self.metadata.creation_timestamp.into()
    }
}

impl CloudState {
    pub async fn read(client: &kube::Client) -> Result<Self, CloudError> {
        let missing = "the NodeGroup CRD, which the fake provider needs, is not installed. \
                       Run `plimsoll crds | kubectl apply -f -`";
        let [groups, nodes] = [Kind::NodeGroup, Kind::Node].map(|kind| Collection::of(client, kind));
        let (groups, nodes) = tokio::try_join!(groups.list::<Box<RawValue>>(), nodes.list())?;
        let groups = groups.ok_or_else(|| CloudError::new(CloudErrorKind::Rejected, missing))?;
        let nodes = nodes.ok_or_else(|| CloudError::new(CloudErrorKind::Uncertain, "it does not serve nodes"))?;
        Ok(Self { groups: groups.iter().map(|json| read_group(json.get())).collect(), nodes })
    }

    pub fn nodes_of(&self, group: &str) -> impl Iterator<Item = &ListedNode> {
        self.nodes.iter().filter(move |node| group_of(&node.spec.provider_id) == Some(group))
    }
}

fn read_group(json: &str) -> (Name, Result<Group, CloudError>) {
    let (name, group) = group_template(json);
    let group = group.map(|(template, annotations)| {
        let (behaviour, warnings) = Behaviour::read(&annotations);
        Group { template, behaviour, warnings }
    });
    (name, group)
}
