//! Karpenter's NodePools, classes and NodeOverlays, as open groups and commitments.

mod budgets;
mod members;
mod overlay;
mod pool;
mod requirements;
mod schedule;
mod views;

use std::collections::BTreeMap;

pub use members::{adopted_labels, group_for, types_of_nodes};
use plimsoll_model::{Commitment, Name, NodeGroup, ObjectKey, Warning};
use serde_json::{Value, json};

use self::views::{ClassView, OverlayView, PoolView};
use crate::json::unread_fields;
use crate::{Api, Document, InputError};

/// This label names a node's NodePool.
pub const POOL_LABEL: &str = "karpenter.sh/nodepool";

const POOL: &str = "NodePool";
const OVERLAY: &str = "NodeOverlay";

const fn api(group: &'static str, version: &'static str, plural: &'static str) -> Api {
    Api { group, version, plural, namespaced: false }
}

pub const POOLS: (&str, Api) = (POOL, api("karpenter.sh", "v1", "nodepools"));
pub const OVERLAYS: (&str, Api) = (OVERLAY, api("karpenter.sh", "v1alpha1", "nodeoverlays"));
pub const CLAIMS: Api = api("karpenter.sh", "v1", "nodeclaims");
pub const CLASSES: [(&str, Api); 4] = [
    ("EC2NodeClass", api("karpenter.k8s.aws", "v1", "ec2nodeclasses")),
    ("AKSNodeClass", api("karpenter.azure.com", "v1beta1", "aksnodeclasses")),
    ("GCENodeClass", api("karpenter.k8s.gcp", "v1alpha1", "gcenodeclasses")),
    ("NodeClass", api("eks.amazonaws.com", "v1", "nodeclasses")),
];

/// The kinds that [`translate`] reads.
pub const KINDS: [&str; 6] = [POOL, OVERLAY, CLASSES[0].0, CLASSES[1].0, CLASSES[2].0, CLASSES[3].0];

#[derive(Debug, Default)]
pub struct Translation {
    pub groups: Vec<NodeGroup>,
    pub commitments: Vec<Commitment>,
    /// What Plimsoll would do otherwise than Karpenter.
    pub differences: Vec<Warning>,
    /// The settings of classes, which the copied group replaces. No plan depends on them.
    pub replaced: Vec<Warning>,
    /// The objects that could not be read. Nothing was made of them.
    pub errors: Vec<InputError>,
}

/// Other projects have kinds of the same names, in API groups of their own.
fn is_karpenters(document: &Document) -> bool {
    let group = document.api_version.split('/').next().unwrap_or_default();
    let is_own = |api: &Api| group.is_empty() || api.group == group;
    [POOLS, OVERLAYS].iter().chain(&CLASSES).any(|(kind, api)| *kind == document.kind && is_own(api))
}

/// Reads those of the documents that are Karpenter's. Of two with one name the later counts.
pub fn translate(documents: &[Document]) -> Translation {
    let unscoped = |document: &Document| {
        let key = ObjectKey::cluster_scoped(document.key.name.clone());
        ((document.kind.clone(), key.name.clone()), Document { key, ..document.clone() })
    };
    let objects: BTreeMap<_, _> = documents.iter().filter(|it| is_karpenters(it)).map(unscoped).collect();
    let mut translation = Translation::default();
    for document in objects.values() {
        let outcome = match document.kind.as_str() {
            _ if document.key.name.is_empty() => Err(document.error("metadata.name: is required")),
            POOL => translation.add_pool(document, &objects),
            OVERLAY => translation.add_overlay(document),
            _ => translation.add_class(document),
        };
        translation.errors.extend(outcome.err());
    }
    translation.warn_of_overlaps();
    translation
}

type Objects = BTreeMap<(String, Name), Document>;

fn warning(document: &Document, message: impl Into<String>) -> Warning {
    Warning { object: format!("{}/{}", document.kind, document.key.name), message: message.into() }
}

impl Translation {
    fn add_class(&mut self, document: &Document) -> Result<(), InputError> {
        let spec = document.parse::<ClassView>()?.spec;
        if spec.kubelet.is_some() || !spec.max_pods.is_empty() {
            let message = "its kubelet settings, such as maxPods, are not applied: they follow the group in spec.like";
            self.differences.push(warning(document, message));
        }
        let object: Value = document.parse()?;
        let fields: Vec<_> = object["spec"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
        if !fields.is_empty() {
            let message = format!("new nodes copy the group in spec.like, in place of {}", fields.join(", "));
            self.replaced.push(warning(document, message));
        }
        Ok(())
    }

    /// Lists what the object's spec holds beyond its view, so that a field of a later Karpenter is not lost in silence.
    fn list_unread(&mut self, document: &Document) {
        let paths = unread_fields(&strip(document).unwrap_or_default(), &document.json);
        self.differences
            .extend(paths.iter().map(|path| warning(document, format!("{path} has no equivalent, and is ignored"))));
    }
}

/// Keeps only the fields that translation reads, so no user data. Returns `None` for what is not Karpenter's, or cannot
/// be read.
pub fn strip(document: &Document) -> Option<Value> {
    let mut object = match document.kind.as_str() {
        _ if !is_karpenters(document) => return None,
        POOL => serde_json::to_value(document.parse::<PoolView>().ok()?),
        OVERLAY => serde_json::to_value(document.parse::<OverlayView>().ok()?),
        _ => serde_json::to_value(document.parse::<ClassView>().ok()?),
    }
    .ok()?;
    object["apiVersion"] = json!(document.api_version);
    object["kind"] = json!(document.kind);
    object["metadata"] = json!({"name": document.key.name});
    Some(object)
}
