//! Scenarios whose load is CPU, memory or a metric. The demo's `web` has an HPA on CPU, and its `ledger` has none.

use super::tests::scenario_with;
use super::timeline::Topic;
use super::*;
use crate::fuzz::mangled;

const CPU: &str = "{workload: web, resource: cpu, steps: [{at: 0, value: 7}]}";
const VPA: &str = "{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: web}, spec: \
    {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, updatePolicy: {updateMode: InPlaceOrRecreate}}}";

/// Returns a Deployment named `worker` with these resources, and a PodScaler with this metric.
fn worker(resources: &str, metric: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: worker}}, spec: {{selector: {{matchLabels: \
         {{app: worker}}}}, template: {{metadata: {{labels: {{app: worker}}}}, spec: {{containers: [{resources}]}}}}}}}}\n\
         ---\n{{apiVersion: plimsoll.dev/v1alpha1, kind: PodScaler, metadata: {{name: worker}}, spec: {{scaleTargetRef: \
         {{apiVersion: apps/v1, kind: Deployment, name: worker}}, maxReplicas: 20, metrics: [{metric}]}}}}"
    )
}

fn queue_worker() -> String {
    let metric = "{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 10}}}";
    worker("{name: main, resources: {requests: {cpu: 100m}}}", metric)
}

fn warnings(more: &str, spec: &str) -> String {
    let warnings = scenario_with(more, spec.as_bytes()).unwrap().warnings;
    warnings.iter().map(|warning| format!("{}: {}\n", warning.object, warning.message)).collect()
}

fn last_replicas(run: &Run<'_>) -> u32 {
    run.samples.last().unwrap().workloads[0].replicas
}

#[test]
fn usage_takes_every_form_that_a_replica_count_does() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "minute,requests\n0,1000\n1,3000\n").unwrap();
    let changes = |load: &str| {
        let spec = format!("{{duration: 130s, load: [{{workload: web, {load}}}]}}");
        let changes = scenario_with("", spec.as_bytes()).unwrap().loads.usage.remove(0).changes;
        Vec::from_iter(changes.into_iter().map(|(at, amount)| (at.as_secs(), (amount * 1000.0).round() / 1000.0)))
    };
    let steps = "steps: [{at: 0, value: 500m}, {at: 30s, value: 1.5}]";
    assert_eq!(changes(&format!("resource: cpu, {steps}, ramp: true")), [(0, 0.5), (15, 1.0), (30, 1.5)]);
    assert_eq!(changes(&format!("resource: cpu, {steps}, repeat: 2m")), [(0, 0.5), (30, 1.5), (120, 0.5)]);
    assert_eq!(changes(&format!("resource: cpu, csv: {:?}, unit: 500u", file.path())), [(0, 0.5), (60, 1.5)]);
    assert_eq!(changes("resource: memory, steps: [{at: 0, value: 1Ki}]"), [(0, 1024.0)]);
}

#[test]
fn a_comparison_can_change_an_hpas_target() {
    let metrics = "[{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 35}}}]";
    let compare =
        format!("[{{}}, {{flags: [--hpa=own]}}, {{autoscalers: [{{name: web, spec: {{metrics: {metrics}}}}}]}}]");
    let scenario = scenario_with("", format!("{{load: [{CPU}], compare: {compare}}}").as_bytes()).unwrap();
    let runs = play_all(&scenario).unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(last_replicas)), [10, 10, 20]);
    assert!(runs[2].totals.cost > runs[0].totals.cost && scenario.warnings.is_empty());
    assert!(runs.iter().all(|run| (90..150).contains(&run.time_overloaded().as_secs()) && run.scaling.rescales > 0));
    let page = report::page(&scenario, &runs);
    assert!(["Load of default/web: cpu", "Time overloaded"].iter().all(|title| page.contains(title)));
    assert!(!page.contains("NaN"));
}

#[test]
fn a_metric_drives_a_pod_scaler_which_holds_its_count_through_an_outage() {
    let load = "{workload: worker, metric: queue, perReplica: 20, steps: [{at: 0, value: 80}, {at: 10m, value: 10}]}";
    let spec = format!("{{load: [{load}], faults: [{{at: 9m, for: 20m, type: MetricsOutage}}]}}");
    let scenario = scenario_with(&queue_worker(), spec.as_bytes()).unwrap();
    let run = play_all(&scenario).unwrap().remove(0);
    let last = |topic| run.events.iter().rfind(|event| event.topic == topic).unwrap();
    assert!(last(Topic::Scale).text().contains("from 8 to 1 replica") && last(Topic::Scale).at.as_secs() >= 29 * 60);
    assert!(last(Topic::Problem).text().contains("the metrics API is down"));
    assert_eq!(run.samples[100].workloads[0].loads[0].capacity, Some(160.0));
}

