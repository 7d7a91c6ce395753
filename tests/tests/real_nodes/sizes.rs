use jiff::{Timestamp, ToSpan};
use plimsoll_tests::objects::{condition, milli, name, names, pod_scaler, reference};
use plimsoll_tests::{wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::{Cluster, docker};
use crate::metrics;
use crate::vertical::*;
use crate::workloads::*;

pub async fn a_boost_a_sidecar_with_the_count_pod_level_resources_and_memory_pressure() {
    let cluster = Cluster::up(&["vpa=apply", "extraArgs.vpa-interval=5s", "consolidation=false"]).await;
    metrics::serve(&cluster).await;
    cluster.add_group("apps", "apps", "1800m", "0.05").await;
    tokio::join!(
        async {
            boost(&cluster).await;
            pod_level(&cluster).await;
        },
        sidecar_and_count(&cluster),
        memory_pressure(&cluster),
    );
}

fn has_never_restarted(pod: &Value) -> bool {
    let lists = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].as_array());
    lists.into_iter().flatten().flatten().all(|own| own["restartCount"] == 0)
}

async fn boost(cluster: &Cluster) {
    let mut slow = deployment("slow", "apps", 1, "50m", IDLE);
    let container = &mut pod_spec(&mut slow)["containers"][0];
    container["resources"]["limits"] = json!({"cpu": "100m"});
    container["readinessProbe"] = json!({"exec": {"command": ["test", "-e", "/started"]}, "periodSeconds": 2});
    cluster.create(DEPLOYMENTS, &slow).await;
    let running = async |cpu: i64| {
        let is_meant = |pod: &Value| pod["status"]["phase"] == "Running" && cpu_of(pod) == Some(cpu);
        wait_for("a pod runs", async || cluster.pods_of("slow").await.into_iter().find(is_meant)).await
    };
    let old = running(50).await;
    cluster.exec(name(&old), "touch /started").await;
    let boost = json!({"cpu": {"type": "Factor", "factor": 4, "durationSeconds": 5}});
    size(cluster, "slow", json!({"updatePolicy": {"updateMode": "Off"}, "startupBoost": boost})).await;
    wait_for_webhook(cluster, &slow, &old).await;

    cluster.scale("slow", 2).await;
    let new = running(200).await;
    assert_eq!(cluster.exec(name(&new), QUOTA).await, "40000");
    cluster.exec(name(&new), "touch /started").await;
    let both = cluster.ready_pods("slow", 2, |pod| cpu_of(pod) == Some(50)).await;
    assert_eq!(cluster.exec(name(&new), QUOTA).await, "10000");
    assert!(both.iter().all(has_never_restarted) && names(&both) == names(&[old, new]));
}

async fn pod_level(cluster: &Cluster) {
    let mut shared = deployment("shared", "apps", 1, "50m", IDLE);
    let spec = pod_spec(&mut shared);
    spec["containers"][0]["resources"] = json!({});
    spec["resources"] = json!({"requests": {"cpu": "50m"}, "limits": {"cpu": "100m"}});
    cluster.create(DEPLOYMENTS, &shared).await;
    let old = cluster.ready_pods("shared", 1, |_| true).await.remove(0);
    assert_eq!(cluster.exec(name(&old), QUOTA).await, "10000");
    size(cluster, "shared", policy("InPlaceOrRecreate", "120m")).await;
    let is_sized = |pod: &Value| milli(&pod["spec"]["resources"]["requests"]["cpu"]) == Some(120);
    let new = cluster.ready_pods("shared", 1, is_sized).await.remove(0);
    assert_eq!(cluster.exec(name(&new), QUOTA).await, "24000");
}

