//! The kinds other than pods and nodes, and snapshots of them all.

use std::collections::BTreeSet;

use plimsoll_model::*;
use plimsoll_objects::{Input, NodeGroupStatus, api_of, crds, strip, translate};
use serde_json::{Value, json};

use crate::{CLUSTER, read, sample, samples};

#[test]
fn the_sample_has_every_kind() {
    assert_eq!(samples().into_iter().map(|(kind, _)| kind).collect::<BTreeSet<_>>(), Kind::ALL.into());
    assert_eq!(read(CLUSTER).warnings, []);
}

#[test]
fn a_snapshot_gives_the_same_cluster_and_holds_no_secret() {
    let stripped: Vec<_> = samples().iter().map(|(kind, object)| strip(*kind, object)).collect();
    let snapshot = json!({"kind": "List", "items": stripped}).to_string();
    assert!(!snapshot.contains("SECRET"), "{snapshot}");
    assert_eq!(read(&snapshot).cluster, read(CLUSTER).cluster);
}

#[test]
fn a_group_keeps_unquoted_numbers_as_written() {
    let group = &read(CLUSTER).cluster.node_groups[&"general".into()];
    let annotations = [("plimsoll.dev/max-size", "10"), ("plimsoll.dev/price", "0.190")];
    assert_eq!(group.annotations, annotations.map(|(key, value)| (key.into(), value.into())).into());
    let template = group.template.as_ref().unwrap();
    assert_eq!(template.labels.get("release").unwrap(), "1.10");
    assert_eq!(template.allocatable, Resources::new(3920, 14 << 30).with(keys::PODS, 110));
    assert_eq!(template.attach_limits, [("ebs.csi.aws.com".into(), 25)]);
}

#[test]
fn in_tree_storage_appears_under_its_csi_driver() {
    let cluster = read(CLUSTER).cluster;
    let volume = &cluster.volumes[&"pv-1".into()];
    assert_eq!(volume.disk, Some(Disk { driver: "ebs.csi.aws.com".into(), handle: "vol-1".into() }));
    assert!(!volume.available);
    let class = &cluster.storage_classes[&"fast".into()];
    assert_eq!(class.driver, Some("ebs.csi.aws.com".into()));
    assert!(class.is_default && class.waits_for_consumer);
    assert_eq!(class.allowed_topologies.as_ref().unwrap().to_string(), "topology.kubernetes.io/zone in (a,b)");
    assert_eq!(cluster.attach_limits[&"node-1".into()], [("ebs.csi.aws.com".into(), 25)]);
    assert_eq!(cluster.claims[&ObjectKey::new("shop", "data")].storage_class, Some("".into()));
}

#[test]
fn a_limit_range_keeps_its_bounds_by_type() {
    let range = &read(CLUSTER).cluster.limit_ranges[&ObjectKey::new("shop", "defaults")];
    let one = |resource: &str, amount| Stated::from([(resource.into(), amount)]);
    assert_eq!((&range.container_min, &range.container_max), (&one("memory", 64 << 20), &one("cpu", 2000)));
    assert_eq!((&range.container_max_ratio, &range.pod_max), (&one("memory", 2500), &one("cpu", 8000)));
}

#[test]
fn a_budget_allows_nothing_while_its_status_lags() {
    let status = |change: fn(&mut Value)| {
        let mut budget = sample(Kind::PodDisruptionBudget);
        change(&mut budget);
        let Object::Budget(budget) = translate(Kind::PodDisruptionBudget, &budget.to_string()).object else { panic!() };
        budget.status.map(|status| status.disruptions_allowed)
    };
    assert_eq!(status(|_| ()), Some(1));
    assert_eq!(status(|budget| budget["metadata"]["generation"] = json!(3)), Some(0));
    assert_eq!(status(|budget| budget["status"] = json!({"disruptionsAllowed": 0})), Some(0));
    assert_eq!(status(|budget| budget["status"] = json!({})), None);
    assert_eq!(status(|dry_run| dry_run["status"] = json!({"disruptionsAllowed": 0, "expectedPods": 0})), None);
}

#[test]
fn a_near_miss_of_the_pause_switch_pauses_scale_down_and_names_the_right_key() {
    let general = GeneralSettings::default();
    let judge = |field: &str, marks: Value| {
        let (key, mut cluster) = (general.status_map(), Cluster::default());
        let map = json!({"metadata": {"namespace": key.namespace, "name": key.name, field: marks}});
        cluster.put(translate(Kind::ConfigMap, &strip(Kind::ConfigMap, &map).to_string()).object);
        let is_told = cluster.malformed.values().any(|own| own.message.contains("annotation plimsoll.dev/paused?"));
        (cluster.pause(&general).0, is_told)
    };
    for key in ["plimsoll.dev/pause", "plimsoll.dev/pause-all", "plimsol.dev/paused", "plimsoll.io/paused"] {
        assert_eq!(judge("annotations", json!({key: "all"})), (Pause::ScaleDown, true), "{key}");
    }
    assert_eq!(judge("labels", json!({"plimsoll.dev/paused": "all"})), (Pause::ScaleDown, true));
    let both = json!({"plimsoll.dev/pause": "all", "plimsoll.dev/paused": "all"});
    assert_eq!(judge("annotations", both), (Pause::All, false));
    let usual = json!({"cluster-autoscaler.kubernetes.io/last-updated": "now"});
    assert_eq!(judge("annotations", usual), (Pause::Running, false));
    let beside_off = json!({"plimsoll.dev/pause": "yes", "plimsoll.dev/paused": "false"});
    assert_eq!(judge("annotations", beside_off), (Pause::ScaleDown, true));
    for note in [json!({"plimsoll.dev/paused-by": "alice"}), json!({"plimsoll.dev/pause": "false"})] {
        assert_eq!(judge("annotations", note), (Pause::Running, false));
    }

    let metadata = json!({"name": general.status_config_map, "namespace": general.namespace, "annotations": {"plimsoll.dev/pause": "all"}});
    let file = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string();
    assert_eq!(read(&file).cluster.pause(&general).0, Pause::ScaleDown);
}

