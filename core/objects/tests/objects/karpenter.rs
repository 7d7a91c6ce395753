//! NodePools as open groups.

use plimsoll_model::{GroupSettings, Labels, NodeGroup, OpenGroups, Time, Window};
use plimsoll_objects::karpenter::{self, KINDS, Translation, group_for};
use plimsoll_objects::{Document, Input};
use serde_json::{Value, json};

fn documents(objects: &[Value]) -> Vec<Document> {
    Input::from_bytes("test.json", json!(objects).to_string().as_bytes(), &KINDS).unwrap().documents
}

fn translate(objects: &[Value]) -> Translation {
    karpenter::translate(&documents(objects))
}

fn pool(mut spec: Value) -> Value {
    spec["template"]["spec"]["nodeClassRef"] =
        json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "al"});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "web"}, "spec": spec})
}

fn requiring(requirements: Value) -> Value {
    pool(json!({"template": {"spec": {"requirements": requirements}}}))
}

fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

/// It also checks that every setting is one that a group takes.
fn settings(group: &NodeGroup) -> Vec<String> {
    let written = group.annotations.iter().map(|(key, value)| {
        let key = key.strip_prefix("plimsoll.dev/").unwrap();
        GroupSettings::default().set(key, value).unwrap();
        format!("{key}: {value}")
    });
    written.collect()
}

fn notes(translation: &Translation) -> String {
    translation.differences.iter().chain(&translation.replaced).map(|note| format!("{}\n", note.message)).collect()
}

fn budget(schedule: &str, duration: &str) -> (String, String) {
    let budgets = json!([{"nodes": "1", "schedule": schedule, "duration": duration}]);
    let translation = translate(&[pool(json!({"disruption": {"budgets": budgets}}))]);
    (translation.groups[0].annotations["plimsoll.dev/disruption-budget"].clone(), notes(&translation))
}

#[test]
fn what_a_pool_does_not_rule_out_is_allowed_despite_the_narrower_defaults() {
    let allows = |pool: Value, [arch, terms, burstable]: [&str; 3]| {
        let labels = [
            ("kubernetes.io/arch", arch),
            ("karpenter.sh/capacity-type", terms),
            ("plimsoll.dev/capacity-type", terms),
            ("plimsoll.dev/burstable", burstable),
        ];
        let spec = translate(&[pool]).groups.remove(0).open.unwrap();
        spec.requirements_in_force(Some(&"amd64".into())).matches(&labels.into_iter().collect())
    };
    assert!(allows(requiring(json!([])), ["arm64", "spot", "true"]));
    assert!(allows(requiring(json!([])), ["amd64", "reserved", "false"]));
    let by_alias = requiring(json!([one_of("beta.kubernetes.io/arch", &["amd64"])]));
    assert!(allows(by_alias.clone(), ["amd64", "spot", "true"]) && !allows(by_alias, ["arm64", "spot", "true"]));
    let by_label = pool(json!({"template": {"metadata": {"labels": {"karpenter.sh/capacity-type": "on-demand"}}}}));
    assert!(allows(by_label.clone(), ["arm64", "on-demand", "true"]) && !allows(by_label, ["arm64", "spot", "true"]));
}

