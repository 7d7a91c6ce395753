//! Faults that users of other autoscalers have reported, where one plan shows the right outcome.
//! Those that unfold over time are among the world's tests.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::{Name, Settings, keys};
use plimsoll_planner::{Plan, plan, settle};
use serde_json::{Value, json};

use crate::replay::{NOW, sound_plan, unchecked_plan};
use plimsoll_random_clusters::read;

const EBS: &str = "ebs.csi.aws.com";

pub fn group(name: &str, cpu: u32, memory: &str, labels: Value) -> Value {
    json!({
        "kind": "NodeGroup",
        "metadata": {"name": name, "annotations": {"plimsoll.dev/max-size": "10"}},
        "spec": {"template": {"labels": labels, "allocatable": {"cpu": cpu, "memory": memory, "pods": 110}}},
    })
}

fn zonal_group(zone: &str) -> Value {
    group(zone, 4, "16Gi", json!({keys::ZONE: zone}))
}

pub fn node(name: &str, group: &Value) -> Value {
    let template = &group["spec"]["template"];
    let mut labels = template["labels"].clone();
    (labels[keys::HOSTNAME], labels[keys::NODE_GROUP]) = (json!(name), group["metadata"]["name"].clone());
    json!({"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": {"allocatable": template["allocatable"]}})
}

/// `spec` holds whatever it has besides its container.
pub fn pod(app: &str, number: usize, requests: Value, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "resources": {"requests": requests}}]);
    let owner = json!({"kind": "ReplicaSet", "name": app, "controller": true});
    json!({"kind": "Pod", "metadata": {"name": format!("{app}-{number}"), "labels": {"app": app}, "ownerReferences": [owner]}, "spec": spec})
}

fn spread(key: &str, taints_policy: &str) -> Value {
    let selector = json!({"matchLabels": {"app": "web"}});
    json!([{"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector, "nodeTaintsPolicy": taints_policy}])
}

/// The pod with a claim of its own, and a bound volume with this spec.
fn with_volume(mut pod: Value, volume: Value) -> [Value; 3] {
    let name = pod["metadata"]["name"].clone();
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    let claim = json!({"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {"volumeName": name}});
    [
        pod,
        claim,
        json!({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume, "status": {"phase": "Bound"}}),
    ]
}

fn needing(key: &str, value: &str) -> Value {
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}})
}

fn plan_for(objects: &[Value]) -> Plan {
    sound_plan(&read(objects), &Settings::default(), plan).unwrap()
}

fn count<'a>(names: impl Iterator<Item = &'a Name>) -> Vec<(&'a str, usize)> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name.as_str()).or_default() += 1);
    counts.into_iter().collect()
}

fn bought(plan: &Plan) -> Vec<(&str, usize)> {
    count(plan.launches().map(|addition| &addition.group))
}

/// https://github.com/aws/karpenter-provider-aws/issues/3199
#[test]
fn what_admission_adds_to_daemons_is_counted() {
    let daemon_set = |name: &str, resources: Value| {
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "resources": resources}]}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        json!({"kind": "DaemonSet", "metadata": {"name": name, "namespace": "system"}, "spec": spec})
    };
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]});
    let range = json!({"kind": "LimitRange", "metadata": {"name": "defaults", "namespace": "system"}, "spec": limits});
    for (more, expected) in [
        (vec![daemon_set("b", json!({}))], "m"),
        (vec![daemon_set("b", json!({})), range], "l"),
        (vec![daemon_set("b", json!({"limits": {"cpu": 1}}))], "l"),
    ] {
        let objects = vec![
            group("m", 16, "64Gi", json!({})),
            group("l", 32, "128Gi", json!({})),
            daemon_set("a", json!({"requests": {"cpu": "630m"}})),
            pod("web", 0, json!({"cpu": 15}), json!({})),
        ];
        assert_eq!(bought(&plan_for(&[objects, more].concat())), [(expected, 1)]);
    }
}

/// https://github.com/kubernetes/autoscaler/issues/2809
#[test]
fn capacity_is_not_taken_for_allocatable() {
    let (big, web) = (group("big", 4, "15Gi", json!({})), pod("web", 0, json!({"memory": "7.5Gi"}), json!({})));
    let mut declared = group("small", 4, "7Gi", json!({}));
    declared["spec"]["template"]["capacity"] = json!({"cpu": 4, "memory": "8Gi"});
    assert_eq!(bought(&plan_for(&[declared.clone(), big.clone(), web.clone()])), [("big", 1)]);

    let overstated = group("small", 4, "8Gi", json!({}));
    assert_eq!(bought(&plan_for(&[overstated.clone(), big.clone(), web.clone()])), [("small", 1)]);
    assert_eq!(bought(&plan_for(&[overstated, node("first", &declared), big, web])), [("big", 1)]);
}

