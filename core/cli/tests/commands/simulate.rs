//! The example scenarios, and their report in a real browser.

use super::*;

#[test]
fn every_example_scenario_ends_with_its_pods_placed() {
    for entry in std::fs::read_dir(root().join("examples/scenarios")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let result = plimsoll(&format!("simulate examples/scenarios/{name} -o json")).json();
        assert_eq!(result["warnings"], json!([]), "{name}");
        for run in result["runs"].as_array().unwrap() {
            assert!(run["cost"].as_f64().unwrap() > 0.0, "{name}");
            assert_eq!(run["pendingAtEnd"], 0, "{name}");
        }
    }
}

#[test]
fn a_scenario_of_commit_1b0cc9b_runs_whole() {
    let result = plimsoll("simulate tests/samples/1b0cc9b/scenario -o json").json();
    let (start, seconds, warnings) = (&result["start"], &result["seconds"], &result["warnings"]);
    assert_eq!(json!([start, seconds, warnings]), json!(["2026-02-01T09:00:00Z", 14400.0, []]));
    assert_eq!(result["runs"][1]["flags"], json!(["--consolidation"]));
    let run = &result["runs"][0];
    let minutes = |topic: &str| -> Vec<_> {
        let events = run["timeline"].as_array().unwrap().iter().filter(|event| event["topic"] == topic);
        events.map(|event| event["at"].as_f64().unwrap() as u32 / 60).collect()
    };
    assert_eq!(
        (minutes("load"), minutes("fault")),
        (vec![0, 30, 60, 180, 210], vec![10, 20, 40, 80, 110, 120, 130, 140])
    );
    // At the start, at one hour, and at the series' peak.
    assert_eq!(json!([0, 180, 360].map(|at| &run["samples"][at]["demand"]["cores"])), json!([3.6, 7.2, 9.0]));
}

#[test]
fn a_snapshot_that_commit_1b0cc9b_made_of_files_plans_whole() {
    let plan = plimsoll("plan -f tests/samples/1b0cc9b/snapshot-of-files.json -o json").json();
    let mut pods: Vec<_> = plan["place"].as_array().unwrap().iter().map(|seat| seat["pod"].as_str().unwrap()).collect();
    pods.sort_unstable();
    assert_eq!(pods, ["default/reports-0", "default/web-predicted-4", "shop/web-0", "shop/web-1"]);
    let below = "it is below its minimum size of 1, and grows to it only with --enforce-node-group-min-size";
    assert_eq!(
        json!([plan["costPerHour"]["after"], plan["replicas"][0]["desired"], plan["warnings"]]),
        json!([0.47, 4, [{"object": "NodeGroup/general", "message": below}]])
    );
}

#[test]
fn a_rollout_is_simulated_and_survives_a_snapshot() {
    let rollout = "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web}, spec: {replicas: 3, \
        selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, \
        spec: {containers: [{name: web, resources: {requests: {cpu: 1}}}]}}}}";
    let scenario = "{apiVersion: plimsoll.dev/v1alpha1, kind: Scenario, metadata: {name: s}, \
        spec: {load: [{workload: web, steps: [{at: 10m, replicas: 5}]}]}}";
    let result =
        with_input("simulate examples/node-groups.yaml - -o json", &format!("{rollout}\n---\n{scenario}")).json();
    assert_eq!(json!([5, 719].map(|at| &result["runs"][0]["samples"][at]["demand"]["cores"])), json!([3.0, 5.0]));
    let snapshot = with_input("snapshot -f -", rollout).text();
    let plan = with_input(&format!("plan {GROUPS} -f - -o json"), &snapshot).json();
    assert_eq!(plan["place"].as_array().unwrap().len(), 3);
}

/// The report allows no script, so a page around it does the measuring.
const PROBE: &str = r#"<iframe src="report.html" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, lightness = colour => Number(colour.match(/\d+/g)[1]);
  const style = getComputedStyle(page.body), all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    page: lightness(style.backgroundColor),
    ink: lightness(style.color),
    charts: all("svg").map(chart => Math.max(...[...chart.querySelectorAll(".line, .area")].map(it => it.getBBox().width))),
    decisions: all(".timeline tr").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"#;

