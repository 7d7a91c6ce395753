//! What sizes go by and what they are written to, on a real control plane with history from a real Prometheus.

use http::Method;
use jiff::Timestamp;
use plimsoll_tests::{ControlPlane, PlaneOptions, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

const BATCH: &str = "/apis/batch/v1/namespaces/default";
const MI: i64 = 1000 << 20;

#[tokio::test(flavor = "multi_thread")]
async fn pod_level_resources_earlier_runs_peaks_and_evictions_for_memory() {
    let mut options = PlaneOptions::default();
    options.controllers.extend(["cronjob-controller", "job-controller"]);
    let plane = ControlPlane::start_with(options).await;
    install(&plane).await;
    plane.apply(&group("small", "8Gi", "0.1")).await;
    let used = [
        ("shared-5d4f8c7b9d-x2x7k", 48, 200, 300),
        ("shared-5d4f8c7b9d-x2x7k/proxy", 48, 100, 200),
        ("reports-29000000-x2x7k", 2, 200, 300),
        ("migrate-x2x7k", 2, 200, 300),
        ("cache-5d4f8c7b9d-x2x7k", 48, 500, 1000),
    ];
    backfill(plane.dir(), samples(&used));
    let (_prometheus, url) = start_prometheus(plane.dir(), &[]).await;
    let _plimsoll = run_with_webhook(&plane, &[&url]);
    tokio::join!(pod_level(&plane, &url), earlier_runs(&plane), peaks_and_an_eviction(&plane));
}

#[tokio::test(flavor = "multi_thread")]
async fn shrinking_waits_for_a_drain_or_a_rollout_and_old_peaks_leave_the_memory_window() {
    let plane = ControlPlane::start().await;
    install(&plane).await;
    plane.apply(&group("small", "8Gi", "0.1")).await;
    let used = ["drained-5d4f8c7b9d-x2x7k", "rolled-5d4f8c7b9d-x2x7k", "cache-5d4f8c7b9d-x2x7k"];
    backfill(plane.dir(), samples(&used.map(|pod| (pod, 48, 100, 1000))));
    let (_prometheus, url) = start_prometheus(plane.dir(), &[]).await;
    // A pod on a node that has become unneeded would wait for that drain too.
    let _plimsoll = run_with_webhook(&plane, &[&url, "--scale-down-enabled=false"]);
    for (app, replicas) in [("drained", 2), ("rolled", 2), ("cache", 1)] {
        plane.create(DEPLOYMENTS, &deployment(app, replicas, json!({"requests": {"cpu": "400m"}}))).await;
        set_load(&plane, app, "cpu=100m,memory=300Mi").await;
        wait_for_pods(&plane, app, replicas as usize, |_| true).await;
    }
    tokio::join!(moves_that_are_waited_for(&plane), memory_window(&plane));
}

async fn moves_that_are_waited_for(plane: &ControlPlane) {
    let (drained, rolled) =
        (wait_for_pods(plane, "drained", 2, |_| true).await, wait_for_pods(plane, "rolled", 2, |_| true).await);
    // The first new pod never counts as available, so the rollout stands still.
    let stalled = json!({"minReadySeconds": 500, "template": {"metadata": {"annotations": {"revision": "2"}}}});
    plane.patch(&format!("{DEPLOYMENTS}/rolled"), &json!({"spec": stalled})).await;
    wait_for_pods(plane, "rolled", 3, |_| true).await;
    let cordon = async |is_cordoned: bool| {
        for pod in &drained {
            let path = format!("/api/v1/nodes/{}", node_of(pod));
            plane.patch(&path, &json!({"spec": {"unschedulable": is_cordoned}})).await;
        }
    };
    cordon(true).await;
    let policy = json!({"containerPolicies": [{"containerName": "*", "controlledResources": ["cpu"]}]});
    for app in ["drained", "rolled"] {
        size(plane, reference(app), json!({"updatePolicy": {"updateMode": "Recreate"}, "resourcePolicy": policy}))
            .await;
    }
    // That is five rounds of sizing, and time to buy a node.
    tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    assert_eq!(names(&wait_for_pods(plane, "drained", 2, |_| true).await), names(&drained));

    cordon(false).await;
    let is_sized = |pod: &Value| milli(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]) < Some(200);
    wait_for_pods(plane, "drained", 2, is_sized).await;
    assert!(names(&wait_for_pods(plane, "rolled", 3, |_| true).await).is_superset(&names(&rolled)));
    plane.patch(&format!("{DEPLOYMENTS}/rolled"), &json!({"spec": {"minReadySeconds": 0}})).await;
    wait_for_pods(plane, "rolled", 2, is_sized).await;
}