/// https://github.com/NVIDIA/gpu-operator/issues/708
#[test]
fn a_young_node_without_its_gpu_or_network_is_waited_for() {
    let mut gpus = group("gpus", 4, "16Gi", json!({}));
    let without_gpu = node("young", &gpus);
    gpus["spec"]["template"]["allocatable"][keys::NVIDIA_GPU] = json!(1);
    let mut without_network = node("young", &gpus);
    without_network["spec"]["taints"] =
        json!([{"key": "node.cilium.io/agent-not-ready", "value": "true", "effect": "NoSchedule"}]);
    for mut young in [without_gpu, without_network] {
        young["metadata"]["creationTimestamp"] = json!((NOW - Duration::from_mins(4)).to_string());
        let cluster = read(&[gpus.clone(), young, pod("train", 0, json!({keys::NVIDIA_GPU: 1}), json!({}))]);
        let (_, plan) = unchecked_plan(&cluster, &Settings::default(), plan);
        assert_eq!(
            (plan.launches().count(), plan.removals().count(), plan.assignments().next().unwrap().node.as_str()),
            (0, 0, "young")
        );
    }
}

/// https://github.com/Azure/AKS/issues/2849
#[test]
fn zone_spread_is_bought_evenly_in_one_decision() {
    let groups = ["a", "b", "c"].map(zonal_group);
    let full = groups.iter().enumerate().flat_map(|(at, group)| {
        [node(&format!("n{at}"), group), pod("other", at, json!({"cpu": 4}), json!({"nodeName": format!("n{at}")}))]
    });
    let web = (0..30).map(|at| {
        pod("web", at, json!({"cpu": 2}), json!({"topologySpreadConstraints": spread(keys::ZONE, "Ignore")}))
    });
    for objects in
        [[groups.to_vec(), full.collect(), web.clone().collect()].concat(), [groups.to_vec(), web.collect()].concat()]
    {
        let plan = plan_for(&objects);
        assert_eq!(bought(&plan), [("a", 5), ("b", 5), ("c", 5)]);
        assert_eq!(
            count(plan.assignments().flat_map(|assignment| &assignment.launching)),
            [("a", 10), ("b", 10), ("c", 10)]
        );
    }
}

/// https://github.com/kai-scheduler/KAI-Scheduler/issues/1615
#[test]
fn gated_and_opted_out_pods_buy_nothing() {
    let with_ungated = |ungated: usize, annotations: Value| {
        let job = |at| {
            let gates = (at >= ungated).then(|| json!([{"name": "quota"}]));
            let mut pod = pod("job", at, json!({"cpu": 4}), json!({"schedulingGates": gates}));
            pod["metadata"]["annotations"] = annotations.clone();
            pod
        };
        plan_for(&(0..10).map(job).chain([zonal_group("a")]).collect::<Vec<_>>()).launches().count()
    };
    assert_eq!((with_ungated(0, json!({})), with_ungated(2, json!({}))), (0, 2));
    assert_eq!(with_ungated(2, json!({"plimsoll.dev/scale-up": "false"})), 0);
}

/// https://github.com/kubernetes/autoscaler/issues/3845
#[test]
fn a_volume_grows_the_empty_group_of_its_zone() {
    let volume = json!({"csi": {"driver": EBS, "volumeHandle": "vol-1"}, "nodeAffinity": needing("topology.ebs.csi.aws.com/zone", "b")});
    let db = with_volume(pod("db", 0, json!({"cpu": 1}), json!({})), volume);
    let plan = plan_for(&[[zonal_group("a"), zonal_group("b"), node("idle", &zonal_group("a"))], db].concat());
    assert_eq!(bought(&plan), [("b", 1)]);
}

#[test]
fn a_local_volume_buys_no_node_and_holds_its_own() {
    let nodes = [zonal_group("a"), node("n0", &zonal_group("a")), node("n1", &zonal_group("a"))];
    let on_n0 = |pod| with_volume(pod, json!({"nodeAffinity": needing(keys::HOSTNAME, "n0")}));
    let running = on_n0(pod("db", 0, json!({"cpu": 1}), json!({"nodeName": "n0"})));
    let plan = plan_for(&[nodes, running, on_n0(pod("db", 1, json!({"cpu": 4}), json!({})))].concat());
    assert_eq!((plan.launches().count(), plan.unplaced.len()), (0, 1));
    assert_eq!(count(plan.kept.iter().map(|kept| &kept.node)), [("n0", 1)]);
}

