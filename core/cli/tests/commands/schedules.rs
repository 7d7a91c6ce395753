//! Schedules, CronJobs and KEDA's cron triggers in `simulate` and `plan`.

use super::*;

const EXAMPLE: &str = "examples/scenarios/scheduled-peaks.yaml";

#[test]
fn no_pod_waits_at_a_known_time_also_when_the_clocks_change() {
    let result = plimsoll(&format!("simulate {EXAMPLE} -o json")).json();
    let [unforeseen, ahead] = [0, 1].map(|run| &result["runs"][run]);
    let figure = |run: &Value, name: &str| run[name].as_f64().unwrap();
    assert_eq!(result["warnings"], json!([]));
    assert!(
        figure(unforeseen, "longestWaitSeconds") >= 90.0 && figure(ahead, "longestWaitSeconds") < 1.0,
        "{}",
        ahead["timeline"]
    );
    assert_eq!(ahead["nodesAdded"], unforeseen["nodesAdded"]);
    assert!(figure(ahead, "cost") < 1.05 * figure(unforeseen, "cost"));

    let hours = |text: &str| {
        let events =
            ahead["timeline"].as_array().unwrap().iter().filter(|own| own["text"].as_str().unwrap().contains(text));
        Vec::from_iter(events.map(|own| (figure(own, "at") / 60.0).floor() / 60.0))
    };
    assert_eq!((hours("from 0 to 9 replicas"), hours("from 0 to 12 replicas")), (vec![7.0, 30.0], vec![19.0, 42.0]));
}

#[test]
fn a_plan_counts_a_cron_jobs_pods_only_just_before_they_come() {
    let predicted = |flags: &str| {
        let plan = plimsoll(&format!("plan -f {EXAMPLE} -o json {flags}")).json();
        let is_run = |own: &&Value| own["pod"].as_str().unwrap().contains("reports");
        (
            plan["place"].as_array().unwrap().iter().filter(is_run).count(),
            plan["warnings"].to_string().contains("--now"),
        )
    };
    assert_eq!(predicted("--now=2026-07-01T01:58:00Z"), (6, false));
    assert_eq!(predicted("--now=2026-01-01T01:58:00Z"), (0, false));
    assert_eq!(predicted("--now=2026-07-01T01:58:00Z --plan-for-schedules=false"), (0, false));
    assert_eq!(predicted(""), (0, true));
}

#[test]
fn a_forecast_that_raises_the_count_spares_slow_pods_most_of_an_overload() {
    let steps = [("0s", 4), ("8h", 4), ("8h20m", 30), ("12h", 30), ("13h", 4)]
        .map(|(at, value)| json!({"at": at, "value": value}));
    let load = json!({"workload": "web", "resource": "cpu", "podStartTime": "5m", "ramp": true, "repeat": "1d", "steps": steps});
    let raising = json!({"autoscalers": [{"name": "web", "spec": {"forecastReplicas": true}}]});
    let spec = json!({"duration": "4d", "load": [load], "compare": [{}, raising]});
    let containers = json!([{"name": "app", "resources": {"requests": {"cpu": "3"}}}]);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}});
    let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let object = |version: &str, kind: &str, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    let input = list([
        object("plimsoll.dev/v1alpha1", "Scenario", spec),
        object(
            "apps/v1",
            "Deployment",
            json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}),
        ),
        object(
            "plimsoll.dev/v1alpha1",
            "PodScaler",
            json!({"scaleTargetRef": target, "maxReplicas": 20, "forecast": true, "metrics": [metric]}),
        ),
    ]);
    let result = with_input("simulate examples/node-groups.yaml - -o json", &input).json();
    // The first two days are for learning.
    let [plain, raised] = [0, 1].map(|run| {
        let so_far = |sample: usize| {
            result["runs"][run]["samples"][sample]["workloads"]["default/web"]["overloadedSecondsSoFar"]
                .as_f64()
                .unwrap()
        };
        (so_far(719) - so_far(359), result["runs"][run]["cost"].as_f64().unwrap())
    });
    println!("overloaded seconds and cost: {plain:?} without, {raised:?} with");
    assert!(plain.0 > 600.0 && raised.0 < plain.0 / 3.0 && raised.1 < 1.15 * plain.1, "{plain:?} {raised:?}");
}

#[test]
fn a_schedule_that_is_about_to_open_is_named_as_the_cause() {
    let window = "Mon-Fri 08:00-18:00 Europe/Berlin";
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec =
        json!({"scaleTargetRef": target, "maxReplicas": 20, "schedules": [{"window": window, "minReplicas": 18}]});
    let metadata = json!({"name": "web", "namespace": "shop"});
    let scaler =
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "PodScaler", "metadata": metadata, "spec": spec});
    let line = format!(
        "explain podscaler/shop/web {GROUPS} -f examples/recommend/workloads.yaml -f - --now 2026-03-30T05:58:00Z"
    );
    with_input(&line, &scaler.to_string()).says(&[&format!("the schedule {window} is about to ask for 18")]);
}
