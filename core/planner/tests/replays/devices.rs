//! Pods with ResourceClaims: what they buy, where they move, and what is said when they can do neither.

use std::collections::BTreeMap;

use plimsoll_inventory::Inventory;
use plimsoll_model::{Attribute, Bounds, Cluster, Kind, Settings, keys};
use plimsoll_planner::{Plan, plan};
use plimsoll_random_clusters::read;
use serde_json::{Value, json};

use crate::replay::{NOW, sound_plan};
use crate::reported_faults::{group, node, pod};

const GPU: &str = "gpu.nvidia.com";

fn gpus(count: u32, model: &str) -> Value {
    json!([{"driver": GPU, "count": count, "attributes": {"type": "gpu", "productName": model}, "capacity": {"memory": "40Gi"}}])
}

fn priced(name: &str, price: f64, devices: Value) -> Value {
    let mut group = group(name, 64, "256Gi", json!({}));
    group["metadata"]["annotations"] = json!({"plimsoll.dev/price": price.to_string()});
    group["spec"]["template"]["devices"] = devices;
    group
}

fn class() -> Value {
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{GPU}'")}}]);
    json!({"kind": "DeviceClass", "metadata": {"name": GPU}, "spec": {"selectors": selectors}})
}

fn request(count: u32, condition: &str) -> Value {
    let expression = format!("cel.bind(gpu, device.attributes['{GPU}'], {condition})");
    json!({"deviceClassName": GPU, "count": count, "selectors": [{"cel": {"expression": expression}}]})
}

fn exactly(request: Value) -> Value {
    json!({"requests": [{"name": "card", "exactly": request}]})
}

/// A template with these `devices`, and pods that use it. They are on these nodes, or pending where the name is empty.
fn workload<'a>(app: &str, devices: Value, nodes: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
    let template =
        json!({"kind": "ResourceClaimTemplate", "metadata": {"name": app}, "spec": {"spec": {"devices": devices}}});
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": app}]);
    let replica = |(at, node)| pod(app, at, json!({"cpu": 1}), json!({"resourceClaims": claims, "nodeName": node}));
    nodes.into_iter().enumerate().map(replica).chain([template]).collect()
}

fn pending(app: &str, devices: Value, count: usize) -> Vec<Value> {
    workload(app, devices, std::iter::repeat_n("", count))
}