/// Under the default window of eight days, the 1000Mi of the history would keep the target at 1080Mi.
async fn memory_window(plane: &ControlPlane) {
    let policy =
        json!({"containerName": "*", "memoryAggregationIntervalSeconds": 30, "memoryAggregationIntervalCount": 1});
    let vertical = json!({"followPeaks": true, "updatePolicy": {"updateMode": "Off"}, "resourcePolicy": {"containerPolicies": [policy]}});
    size(plane, reference("cache"), vertical).await;
    let has_fallen = async || milli(&target_of(plane, "cache").await["memory"]).unwrap() / MI == 324;
    wait_until("the target is the present usage and the margin", has_fallen).await;
}

/// Returns the first container's target, once there is one.
async fn size(plane: &ControlPlane, target: Value, vertical: Value) -> Value {
    let (name, spec) = (target["name"].as_str().unwrap(), json!({"scaleTargetRef": target, "vertical": vertical}));
    plane.create(POD_SCALERS, &pod_scaler(name, spec)).await;
    wait_for("a recommendation", async || Some(target_of(plane, name).await).filter(Value::is_object)).await
}

async fn target_of(plane: &ControlPlane, name: &str) -> Value {
    let scaler = plane.get(&format!("{POD_SCALERS}/{name}")).await;
    scaler["status"]["recommendation"]["containerRecommendations"][0]["target"].clone()
}

async fn pod_level(plane: &ControlPlane, url: &str) {
    let mut shared = deployment("shared", 2, json!({}));
    let spec = &mut shared["spec"]["template"]["spec"];
    spec["resources"] = json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}});
    let proxy = json!({"name": "proxy", "image": "pause", "restartPolicy": "Always", "resources": {"requests": {"cpu": "20m"}}});
    spec["initContainers"] = json!([proxy]);
    plane.create(DEPLOYMENTS, &shared).await;
    let first = wait_for_pods(plane, "shared", 2, |_| true).await;

    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
    let patches = plane.dir().join("patches.yaml");
    std::fs::write(&patches, recommend(&[&kubeconfig, url, "--only=default/shared", "-o", "patches"])).unwrap();
    let apply = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "-o", "json", "-f"];
    let patched: Value = plane.kubectl(&[&apply[..], &[patches.to_str().unwrap()]].concat()).await.parse().unwrap();
    let advised = json!({"requests": {"cpu": "380m", "memory": "600Mi"}, "limits": {"memory": "1200Mi"}});
    assert_eq!(patched["spec"]["template"]["spec"]["resources"], advised);

    let resize = json!({"spec": {"resources": {"requests": {"cpu": "110m"}}}});
    let path = format!("{PODS}/{}/resize?dryRun=All", name(&first[0]));
    let can_resize = plane.call(Method::PATCH, &path, Some(&resize)).await.is_ok();
    assert!(!can_resize || plane.version().await > "1.34".parse().unwrap());

    size(plane, reference("shared"), json!({})).await;
    let is_sized = |pod: &Value| {
        let amount = |path: &str| pod["spec"].pointer(path).and_then(milli).unwrap_or(0);
        let memory = amount("/resources/requests/memory");
        (345..380).contains(&amount("/resources/requests/cpu"))
            && (575 * MI..610 * MI).contains(&memory)
            && amount("/resources/limits/memory") == 2 * memory
            && (115..130).contains(&amount("/initContainers/0/resources/requests/cpu"))
            && pod["spec"]["containers"][0]["resources"] == json!({})
    };
    let sized = names(&wait_for_pods(plane, "shared", 2, is_sized).await);
    assert!(can_resize || sized.is_disjoint(&names(&first)));
}