#[test]
fn a_pools_policy_becomes_settings() {
    let of = |spec: Value| settings(&translate(&[pool(spec)]).groups[0]);
    assert_eq!(of(json!({})), ["disruption-budget: 10%", "max-node-age: 720h", "scale-down-unneeded-time: 0s"]);
    let budgets =
        json!([{"nodes": 5}, {"nodes": "0", "reasons": ["Drifted"], "schedule": "0 9 * * 1-5", "duration": "8h0m0s"}]);
    let spec = json!({
        "weight": 7,
        "limits": {"cpu": "1k", "memory": "1000Gi", "nvidia.com/gpu": 8, "nodes": "40", "pods": null},
        "disruption": {"consolidateAfter": "90s", "budgets": budgets},
        "template": {"spec": {"expireAfter": "Never", "terminationGracePeriod": "48h"}},
    });
    let expected = [
        "disruption-budget: 5; 0 for drifted during Mon-Fri 09:00-17:00 UTC",
        "max-graceful-termination: 48h",
        "max-resources: cpu=1000,memory=1000Gi,nvidia.com/gpu=8",
        "max-size: 40",
        "priority: 7",
        "scale-down-unneeded-time: 1m30s",
    ];
    assert_eq!(of(spec), expected);
    assert!(of(json!({"limits": {"cpu": 0, "nodes": 5}})).contains(&"max-size: 0".into()));
    for (spec, barred) in [
        (json!({"disruption": {"consolidationPolicy": "WhenEmpty"}}), "underutilized"),
        (json!({"disruption": {"consolidateAfter": "Never"}}), "empty,underutilized"),
        (json!({"replicas": 3}), "empty,underutilized"),
    ] {
        assert_eq!(of(spec)[..2], ["consolidation: false".into(), format!("disruption-budget: 10%; 0 for {barred}")]);
    }
}

#[test]
fn a_weekly_schedule_is_active_in_exactly_the_minutes_that_cron_gives() {
    const DAY: i64 = 24 * 60;
    let monday: Time = "2026-01-05T00:00:00Z".parse().unwrap();
    let cases: [(&str, i64, &[i64]); 6] = [
        ("30 22 * * FRI,sun", 480, &[4 * DAY + 1350, 6 * DAY + 1350]),
        ("0 18 * * 5", 62 * 60, &[4 * DAY + 1080]),
        ("@weekly", DAY, &[6 * DAY]),
        ("0 0/8 ? * 1", 600, &[0, 480, 960]),
        ("15,45 3 * * 2-6/4", 10, &[DAY + 195, DAY + 225, 5 * DAY + 195, 5 * DAY + 225]),
        ("0 16 * * 0", 480, &[6 * DAY + 960]),
    ];
    for (cron, length, starts) in cases {
        let (rules, notes) = budget(cron, &format!("{length}m"));
        let window: Window = rules.replace("1 during ", "").parse().unwrap();
        assert_eq!(notes, "");
        for minute in 0..7 * DAY {
            let is_active = starts.iter().any(|start| (minute - start).rem_euclid(7 * DAY) < length);
            assert_eq!(window.is_open(Time(monday.0 + minute * 60_000)), is_active, "{cron}: {rules} at {minute}");
        }
    }
    assert_eq!(budget("@daily", "24h"), ("1".into(), String::new()));
}

#[test]
fn any_other_schedule_is_listed_and_errs_towards_less_disruption() {
    for (cron, duration, rules) in [
        ("0 2 1 * mon", "1h", "1 during 02:00-03:00 UTC"),
        ("0 2 * dec mon", "1h", "1 during Mon 02:00-03:00 UTC"),
        ("@yearly", "48h", "1"),
        ("*/5 * * * *", "1m", "1"),
        ("0 25 * * *", "1h", "0"),
        ("*/0 1 * * *", "1h", "0"),
    ] {
        let (written, notes) = budget(cron, duration);
        assert!(written == rules && notes.contains(cron), "{cron}: {written}\n{notes}");
    }
}

#[test]
fn a_label_with_several_values_gives_a_group_for_each_and_a_node_joins_its_own() {
    let any = json!({"key": "owner", "operator": "Exists"});
    let translation = translate(&[requiring(json!([one_of("team", &["a", "B_1"]), one_of("tier", &["1"]), any]))]);
    assert!(notes(&translation).contains("no node gets the label owner") && notes(&translation).contains("2 groups"));
    let groups: OpenGroups = translation.groups.into_iter().map(|group| (group.name, *group.open.unwrap())).collect();
    for (team, expected) in [("a", "web-a"), ("B_1", "web-1")] {
        let labels: Labels = [("karpenter.sh/nodepool", "web"), ("team", team)].into_iter().collect();
        let (name, spec) = group_for(&labels, &groups).unwrap();
        assert_eq!((name.as_str(), spec.labels.get("tier").unwrap().as_str()), (expected, "1"));
    }
    assert_eq!(group_for(&[("karpenter.sh/nodepool", "other")].into_iter().collect(), &groups), None);
}