#[test]
fn a_vpa_sizes_only_the_resource_that_has_a_load() {
    let load = "{workload: web, resource: memory, perPod: true, steps: [{at: 0, value: 2Gi}]}";
    let no_cpu_goal = "{kind: HorizontalPodAutoscaler, name: web, spec: {minReplicas: 3, metrics: [{type: Resource, \
        resource: {name: memory, target: {type: AverageValue, averageValue: 8Gi}}}]}}";
    let spec = format!("{{flags: [--vpa=apply], load: [{load}], compare: [{{autoscalers: [{no_cpu_goal}]}}]}}");
    let scenario = scenario_with(VPA, spec.as_bytes()).unwrap();
    let run = play_all(&scenario).unwrap().remove(0);
    let demand = &run.samples.last().unwrap().demand;
    assert_eq!((run.scaling.resizes, demand.cpu, demand.memory >> 30), (3, 3000, 7));
}

#[test]
fn an_autoscaler_whose_target_has_no_usage_is_left_out() {
    let spec = "{load: [{workload: web, steps: [{at: 0, replicas: 1}]}]}";
    let broken = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: broken}}";
    let scenario = scenario_with(broken, spec.as_bytes()).unwrap();
    assert_eq!(play_all(&scenario).unwrap()[0].samples.last().unwrap().demand.cpu, 1000);
    assert!(warnings("", spec).contains("default/web: it is not simulated, because the scenario sets its target's"));
    assert!(scenario_with(broken, format!("{{load: [{CPU}]}}").as_bytes()).is_err());
}

#[test]
fn what_would_do_nothing_is_warned_of() {
    let load = |fields| format!("{{load: [{{{fields}, steps: [{{at: 0, value: 1}}]}}]}}");
    for (more, fields, expected) in [
        ("", "workload: ledger, resource: cpu", "spec.load[0]: no HPA, VPA or PodScaler targets default/ledger"),
        ("", "workload: web, resource: memory", "it reads cpu, which has no load, so the pods use none"),
        (VPA, "workload: web, resource: cpu", "it sizes nothing without --vpa=apply"),
        (&queue_worker(), "workload: worker, resource: cpu", "queue, which has no load, so the count never falls"),
    ] {
        let warnings = warnings(more, &load(fields));
        assert!(warnings.contains(expected), "{fields}: {warnings}");
    }
}

#[test]
fn a_mistake_is_named_with_its_cause() {
    let load = |fields| format!("{{load: [{{{fields}, steps: [{{at: 0, value: 1}}]}}]}}");
    let compare = |change| format!("{{load: [{CPU}], compare: [{{autoscalers: [{change}]}}]}}");
    let on_cpu = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}";
    let half_stated = worker("{name: main, resources: {requests: {cpu: 1}}}, {name: proxy}", on_cpu);
    for (more, spec, expected) in [
        ("", load("workload: web"), "steps[0].value: say what it is a value of"),
        ("", load("workload: web, resource: gpu"), "expected `cpu` or `memory`"),
        ("", load("workload: web, metric: requests"), "reads \"requests\"; one reads cpu"),
        ("", load("workload: web, metric: cpu"), "did you mean `resource: cpu`?"),
        ("", load("workload: web, resource: cpu, maxReplicas: 3"), "maxReplicas: it bounds a replica count"),
        ("", load("workload: web, resource: cpu, unit: -1"), "is not an amount of zero or more"),
        (&queue_worker(), load("workload: worker, metric: queu"), "reads \"queu\"; did you mean queue?"),
        (&queue_worker(), load("workload: worker, resource: memory"), "default/worker request no memory"),
        (&half_stated, load("workload: worker, resource: cpu"), "needs a cpu request on container proxy"),
        ("", format!("{{load: [{CPU}, {CPU}]}}"), "spec.load[1].workload: default/web has a load of cpu already"),
        (
            "",
            format!("{{load: [{CPU}, {{workload: web, steps: [{{at: 0, replicas: 2}}]}}]}}"),
            "spec.load[1].workload: this load and HorizontalPodAutoscaler/default/web both set",
        ),
        (
            "",
            compare("{name: wev, spec: {}}"),
            "autoscalers[0].name: no autoscaler is named \"wev\"; did you mean web?",
        ),
        (VPA, compare("{name: web, spec: {}}"), "give `kind`"),
        ("", compare("{name: web, spec: {maxReplica: 3}}"), "did you mean maxReplicas?"),
        ("", compare("{name: web, spec: {maxReplicas: 1}}"), "spec.compare[0].autoscalers[0].spec: "),
        ("", compare("{name: web, spec: {maxReplicas: 9999999}}"), "peaks at 9999999 replicas"),
    ] {
        let error = scenario_with(more, spec.as_bytes()).err().expect(&spec);
        assert!(error.is::<plimsoll_objects::InputError>() && error.to_string().contains(expected), "{spec}: {error}");
    }
}

#[test]
fn a_mangled_load_is_refused_or_finite() {
    let spec = "{duration: 2h, load: [{workload: web, resource: cpu, unit: 20m, ramp: true, repeat: 1h, \
                steps: [{at: 0s, value: 2}, {at: 30m, value: 9k}]}], \
                compare: [{autoscalers: [{name: web, spec: {minReplicas: 4}}]}]}";
    assert!(scenario_with("", spec.as_bytes()).is_ok());
    for scenario in mangled(&[spec], 300).filter_map(|spec| scenario_with("", &spec).ok()) {
        let mut changes = scenario.loads.usage.iter().flat_map(|load| &load.changes);
        assert!(changes.all(|(at, amount)| *at <= scenario.duration && amount.is_finite() && *amount >= 0.0));
    }
}
