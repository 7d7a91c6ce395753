//! Pending pods get their nodes, once.

use plimsoll_model::{
    Claim, Kind, NodeAffinity, NodeTerm, Object, ObjectKey, Placement, Pod, PodVolume, Requirement, Selector,
    StorageClass, Volume, keys,
};
use plimsoll_world::{App, Group, World};

use crate::support::*;

const EBS: &str = "ebs.csi.aws.com";

#[test]
fn nodes_on_their_way_are_not_bought_twice() {
    let mut world = cluster([Group::new("a").boot(minutes(8)).set("max-size", 100)]);
    world.add_app(App::new("web").cpu(1000).replicas(18));
    world.run(minutes(2));
    world.scale("web", 20);
    world.run(minutes(2));
    assert_eq!(world.launched("a"), 5);
    world.scale("web", 21);
    world.within(minutes(9), |world| world.ready("web") == 21);
    assert_eq!(world.launched("a"), 6);
}

#[test]
fn a_pod_that_fits_nowhere_blocks_no_other() {
    let mut world = cluster([Group::new("a")]);
    world.add_app(App::new("huge").cpu(64_000));
    world.add_app(App::new("web").cpu(3000));
    world.within(minutes(2), |world| world.ready("web") == 1);
    assert_eq!((world.launched("a"), world.why_waiting("huge")), (1, "NoGroupFits"));
}

#[test]
fn zone_spread_is_bought_in_one_decision() {
    let zones = ["a", "b", "c"];
    let mut world = cluster(zones.map(|zone| Group::new(zone).zone(zone).nodes(1)));
    world.add_app(App::new("other").cpu(4000).on(["a-1", "b-1", "c-1"]));
    world.add_app(App::new("web").cpu(2000).replicas(30).spread_over(keys::ZONE));
    world.within(minutes(2), |world| world.ready("web") == 30);
    for zone in zones {
        assert!(matches!(world.purchases(zone)[..], [(at, 5)] if at < seconds(2)), "{zone}");
        assert!(world.nodes_of(zone).iter().all(|node| world.pods_on(&node.name).count() > 0));
    }
}

#[test]
fn gated_pods_buy_nothing_until_they_are_let_through() {
    let mut world = cluster([Group::new("a")]);
    world.add_app(App::new("job").cpu(4000).replicas(10));
    let pods: Vec<_> = world.pods_of("job").iter().map(|pod| pod.key.clone()).collect();
    pods.iter().for_each(|pod| world.edit_pod(pod, |pod| pod.placement = Placement::Gated));
    world.add_app(App::new("held").cpu(4000).policy(|policy| policy.buys_nodes = false));
    world.run(minutes(5));
    assert_eq!((world.launched("a"), world.why_waiting("held")), (0, "OptedOut"));

    world.scale("held", 0);
    pods[..2].iter().for_each(|pod| world.edit_pod(pod, |pod| pod.placement = Placement::Unjudged));
    world.run(minutes(5));
    assert_eq!((world.launched("a"), world.ready("job")), (2, 2));
}

#[test]
fn a_young_pod_buys_when_its_delay_is_over() {
    let mut world = cluster_with(|flags| flags.scale_up.new_pod_delay = seconds(45), [Group::new("a")]);
    world.add_app(App::new("web"));
    world.throughout(seconds(44), |world| world.target("a") == 0);
    world.within(seconds(3), |world| world.target("a") == 1);
}

#[test]
fn a_large_purchase_is_split_and_still_prompt() {
    let group = Group::new("a").set("max-size", 100);
    let mut world = cluster_with(|flags| flags.scale_up.max_nodes_at_once = 10, [group]);
    world.add_app(App::new("web").cpu(4000).replicas(25));
    world.run(seconds(10));
    assert_eq!(world.purchases("a").iter().map(|(_, count)| *count).collect::<Vec<_>>(), [10, 10, 5]);
}

fn add_pod_with_disk_in(world: &mut World, zone: &str) {
    let in_zone = Selector(vec![Requirement::equals(keys::CSI_ZONES[0], zone)]);
    let node_affinity = Some(NodeAffinity(vec![NodeTerm { labels: in_zone, name: Vec::new() }]));
    world.put(Object::Volume(Volume { name: "disk".into(), node_affinity, ..Volume::default() }));
    let key = ObjectKey::new("default", "data");
    world.put(Object::Claim(Claim { key, volume: Some("disk".into()), ..Claim::default() }));
    let mounts = Box::new([PodVolume::Claim("data".into())]);
    world.add_app(App::new("db").cpu(1000).workload(|db| db.template.volumes = mounts));
}

#[test]
fn a_volume_grows_the_empty_group_of_its_zone() {
    let mut world = cluster([Group::new("a").zone("a").nodes(1), Group::new("b").zone("b")]);
    add_pod_with_disk_in(&mut world, "b");
    world.within(minutes(2), |world| world.ready("db") == 1);
    assert_eq!((world.launched("a"), world.launched("b")), (0, 1));
}

#[test]
fn a_group_whose_nodes_land_in_the_wrong_zone_never_climbs_to_its_maximum() {
    let astray =
        Group::new("a").zone("b").machines(|group| group.real.labels = group.real.labels.with(keys::ZONE, "a"));
    let mut world = cluster([astray]);
    add_pod_with_disk_in(&mut world, "b");
    world.run(minutes(25));
    assert_eq!((world.launched("a"), world.why_waiting("db")), (2, "Futile"));
    world.throughout(hours(6), |world| world.launched("a") == 2);
}

#[test]
fn attach_limits_are_bought_for_once_although_they_show_late() {
    let group = Group::new("a").nodes(1).machines(|group| {
        (group.real.attach_limits, group.attach_limits_after) = (vec![(EBS.into(), 25)], minutes(2));
    });
    let mut world = cluster([group]);
    let class =
        StorageClass { name: "gp3".into(), driver: Some(EBS.into()), waits_for_consumer: true, ..Default::default() };
    world.put(Object::StorageClass(class));
    let with_own_disk = |name: &str| {
        let volume = PodVolume::Templated { template: "data".into(), storage_class: Some("gp3".into()) };
        App::new(name).kind(Kind::StatefulSet).cpu(10).workload(|set| set.template.volumes = Box::new([volume]))
    };
    world.add_app(with_own_disk("old").on(["a-1"; 25]));
    world.add_app(with_own_disk("new").replicas(30));
    world.run(minutes(5));
    assert!(matches!(world.purchases("a")[..], [(_, 2)]));
    assert!(world.pods_of("new").into_iter().all(|pod: &Pod| pod.node().is_some_and(|node| node != "a-1")));
}

#[test]
fn new_nodes_are_not_marked_as_unneeded_while_the_scheduler_fills_them() {
    let mut world = cluster([Group::new("a").boot(seconds(30))]);
    world.add_app(App::new("web").cpu(3000).replicas(4));
    world.run(seconds(10));
    world.scale("web", 3);
    world.run(seconds(10));
    world.stall_scheduler(seconds(50));
    let marked = |world: &World| world.nodes_of("a").iter().filter(|node| node.marks.soft_taint).count();
    world.throughout(seconds(49), |world| marked(world) == 0);
    assert_eq!((world.nodes_of("a").len(), world.pending()), (4, 3));
    world.within(seconds(5), |world| world.pending() == 0 && marked(world) == 1);
}
