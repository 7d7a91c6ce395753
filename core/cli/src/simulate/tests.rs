use std::time::Duration;

use super::timeline::{Timeline, Topic};
use super::*;
use crate::fuzz::mangled;

/// Returns the demo's manifests, under a scenario with this spec.
fn scenario(spec: &[u8]) -> Result<Scenario> {
    scenario_with("", spec)
}

/// `more` is one more manifest.
pub fn scenario_with(more: &str, spec: &[u8]) -> Result<Scenario> {
    let manifests = str::from_utf8(DEMO).unwrap().split_once("\n---").unwrap().1;
    let head = format!(
        "{more}\n---{manifests}---\napiVersion: plimsoll.dev/v1alpha1\nkind: Scenario\nmetadata: {{name: s}}\nspec: "
    );
    let input = Input::from_bytes("s.yaml", &[head.as_bytes(), spec].concat(), &KINDS)?;
    Scenario::new(input, &Flags::default(), &[])
}

fn changes(spec: &str) -> Vec<(u64, u32)> {
    let scenario = scenario(spec.as_bytes()).unwrap();
    scenario.loads.replicas[0].changes.iter().map(|(at, replicas)| (at.as_secs(), *replicas)).collect()
}

#[test]
fn the_demo_tells_its_story() {
    let demo = Scenario::new(Input::from_bytes("demo", DEMO, &KINDS).unwrap(), &Flags::default(), &[]).unwrap();
    let run = play_all(&demo).unwrap().remove(0);
    let first = |topic, words: &str| {
        run.events.iter().find(|event| event.topic == topic && event.text().contains(words)).expect(words).at
    };
    let (pods_come, pods_leave) = (first(Topic::Scale, "to 45 replicas"), first(Topic::Scale, "to 2 replicas"));
    assert!(first(Topic::Add, "expected from HorizontalPodAutoscaler") < first(Topic::Ready, ""));
    assert!(first(Topic::Ready, "") < pods_come && run.totals.longest_wait < Duration::from_secs(1));

    assert!(first(Topic::Keep, "PodDisruptionBudget default/ledger") < first(Topic::Remove, ""));
    assert_eq!((first(Topic::Remove, "") - pods_leave).as_secs() / 60, 10);
    assert_eq!((run.pending_at_end, run.samples.last().unwrap().nodes.iter().sum::<u32>()), (0, 2));

    let hours = demo.duration.as_secs_f64() / 3600.0 / run.samples.len() as f64;
    let charted: f64 = run.samples.iter().map(|sample| sample.cost_per_hour * hours).sum();
    assert!((charted / run.totals.cost - 1.0).abs() < 0.001, "{charted} against {}", run.totals.cost);
}

#[test]
fn a_reason_agrees_with_the_number_of_its_names() {
    for (names, reason, expected) in [
        ("a", "it is empty", "a: it is empty"),
        ("a b", "it is empty", "a, b: each is empty"),
        ("a b", "cheaper nodes replace it", "a, b: for each, cheaper nodes replace it"),
        ("a b", "set to 2 replicas", "a, b: set to 2 replicas"),
    ] {
        let mut timeline = Timeline::default();
        for name in names.split(' ') {
            timeline.add(Duration::ZERO, Topic::Remove, Some(name.into()), reason.into());
        }
        assert_eq!(timeline.finish()[0].text(), expected);
    }
}

#[test]
fn steps_hold_ramp_and_repeat() {
    let load = |more| {
        format!(
            "{{duration: 150s, load: [{{workload: web, {more} steps: [{{at: 1m, replicas: 4}}, {{at: 0, replicas: '2'}}]}}]}}"
        )
    };
    assert_eq!(changes(&load("")), [(0, 2), (60, 4)]);
    assert_eq!(changes(&load("ramp: true,")), [(0, 2), (15, 3), (45, 4)]);
    assert_eq!(changes(&load("repeat: 2m, maxReplicas: 3,")), [(0, 2), (60, 3), (120, 2)]);
}