#[test]
fn only_the_priority_expanders_own_map_has_priorities() {
    let controls = read(CLUSTER).cluster.controls;
    let expander = &controls[&ObjectKey::new("kube-system", "cluster-autoscaler-priority-expander")];
    assert_eq!(expander.priorities, [(10, vec![".*".into()]), (50, vec![".*spot.*".into()])]);
    let settings = &controls[&ObjectKey::new("default", "settings")];
    assert_eq!((settings.paused.as_deref(), settings.priorities.len()), (Some("all"), 0));

    let input = read(&CLUSTER.replace("50: [", "high: ["));
    assert!(input.warnings[0].message.starts_with("data.priorities: must map numbers"), "{:?}", input.warnings);
}

#[test]
fn the_crd_describes_every_field_of_the_status() {
    let input = Input::from_bytes("crds", crds().as_bytes(), &["CustomResourceDefinition"]).unwrap();
    let crd: Value = input.documents[0].parse().unwrap();
    let api = api_of(Kind::NodeGroup);
    assert_eq!(crd["metadata"]["name"], format!("{}.{}", api.plural, api.group));
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
    let fields = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let mut status = json!(NodeGroupStatus::default());
    // The owner is written apart from the rest.
    status["controller"] = Value::Null;
    assert_eq!(fields(schema), fields(&status));
}

fn workload(kind: Kind, spec: Value, status: Value) -> Workload {
    let json = json!({"metadata": {"name": "w"}, "spec": spec, "status": status});
    match translate(kind, &json.to_string()).object {
        Object::Workload(workload) => workload,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_jobs_retries_follow_its_limit_its_failures_and_its_failure_policy() {
    let disrupted = |action| json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
    let exit =
        |action, operator, code| json!({"action": action, "onExitCodes": {"operator": operator, "values": [code]}});
    let rules = |rules: &[Value]| json!({"backoffLimit": 3, "podFailurePolicy": {"rules": rules}});
    for (spec, status, left) in [
        (json!({}), json!({}), Some(6)),
        (json!({"backoffLimit": 0}), json!({}), Some(0)),
        (json!({"backoffLimit": 3}), json!({"failed": 1, "uncountedTerminatedPods": {"failed": ["u"]}}), Some(1)),
        (json!({"backoffLimit": 1, "podReplacementPolicy": "Failed"}), json!({"terminating": 1}), Some(0)),
        (rules(&[disrupted("Ignore")]), json!({}), None),
        (rules(&[disrupted("FailJob")]), json!({}), Some(0)),
        (rules(&[exit("FailJob", "In", 42), disrupted("Ignore")]), json!({}), None),
        (rules(&[exit("FailJob", "NotIn", 42), disrupted("Ignore")]), json!({}), Some(0)),
        (rules(&[exit("Ignore", "In", 143)]), json!({}), Some(3)),
    ] {
        assert_eq!(workload(Kind::Job, spec.clone(), status).retries.map(|retries| retries.left), left, "{spec}");
    }
    let indexed = workload(Kind::Job, json!({"backoffLimitPerIndex": 1}), json!({"failed": 9})).retries.unwrap();
    assert!(indexed.per_index == Some(1) && indexed.left > 1000);
}

#[test]
fn a_strategy_can_forbid_a_surge_and_a_status_can_show_that_no_pod_is_made() {
    let surge = |most| json!({"rollingUpdate": {"maxSurge": most}});
    for (strategy, forbids) in [
        (json!({}), false),
        (json!({"type": "Recreate"}), true),
        (surge(json!(0)), true),
        (surge(json!("0%")), true),
        (surge(json!("25%")), false),
    ] {
        assert_eq!(workload(Kind::Deployment, json!({"strategy": strategy}), json!({})).forbids_surge, forbids);
    }
    for (wanted, made, is_podless) in [(0, 0, false), (2, 0, true), (2, 1, false)] {
        let status = json!({"desiredNumberScheduled": wanted, "currentNumberScheduled": made});
        assert_eq!(workload(Kind::DaemonSet, json!({}), status).makes_no_pods, is_podless);
    }
}