/// https://github.com/kubernetes/autoscaler/issues/6452
#[test]
fn a_taint_on_one_node_is_not_taken_for_its_groups() {
    let mut tainted = node("old", &zonal_group("a"));
    tainted["spec"]["taints"] = json!([{"key": "maintenance", "effect": "NoSchedule"}]);
    assert_eq!(
        bought(&plan_for(&[zonal_group("a"), tainted, pod("web", 0, json!({"cpu": 1}), json!({}))])),
        [("a", 1)]
    );
}

/// https://github.com/kubernetes/autoscaler/issues/4517
#[test]
fn attach_limits_hold_on_old_nodes_and_new() {
    let csi: fn(usize) -> Value = |at| json!({"csi": {"driver": EBS, "volumeHandle": format!("vol-{at}")}});
    let in_tree = |at| json!({"awsElasticBlockStore": {"volumeID": format!("vol-{at}")}});
    let limit = json!({"kind": "CSINode", "metadata": {"name": "n0"}, "spec": {"drivers": [{"name": EBS, "allocatable": {"count": 25}}]}});
    for attached in [csi, in_tree] {
        let db = |at, spec| pod("db", at, json!({"cpu": "10m"}), spec);
        let running = (0..25).flat_map(|at| with_volume(db(at, json!({"nodeName": "n0"})), attached(at)));
        let pending = (25..55).flat_map(|at| with_volume(db(at, json!({})), csi(at)));
        let rest = [zonal_group("a"), node("n0", &zonal_group("a")), limit.clone()];
        let plan = plan_for(&running.chain(pending).chain(rest).collect::<Vec<_>>());
        assert_eq!((bought(&plan), plan.assignments().count()), (vec![("a", 2)], 30));
    }
}

#[test]
fn pods_that_share_a_claim_with_no_volume_yet_buy_one_node_unless_many_can_mount_it() {
    let class = json!({"kind": "StorageClass", "metadata": {"name": "late"}, "provisioner": EBS, "volumeBindingMode": "WaitForFirstConsumer"});
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "shared"}}]});
    let pods = [0, 1, 2].map(|at| pod("web", at, json!({"cpu": 3}), volumes.clone()));
    for (mode, nodes) in [("ReadWriteOnce", 1), ("ReadWriteMany", 3)] {
        let claim = json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "shared"}, "spec": {"storageClassName": "late", "accessModes": [mode]}});
        let plan = plan_for(&[[zonal_group("a"), class.clone(), claim], pods.clone()].concat());
        assert_eq!((plan.launches().count(), plan.assignments().count()), (nodes, nodes), "{mode}");
    }
}

#[test]
fn a_pod_stays_if_its_next_ephemeral_volume_may_be_made_in_any_zone() {
    let zonal = json!({"csi": {"driver": EBS, "volumeHandle": "vol"}, "nodeAffinity": needing(keys::ZONE, "a")});
    let anywhere = json!({"csi": {"driver": EBS, "volumeHandle": "vol"}});
    for (mode, volume, removals) in
        [("Immediate", &zonal, 0), ("Immediate", &anywhere, 1), ("WaitForFirstConsumer", &zonal, 1)]
    {
        let spec = json!({"storageClassName": "disks", "volumeName": "disk"});
        let template = json!({"volumeClaimTemplate": {"spec": {"storageClassName": "disks"}}});
        let plan = plan_for(&[
            zonal_group("a"),
            node("n0", &zonal_group("a")),
            node("n1", &zonal_group("a")),
            pod(
                "web",
                0,
                json!({"cpu": 1}),
                json!({"nodeName": "n0", "volumes": [{"name": "data", "ephemeral": template}]}),
            ),
            pod("busy", 0, json!({"cpu": "2500m"}), json!({"nodeName": "n1"})),
            json!({"kind": "StorageClass", "metadata": {"name": "disks"}, "provisioner": EBS, "volumeBindingMode": mode}),
            json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "web-0-data"}, "spec": spec}),
            json!({"kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": volume, "status": {"phase": "Bound"}}),
        ]);
        assert_eq!(plan.removals().count(), removals, "{mode} {volume}");
        let is_explained = plan.kept.iter().any(|kept| kept.reason.to_string().contains("made anew for each pod"));
        assert_eq!(is_explained, removals == 0, "{:?}", plan.kept);
    }
}

