//! A watched object, reduced to the fields that the kubelet reads.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::{Deserialize, Deserializer};

/// This stands in for `kube::api::Object`, whose `managedFields` are tens of kilobytes a pod once parsed.
#[derive(Clone, Debug, Deserialize)]
pub struct Object<S, U> {
    #[serde(deserialize_with = "needed_metadata")]
    pub metadata: ObjectMeta,
    pub spec: S,
    pub status: Option<U>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Condition {
    r#type: String,
    status: String,
}

pub fn is_ready(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
}

fn needed_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Needed {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        annotations: Option<BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
        deletion_timestamp: Option<Time>,
        deletion_grace_period_seconds: Option<i64>,
    }
    let Needed {
        name,
        namespace,
        uid,
        resource_version,
        annotations,
        finalizers,
        deletion_timestamp,
        deletion_grace_period_seconds,
    } = Needed::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name,
        namespace,
        uid,
        resource_version,
        annotations,
        finalizers,
        deletion_timestamp,
        deletion_grace_period_seconds,
        ..ObjectMeta::default()
    })
}

impl<S, U> Resource for Object<S, U> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
