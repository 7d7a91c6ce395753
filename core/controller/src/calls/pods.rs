//! The calls that read or write one pod, or one object of pod scaling.

use kube::core::params::Patch;
use plimsoll_engine::LivePod;
use plimsoll_model::autoscaling::{AutoscalerStatus, Checkpoint, Id, ScalingKind, Target};
use plimsoll_model::{Kind, Name, ObjectKey, PodResources};
use plimsoll_objects::annotations::{DELETION_COST, OUR_DELETION_COST};
use plimsoll_objects::{apply_nomination, autoscaler_status, checkpoint_object, sizes_patch};
use serde_json::{Value, json};

use super::nodes::pod_from;
use crate::api::{Api, Collection, Discovery, Failure, ObjectRef};

pub async fn read(api: &Api, key: &ObjectKey) -> Result<LivePod, Failure> {
    let json = api.get(&ObjectRef::of(Kind::Pod, key)).await?;
    let (pod, version) = pod_from(&json)?;
    Ok(LivePod { pod, version, restarts_on: restart_policies(&serde_json::from_str(&json)?) })
}

fn restart_policies(pod: &Value) -> Vec<(Name, Name)> {
    let name = |value: &Value| Name::from(value.as_str().unwrap_or_default());
    let mut found = Vec::new();
    for container in ["initContainers", "containers"].iter().filter_map(|list| pod["spec"][list].as_array()).flatten() {
        let policies = container["resizePolicy"].as_array().into_iter().flatten();
        let restarting = policies.filter(|own| own["restartPolicy"] == "RestartContainer");
        found.extend(restarting.map(|own| (name(&container["name"]), name(&own["resourceName"]))));
    }
    found
}

pub async fn scale(api: &Api, target: &Target, from: u32, to: u32) -> Result<(), Failure> {
    let scale = Discovery::new(api).scale_of(target).await?;
    let written = api.update(&scale, |scale| {
        if scale["spec"]["replicas"].as_u64().unwrap_or(0) != u64::from(from) {
            return Err(Failure::new(409, "someone else has just changed the count"));
        }
        scale["spec"] = json!({"replicas": to});
        Ok(())
    });
    written.await.map(drop)
}

/// The second annotation tells our costs from those that others set.
pub async fn set_deletion_cost(api: &Api, pod: &ObjectKey, uid: &str, cost: i32) -> Result<(), Failure> {
    let cost = (cost != 0).then(|| cost.to_string());
    let annotations = json!({DELETION_COST: cost, OUR_DELETION_COST: cost});
    let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
    api.patch(&ObjectRef::of(Kind::Pod, pod), Patch::Merge(&patch)).await.map(drop)
}

/// It updates the status, which Cluster Autoscaler's rights allow. That write carries the annotation too.
pub async fn nominate(api: &Api, key: &ObjectKey, uid: &str, node: &str) -> Result<(), Failure> {
    let (target, is_set) =
        (ObjectRef::of(Kind::Pod, key), |name: &Value| name.as_str().is_some_and(|own| !own.is_empty()));
    let mut pod: Value = serde_json::from_str(&api.get(&target).await?)?;
    if pod["metadata"]["uid"] != uid || is_set(&pod["spec"]["nodeName"]) || is_set(&pod["status"]["nominatedNodeName"])
    {
        return Err(Failure::new(409, "the pod has a node or a nomination"));
    }
    apply_nomination(&mut pod, node);
    api.replace(&target.subresource("status"), &pod).await.map(drop)
}

pub async fn resize(api: &Api, pod: &ObjectKey, uid: &str, version: &str, sized: &PodResources) -> Result<(), Failure> {
    let patch = json!({"metadata": {"uid": uid, "resourceVersion": version}, "spec": sizes_patch(sized)});
    api.patch(&ObjectRef::of(Kind::Pod, pod).subresource("resize"), Patch::Strategic(&patch)).await.map(drop)
}

pub async fn write_status(api: &Api, autoscaler: &Id, uid: &str, status: &AutoscalerStatus) -> Result<(), Failure> {
    let patch = json!({"metadata": {"uid": uid}, "status": autoscaler_status(status)});
    api.patch(&ObjectRef::of_scaling(autoscaler).subresource("status"), Patch::Merge(&patch)).await.map(drop)
}

pub async fn save_checkpoint(api: &Api, vpa: &ObjectKey, checkpoint: &Checkpoint) -> Result<(), Failure> {
    let object = checkpoint_object(vpa, checkpoint);
    let checkpoints = Collection::of_scaling(ScalingKind::Checkpoint, Some(&vpa.namespace));
    let target = checkpoints.object(object["metadata"]["name"].as_str().unwrap_or_default());
    // A merge patch would keep the buckets that have emptied.
    let replace = serde_json::from_value(json!([{"op": "add", "path": "/status", "value": object["status"]}]))?;
    match api.patch(&target, Patch::Json(replace)).await {
        Err(Failure { code: Some(404), .. }) => api.create(&checkpoints, &object).await.map(drop),
        result => result.map(drop),
    }
}

/// A VPA that is only malformed, or that a watch has not shown yet, keeps its history.
pub async fn delete_checkpoint(api: &Api, checkpoint: ObjectKey, vpa: ObjectKey) -> Result<(), Failure> {
    if api.find(&ObjectRef::of_scaling(&Id { kind: ScalingKind::Vpa, key: vpa })).await?.is_none() {
        api.delete(&ObjectRef::of_scaling(&Id { kind: ScalingKind::Checkpoint, key: checkpoint })).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_resize_policies_that_restart_are_reported() {
        let policies = json!([
            {"resourceName": "cpu", "restartPolicy": "NotRequired"},
            {"resourceName": "memory", "restartPolicy": "RestartContainer"},
        ]);
        let pod = json!({"spec": {"containers": [{"name": "plain"}, {"name": "jvm", "resizePolicy": policies}]}});
        assert_eq!(restart_policies(&pod), [("jvm".into(), "memory".into())]);
    }
}
