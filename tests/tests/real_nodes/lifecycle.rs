use plimsoll_tests::objects::{is_ready, name, names};
use plimsoll_tests::{plimsoll_command, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::{Cluster, IMAGES, ROOT, docker, output};
use crate::workloads::*;

const OWN_PODS: &str = "/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name%3Dplimsoll";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";

pub async fn it_drains_its_own_node_uninstalls_cleanly_and_upgrades_in_mid_drain() {
    let cluster = Cluster::up(&["vpa=apply"]).await;
    let values = cluster.state().join("values.yaml").display().to_string();
    std::fs::write(&values, cluster.helm(&["get", "values", "plimsoll", "--output=yaml"])).unwrap();
    drain_the_leaders_node(&cluster).await;
    uninstall_in_mid_drain(&cluster).await;
    upgrade_in_mid_drain(&cluster, &values).await;
}

async fn leader(cluster: &Cluster) -> Value {
    wait_for("a leader among two ready replicas", async || {
        let (lease, pods) = (cluster.try_get(LEASE).await?, cluster.list(OWN_PODS).await);
        let holder = lease["spec"]["holderIdentity"].as_str()?;
        pods.iter()
            .find(|pod| holder.starts_with(name(pod)))
            .filter(|_| pods.len() == 2 && pods.iter().all(is_ready))
            .cloned()
    })
    .await
}

async fn drain_the_leaders_node(cluster: &Cluster) {
    let mut first = leader(cluster).await;
    while node_of(&first) == cluster.control_plane() {
        cluster.kubectl(&["delete", "pod", "--namespace=kube-system", name(&first)]).await;
        first = leader(cluster).await;
    }
    cluster.add_group_of("cheaper", json!({"allocatable": {"cpu": "500m", "memory": "768Mi"}}), "0.02").await;
    cluster.wait_until_removed(node_of(&first)).await;
    assert_ne!(name(&leader(cluster).await), name(&first));
    assert_drained_once(cluster, node_of(&first));
    cluster.ready_pods("sample", 1, |_| true).await;
}

fn assert_drained_once(cluster: &Cluster, node: &str) {
    let versions = cluster.history.select(|object| name(object) == node);
    let mut since = versions.iter().skip_while(|(_, node)| !is_draining(node)).peekable();
    assert!(since.peek().is_some() && since.all(|(_, node)| is_draining(node)), "{node} was put back");
}

/// The app's pods are Ready only when the test says so.
async fn open_gates(cluster: &Cluster, app: &str) {
    let open = json!({"status": {"conditions": [{"type": "example.com/gate", "status": "True"}]}}).to_string();
    for pod in cluster.pods_of(app).await.iter().filter(|pod| pod["status"]["phase"] == "Running" && !is_ready(pod)) {
        cluster.kubectl(&["patch", "pod", name(pod), "--subresource=status", "--patch", &open]).await;
    }
}

/// Returns a node whose drain waits for a surge replica to be Ready, until [`open_gates`].
async fn stall_a_drain(cluster: &Cluster, app: &str) -> String {
    cluster.add_group(&format!("{app}-dear"), app, "500m", "0.1").await;
    cluster.add_budget(app).await;
    let mut gated = deployment(app, app, 2, "100m", IDLE);
    pod_spec(&mut gated)["readinessGates"] = json!([{"conditionType": "example.com/gate"}]);
    cluster.create(DEPLOYMENTS, &gated).await;
    wait_until("its pods run", async || {
        cluster.pods_of(app).await.iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 2
    })
    .await;
    open_gates(cluster, app).await;
    let pods = cluster.ready_pods(app, 2, |_| true).await;

    cluster.add_group(&format!("{app}-cheap"), app, "500m", "0.05").await;
    wait_until("a surge replica runs", async || {
        cluster
            .pods_of(app)
            .await
            .iter()
            .any(|pod| !names(&pods).contains(name(pod)) && pod["status"]["phase"] == "Running")
    })
    .await;
    assert!(is_draining(&cluster.get(&format!("/api/v1/nodes/{}", node_of(&pods[0]))).await));
    node_of(&pods[0]).into()
}

/// It follows the manual's steps.
async fn uninstall_in_mid_drain(cluster: &Cluster) {
    stall_a_drain(cluster, "leaving").await;
    cluster.kubectl(&["--namespace=kube-system", "scale", "deployment/plimsoll", "--replicas=0"]).await;
    wait_until("it has stopped", async || cluster.list(OWN_PODS).await.is_empty()).await;
    output(plimsoll_command().arg("cleanup").arg("--kubeconfig").arg(cluster.kubeconfig()));
    cluster.helm(&["uninstall", "plimsoll", "--wait"]);

    for node in cluster.nodes().await {
        let marks =
            json!([node["metadata"]["annotations"], node["spec"]["taints"], node["spec"]["unschedulable"]]).to_string();
        assert!(!["plimsoll", "ClusterAutoscaler", "true]"].iter().any(|mark| marks.contains(mark)), "{marks}");
    }
    let kinds = "all,configmaps,secrets,leases,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,\
                 poddisruptionbudgets,mutatingwebhookconfigurations";
    let left = cluster.kubectl(&["get", kinds, "--all-namespaces", "--output=name"]).await;
    let left: Vec<_> = left
        .lines()
        .filter(|name| {
            name.contains("plimsoll") || name.ends_with("/cluster-autoscaler") || name.ends_with("autoscaler-status")
        })
        .collect();
    assert!(left.is_empty(), "{left:?}");
    assert_eq!(cluster.get(&format!("{DEPLOYMENTS}/leaving")).await["spec"]["replicas"], 2);
    cluster.scale("leaving", 0).await;
}

async fn upgrade_in_mid_drain(cluster: &Cluster, values: &str) {
    let (image, archive) = (&IMAGES["RELEASED_IMAGE"], cluster.state().join("images/released.tar"));
    docker(&["save", "--output", archive.to_str().unwrap(), image]);
    for node in cluster.nodes().await {
        docker(&[
            "exec",
            name(&node),
            "ctr",
            "--namespace=k8s.io",
            "images",
            "import",
            "/plimsoll/images/released.tar",
        ]);
    }
    let (repository, tag) = image.split_once(':').unwrap();
    let released = format!("--set-string=image.repository={repository},image.tag={tag}");
    cluster.helm(&["install", "plimsoll", &IMAGES["RELEASED_CHART"], "--values", values, &released, "--wait"]);
    assert_eq!(leader(cluster).await["spec"]["containers"][0]["image"], *image);
    let node = stall_a_drain(cluster, "staying").await;

    cluster.helm(&["upgrade", "plimsoll", &format!("{ROOT}/deploy/helm/plimsoll"), "--values", values]);
    cluster.kubectl(&["rollout", "status", "--namespace=kube-system", "--timeout=3m", "deployment/plimsoll"]).await;
    assert_ne!(leader(cluster).await["spec"]["containers"][0]["image"], *image);
    wait_until("the drain ends", async || {
        open_gates(cluster, "staying").await;
        cluster.containers("staying-dear").is_empty()
    })
    .await;
    assert_eq!(cluster.get(&format!("{DEPLOYMENTS}/staying")).await["spec"]["replicas"], 2);
    assert_drained_once(cluster, &node);
    assert_eq!(cluster.history.names(GROUP_LABEL, "staying-cheap").len(), 1);
}
