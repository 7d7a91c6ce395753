//! Parts of Kubernetes objects, as JSON.

use std::collections::BTreeSet;

use plimsoll_model::Quantity;
use serde_json::{Value, json};

pub fn reference(name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name})
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|own| own["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub fn milli(quantity: &Value) -> Option<i64> {
    Some(quantity.as_str()?.parse::<Quantity>().unwrap().milli())
}

pub fn names(objects: &[Value]) -> BTreeSet<String> {
    objects.iter().map(|object| name(object).to_owned()).collect()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// It is empty for a pod that is not bound.
pub fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap_or_default()
}

/// It takes a pod or a Node.
pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

pub fn open_group(name: &str, annotations: Value, requirements: Value) -> Value {
    let (metadata, spec) = (json!({"name": name, "annotations": annotations}), json!({"requirements": requirements}));
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "NodeGroup", "metadata": metadata, "spec": spec})
}

pub fn instance_type(name: &str, cpu: &str, memory: &str, offerings: Value) -> Value {
    let spec = json!({"allocatable": {"cpu": cpu, "memory": memory, "pods": "12"}, "offerings": offerings});
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "InstanceType", "metadata": {"name": name}, "spec": spec})
}

pub fn pod_scaler(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "PodScaler", "metadata": {"name": name}, "spec": spec})
}
