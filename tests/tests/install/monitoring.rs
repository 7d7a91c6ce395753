//! The dashboard and the alerts, through promtool.

use std::collections::BTreeSet;

use regex::Regex;

use super::*;

fn read(name: &str) -> String {
    std::fs::read_to_string(root().join("deploy/monitoring").join(name)).unwrap()
}

fn promtool(line: &str) -> Command {
    let mut command = Command::new("promtool");
    command.args(line.split_whitespace());
    command
}

#[test]
fn the_alerts_fire_as_their_own_tests_say() {
    outcome(&mut promtool("check rules deploy/monitoring/alerts.yaml")).unwrap();
    outcome(&mut promtool("test rules deploy/monitoring/alerts.test.yaml")).unwrap();
}

#[test]
fn every_query_of_the_dashboard_parses() {
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules: Vec<_> =
        targets.zip(0..).map(|(it, at)| json!({"record": format!("q{at}"), "expr": it["expr"]})).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    let report = outcome(promtool("check rules").arg(file.path())).unwrap();
    assert_says(&report, &[&format!("{} rules found", rules.len())]);
}

/// For the metrics of a leader that has added nodes and has a pod waiting.
pub fn check_metrics(metrics: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, metrics).unwrap();
    let remarks = outcome(promtool("check metrics").stdin(file.reopen().unwrap())).err().unwrap_or_default();
    // Cluster Autoscaler's names break the conventions, and dashboards depend on them.
    assert_eq!(remarks.lines().find(|remark| !remark.starts_with("cluster_autoscaler_")), None);

    let files = read("alerts.yaml") + &read("dashboard.json");
    let name = Regex::new(r"\b(plimsoll|cluster_autoscaler)_\w+").unwrap();
    let exported: BTreeSet<_> = metrics.lines().filter_map(|line| line.split(['{', ' ']).next()).collect();
    let used = name.find_iter(&files).map(|found| found.as_str());
    let missing: BTreeSet<_> = used.filter(|name| !exported.contains(name)).collect();
    // The first has a series only for an autoscaler in trouble.
    assert_eq!(Vec::from_iter(missing), ["plimsoll_autoscaler_trouble", DRY_RUN_ONLY]);
}

/// The test of a dry run looks for it.
pub const DRY_RUN_ONLY: &str = "plimsoll_dry_run_cost_difference_per_hour";
