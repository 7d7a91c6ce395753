//! The calls of a drain. The eviction also serves resizes.

use std::time::Duration;

use kube::core::params::{DeleteParams, Preconditions};
use plimsoll_engine::Inspection;
use plimsoll_model::{Kind, Marks, Name, Node, Object, ObjectKey, Pod};
use plimsoll_objects::{apply_marks, apply_surge, translate};

use crate::api::{Api, Collection, Failure, ObjectRef, Page};

pub async fn mark(api: &Api, name: Name, uid: &str, marks: Marks) -> Result<Node, Failure> {
    let target = ObjectRef::of(Kind::Node, &ObjectKey::cluster_scoped(name));
    let written = api.update(&target, |node| {
        if node["metadata"]["uid"] != uid {
            return Err(Failure::new(404, "another Node has taken its name"));
        }
        apply_marks(node, marks);
        Ok(())
    });
    node_from(&written.await?)
}

pub async fn inspect(api: &Api, name: Name) -> Result<Inspection, Failure> {
    let on_node = Collection::of(Kind::Pod, None).with_fields(format!("spec.nodeName={name}"));
    let node = node_from(&api.get(&ObjectRef::of(Kind::Node, &ObjectKey::cluster_scoped(name))).await?)?;
    // Without a limit the server answers from its index by node, and still with current data.
    let text = api.list_unpaged(&on_node).await?;
    let page: Page = serde_json::from_str(&text)?;
    Ok(Inspection { node, pods: page.items().map(pod_from).collect::<Result<_, _>>()? })
}

pub async fn evict(api: &Api, pod: &ObjectKey, uid: &str, version: String, grace: Duration) -> Result<(), Failure> {
    let preconditions = Preconditions { uid: Some(uid.into()), resource_version: Some(version) };
    let options = DeleteParams::default().grace_period(grace.as_secs().try_into().unwrap_or(u32::MAX));
    api.evict(pod, options.preconditions(preconditions)).await.map(drop)
}

pub async fn surge(api: &Api, key: &ObjectKey, from: u32, to: u32, surged_from: Option<u32>) -> Result<(), Failure> {
    let target = ObjectRef::of(Kind::Deployment, key);
    let written = api.update(&target, |deployment| {
        if deployment["spec"]["replicas"] != from {
            return Err(Failure::new(409, format!("the count of Deployment {key} is no longer {from}")));
        }
        apply_surge(deployment, to, surged_from);
        Ok(())
    });
    written.await.map(drop)
}

/// Returns the pod with its resource version.
pub fn pod_from(json: &str) -> Result<(Pod, String), Failure> {
    let read = translate(Kind::Pod, json);
    match read.object {
        Object::Pod(pod) => Ok((pod, read.version)),
        other => Err(unreadable(&other)),
    }
}

fn node_from(json: &str) -> Result<Node, Failure> {
    match translate(Kind::Node, json).object {
        Object::Node(node) => Ok(node),
        other => Err(unreadable(&other)),
    }
}

fn unreadable(object: &Object) -> Failure {
    let (kind, key) = object.id();
    let cause = if let Object::Malformed(malformed) = object { malformed.message.as_str() } else { "wrong kind" };
    Failure::unanswered(format!("{kind} {key} cannot be read: {cause}"))
}