#[test]
fn a_nominated_pod_is_booked_once_and_its_victims_replacement_gets_room() {
    let mut victim = pod("batch", 0, json!({"cpu": 3}), json!({"nodeName": "n0"}));
    victim["metadata"]["deletionTimestamp"] = json!(NOW.to_string());
    let mut nominated = pod("web", 0, json!({"cpu": 3}), json!({"priority": 100}));
    nominated["status"]["nominatedNodeName"] = json!("n0");
    let small = pod("small", 0, json!({"cpu": 1}), json!({}));
    let mut objects = vec![zonal_group("a"), node("n0", &zonal_group("a")), victim, nominated, small];
    assert_eq!(bought(&plan_for(&objects)), []);
    objects.push(pod("batch", 1, json!({"cpu": 3}), json!({})));
    assert_eq!(bought(&plan_for(&objects)), [("a", 1)]);
}

#[test]
fn a_preference_breaks_a_tie_and_strands_no_pod() {
    for (preferred, expected) in [("a", "a"), ("b", "b"), ("nowhere", "a")] {
        let preference = &needing(keys::ZONE, preferred)["required"]["nodeSelectorTerms"][0];
        let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": preference}]}});
        let web = pod("web", 0, json!({"cpu": 1}), json!({"affinity": affinity}));
        assert_eq!(bought(&plan_for(&[zonal_group("a"), zonal_group("b"), web])), [(expected, 1)]);
    }
}

#[test]
fn what_is_not_modelled_buys_nothing_and_holds_its_node() {
    let numeric = json!([{"key": "sla", "operator": "Gt", "value": "9"}]);
    let plan = plan_for(&[
        zonal_group("a"),
        node("n0", &zonal_group("a")),
        node("n1", &zonal_group("a")),
        pod("train", 0, json!({"cpu": 1}), json!({"tolerations": numeric, "nodeName": "n0"})),
        pod("train", 1, json!({"cpu": 1}), json!({"tolerations": numeric})),
    ]);
    assert_eq!((plan.launches().count(), plan.kept.len()), (0, 1));
    for reason in [plan.unplaced[0].reason.to_string(), plan.kept[0].reason.to_string()] {
        assert!(reason.contains("Gt or Lt"), "{reason}");
    }
}

/// https://github.com/kubernetes/autoscaler/issues/6984
#[test]
fn hostname_spread_shrinks_only_if_a_draining_node_stops_counting() {
    let mut group = zonal_group("a");
    group["metadata"]["annotations"]["plimsoll.dev/min-size"] = json!("4");
    for (policy, removed) in [("Honor", 1), ("Ignore", 0)] {
        let occupied = |at| {
            let spec =
                json!({"nodeName": format!("n{at}"), "topologySpreadConstraints": spread(keys::HOSTNAME, policy)});
            [node(&format!("n{at}"), &group), pod("web", at, json!({"cpu": "100m"}), spec)]
        };
        let cluster = read(&(0..5).flat_map(occupied).chain([group.clone()]).collect::<Vec<_>>());
        let plan = sound_plan(&cluster, &Settings::default(), settle).unwrap();
        assert_eq!(
            (plan.launches().count(), plan.removals().count(), plan.assignments().count()),
            (0, removed, removed),
            "{policy}"
        );
    }
}

#[test]
fn a_node_for_a_less_important_pod_does_not_break_the_spread_of_one_that_was_served_before() {
    let (general, mut full) = (group("general", 4, "16Gi", json!({})), group("full", 64, "16Gi", json!({})));
    full["metadata"]["annotations"]["plimsoll.dev/max-size"] = json!("0");
    let web = |number, node| {
        let spec =
            json!({"nodeName": node, "priority": 9, "topologySpreadConstraints": spread(keys::HOSTNAME, "Ignore")});
        pod("web", number, json!({"cpu": 1}), spec)
    };
    // A pod that a limit holds back has the plan serve one priority after another.
    let (held, low) =
        (pod("held", 0, json!({"cpu": 32}), json!({"priority": 9})), pod("low", 0, json!({"cpu": 3}), json!({})));
    let plan = plan_for(&[node("n0", &general), general, full, web(0, "n0"), web(1, ""), held, low]);
    assert_eq!((bought(&plan), plan.unplaced.len()), (vec![("general", 1)], 1));
}
