use plimsoll_tests::objects::{is_ready, name};
use plimsoll_tests::{plimsoll_command, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::{Cluster, ROOT, docker, make_images, output};
use crate::workloads::*;

const OWN_PODS: &str = "/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name%3Dplimsoll";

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

/// Returns an evicted pod that keeps its node draining until it is given the file `/done`.
async fn stall_a_drain(cluster: &Cluster, app: &str) -> Value {
    cluster.add_group(&format!("{app}-dear"), app, "500m", "0.1").await;
    let mut slow = deployment(app, app, 1, "100m", "until [ -e /done ]; do sleep 1; done");
    pod_spec(&mut slow)["terminationGracePeriodSeconds"] = json!(600);
    cluster.create(DEPLOYMENTS, &slow).await;
    let pod = cluster.ready_pods(app, 1, |_| true).await.remove(0);
    cluster.add_group(&format!("{app}-cheap"), app, "500m", "0.05").await;
    cluster.ready_pods(app, 1, |new| name(new) != name(&pod)).await;
    assert!(is_draining(&cluster.get(&format!("/api/v1/nodes/{}", node_of(&pod))).await));
    pod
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
}

async fn upgrade_in_mid_drain(cluster: &Cluster, values: &str) {
    let made = make_images("--released".into());
    let (image, archive) = (&made["RELEASED_IMAGE"], cluster.state().join("images/released.tar"));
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
    cluster.helm(&["install", "plimsoll", &made["RELEASED_CHART"], "--values", values, &released, "--wait"]);
    assert_eq!(leader(cluster).await["spec"]["containers"][0]["image"], *image);
    let pod = stall_a_drain(cluster, "staying").await;

    cluster.helm(&["upgrade", "plimsoll", &format!("{ROOT}/deploy/helm/plimsoll"), "--values", values]);
    cluster.kubectl(&["rollout", "status", "--namespace=kube-system", "--timeout=3m", "deployment/plimsoll"]).await;
    assert_ne!(leader(cluster).await["spec"]["containers"][0]["image"], *image);
    cluster.exec(name(&pod), "(sleep 1; touch /done) >/dev/null 2>&1 &").await;
    cluster.wait_until_removed(node_of(&pod)).await;
    assert_drained_once(cluster, node_of(&pod));
    assert_eq!(cluster.history.names(GROUP_LABEL, "staying-cheap").len(), 1);
}
