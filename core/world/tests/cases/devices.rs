//! Pods whose devices come through ResourceClaims.

use std::time::Duration;

use plimsoll_model::{DeviceObject, NodeDevices, keys, parse_devices};
use plimsoll_world::{App, Group};

use crate::support::*;

const DRIVER: &str = "gpu.nvidia.com";

fn gpus(count: u32) -> NodeDevices {
    parse_devices(&format!(r#"[{{"driver":"{DRIVER}","count":{count},"attributes":{{"model":"a"}}}}]"#)).unwrap()
}

fn gpu_group(name: &str, count: u32, devices_after: Duration) -> Group {
    Group::new(name).template(|node| node.devices = gpus(count)).machines(|group| group.devices_after = devices_after)
}

fn with_claims(groups: impl IntoIterator<Item = Group>) -> Run {
    let mut world = cluster(groups);
    world.add_claim_template("gpu", DRIVER, 1, &["device.attributes['gpu.nvidia.com'].model == 'a'"]);
    world
}

#[test]
fn a_node_is_booting_until_its_devices_are_published() {
    let mut world = with_claims([gpu_group("gpu", 2, minutes(6)).set("scale-down-unneeded-time", "1m")]);
    world.add_app(App::new("train").claims("gpu").replicas(3));
    world.run(minutes(5));
    assert_eq!((world.cluster().nodes.len(), world.status().nodes.ready), (2, 0));
    world.within(seconds(75), |world| world.ready("train") == 3);
    world.run(hours(1));
    assert_eq!((world.launched("gpu"), world.totals().removed, world.status().nodes.ready), (2, 0, 2));
}

#[test]
fn devices_that_no_claim_asks_for_are_not_waited_for() {
    let mut world = cluster([gpu_group("gpu", 2, hours(100))]);
    world.add_app(App::new("web"));
    world.within(seconds(65), |world| world.engine().is_some_and(|engine| engine.status().nodes.ready == 1));
}

#[test]
fn devices_that_never_come_back_the_group_off() {
    let mut world = with_claims([gpu_group("gpu", 2, hours(100))]);
    world.add_app(App::new("train").claims("gpu"));
    world.run(minutes(17));
    assert_eq!((world.launched("gpu"), world.why_waiting("train")), (1, "BackedOff"));
    world.run(hours(3));
    assert_eq!((world.launched("gpu"), world.target("gpu")), (2, 0));
}

#[test]
fn devices_are_learned_from_one_node_and_outlive_it_and_a_restart() {
    let mut world = with_claims([Group::new("gpu").machines(|group| group.real.devices = gpus(4)).nodes(1)]);
    world.within(minutes(25), |world| world.cluster().nodes.is_empty());
    world.crash(hours(1));
    world.run(hours(2));
    world.add_app(App::new("train").claims("gpu").replicas(5));
    world.within(minutes(2), |world| world.ready("train") == 5);
    assert_eq!(world.launched("gpu"), 2);
}

#[test]
fn a_node_whose_type_has_gpus_is_ready_by_a_driver_or_by_a_plug_in() {
    for has_driver in [true, false] {
        let group = Group::new("gpu").resource(keys::NVIDIA_GPU, 2).machines(|group| {
            group.devices_after = minutes(4);
            if has_driver {
                group.real.allocatable.set(keys::NVIDIA_GPU, 0);
                group.real.devices = gpus(2);
            }
        });
        let mut world = cluster([group]);
        world.add_claim_template("any", DRIVER, 1, &[]);
        world.add_app(App::new("train").claims("any").replicas(2));
        world.run(minutes(5));
        assert_eq!((world.launched("gpu"), world.status().nodes.ready), (1, 1));
        let expected = if has_driver { (2, "") } else { (0, "NoGroupFits") };
        assert_eq!((world.ready("train"), world.why_waiting("train")), expected);
    }
}

#[test]
fn pods_with_claims_move_to_a_cheaper_node_without_waiting() {
    let large = gpu_group("large", 8, seconds(0)).price(8.0).nodes(1).set("consolidation", true);
    let mut world = with_claims([large, gpu_group("small", 2, minutes(3)).price(2.0)]);
    world.add_app(App::new("serve").claims("gpu").on(["large-1", "large-1"]));
    world.within(minutes(30), |world| world.node("large-1").is_none() && world.ready("serve") == 2);
    assert_eq!((world.launched("small"), world.launched("large")), (1, 0));
    assert!(world.totals().longest_wait < seconds(5));
}

#[test]
fn a_driver_that_restarts_costs_no_node_and_no_pod() {
    let mut world = with_claims([gpu_group("gpu", 2, seconds(0)).nodes(1)]);
    world.add_app(App::new("train").claims("gpu").on(["gpu-1", "gpu-1"]));
    world.run(minutes(1));
    world.restart_drivers("gpu-1", minutes(30));
    world.throughout(hours(1), |world| world.ready("train") == 2 && world.target("gpu") == 1);
}

#[test]
fn a_gang_gets_devices_for_all_its_members_or_none() {
    let mut world = with_claims([gpu_group("gpu", 2, seconds(30)).nodes(1).set("min-size", 1).set("max-size", 2)]);
    world.add_app(App::new("train").claims("gpu").replicas(5).gang(5, None));
    world.throughout(minutes(10), |world| world.target("gpu") == 1 && world.ready("train") == 0);
    world.annotate("gpu", "max-size", 5);
    world.within(minutes(5), |world| world.ready("train") == 5);
    assert_eq!(world.target("gpu"), 3);
}

#[test]
fn gpu_hours_count_each_device_once_whether_it_is_claimed_or_requested() {
    let mut world = with_claims([gpu_group("gpu", 4, seconds(0)).nodes(1).set("min-size", 1)]);
    let mut class = world.cluster().devices.classes.values().next().unwrap().clone();
    class.extended_resource = Some(keys::NVIDIA_GPU.into());
    world.put(DeviceObject::Class(class).into());
    world.add_app(App::new("claims").claims("gpu").replicas(2));
    world.add_app(App::new("requests").request(keys::NVIDIA_GPU, 1));
    world.run(hours(1));
    world.scale("claims", 0);
    world.run(hours(1));
    let totals = world.totals();
    assert_eq!([totals.gpu_hours, totals.used_gpu_hours].map(|hours| (hours * 10.0).round()), [80.0, 40.0]);
}