/// A node with its slice of GPUs, which are attached in pairs.
fn gpu_node(name: &str, group: &Value, count: usize) -> Vec<Value> {
    let device = |at: usize| {
        let attributes = json!({
            "productName": {"string": "real"},
            "uuid": {"string": format!("GPU-{name}-{at}")},
            "parentUUID": {"string": format!("GPU-{name}-{}", at / 2)},
        });
        json!({"name": format!("gpu-{at}"), "attributes": attributes})
    };
    let spec = json!({"driver": GPU, "nodeName": name, "pool": {"name": name}, "devices": Value::from_iter((0..count).map(device))});
    vec![node(name, group), json!({"kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec})]
}

fn cluster(parts: &[&[Value]]) -> Cluster {
    read(parts.concat().iter().chain([&class()]))
}

fn plan_of(cluster: &Cluster, consolidates: bool) -> Plan {
    let mut settings = Settings::default();
    settings.groups.consolidation = consolidates;
    sound_plan(cluster, &settings, plan).unwrap()
}

fn bought(parts: &[&[Value]]) -> String {
    let (plan, mut counts) = (plan_of(&cluster(parts), false), BTreeMap::<_, usize>::new());
    plan.launches().for_each(|launch| *counts.entry(&launch.group).or_default() += 1);
    let waiting = plan.unplaced.first().map(|left| format!("{} wait: {}", plan.unplaced.len(), left.reason));
    counts.iter().map(|(group, count)| format!("{count} {group}")).chain(waiting).collect::<Vec<_>>().join(", ")
}

#[test]
fn claims_buy_the_cheapest_devices_from_zero() {
    let groups = [priced("cpu", 0.1, json!([])), priced("one", 1.0, gpus(1, "a")), priced("eight", 7.0, gpus(8, "a"))];
    assert_eq!(bought(&[&groups, &pending("x", exactly(request(1, "true")), 2003)]), "250 eight, 3 one");
    // Two pods of three GPUs leave room for two of one.
    let (small, large) = (pending("x", exactly(request(1, "true")), 20), pending("y", exactly(request(3, "true")), 20));
    assert_eq!(bought(&[&groups, &small, &large]), "10 eight");
    let all = exactly(json!({"deviceClassName": GPU, "allocationMode": "All"}));
    assert_eq!(bought(&[&groups, &pending("x", all, 3)]), "3 one");
}

#[test]
fn each_alternative_is_priced_by_the_devices_that_it_takes() {
    let named = |name: &str, mut request: Value| {
        request["name"] = json!(name);
        request
    };
    let either =
        [named("large", request(1, "gpu.productName == 'a'")), named("small", request(2, "gpu.productName == 'b'"))];
    let pods = pending("x", json!({"requests": [{"name": "card", "firstAvailable": either}]}), 8);
    for (price, expected) in [(3.0, "2 small"), (5.0, "1 large")] {
        assert_eq!(
            bought(&[&[priced("large", 8.0, gpus(8, "a")), priced("small", price, gpus(8, "b"))], &pods]),
            expected
        );
    }
}

#[test]
fn shares_of_a_device_and_a_shared_claim_are_counted_once() {
    let mut shareable = gpus(2, "a");
    shareable[0]["allowMultipleAllocations"] = json!(true);
    let groups = [priced("whole", 1.0, gpus(1, "a")), priced("shared", 3.0, shareable)];
    let quarter = exactly(json!({"deviceClassName": GPU, "capacity": {"requests": {"memory": "10Gi"}}}));
    assert_eq!(bought(&[&groups, &pending("x", quarter, 17)]), "2 shared, 1 whole");

    let claim =
        json!({"kind": "ResourceClaim", "metadata": {"name": "one"}, "spec": {"devices": exactly(request(1, "true"))}});
    let user =
        |at| pod("x", at, json!({"cpu": 20}), json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}));
    assert_eq!(bought(&[&groups, std::slice::from_ref(&claim), &[0, 1, 2].map(user)]), "1 whole");
    assert!(bought(&[&groups, &[claim], &[0, 1, 2, 3].map(user)]).contains("1 wait"));
}

#[test]
fn devices_stand_in_for_an_extended_resource() {
    let mut serving = class();
    (serving["metadata"]["name"], serving["spec"]["extendedResourceName"]) = (json!("whole"), json!(keys::NVIDIA_GPU));
    let pods = [0, 1, 2].map(|at| pod("x", at, json!({keys::NVIDIA_GPU: 2}), json!({})));
    let groups = [priced("cpu", 0.1, json!([])), priced("four", 4.0, gpus(4, "a"))];
    assert!(bought(&[&groups, &pods]).starts_with("3 wait"));
    assert_eq!(bought(&[&groups, &pods, &[serving]]), "2 four");
}

#[test]
fn a_refusal_names_the_request_and_the_selector() {
    let groups = [priced("two", 1.0, gpus(2, "a"))];
    for (devices, words) in [
        (
            exactly(request(1, "gpu.productName == 'b'")),
            ["the request card has the selector", "gpu.productName == 'b')`"],
        ),
        (exactly(request(1, "gpu.colour == 'red'")), ["request card with the selector", "the device has no colour"]),
        (exactly(request(1, "gpu.")), ["cannot be evaluated", "Syntax error"]),
        (exactly(request(3, "true")), ["the request card", "needs 3 and can have 2"]),
        (exactly(json!({"deviceClassName": "tpu"})), ["request card", "DeviceClass tpu, which was not found"]),
    ] {
        let outcome = bought(&[&groups, &pending("x", devices, 1)]);
        assert!(outcome.starts_with("1 wait") && words.iter().all(|own| outcome.contains(own)), "{outcome}");
    }
}

#[test]
fn devices_are_learned_from_a_node_without_what_identifies_them() {
    let group = priced("gpus", 1.0, gpus(2, "declared"));
    let known =
        [gpu_node("n0", &group, 4), vec![group], workload("held", exactly(request(4, "true")), ["n0"])].concat();
    assert_eq!(bought(&[&known, &pending("x", exactly(request(1, "gpu.productName == 'real'")), 5)]), "2 gpus");
    let by_uuid = bought(&[&known, &pending("x", exactly(request(1, "gpu.uuid == 'GPU-n0-0'")), 1)]);
    assert!(by_uuid.starts_with("1 wait") && by_uuid.contains("uuid is not known"), "{by_uuid}");
    for (count, expected) in [(2, "2 gpus"), (3, "3 wait")] {
        let mut paired = exactly(request(count, "true"));
        paired["constraints"] = json!([{"matchAttribute": format!("{GPU}/parentUUID")}]);
        assert!(bought(&[&known, &pending("x", paired, 3)]).starts_with(expected));
    }
    let inventory = Inventory::build_once(&cluster(&[&known]), None, &Settings::default(), NOW);
    let pool = &inventory.groups[&"gpus".into()].template().unwrap().devices[0];
    assert!(!json!(pool).to_string().contains("n0"));
    assert!(pool.devices.iter().all(|(own, _)| own.attributes[&format!("{GPU}/uuid").into()] == Attribute::Unique));
}

#[test]
fn devices_are_known_from_the_instance_type_or_the_setting() {
    let of_type = |name: &str, instance_type: &str, price| {
        let mut group = priced(name, price, json!([]));
        group["spec"]["template"]["labels"] = json!({keys::INSTANCE_TYPE: instance_type});
        group["spec"]["template"]["allocatable"][keys::NVIDIA_GPU] = json!(4);
        group
    };
    let mut groups = [of_type("t4", "g4dn.12xlarge", 4.0), of_type("a10", "g5.12xlarge", 6.0)];
    let ampere = pending("x", exactly(request(1, "gpu.cudaComputeCapability.major() >= 8")), 5);
    assert_eq!(bought(&[&groups, &pending("x", exactly(request(1, "gpu.type == 'gpu'")), 5)]), "2 t4");
    assert_eq!(bought(&[&groups, &ampere]), "2 a10");
    let declared = json!([{"driver": GPU, "count": 5, "attributes": {"cudaComputeCapability": {"version": "9.0.0"}}}]);
    groups[0]["metadata"]["annotations"]["plimsoll.dev/devices"] = json!(declared.to_string());
    assert_eq!(bought(&[&groups, &ampere]), "1 t4");
}

#[test]
fn pods_with_claims_are_consolidated_as_far_as_devices_allow() {
    let group = priced("gpus", 4.0, gpus(4, "a"));
    let nodes = ["n0", "n1", "n2"].map(|name| gpu_node(name, &group, 4)).concat();
    for (count, removed) in [(1, 2), (2, 1), (3, 0)] {
        let pods = workload("x", exactly(request(count, "true")), ["n0", "n1", "n2"]);
        let plan = plan_of(&cluster(&[std::slice::from_ref(&group), &nodes, &pods]), true);
        assert_eq!((plan.removals().count(), plan.launches().count()), (removed, 0), "{count}");
    }
    let (small, pods) = (priced("small", 1.0, gpus(1, "a")), workload("x", exactly(request(1, "true")), ["n0"]));
    let plan = plan_of(&cluster(&[&[small, group], &nodes[..2], &pods]), true);
    assert_eq!(Vec::from_iter(plan.launches().map(|launch| launch.group.as_str())), ["small"]);
}

#[test]
fn claims_that_cannot_be_read_buy_nothing_and_keep_their_node() {
    let group = priced("gpus", 4.0, gpus(4, "a"));
    let pods = workload("x", exactly(request(1, "true")), ["n0", ""]);
    let mut cluster = cluster(&[&gpu_node("n0", &group, 4), &gpu_node("n1", &group, 4), &[group], &pods]);
    cluster.listed.extend([Kind::Pod, Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaimTemplate]);
    let plan = plan_of(&cluster, true);
    assert_eq!((plan.launches().count(), plan.kept.len()), (0, 1));
    for reason in [plan.unplaced[0].reason.to_string(), plan.kept[0].reason.to_string()] {
        assert!(reason.contains("cannot read ResourceClaim objects"), "{reason}");
    }
}

#[test]
fn a_node_is_as_utilized_as_its_gpus_are_allocated() {
    let group = priced("gpus", 4.0, gpus(4, "a"));
    let nodes = [gpu_node("n0", &group, 4), gpu_node("n1", &group, 8)].concat();
    for (count, removed) in [(2, &["n0"][..]), (3, &[])] {
        let pods = [
            workload("x", exactly(request(count, "true")), ["n0"]),
            workload("y", exactly(request(5, "true")), ["n1"]),
        ];
        let plan = plan_of(&cluster(&[std::slice::from_ref(&group), &nodes, &pods.concat()]), false);
        assert_eq!(Vec::from_iter(plan.removals().map(|removal| removal.node.as_str())), removed);
        assert!(plan.kept.iter().all(|kept| kept.reason.to_string().contains("GPU")), "{:?}", plan.kept);
    }
}

#[test]
fn a_limit_on_gpus_counts_those_that_are_devices() {
    let mut group = priced("gpus", 4.0, gpus(4, "a"));
    group["metadata"]["annotations"]["plimsoll.dev/max-resources"] = json!("nvidia.com/gpu=12");
    let outcome = bought(&[&gpu_node("n0", &group, 4), &[group], &pending("x", exactly(request(4, "true")), 5)]);
    assert!(outcome.starts_with("2 gpus, 2 wait"), "{outcome}");
}

#[test]
fn the_clusters_bounds_on_gpus_count_those_that_are_devices() {
    let group = priced("gpus", 4.0, gpus(4, "a"));
    let nodes = [["n0", "n1", "n2"].map(|name| gpu_node(name, &group, 4)).concat(), vec![group]].concat();
    let plan_within = |min, max, more: &[Value]| {
        let mut settings = Settings::default();
        settings.limits.gpus = vec![(keys::NVIDIA_GPU.into(), Bounds { min, max })];
        sound_plan(&cluster(&[&nodes, more]), &settings, plan).unwrap()
    };
    assert_eq!([0, 4, 5, 12].map(|min| plan_within(min, 99, &[]).removals().count()), [3, 2, 1, 0]);

    let mut foreign = gpu_node("other", &priced("other", 1.0, json!([])), 4);
    foreign[0]["metadata"]["labels"] = json!({});
    let pods = pending("x", exactly(request(4, "true")), 9);
    assert_eq!(plan_within(0, 20, &pods).launches().count(), 2);
    assert_eq!(plan_within(0, 20, &[pods, foreign].concat()).launches().count(), 1);
}

#[test]
fn a_device_that_binds_to_a_node_keeps_its_claims_pods_there_also_while_it_is_being_attached() {
    let group = priced("cpu", 1.0, json!([]));
    let slice = |binds: bool| {
        let device = json!({"name": "far", "bindsToNode": binds, "bindingConditions": ["attached"]});
        let spec = json!({"driver": GPU, "allNodes": true, "pool": {"name": "fabric"}, "devices": [device]});
        json!({"kind": "ResourceSlice", "metadata": {"name": "fabric"}, "spec": spec})
    };
    let mut claim =
        json!({"kind": "ResourceClaim", "metadata": {"name": "one"}, "spec": {"devices": exactly(request(1, "true"))}});
    let users = [0, 1].map(|at| {
        pod("x", at, json!({"cpu": 40}), json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}))
    });
    assert_eq!(bought(&[&[group.clone(), slice(false), claim.clone()], &users]), "2 cpu");
    assert!(bought(&[&[group.clone(), slice(true), claim.clone()], &users]).starts_with("1 cpu, 1 wait"));

    // The scheduler allocates the claim, and binds the pod only once the conditions hold.
    let here = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]);
    let results = json!([{"request": "card", "driver": GPU, "pool": "fabric", "device": "far"}]);
    claim["status"] =
        json!({"allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": here}}});
    let nodes = ["n0", "n1"].map(|name| node(name, &group));
    let plan = plan_of(&cluster(&[&[group, slice(true), claim], &nodes, &users[..1]]), true);
    assert_eq!(Vec::from_iter(plan.removals().map(|removal| removal.node.as_str())), ["n0"]);
    assert_eq!(plan.launches().count(), 0);
}
