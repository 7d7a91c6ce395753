//! One object's JSON to one [`Object`].

mod admission;
pub mod annotations;
mod budget;
mod capacity;
mod constraints;
mod containers;
mod controls;
mod device_claims;
mod devices;
mod gangs;
mod group;
mod job;
mod meta;
mod mistakes;
mod node;
mod pod;
mod pod_volumes;
mod policy;
mod quota;
mod selector;
mod storage;
mod volcano;
mod workload;

pub(crate) use gangs::TOPOLOGY_VALUE;
pub(crate) use group::implied_labels;
pub(crate) use meta::{Condition, Identity, Metadata, condition, holds, stated};
pub(crate) use node::TaintView;
use plimsoll_model::{Kind, Malformed, Name, Object, ObjectKey};
pub(crate) use selector::{Expression, LabelSelector, is_label_value, requirements, selector};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api_of;
use crate::json::{Result, parse};

#[derive(Clone, Debug, PartialEq)]
pub struct Translated {
    pub object: Object,
    /// `metadata.resourceVersion`; empty if there is none.
    pub version: String,
}

/// An object that cannot be translated becomes [`Object::Malformed`].
pub fn translate(kind: Kind, json: &str) -> Translated {
    let translated = view(kind, json).and_then(|view| {
        let metadata = view.metadata();
        let object = view.translate(kind, key_of(kind, &metadata.namespace, &metadata.name))?;
        Ok(Translated { object, version: metadata.resource_version.to_string() })
    });
    translated.unwrap_or_else(|problem| {
        let Identity { namespace, name, version, node } = Identity::of(json);
        let (key, node) = (key_of(kind, &namespace, &name), node.filter(|_| kind == Kind::Pod));
        Translated { object: Object::Malformed(Malformed { kind, key, node, message: problem.to_string() }), version }
    })
}

/// Keeps only the fields that translation reads: no images, commands, environment or foreign annotations. An object of
/// the wrong shape keeps only its name.
pub fn strip(kind: Kind, object: &Value) -> Value {
    let text = object.to_string();
    let mut stripped = view(kind, &text).ok().and_then(|view| view.to_value()).unwrap_or_else(
        || json!({"metadata": {"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]}}),
    );
    let keep =
        |key: &str| if kind == Kind::NodeGroup { key != annotations::LAST_APPLIED } else { annotations::is_read(key) };
    retain_annotations(&mut stripped, &keep);
    if let Some(fields) = stripped.as_object_mut() {
        if object["metadata"]["name"] != plimsoll_model::keys::PRIORITY_EXPANDER_MAP {
            fields.remove("data");
        }
        fields.insert("apiVersion".into(), api_of(kind).api_version().into());
        fields.insert("kind".into(), kind.as_str().into());
    }
    stripped
}

fn retain_annotations(value: &mut Value, keep: &impl Fn(&str) -> bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| retain_annotations(item, keep)),
        Value::Object(fields) => fields.retain(|name, field| match field {
            Value::Object(annotations) if name == "annotations" => {
                annotations.retain(|key, _| keep(key));
                !annotations.is_empty()
            }
            _ => {
                retain_annotations(field, keep);
                true
            }
        }),
        _ => {}
    }
}

/// The part of one kind's JSON that decisions need.
pub(crate) trait View: ToValue {
    fn metadata(&self) -> &Metadata<'_>;

    fn translate(&self, kind: Kind, key: ObjectKey) -> Result<Object>;

    /// For a pod that has not been through an API server, the classes that admission would look up.
    fn awaits_admission(&self) -> Option<Classes> {
        None
    }
}

pub(crate) struct Classes {
    pub priority: Option<Name>,
    pub runtime: Option<Name>,
}

pub(crate) trait ToValue {
    fn to_value(&self) -> Option<Value>;
}

impl<T: Serialize> ToValue for T {
    fn to_value(&self) -> Option<Value> {
        serde_json::to_value(self).ok()
    }
}

pub(crate) fn view(kind: Kind, json: &str) -> Result<Box<dyn View + '_>> {
    fn boxed<'a, T: View + Deserialize<'a> + 'a>(json: &'a str) -> Result<Box<dyn View + 'a>> {
        Ok(Box::new(parse::<T>(json)?))
    }
    match kind {
        Kind::Node => boxed::<node::NodeView>(json),
        Kind::NodeGroup => boxed::<group::GroupView>(json),
        Kind::InstanceType => boxed::<group::TypeView>(json),
        Kind::Commitment => boxed::<group::CommitmentView>(json),
        Kind::Pod => boxed::<pod::PodView>(json),
        Kind::PodDisruptionBudget => boxed::<budget::BudgetView>(json),
        Kind::DaemonSet | Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::Job => {
            boxed::<workload::WorkloadView>(json)
        }
        Kind::ReplicationController => boxed::<workload::ControllerView>(json),
        Kind::PersistentVolumeClaim => boxed::<storage::ClaimView>(json),
        Kind::PersistentVolume => boxed::<storage::VolumeView>(json),
        Kind::StorageClass => boxed::<storage::ClassView>(json),
        Kind::CsiNode => boxed::<storage::CsiNodeView>(json),
        Kind::VolumeAttachment => boxed::<storage::AttachmentView>(json),
        Kind::Namespace => boxed::<admission::NamespaceView>(json),
        Kind::LimitRange => boxed::<admission::LimitRangeView>(json),
        Kind::ResourceQuota => boxed::<quota::QuotaView>(json),
        Kind::PriorityClass => boxed::<admission::PriorityClassView>(json),
        Kind::RuntimeClass => boxed::<admission::RuntimeClassView>(json),
        Kind::ConfigMap => boxed::<controls::ConfigMapView>(json),
        Kind::DeviceClass => boxed::<devices::ClassView>(json),
        Kind::ResourceSlice => boxed::<devices::SliceView>(json),
        Kind::DeviceTaintRule => boxed::<devices::TaintRuleView>(json),
        Kind::ResourceClaim => boxed::<device_claims::ClaimView>(json),
        Kind::ResourceClaimTemplate => boxed::<device_claims::TemplateView>(json),
        Kind::PodTemplate => boxed::<capacity::PodTemplateView>(json),
        Kind::CapacityBuffer => boxed::<capacity::BufferView>(json),
        Kind::CapacityQuota => boxed::<capacity::CapacityQuotaView>(json),
        Kind::VolcanoJob => boxed::<volcano::JobView>(json),
        Kind::VolcanoQueue => boxed::<volcano::QueueView>(json),
        Kind::ProvisioningRequest => boxed::<gangs::RequestView>(json),
        Kind::CoschedulingPodGroup | Kind::VolcanoPodGroup | Kind::NativePodGroup | Kind::NativeWorkload => {
            boxed::<gangs::PodGroupView>(json)
        }
    }
}

/// A manifest may leave the namespace out, or state one on a kind that has none.
pub(crate) fn key_of(kind: Kind, namespace: &str, name: &str) -> ObjectKey {
    match (api_of(kind).namespaced, namespace) {
        (false, _) => ObjectKey::cluster_scoped(name),
        (true, "") => ObjectKey::new("default", name),
        (true, namespace) => ObjectKey::new(namespace, name),
    }
}
