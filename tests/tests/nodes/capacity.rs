//! ProvisioningRequests, PodGroups, CapacityBuffers and CapacityQuotas on the real API server.

use plimsoll_tests::objects::{condition, is_ready};
use plimsoll_tests::{ControlPlane, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

const REQUESTS: &str = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests";
const BUFFERS: &str = "/apis/autoscaling.x-k8s.io/v1alpha1/namespaces/default/capacitybuffers";
const QUOTAS: &str = "/apis/autoscaling.x-k8s.io/v1alpha1/capacityquotas";
const POD_GROUPS: &str = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups";
const FLAGS: [&str; 3] =
    ["--enable-provisioning-requests", "--capacity-buffer-pod-injection-enabled", "--capacity-quotas-enabled"];

async fn install_crds(plane: &ControlPlane) {
    let text = json!({"type": "string"});
    let conditions = json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status", "reason", "message", "lastTransitionTime"],
            "properties": {
                "type": text,
                "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9]*$"},
                "message": text,
                "lastTransitionTime": {"type": "string", "format": "date-time"},
            },
        },
    });
    plane.apply(&include_str!("capacity-crds.yaml").replace("CONDITIONS", &conditions.to_string())).await;
    plane.install_crds().await;
}

async fn create(plane: &ControlPlane, collection: &str, kind: &str, name: &str, spec: Value) {
    let version = collection.split('/').skip(2).take(2).collect::<Vec<_>>().join("/");
    plane
        .create(collection, &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
        .await;
}

/// Waits for the condition to have this reason, and returns the object.
async fn reaches(plane: &ControlPlane, path: &str, kind: &str, reason: &str) -> Value {
    wait_for(&format!("{path} has {kind} for {reason}"), async || {
        Some(plane.get(path).await).filter(|object| condition(object, kind)["reason"] == reason)
    })
    .await
}

#[tokio::test]
async fn requests_gangs_and_buffers_get_their_nodes_within_a_quota() {
    let plane = ControlPlane::start().await;
    install_crds(&plane).await;
    plane.create(GROUPS, &pool("train", json!({"fake.plimsoll.dev/boot-time": "5s"}))).await;
    let mut job = tenant("train", 2, "3");
    let template = json!({"metadata": {"name": "worker"}, "template": job["spec"]["template"]});
    plane.create("/api/v1/namespaces/default/podtemplates", &template).await;
    create(&plane, QUOTAS, "CapacityQuota", "all", json!({"limits": {"resources": {"cpu": 12}}})).await;
    let request = json!({
        "provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
        "parameters": {"topologyKey": "pool"},
        "podSets": [{"podTemplateRef": {"name": "worker"}, "count": 2}],
    });
    create(&plane, REQUESTS, "ProvisioningRequest", "first", request.clone()).await;
    create(&plane, REQUESTS, "ProvisioningRequest", "second", request).await;
    let (first, second) = (format!("{REQUESTS}/first"), format!("{REQUESTS}/second"));
    let plimsoll = run(&plane, &FLAGS);

    // Three nodes are allowed, and the second request does not take the third.
    let provisioned = reaches(&plane, &first, "Provisioned", "CapacityIsProvisioned").await;
    let nodes = plane.nodes().await;
    assert!(nodes.len() == 2 && nodes.iter().all(is_ready), "{nodes:?}");
    assert_eq!(provisioned["status"]["provisioningClassDetails"], json!({"topologyValue": "train"}));
    assert_eq!(condition(&provisioned, "Accepted")["status"], "True");
    let waiting = reaches(&plane, &second, "Provisioned", "CapacityIsNotFound").await;
    assert_says(condition(&waiting, "Provisioned")["message"].as_str().unwrap(), &["only 1", "CapacityQuota all"]);
    wait_until("the quota shows its use", async || {
        plane.get(&format!("{QUOTAS}/all")).await["status"]["used"] == json!({"resources": {"cpu": "8"}})
    })
    .await;
    assert_says(&ask(&plane, "explain provreq/second --capacity-quotas-enabled"), &["GangDoesNotFit", "raise cpu"]);
    let snapshot = ask(&plane, &format!("snapshot {}", FLAGS.join(" ")));
    assert_says(
        &snapshot,
        &["\"kind\":\"ProvisioningRequest\"", "\"kind\":\"PodTemplate\"", "\"kind\":\"CapacityQuota\""],
    );

    plane.delete(&second).await;
    let before = node_names(&plane).await;
    job["spec"]["template"]["metadata"]["annotations"] =
        json!({"autoscaling.x-k8s.io/consume-provisioning-request": "first"});
    plane.create(DEPLOYMENTS, &job).await;
    replicas_run(&plane, "train", 2).await;
    assert_eq!(node_names(&plane).await, before);

    // The gang needs two nodes where one may be bought, so the buffer gets that one.
    create(&plane, POD_GROUPS, "PodGroup", "pair", json!({"minMember": 2})).await;
    let mut gang = deployment("pair", 2, "3");
    gang["spec"]["template"]["metadata"]["annotations"] = json!({"scheduling.k8s.io/group-name": "pair"});
    plane.create(DEPLOYMENTS, &gang).await;
    assert_says(&event(&plane, "NotTriggerScaleUp", "Pod", "pair").await, &["PodGroup default/pair needs"]);
    assert_eq!(node_names(&plane).await, before);
    scale(&plane, "pair", 0).await;
    replicas_run(&plane, "pair", 0).await;
    create(&plane, BUFFERS, "CapacityBuffer", "spare", json!({"podTemplateRef": {"name": "worker"}, "replicas": 1}))
        .await;
    let buffer = reaches(&plane, &format!("{BUFFERS}/spare"), "Provisioning", "CapacityIsReady").await;
    assert_eq!((&buffer["status"]["replicas"], plane.nodes().await.len()), (&json!(1), 3));

    plane.delete(&format!("{BUFFERS}/spare")).await;
    only_nodes(&plane, &Vec::from_iter(before.iter().map(String::as_str))).await;
    assert!(!plimsoll.logs().contains("cannot be written"), "{}", plimsoll.logs());
}

#[tokio::test]
async fn a_volcano_job_gets_its_nodes_while_its_group_is_pending() {
    const JOBS: &str = "/apis/batch.volcano.sh/v1alpha1/namespaces/default/jobs";
    let plane = ControlPlane::start().await;
    install_crds(&plane).await;
    for name in ["other", "train"] {
        plane.create(GROUPS, &pool(name, json!({"fake.plimsoll.dev/boot-time": "1s"}))).await;
    }
    let task = json!({"name": "worker", "replicas": 3, "template": tenant("train", 0, "3")["spec"]["template"]});
    create(&plane, JOBS, "Job", "train", json!({"minAvailable": 2, "tasks": [task]})).await;
    let owner = json!({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "train", "controller": true});
    let mut patch = json!({"metadata": {"ownerReferences": [owner]}, "status": {"phase": "Pending"}});
    patch["metadata"]["ownerReferences"][0]["uid"] =
        plane.get(&format!("{JOBS}/train")).await["metadata"]["uid"].clone();
    let resources = json!({"cpu": "6", "requests.cpu": "6", "pods": "2", "count/pods": "2"});
    create(&plane, POD_GROUPS, "PodGroup", "train-1", json!({"minMember": 2, "minResources": resources})).await;
    plane.patch(&format!("{POD_GROUPS}/train-1"), &patch).await;
    assert_says(&ask(&plane, "explain podgroup/train-1"), &["its Queue default is missing"]);

    let _plimsoll = run(&plane, &[]);
    create(&plane, "/apis/scheduling.volcano.sh/v1beta1/queues", "Queue", "default", json!({})).await;
    wait_until("its nodes", async || nodes_of(&plane, "train").await.iter().filter(|node| is_ready(node)).count() == 2)
        .await;
    assert_says(&ask(&plane, "explain podgroup/train-1"), &["room for 2 pods"]);
    assert_eq!(plane.nodes().await.len(), 2);
    plane.delete(&format!("{POD_GROUPS}/train-1")).await;
    only_nodes(&plane, &[]).await;
}