#[test]
fn a_class_gives_its_zones_and_a_snapshot_of_it_holds_no_user_data() {
    let class = json!({
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "al", "annotations": {"note": "hunter2"}},
        "spec": {"userData": "hunter2", "kubelet": {"maxPods": 20}},
        "status": {"subnets": [{"id": "s-1", "zone": "b"}, {"id": "s-2", "zone": "a"}]},
    });
    let objects = [class, pool(json!({"novelty": 1, "template": {"metadata": {"annotations": {"a": "hunter2"}}}}))];
    let whole = translate(&objects);
    let requirements = whole.groups[0].open.as_ref().unwrap().requirements.to_string();
    assert!(requirements.contains("topology.kubernetes.io/zone in (a,b)"), "{requirements}");
    for part in
        ["maxPods", "kubelet, userData", "spec.novelty has no equivalent", "metadata.annotations.a has no equivalent"]
    {
        assert!(notes(&whole).contains(part), "{}", notes(&whole));
    }
    let stripped: Vec<_> = documents(&objects).iter().filter_map(karpenter::strip).collect();
    assert!(!format!("{stripped:?}{whole:?}").contains("hunter2"));
    let again = translate(&stripped);
    assert_eq!(again.groups, whole.groups);
}

#[test]
fn only_an_overlay_that_is_a_share_off_on_demand_becomes_a_commitment() {
    let of = |spec: Value| {
        let object = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "o"}, "spec": spec});
        let translation = translate(&[object]);
        (translation.commitments.first().map(|it| it.discount), translation.differences.len())
    };
    let on =
        |terms| json!({"priceAdjustment": "-12.5%", "requirements": [one_of("karpenter.sh/capacity-type", &[terms])]});
    assert_eq!([of(on("on-demand")), of(on("spot"))], [(Some(0.125), 0), (None, 1)]);
    assert_eq!(of(json!({"priceAdjustment": "-50%"})), (Some(0.5), 1));
    for adjustment in ["+10%", "-0.5", "-100%"] {
        assert_eq!(of(json!({"priceAdjustment": adjustment})), (None, 1));
    }
    assert_eq!(of(json!({"price": "1", "capacity": {"example.com/fuse": 1}})), (None, 2));
}

#[test]
fn a_mistake_is_named_and_another_projects_node_pool_is_passed_over() {
    for (spec, field) in [
        (json!({"template": {"spec": {"expireAfter": "30d"}}}), "spec.template.spec.expireAfter: \"30d\""),
        (json!({"disruption": {"budgets": [{"nodes": "200%"}]}}), "spec.disruption.budgets[0].nodes"),
        (json!({"disruption": {"budgets": [{"schedule": "@daily"}]}}), "spec.disruption.budgets[0]: schedule and"),
        (json!({"template": {"metadata": {"labels": {"a": "b c"}}}}), "spec.template.labels.a"),
    ] {
        let Translation { groups, errors, .. } = translate(&[pool(spec)]);
        assert!(groups.is_empty() && errors[0].to_string().contains(&format!("NodePool/web: {field}")), "{errors:?}");
    }
    let restricted = pool(json!({"template": {"metadata": {"labels": {"node-role.kubernetes.io/worker": ""}}}}));
    assert!(notes(&translate(&[restricted])).contains("may not set the label node-role.kubernetes.io/worker"));
    let mut foreign = pool(json!({"replicas": "many"}));
    foreign["apiVersion"] = json!("hypershift.openshift.io/v1beta1");
    let translation = translate(&[foreign]);
    assert!(translation.groups.is_empty() && translation.errors.is_empty() && notes(&translation).is_empty());
}
