//! `cleanup` in mid-drain.

use plimsoll_model::{Marks, Stage};
use plimsoll_objects::{apply_marks, apply_surge};

use super::*;

const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

async fn leave_marks(plane: &ControlPlane) {
    let since = "2026-01-01T00:00:00Z".parse().unwrap();
    let draining =
        Marks { stage: Stage::Draining(since), soft_taint: true, fill_order: 1, cordon: true, lb_excluded: true };
    let own_taint = json!([{"key": "team", "effect": "NoSchedule"}]);
    for (name, spec) in
        [("draining", json!({"taints": own_taint})), ("cordoned-by-hand", json!({"unschedulable": true}))]
    {
        let mut node = json!({"metadata": {"name": name}, "spec": spec});
        apply_marks(&mut node, draining);
        plane.create(NODES, &node).await;
    }
    let mut unwanted = json!({"metadata": {"name": "unwanted"}});
    apply_marks(&mut unwanted, Marks { fill_order: 2, ..Marks::default() });
    plane.create(NODES, &unwanted).await;
    let taints = json!([{"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}]);
    plane
        .create(NODES, &json!({"metadata": {"name": "theirs"}, "spec": {"taints": taints, "unschedulable": true}}))
        .await;

    for (name, replicas) in [("surged", 2), ("rescaled", 7)] {
        let mut deployment = deployment(name, 1, "1");
        apply_surge(&mut deployment, replicas, Some(1));
        plane.create(DEPLOYMENTS, &deployment).await;
    }

    let cost = "controller.kubernetes.io/pod-deletion-cost";
    for (name, annotations) in [
        ("ours", json!({cost: "-5", "plimsoll.dev/deletion-cost": "-5"})),
        ("theirs", json!({cost: "9", "plimsoll.dev/nominated-node": "a"})),
    ] {
        let metadata = json!({"name": name, "annotations": annotations});
        plane.create(PODS, &json!({"metadata": metadata, "spec": {"containers": containers("1")}})).await;
    }
    plane.create(WEBHOOKS, &json!({"metadata": {"name": "plimsoll"}})).await;
}

#[tokio::test]
async fn cleanup_undoes_the_marks_of_plimsoll_and_no_others() {
    let plane = ControlPlane::api_server_alone().await;
    leave_marks(&plane).await;
    let everything =
        async || (plane.nodes().await, plane.pods().await, plane.list(DEPLOYMENTS).await, plane.list(WEBHOOKS).await);
    let before = everything().await;

    let listed = plimsoll(plane.kubeconfig(), "cleanup --dry-run").unwrap();
    assert_says(
        &listed,
        &[
            "node/draining: remove the drain taint",
            "node/unwanted: remove the soft taint\n",
            "8 objects would be cleaned up",
        ],
    );
    assert_eq!(everything().await, before);

    let stranger = plane.service_account_kubeconfig("default", "stranger").await;
    assert_says(&plimsoll(&stranger, "cleanup").unwrap_err(), &["forbidden"]);

    plimsoll(plane.kubeconfig(), "cleanup").unwrap();
    let (nodes, pods, deployments, webhooks) = everything().await;
    assert_eq!(nodes[0]["spec"], json!({"unschedulable": true}));
    assert_eq!(nodes[1]["spec"], json!({"taints": [{"key": "team", "effect": "NoSchedule"}]}));
    assert_eq!((&nodes[1]["metadata"]["labels"], &nodes[1]["metadata"]["annotations"]), (&Value::Null, &Value::Null));
    assert_eq!(nodes[2], before.0[2]);
    assert_eq!(pods[1]["metadata"]["annotations"], json!({"controller.kubernetes.io/pod-deletion-cost": "9"}));
    assert_eq!(pods[0]["metadata"]["annotations"], Value::Null);
    assert_eq!(Vec::from_iter(deployments.iter().map(|it| it["spec"]["replicas"].clone())), [7, 1]);
    assert!(webhooks.is_empty());
    assert_eq!(plimsoll(plane.kubeconfig(), "cleanup").unwrap(), "There is nothing to undo.\n");
}

#[tokio::test]
async fn cleanup_deletes_the_status_and_the_lease_unless_they_are_someone_elses() {
    let plane = ControlPlane::api_server_alone().await;
    plane
        .create(CONFIG_MAPS, &json!({"metadata": {"name": "cluster-autoscaler-status"}, "data": {"status": ""}}))
        .await;
    plane.create(LEASES, &json!({"metadata": {"name": "cluster-autoscaler"}})).await;
    let left = async || {
        plimsoll(plane.kubeconfig(), "cleanup").unwrap();
        (plane.try_get(STATUS_MAP).await.is_some(), plane.try_get(LEASE).await.is_some())
    };
    assert_eq!(left().await, (true, true), "Plimsoll never wrote there");

    let pause =
        |value| json!({"metadata": {"annotations": {"plimsoll.dev/paused": value}}, "data": {"plimsoll-memory": "{}"}});
    let holder = |name| json!({"spec": {"holderIdentity": name, "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", jiff::Timestamp::now())}});
    plane.patch(STATUS_MAP, &pause(json!("all"))).await;
    plane.patch(LEASE, &holder("successor")).await;
    assert_eq!(left().await, (true, true), "an autoscaler runs");
    plane.patch(LEASE, &holder("")).await;
    assert_eq!(left().await, (true, false), "the user has paused it");
    plane.patch(STATUS_MAP, &pause(Value::Null)).await;
    assert_eq!(left().await, (false, false));

    const GROUP: &str = "/apis/plimsoll.dev/v1alpha1/nodegroups/small";
    plane.install_crds().await;
    plane.apply(&std::fs::read_to_string(root().join("examples/node-groups.yaml")).unwrap()).await;
    let controller = json!({"configMap": "kube-system/cluster-autoscaler-status"});
    let status = json!({"status": {"size": 1, "health": "BackedOff", "controller": controller}});
    plane.patch(&format!("{GROUP}/status"), &status).await;
    left().await;
    let group = plane.get(GROUP).await;
    assert!(group["status"].as_object().is_none_or(|fields| fields.is_empty()), "{group}");
}
