use std::time::Duration;

use plimsoll_tests::objects::{condition, is_ready, milli, name, names, reference};
use plimsoll_tests::{wait_for, wait_until, wait_up_to};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::metrics;
use crate::workloads::*;

/// Prints the microseconds of CPU that a container may use in a tenth of a second.
pub const QUOTA: &str = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null | cut -d ' ' -f 1";

pub async fn pods_are_sized_by_the_webhook_in_place_after_an_oom_kill_and_by_eviction() {
    let cluster = Cluster::up(&["vpa=apply", "extraArgs.vpa-interval=5s", "consolidation=false"]).await;
    metrics::serve(&cluster).await;
    tokio::join!(
        async {
            at_creation_and_in_place(&cluster).await;
            after_an_oom_kill(&cluster).await;
            by_eviction_if_infeasible(&cluster).await;
        },
        by_eviction_if_long_deferred(&cluster),
    );
}

/// Its bounds leave the recommender no choice of CPU, and memory is left alone.
pub fn policy(mode: &str, cpu: &str) -> Value {
    let bounds = json!({"containerName": "*", "controlledResources": ["cpu"], "minAllowed": {"cpu": cpu}, "maxAllowed": {"cpu": cpu}});
    json!({"updatePolicy": {"updateMode": mode, "minReplicas": 1}, "resourcePolicy": {"containerPolicies": [bounds]}})
}

pub async fn size(cluster: &Cluster, app: &str, vertical: Value) {
    let spec = json!({"scaleTargetRef": reference(app), "vertical": vertical});
    let metadata = json!({"name": app, "namespace": "default"});
    let scaler =
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "PodScaler", "metadata": metadata, "spec": spec});
    cluster.apply(&scaler.to_string()).await;
}

/// What the kubelet says that the container has.
pub fn cpu_of(pod: &Value) -> Option<i64> {
    milli(&pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"])
}

pub async fn recommended(cluster: &Cluster, app: &str, resource: &str) -> Option<i64> {
    let scaler = cluster.get(&format!("{POD_SCALERS}/{app}")).await;
    milli(&scaler["status"]["recommendation"]["containerRecommendations"][0]["target"][resource])
}

/// Waits until a new pod of the workload, which has the pod `old`, would be sized.
pub async fn wait_for_webhook(cluster: &Cluster, workload: &Value, old: &Value) {
    let mut trial = workload["spec"]["template"].clone();
    trial["metadata"]["name"] = json!("trial");
    trial["metadata"]["ownerReferences"] = old["metadata"]["ownerReferences"].clone();
    let is_sized = |pod: &Value| pod["metadata"]["annotations"]["plimsoll.dev/sized-by"].is_string();
    // Either replica may be asked, so one answer proves too little.
    wait_until("the webhook sizes pods", async || {
        let path = format!("{PODS}?dryRun=All");
        futures::future::join_all((0..12).map(|_| cluster.create(&path, &trial))).await.iter().all(is_sized)
    })
    .await;
}

async fn at_creation_and_in_place(cluster: &Cluster) {
    cluster.add_group("apps", "apps", "500m", "0.05").await;
    let mut api = deployment("api", "apps", 1, "100m", IDLE);
    pod_spec(&mut api)["containers"][0]["resources"]["limits"] = json!({"cpu": "200m"});
    cluster.create(DEPLOYMENTS, &api).await;
    let old = cluster.ready_pods("api", 1, |_| true).await.remove(0);
    size(cluster, "api", policy("Initial", "150m")).await;

    wait_for_webhook(cluster, &api, &old).await;
    cluster.scale("api", 2).await;
    let both =
        cluster.ready_pods("api", 2, |pod| cpu_of(pod) == Some(if name(pod) == name(&old) { 100 } else { 150 })).await;

    assert_eq!(cluster.exec(name(&old), QUOTA).await, "20000");
    size(cluster, "api", policy("InPlace", "150m")).await;
    let resized = cluster.ready_pods("api", 2, |pod| cpu_of(pod) == Some(150)).await;
    assert_eq!((names(&resized), cluster.exec(name(&old), QUOTA).await), (names(&both), "30000".into()));
    assert!(resized.iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0));
}

