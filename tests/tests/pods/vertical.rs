use std::fmt::Write;
use std::path::Path;

use plimsoll_tests::{ControlPlane, Plimsoll, free_port, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

const GROUP: &str = "autoscaling.k8s.io";
const VPAS: &str = "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers";
const TRIAL: &str = "/api/v1/namespaces/default/pods?dryRun=All";
const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/plimsoll";
const CHECKPOINT: &str = "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalercheckpoints/api-app";

/// Three hours in which an earlier pod of `api` used half a core, and a pod of another workload far more.
fn write_history(dir: &Path) {
    let (mut text, start) = (String::new(), jiff::Timestamp::now().as_second() - 4 * 3600);
    for (name, base, rate) in
        [("container_cpu_usage_seconds_total", 0, 30), ("container_memory_working_set_bytes", 400 << 20, 0)]
    {
        for (pod, times) in [("api-5d4f8c7b9d-x2x7k", 1), ("api-gateway-5d4f8c7b9d-x2x7k", 3)] {
            for minute in 0..180 {
                let (value, time) = ((base + rate * minute) * times, start + 60 * minute);
                writeln!(text, r#"{name}{{namespace="default",pod="{pod}",container="app"}} {value} {time}"#).unwrap();
            }
        }
    }
    backfill(dir, text);
}

fn amount(pod: &Value, part: &str, resource: &str) -> i64 {
    milli(&pod["spec"]["containers"][0]["resources"][part][resource]).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn pods_are_sized_at_creation_then_in_place_then_by_eviction_to_a_ready_node() {
    let plane = ControlPlane::start().await;
    plane.define("VerticalPodAutoscaler", GROUP, json!({"status": {}})).await;
    plane.define("VerticalPodAutoscalerCheckpoint", GROUP, json!({})).await;
    install(&plane).await;
    plane.apply(&[group("small", "2Gi", "0.1"), group("large", "16Gi", "0.3")].join("\n")).await;
    write_history(plane.dir());
    let (_prometheus, url) = start_prometheus(plane.dir(), &[]).await;
    let mut plimsoll = run_with_webhook(&plane, &[&url]);

    let api = deployment("api", 2, json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "200m"}}));
    plane.create(DEPLOYMENTS, &api).await;
    set_load(&plane, "api", "cpu=200m,memory=300Mi").await;
    let first = names(&wait_for_pods(&plane, "api", 2, |_| true).await);
    let spec = json!({"targetRef": reference("api"), "updatePolicy": {"updateMode": "Initial"}});
    let vpa = json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": "api"}, "spec": spec});
    plane.create(VPAS, &vpa).await;
    let vpa = format!("{VPAS}/api");
    let target = wait_for("there is a recommendation", async || {
        milli(&plane.get(&vpa).await["status"]["recommendation"]["containerRecommendations"][0]["target"]["cpu"])
    })
    .await;
    assert!((575..620).contains(&target), "half a core and 15% is not {target}m");
    let checkpoint = wait_for("there is a checkpoint", async || plane.try_get(CHECKPOINT).await).await;
    assert_eq!(checkpoint["status"]["version"], "v3");

    let mut pod = api["spec"]["template"].clone();
    pod["metadata"]["name"] = json!("trial");
    let stranger = pod.clone();
    let replica_set = &plane.list("/apis/apps/v1/namespaces/default/replicasets").await[0]["metadata"];
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": replica_set["name"], "uid": replica_set["uid"], "controller": true}]);
    let admitted = async || plane.create(TRIAL, &pod).await;
    wait_until("the webhook answers", async || amount(&admitted().await, "requests", "cpu") == target).await;
    assert_eq!(amount(&plane.create(TRIAL, &stranger).await, "requests", "cpu"), 100);
    pause(&plane, "all").await;
    wait_until("a pause stops it", async || amount(&admitted().await, "requests", "cpu") == 100).await;
    pause(&plane, "false").await;
    wait_until("it answers again", async || amount(&admitted().await, "requests", "cpu") == target).await;
    plane.patch(&format!("{DEPLOYMENTS}/api"), &json!({"spec": {"replicas": 3}})).await;
    let is_sized = |pod: &Value| [amount(pod, "requests", "cpu"), amount(pod, "limits", "cpu")] == [target, 2 * target];
    let is_old = |pod: &Value| first.contains(pod["metadata"]["name"].as_str().unwrap());
    let three = names(&wait_for_pods(&plane, "api", 3, |pod| is_sized(pod) != is_old(pod)).await);

    plane.patch(&vpa, &json!({"spec": {"updatePolicy": {"updateMode": "InPlaceOrRecreate"}}})).await;
    let holds =
        |pod: &Value| milli(&pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"]) == Some(target);
    assert_eq!(names(&wait_for_pods(&plane, "api", 3, |pod| is_sized(pod) && holds(pod)).await), three);

    let policy = json!({"containerPolicies": [{"containerName": "*", "minAllowed": {"memory": "3Gi"}}]});
    plane.patch(&vpa, &json!({"spec": {"updatePolicy": {"updateMode": "Recreate"}, "resourcePolicy": policy}})).await;
    let last =
        names(&wait_for_pods(&plane, "api", 3, |pod| amount(pod, "requests", "memory") == (3 << 30) * 1000).await);
    assert!(last.is_disjoint(&three) && plane.ever_pending().await.is_subset(&three));

    plane.delete(&vpa).await;
    wait_until("the checkpoint goes with its VPA", async || plane.try_get(CHECKPOINT).await.is_none()).await;
    plimsoll.kill();
    assert_eq!(amount(&admitted().await, "requests", "cpu"), 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn pods_go_to_the_webhook_once_it_is_reached_and_a_standby_sizes_them_as_the_leader_would() {
    let plane = ControlPlane::start().await;
    plane.define("VerticalPodAutoscaler", GROUP, json!({"status": {}})).await;
    plane.define("VerticalPodAutoscalerCheckpoint", GROUP, json!({})).await;
    install(&plane).await;
    plane.apply(&[group("small", "2Gi", "0.1"), group("large", "16Gi", "0.3")].join("\n")).await;
    let api = deployment("api", 2, json!({"requests": {"cpu": "100m", "memory": "128Mi"}}));
    plane.create(DEPLOYMENTS, &api).await;
    let spec = json!({"targetRef": reference("api"), "recommenders": [{"name": "theirs"}]});
    let vpa = json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": "api"}, "spec": spec});
    plane.create(VPAS, &vpa).await;

    // The API server is told of the second replica's port, where nothing listens yet.
    let ports = [free_port(), free_port()];
    let start = |port: u16| {
        let own =
            [format!("--webhook-address=127.0.0.1:{port}"), format!("--webhook-url=https://127.0.0.1:{}/", ports[1])];
        let flags = [
            "--cloud-provider=fake",
            "--scan-interval=1s",
            "--horizontal-pod-autoscaler-sync-period=1s",
            "--vpa=apply",
            "--vpa-interval=2s",
            "--webhook-namespace-selector=kubernetes.io/metadata.name!=kube-system",
        ];
        Plimsoll::run(plane.kubeconfig(), &[&flags[..], &[&own[0], &own[1]]].concat())
    };
    let leader = start(ports[0]);
    let first = names(&wait_for_pods(&plane, "api", 2, |_| true).await);
    let size = json!({"memory": "40Gi"});
    let recommended = json!([{"containerName": "app", "target": size, "lowerBound": size, "upperBound": size}]);
    let status = json!({"status": {"recommendation": {"containerRecommendations": recommended}}});
    plane.patch(&format!("{VPAS}/api/status"), &status).await;
    wait_until("evictions are held back", async || !plane.events("EvictionsOff").await.is_empty()).await;
    let configuration = wait_for("there is a configuration", async || plane.try_get(CONFIGURATION).await).await;
    assert_eq!(configuration["webhooks"].as_array().unwrap().len(), 1);
    plane.patch(CONFIGURATION, &json!({"metadata": {"annotations": {"admissions.enforcer/disabled": null}}})).await;
    assert_eq!((leader.metric("plimsoll_webhook_reachable").await, names(&plane.pods().await)), (Some(0.0), first));
    assert!(has_problem(&doctor(&plane, &["--vpa=apply"]), "does not reach the webhook"));

    let standby = start(ports[1]);
    wait_until("the standby is ready", async || standby.http("/ready").await.is_some_and(|(code, _)| code == 200))
        .await;
    wait_for_pods(&plane, "api", 2, |pod| amount(pod, "requests", "memory") == (16 << 30) * 1000).await;
    let configuration = plane.get(CONFIGURATION).await;
    let not_in = |key, value| json!({"key": key, "operator": "NotIn", "values": [value]});
    assert_eq!(
        configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"],
        json!([not_in("kubernetes.io/metadata.name", "kube-system"), not_in("kubernetes.azure.com/managedby", "aks")])
    );
    assert_eq!(configuration["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
    assert_eq!(plane.events("EvictedPod").await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_pod_is_boosted_and_gives_the_cpu_back_in_place() {
    let plane = ControlPlane::start().await;
    install(&plane).await;
    plane.apply(&group("small", "2Gi", "0.1")).await;
    plane
        .create(DEPLOYMENTS, &deployment("api", 0, json!({"requests": {"cpu": "100m"}, "limits": {"cpu": "200m"}})))
        .await;
    let boost = json!({"cpu": {"type": "Factor", "factor": 5, "durationSeconds": 3600}});
    let spec = json!({"scaleTargetRef": reference("api"), "vertical": {"updatePolicy": {"updateMode": "Off"}, "startupBoost": boost}});
    plane.create(POD_SCALERS, &pod_scaler("api", spec)).await;
    let _plimsoll = run_with_webhook(&plane, &[]);

    let sets = "/apis/apps/v1/namespaces/default/replicasets";
    let mut set = wait_for("there is a ReplicaSet", async || plane.list(sets).await.pop()).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name(&set), "uid": set["metadata"]["uid"], "controller": true});
    let mut pod = set["spec"]["template"].take();
    (pod["metadata"]["name"], pod["metadata"]["ownerReferences"]) = (json!("trial"), json!([owner]));
    let cpu = |pod: &Value| ["requests", "limits"].map(|part| amount(pod, part, "cpu"));
    wait_until("the webhook boosts", async || cpu(&plane.create(TRIAL, &pod).await) == [500, 1000]).await;
    plane.patch(&format!("{DEPLOYMENTS}/api"), &json!({"spec": {"replicas": 1}})).await;
    let boosted = names(&wait_for_pods(&plane, "api", 1, |pod| cpu(pod) == [500, 1000]).await);

    let shorter = json!({"spec": {"vertical": {"startupBoost": {"cpu": {"durationSeconds": 1}}}}});
    plane.patch(&format!("{POD_SCALERS}/api"), &shorter).await;
    assert_eq!(names(&wait_for_pods(&plane, "api", 1, |pod| cpu(pod) == [100, 200]).await), boosted);
}