/// The first step down takes a day of samples, so the status says that an earlier process has taken them.
async fn sidecar_and_count(cluster: &Cluster) {
    let mut web = deployment("web", "apps", 2, "200m", BURNER);
    let spec = pod_spec(&mut web);
    spec["containers"][0]["resources"]["limits"] = json!({"cpu": "200m"});
    let mut sidecar = spec["containers"][0].clone();
    (sidecar["name"], sidecar["restartPolicy"], sidecar["command"][2]) = (json!("proxy"), json!("Always"), json!(IDLE));
    sidecar["resources"] = json!({"requests": {"cpu": "100m"}, "limits": {"cpu": "100m"}});
    spec["initContainers"] = json!([sidecar]);
    cluster.create(DEPLOYMENTS, &web).await;
    let first = cluster.ready_pods("web", 2, |_| true).await;

    let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 15}}});
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 15}});
    let spec = json!({"scaleTargetRef": reference("web"), "minReplicas": 2, "maxReplicas": 4, "metrics": [metric], "behavior": behavior});
    cluster.create(POD_SCALERS, &pod_scaler("web", spec)).await;
    let path = format!("{POD_SCALERS}/web");
    let since = (Timestamp::now() - 24.hours()).strftime("%FT%TZ").to_string();
    let learned = json!([{"containerName": "*load", "totalSamplesCount": 1440, "firstSampleStart": since}]);
    cluster.patch(&format!("{path}/status"), &json!({"status": {"checkpoints": learned}})).await;
    let only_cpu = json!({"containerPolicies": [{"containerName": "*", "controlledResources": ["cpu"]}]});
    cluster.patch(&path, &json!({"spec": {"vertical": {"withReplicas": true, "resourcePolicy": only_cpu}}})).await;

    // The pods are idle, so they shrink by the largest step, which is a quarter.
    let is_sized = |pod: &Value| {
        let of_sidecar = milli(&pod["status"]["initContainerStatuses"][0]["resources"]["requests"]["cpu"]);
        (cpu_of(pod), of_sidecar) == (Some(150), Some(75))
    };
    let resized = cluster.ready_pods("web", 2, is_sized).await;
    assert!(resized.iter().all(has_never_restarted) && names(&resized) == names(&first));
    let pod = name(&first[0]);
    assert_eq!(cluster.kubectl(&["exec", pod, "-c", "proxy", "--", "sh", "-c", QUOTA]).await.trim(), "7500");

    wait_for_webhook(cluster, &web, &first[0]).await;
    for pod in &first {
        cluster.exec(name(pod), "touch /busy").await;
    }
    let all = cluster.ready_pods("web", 4, is_sized).await;
    let is_born_sized = |pod: &&Value| pod["metadata"]["annotations"]["plimsoll.dev/sized-by"].is_string();
    assert_eq!(all.iter().filter(is_born_sized).count(), 2);
    for pod in &first {
        cluster.exec(name(pod), "rm /busy").await;
    }
    cluster.ready_pods("web", 2, is_sized).await;
}

/// A StatefulSet deletes its evicted pod at once.
async fn memory_pressure(cluster: &Cluster) {
    const EATEN: i64 = (700 << 20) * 1000;
    cluster.add_group("tight", "tight", "300m", "0.05").await;
    // It is never bought, but a recommendation is cut to the largest node.
    let roomy = json!({"labels": {"pool": "tight"}, "allocatable": {"cpu": "300m", "memory": "3Gi", "pods": "12"}});
    cluster.add_group_of("roomy", roomy, "1").await;
    let script =
        "trap exit TERM; until [ -e /eat ]; do sleep 1; done; dd if=/dev/zero bs=700M count=1 | sleep inf & wait";
    let mut set = deployment("store", "tight", 1, "200m", script);
    set["kind"] = json!("StatefulSet");
    cluster.create("/apis/apps/v1/namespaces/default/statefulsets", &set).await;
    let pod = cluster.ready_pods("store", 1, |_| true).await.remove(0);

    // Usage alone would give 15% above what was eaten.
    let policy = json!({"containerPolicies": [{"containerName": "*", "oomBumpUpRatio": "3"}]});
    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "store"});
    let spec = json!({"scaleTargetRef": target, "vertical": {"updatePolicy": {"updateMode": "Off"}, "resourcePolicy": policy}});
    cluster.create(POD_SCALERS, &pod_scaler("store", spec)).await;
    // The kubelet's figures for a container lag, and its message has only those.
    cluster.exec(name(&pod), "touch /eat").await;
    wait_until("the usage is seen", async || recommended(cluster, "store", "memory").await > Some(EATEN)).await;
    assert!(recommended(cluster, "store", "memory").await < Some(2 * EATEN));

    // The local cluster's kubelets evict for no shortage of memory. This one is to keep half of its 1 GiB free.
    let edit = "sed -i 's/^evictionHard:/&\\n  memory.available: 512Mi/' /var/lib/kubelet/config.yaml && kill $(pidof kubelet)";
    docker(&["exec", node_of(&pod), "sh", "-c", edit]);
    let is_evicted = |pod: &Value| condition(pod, "DisruptionTarget")["reason"] == "TerminationByKubelet";
    wait_for("the kubelet evicts it", async || cluster.history.first(name(&pod), is_evicted)).await;
    wait_until("the recommendation rises", async || recommended(cluster, "store", "memory").await > Some(2 * EATEN))
        .await;
}