fn measured(directory: &Path, is_dark: bool) -> Value {
    let output = Command::new("chromium")
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"])
        .args(["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)))
        .arg(format!("--user-data-dir={}", directory.join("profile").display()))
        .arg(directory.join("probe.html"))
        .output()
        .unwrap_or_else(|error| panic!("cannot run chromium, which tests/install-tools gets: {error}"));
    let dom = String::from_utf8(output.stdout).unwrap();
    let answer = dom.split_once("<pre>").and_then(|(_, rest)| serde_json::from_str(rest.split_once("</pre>")?.0).ok());
    answer.unwrap_or_else(|| panic!("no measurements in {dom}\n{}", String::from_utf8_lossy(&output.stderr)))
}

#[test]
fn chromium_draws_the_report_light_and_dark() {
    let scratch = tempfile::tempdir().unwrap();
    plimsoll(&format!("demo --report {}", scratch.path().join("report.html").display())).text();
    std::fs::write(scratch.path().join("probe.html"), PROBE).unwrap();
    for is_dark in [false, true] {
        let seen = measured(scratch.path(), is_dark);
        let contrast = seen["page"].as_i64().unwrap() - seen["ink"].as_i64().unwrap();
        assert!(if is_dark { contrast < -180 } else { contrast > 180 }, "{seen}");
        let charts = seen["charts"].as_array().unwrap();
        assert!(charts.len() >= 5 && charts.iter().all(|width| width.as_f64().unwrap() > 300.0), "{seen}");
        assert!(seen["decisions"].as_u64().unwrap() > 5 && seen["overflow"] == 0, "{seen}");
    }
}

#[test]
fn the_scenario_and_not_the_flag_says_how_the_scheduler_scores() {
    let run = |field: &str, flags: &str| {
        let group = "{apiVersion: plimsoll.dev/v1alpha1, kind: NodeGroup, metadata: {name: a}, \
                     spec: {template: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}}}";
        let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {parallelism: 2, \
                   template: {spec: {containers: [{name: work, resources: {requests: {cpu: 1, memory: 4Gi}}}]}}}}";
        let scenario =
            format!("{{apiVersion: plimsoll.dev/v1alpha1, kind: Scenario, metadata: {{name: s}}, spec: {{{field}}}}}");
        let nodes = list(["a-1", "a-2"].map(|name| node(name, json!({"plimsoll.dev/node-group": "a"}))));
        with_input(&format!("simulate - -o json {flags}"), &[group, job, &scenario, &nodes].join("\n---\n"))
    };
    // Pods that were packed leave a node empty, which goes with no eviction.
    for (field, flags, evictions, warnings) in
        [("", "", 1, 0), ("", "--scheduler-scoring=MostAllocated", 1, 1), ("schedulerScoring: MostAllocated", "", 0, 0)]
    {
        let result = run(field, flags).json();
        let seen = json!([result["runs"][0]["evictions"], result["warnings"].as_array().unwrap().len()]);
        assert_eq!(seen, json!([evictions, warnings]), "{field} {flags}");
    }
    run("schedulerScoring: Tight", "").fails(2, &["spec.schedulerScoring", "LeastAllocated or MostAllocated"]);
}

#[test]
fn an_owner_that_the_input_lacks_is_warned_of() {
    let outcome = plimsoll("simulate examples/node-groups.yaml examples/cluster.yaml");
    assert_holds(&outcome.stderr, &["it owns pods and is not in the input", "(likewise 3 others)"]);
}

#[test]
fn files_are_named_with_or_without_a_flag() {
    let plain = plimsoll("simulate examples/node-groups.yaml examples/shop.yaml").text();
    for files in [format!("{GROUPS} -f examples/shop.yaml"), "examples/node-groups.yaml -f examples/shop.yaml".into()] {
        assert_eq!(plimsoll(&format!("simulate {files}")).text(), plain);
    }
    plimsoll("simulate").fails(2, &["SCENARIO"]);
}

#[test]
fn a_pod_left_pending_comes_with_its_reason_and_a_timeline_with_its_time_zone() {
    plimsoll(&format!("simulate {CLUSTER}"))
        .says(&["Pods left pending\n  default/import-0: no node group can take it"]);
    plimsoll(&format!("simulate {CLUSTER} --timeline")).says(&["times in UTC"]);
}