async fn after_an_oom_kill(cluster: &Cluster) {
    const LIMIT: i64 = (300 << 20) * 1000;
    let script =
        "trap exit TERM; until [ -e /eat ]; do sleep 1; done; exec dd if=/dev/zero of=/dev/null bs=400M count=1";
    let mut hungry = deployment("hungry", "apps", 1, "50m", script);
    pod_spec(&mut hungry)["containers"][0]["resources"] =
        json!({"requests": {"cpu": "50m", "memory": "300Mi"}, "limits": {"memory": "300Mi"}});
    cluster.create(DEPLOYMENTS, &hungry).await;
    let pod = cluster.ready_pods("hungry", 1, |_| true).await.remove(0);
    size(cluster, "hungry", json!({"updatePolicy": {"updateMode": "Off"}})).await;
    assert!(wait_for("a recommendation", async || recommended(cluster, "hungry", "memory").await).await < LIMIT);

    cluster.exec(name(&pod), "touch /eat").await;
    cluster
        .ready_pods("hungry", 1, |pod| {
            pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["reason"] == "OOMKilled"
        })
        .await;
    wait_until("the recommendation rises", async || recommended(cluster, "hungry", "memory").await > Some(LIMIT)).await;
}

async fn by_eviction_if_infeasible(cluster: &Cluster) {
    cluster.add_group("narrow", "growing", "300m", "0.03").await;
    cluster.add_group("wide", "growing", "1", "0.1").await;
    cluster.create(DEPLOYMENTS, &deployment("growing", "growing", 1, "100m", IDLE)).await;
    let old = cluster.ready_pods("growing", 1, |_| true).await.remove(0);
    size(cluster, "growing", policy("InPlaceOrRecreate", "800m")).await;

    let new = cluster.ready_pods("growing", 1, |pod| cpu_of(pod) == Some(800)).await.remove(0);
    assert!(
        cluster.history.first(name(&old), |pod| condition(pod, "PodResizePending")["reason"] == "Infeasible").is_some()
    );
    assert_evicted_for(cluster, &old, &new);
}

async fn by_eviction_if_long_deferred(cluster: &Cluster) {
    cluster.add_group("crowded", "crowded", "500m", "0.05").await;
    cluster.create(DEPLOYMENTS, &deployment("neighbour", "crowded", 1, "300m", IDLE)).await;
    cluster.create(DEPLOYMENTS, &deployment("deferred", "crowded", 1, "100m", IDLE)).await;
    let old = cluster.ready_pods("deferred", 1, |_| true).await.remove(0);
    size(cluster, "deferred", policy("InPlaceOrRecreate", "400m")).await;

    let is_deferred = |pod: &Value| condition(pod, "PodResizePending")["reason"] == "Deferred";
    let (deferred, _) = wait_for("the kubelet defers", async || cluster.history.first(name(&old), is_deferred)).await;
    let new = wait_up_to(Duration::from_mins(8), "the pod is replaced", async || {
        cluster.pods_of("deferred").await.into_iter().find(|pod| is_ready(pod) && cpu_of(pod) == Some(400))
    })
    .await;
    let evicted = assert_evicted_for(cluster, &old, &new);
    assert!(
        evicted.duration_since(deferred).as_secs() >= 295,
        "it was deferred at {deferred} and evicted at {evicted}"
    );
}

/// Returns when the old pod was evicted, which must be after the new one's node was Ready.
fn assert_evicted_for(cluster: &Cluster, old: &Value, new: &Value) -> jiff::Timestamp {
    let is_evicted = |pod: &Value| condition(pod, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI";
    let (evicted, _) = cluster.history.first(name(old), is_evicted).unwrap();
    assert!(cluster.history.first(node_of(new), is_ready).unwrap().0 < evicted);
    evicted
}