/// Neither has a Job when its PodScaler is made, and the first pod of each comes at once.
async fn earlier_runs(plane: &ControlPlane) {
    let job = |name: &str| {
        let mut template = deployment(name, 0, json!({"requests": {"cpu": "10m"}}))["spec"]["template"].take();
        template["spec"]["restartPolicy"] = json!("Never");
        json!({"metadata": {"name": name}, "spec": {"template": template}})
    };
    let spec =
        json!({"schedule": "* * * * *", "suspend": true, "concurrencyPolicy": "Forbid", "jobTemplate": job("reports")});
    let cron_job =
        plane.create(&format!("{BATCH}/cronjobs"), &json!({"metadata": {"name": "reports"}, "spec": spec})).await;
    for (kind, name) in [("CronJob", "reports"), ("Job", "migrate")] {
        let target = json!({"apiVersion": "batch/v1", "kind": kind, "name": name});
        size(plane, target, json!({"updatePolicy": {"updateMode": "Initial"}})).await;
    }
    let is_sized = |pod: &Value| {
        milli(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
            .is_some_and(|cpu| (230..260).contains(&cpu))
    };
    let mut trial = job("migrate")["spec"]["template"].take();
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "migrate", "uid": "1", "controller": true});
    trial["metadata"] = json!({"name": "trial", "labels": {"job-name": "migrate"}, "ownerReferences": [owner]});
    let path = format!("{PODS}?dryRun=All");
    wait_until("the webhook answers", async || is_sized(&plane.create(&path, &trial).await)).await;

    plane.create(&format!("{BATCH}/jobs"), &job("migrate")).await;
    plane.patch(&format!("{BATCH}/cronjobs/reports"), &json!({"spec": {"suspend": false}})).await;
    for name in ["migrate", "reports"] {
        assert!(is_sized(&wait_for_pods(plane, name, 1, |_| true).await[0]), "{name}");
    }

    // This is the Job that `kubectl create job --from=cronjob/reports by-hand` makes.
    let (mut by_hand, uid) = (job("reports"), &cron_job["metadata"]["uid"]);
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "reports", "uid": uid, "controller": true});
    by_hand["metadata"] = json!({"name": "by-hand", "ownerReferences": [owner]});
    plane.create(&format!("{BATCH}/jobs"), &by_hand).await;
    assert!(wait_for_pods(plane, "reports", 2, |_| true).await.iter().all(is_sized));
}

/// The test writes the status that a kubelet would. `real_nodes` has a kubelet do it.
async fn peaks_and_an_eviction(plane: &ControlPlane) {
    plane.create(DEPLOYMENTS, &deployment("cache", 1, json!({"requests": {"memory": "1Gi"}}))).await;
    let pod = wait_for_pods(plane, "cache", 1, |_| true).await.remove(0);
    let policy = json!({"containerPolicies": [{"containerName": "*", "oomBumpUpRatio": "1.5"}]});
    let vertical = json!({"followPeaks": true, "updatePolicy": {"updateMode": "Off"}, "resourcePolicy": policy});
    let target = size(plane, reference("cache"), vertical).await;
    assert_eq!((milli(&target["cpu"]), milli(&target["memory"]).unwrap() / MI), (Some(550), 1080));

    let message = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 9Mi. \
        Container app was using 2000Mi, request is 1Gi, has larger consumption of memory. ";
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap().to_string();
    let conditions = json!([{"type": "DisruptionTarget", "status": "True", "lastTransitionTime": now}]);
    let status = json!({"phase": "Failed", "reason": "Evicted", "message": message, "conditions": conditions});
    let path = format!("{PODS}/{}", name(&pod));
    plane.patch(&format!("{path}/status"), &json!({"status": status})).await;
    plane.delete(&path).await;
    let has_risen = async || milli(&target_of(plane, "cache").await["memory"]).unwrap() / MI == 3240;
    wait_until("the target is the usage, the bump and the margin", has_risen).await;
}