#[test]
fn a_dated_series_is_cut_to_the_scenario() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "t,n\n2026-03-01 00:00,90\n2026-03-01 01:00,250\n2026-03-01 02:00,0\n").unwrap();
    let load = format!("load: [{{workload: web, csv: {:?}, perReplica: 100, minReplicas: 1}}]", file.path());
    assert_eq!(changes(&format!("{{{load}}}")), [(0, 1), (3600, 3), (7200, 1)]);
    assert_eq!(changes(&format!("{{start: '2026-03-01T01:30:00Z', {load}}}")), [(0, 3), (1800, 1)]);
    assert!(scenario(format!("{{start: '2026-04-01T00:00:00Z', {load}}}").as_bytes()).is_err());
}

#[test]
fn a_mistake_is_named_with_its_field() {
    for (spec, expected) in [
        ("{duration: 1 week}", "spec.duration: \"1 week\" is not a duration"),
        ("{duration: 400d}", "not from 1m to 366d"),
        ("{boot_time: 1m}", "unknown field `boot_time`"),
        ("{load: [{workload: wbe, steps: [{at: 0, replicas: 1}]}]}", "spec.load[0].workload: no Deployment"),
        ("{load: [{workload: web, steps: [{at: 0, replicas: many}]}]}", "steps[0].replicas: \"many\" is not a whole"),
        ("{load: [{workload: web, steps: [{at: 0, replicas: 9999999}]}]}", "default/web peaks at 9999999 replicas"),
        ("{load: [{workload: web, csv: absent.csv}]}", "spec.load[0].csv: absent.csv: "),
        (
            "{faults: [{at: 1m, type: StockOut, group: smal}]}",
            "spec.faults[0].group: no NodeGroup is named \"smal\"; did",
        ),
        ("{compare: [{flags: [--consolidate]}]}", "spec.compare[0].flags: "),
    ] {
        let error = scenario(spec.as_bytes()).err().expect(spec);
        assert!(error.is::<plimsoll_objects::InputError>() && error.to_string().contains(expected), "{spec}: {error}");
    }
}

#[test]
fn the_load_is_served_through_every_kind_of_fault() {
    let on_group = ["StockOut", "Quota", "NeverRegisters", "Preemption", "NodeFailure"]
        .map(|kind| format!("{kind}, group: small"));
    let outcome = |faults: &str| {
        let load = "[{workload: web, steps: [{at: 0, replicas: 3}, {at: 2m, replicas: 6}]}]";
        let scenario = scenario(format!("{{load: {load}, faults: [{faults}]}}").as_bytes()).unwrap();
        let run = play_all(&scenario).unwrap().remove(0);
        assert_eq!(run.pending_at_end, 0, "{faults}");
        (run.totals.cost, run.totals.pending_seconds)
    };
    let undisturbed = outcome("");
    for fault in on_group.iter().map(String::as_str).chain(["CloudOutage", "ApiOutage", "Crash"]) {
        assert_ne!(outcome(&format!("{{at: 1m, type: {fault}}}")), undisturbed, "{fault}");
    }
}

#[test]
fn what_users_wrote_stays_text_in_the_report() {
    let spec = r#"{duration: 1m, description: "<script>\e[2J", compare: [{name: '"><img src=x>'}, {}]}"#;
    let scenario = scenario(spec.as_bytes()).unwrap();
    let page = report::page(&scenario, &play_all(&scenario).unwrap());
    assert!(page.contains("&lt;script&gt;") && page.contains("&quot;&gt;&lt;img"));
    assert!(["<script", "<img", "\x1b", "NaN"].iter().all(|text| !page.contains(text)));
}

#[test]
fn a_mangled_scenario_is_refused_or_sound() {
    let spec = "{start: 2026-03-01T00:00:00Z, duration: 2h, bootTime: 90s, faults: [{at: 1m, for: 1d, type: Crash}], \
                load: [{workload: web, ramp: true, repeat: 1h, perReplica: 0.5, \
                steps: [{at: 0s, replicas: 2}, {at: 30m, replicas: 9}]}]}";
    assert!(scenario(spec.as_bytes()).is_ok());
    for scenario in mangled(&[spec], 300).filter_map(|spec| scenario(&spec).ok()) {
        let times = || scenario.loads.replicas.iter().flat_map(|load| &load.changes).map(|(at, _)| *at);
        assert!(scenario.duration >= Duration::from_mins(1) && times().is_sorted());
        assert!(times().all(|at| at <= scenario.duration));
    }
}
