//! `plan`, `snapshot` and `doctor` on a cluster where nothing of Plimsoll's is installed.

use super::*;

/// Three nodes of one EKS node group, each requested a little above the threshold. Two would do.
async fn managed_cluster() -> ControlPlane {
    let plane = ControlPlane::api_server_alone().await;
    let set = plane.create("/apis/apps/v1/namespaces/default/replicasets", &deployment("web", 15, "450m")).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": set["metadata"]["uid"], "controller": true});
    // It has no pods, and in a live cluster it stands for none.
    plane.create(DEPLOYMENTS, &deployment("paused", 9, "3")).await;
    for node in ["a", "b", "c"] {
        let size = json!({"cpu": "4", "memory": "16Gi", "pods": "58"});
        let status =
            json!({"allocatable": size, "capacity": size, "conditions": [{"type": "Ready", "status": "True"}]});
        let metadata = json!({"name": node, "labels": {"eks.amazonaws.com/nodegroup": "web"}});
        plane.create(NODES, &json!({"metadata": metadata, "status": status})).await;
        for number in 0..5 {
            let metadata =
                json!({"name": format!("{node}-{number}"), "labels": {"app": "web"}, "ownerReferences": [owner]});
            let mut pod = json!({"metadata": metadata, "spec": {"nodeName": node, "containers": containers("450m")}});
            pod["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
            plane.create(PODS, &pod).await;
        }
    }
    plane
}

/// It may list the workloads, and nothing of storage, classes or ConfigMaps.
async fn reader(plane: &ControlPlane) -> PathBuf {
    let resources = "--resource=nodes,pods,poddisruptionbudgets,replicasets,deployments,daemonsets";
    plane.kubectl(&["create", "clusterrole", "reader", "--verb=list", resources]).await;
    plane
        .kubectl(&[
            "create",
            "clusterrolebinding",
            "reader",
            "--clusterrole=reader",
            "--serviceaccount=kube-system:reader",
        ])
        .await;
    plane.service_account_kubeconfig("kube-system", "reader").await
}

#[tokio::test]
async fn a_reader_learns_the_saving_and_a_snapshot_gives_the_same_plan() {
    let plane = managed_cluster().await;
    let reader = reader(&plane).await;
    let table = plimsoll(&reader, "plan").unwrap();
    assert_says(&table, &["Consolidation would save $146 a month (33%)", "estimates", "No right to read"]);
    assert_says(&plimsoll(&reader, "explain node/a").unwrap(), &["Node a stays (Utilized)"]);

    let (snapshot, file) = (plimsoll(&reader, "snapshot").unwrap(), plane.dir().join("snapshot.json"));
    assert!(!snapshot.contains("hunter2"));
    std::fs::write(&file, snapshot).unwrap();
    let [live, replayed] = [String::new(), format!("-f {}", file.display())].map(|source| {
        let plan = plimsoll(&reader, &format!("plan --consolidation -o json {source}")).unwrap();
        let mut plan: Value = serde_json::from_str(&plan).unwrap();
        plan["millis"].take();
        plan
    });
    assert_eq!(live["remove"].as_array().unwrap().len(), 1);
    assert_eq!(live, replayed);

    doctor_names_each_fix(&plane).await;
    a_dry_run_exports_what_the_alerts_know_it_by(&plane).await;
}

async fn doctor_names_each_fix(plane: &ControlPlane) {
    let mut rival = deployment("autoscaler", 1, "100m");
    rival["spec"]["template"]["spec"]["containers"][0]["image"] = json!("example.com/cluster-autoscaler:v1.34.0");
    plane.create(DEPLOYMENTS, &rival).await;
    let now = jiff::Timestamp::now().strftime("%F %T +0000 UTC").to_string();
    let metadata = json!({"name": "cluster-autoscaler-status", "annotations": {"cluster-autoscaler.kubernetes.io/last-updated": now}});
    let status = json!({"metadata": metadata, "data": {"status": "nodeGroups:\n- name: web\n"}});
    plane.create("/api/v1/namespaces/kube-system/configmaps", &status).await;

    let report =
        plimsoll(plane.kubeconfig(), "doctor --service-account reader --cloud-provider fake --profiling").unwrap_err();
    assert_says(
        &report,
        &[
            "--profiling has no effect",
            "ok       version v1.",
            "plimsoll crds | kubectl apply -f -",
            "PROBLEM  service account kube-system/reader may not drain nodes",
            "grant get,update on nodes; create on pods/eviction",
            "warning  service account kube-system/reader may not surge Deployments, so surge replicas are off",
            "is writing ConfigMap kube-system/cluster-autoscaler-status",
            "kubectl -n default scale deployment/autoscaler --replicas=0",
        ],
    );

    plane.install_crds().await;
    let groups = std::fs::read_to_string(root().join("examples/node-groups.yaml")).unwrap();
    plane.apply(&groups.replacen("max-size", "max_size", 1)).await;
    let report = plimsoll(plane.kubeconfig(), "doctor --cloud-provider fake --dry-run").unwrap();
    assert_says(&report, &["a dry run can run beside it", "NodeGroup/small", "did you mean plimsoll.dev/max-size?"]);
    assert!(!report.contains("fix that"), "{report}");

    for (flag, problem) in [
        ("--scale-down-utilization-threshold=50", "--scale-down-utilization-threshold=50 is above 1"),
        ("--expander=priority", "--expander=priority has no effect"),
        ("--namespace=nowhere", "namespace nowhere does not exist"),
    ] {
        let report = plimsoll(plane.kubeconfig(), &format!("doctor --cloud-provider fake --dry-run {flag}"));
        assert_says(&report.unwrap_err(), &[&format!("PROBLEM  {problem}"), "found 1 problem"]);
    }
}

async fn a_dry_run_exports_what_the_alerts_know_it_by(plane: &ControlPlane) {
    let flags = ["--cloud-provider=fake", "--dry-run", "--scan-interval=1s"];
    let dry_run = plimsoll_tests::Plimsoll::run(plane.kubeconfig(), &flags);
    plimsoll_tests::wait_for("the dry run's metric", async || dry_run.metric(monitoring::DRY_RUN_ONLY).await).await;
}
