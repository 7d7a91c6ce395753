//! `plimsoll.dev/min-on-demand`, with the real controllers and scheduler.

use plimsoll_tests::{ControlPlane, PlaneOptions, Plimsoll, free_port, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";

fn annotated(name: &str, replicas: u32, minimum: &str) -> Value {
    let mut workload = deployment(name, replicas, json!({"requests": {"cpu": "300m"}}));
    workload["spec"]["template"]["metadata"]["annotations"] = json!({"plimsoll.dev/min-on-demand": minimum});
    workload
}

fn is_pinned(pod: &Value) -> bool {
    pod["metadata"]["labels"]["plimsoll.dev/pinned-to-on-demand"] == "true"
}

/// Waits for the replicas, checks that five are pinned and on on-demand nodes, and returns those.
async fn pinned_among(plane: &ControlPlane, count: usize, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    let mut pods = wait_for_pods(plane, "web", count, is_wanted).await;
    pods.retain(is_pinned);
    assert!(pods.iter().all(|pod| pod["spec"]["nodeName"].as_str().unwrap().contains("regular")), "{pods:?}");
    // Only an API server that takes over a second to store a pod causes more than five.
    assert!((5..10).contains(&pods.len()), "{} are pinned", pods.len());
    pods
}

#[tokio::test(flavor = "multi_thread")]
async fn workloads_keep_their_share_on_demand_through_a_burst_an_eviction_a_rollout_and_a_scale_in() {
    let mut options = PlaneOptions::default();
    options.controllers.extend(["statefulset-controller", "job-controller"]);
    let plane = ControlPlane::start_with(options).await;
    install(&plane).await;
    let mut spot: Value = serde_json::from_str(&group("spot", "4Gi", "0.03")).unwrap();
    spot["spec"]["template"]["labels"] = json!({"karpenter.sh/capacity-type": "spot"});
    plane.apply(&[spot.to_string(), group("regular", "4Gi", "0.1")].join("\n")).await;
    let port = free_port();
    let webhook = [format!("--webhook-address=127.0.0.1:{port}"), format!("--webhook-url=https://127.0.0.1:{port}/")];
    let flags = ["--cloud-provider=fake", "--scan-interval=1s", "--webhook", &webhook[0], &webhook[1]];
    let mut plimsoll = Plimsoll::run(plane.kubeconfig(), &flags);
    wait_until("the webhook works", async || plimsoll.metric("plimsoll_webhook_reachable").await == Some(1.0)).await;
    assert_eq!(plimsoll.http("/ready").await.unwrap().0, 200);

    let web = annotated("web", 20, "25%");
    plane.create(DEPLOYMENTS, &web).await;
    let first = pinned_among(&plane, 20, |_| true).await;
    let mut trial = web["spec"]["template"].clone();
    trial["metadata"]["generateName"] = json!("trial-");
    trial["metadata"]["ownerReferences"] = first[0]["metadata"]["ownerReferences"].clone();
    assert!(!is_pinned(&plane.create(&format!("{PODS}?dryRun=All"), &trial).await));

    for pod in &first {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}});
        plane.create(&format!("{PODS}/{}/eviction", name(pod)), &eviction).await;
    }
    pinned_among(&plane, 20, |pod| !names(&first).contains(name(pod))).await;

    plane.patch(WEB, &json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})).await;
    pinned_among(&plane, 20, |pod| pod["metadata"]["labels"]["version"] == "2").await;
    plane.patch(WEB, &json!({"spec": {"replicas": 5}})).await;
    pinned_among(&plane, 5, |_| true).await;

    let mut set = annotated("db", 4, "50%");
    (set["kind"], set["spec"]["ordinals"]) = (json!("StatefulSet"), json!({"start": 1}));
    plane.create("/apis/apps/v1/namespaces/default/statefulsets", &set).await;
    wait_for_pods(&plane, "db", 4, |pod| is_pinned(pod) == ["db-1", "db-3"].contains(&name(pod))).await;
    let mut template = annotated("batch", 0, "50%")["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let job = json!({"metadata": {"name": "batch"}, "spec": {"parallelism": 6, "template": template}});
    plane.create("/apis/batch/v1/namespaces/default/jobs", &job).await;
    let pinned = wait_for_pods(&plane, "batch", 6, |_| true).await.into_iter().filter(is_pinned).count();
    assert!((3..6).contains(&pinned), "{pinned} are pinned");

    plimsoll.kill();
    plane.create(DEPLOYMENTS, &annotated("late", 2, "1")).await;
    let made =
        async || Some(plane.list(&format!("{PODS}?labelSelector=app%3Dlate")).await).filter(|all| all.len() == 2);
    assert!(!wait_for("pods are admitted without Plimsoll", made).await.iter().any(is_pinned));
    let plimsoll = Plimsoll::run(plane.kubeconfig(), &[&flags[..], &["--leader-elect=false"]].concat());
    let warns = |line: &str| line.contains("Deployment/default/late") && line.contains("kubectl rollout restart");
    wait_until("the miss is reported", async || plimsoll.logs().lines().any(warns)).await;
}
