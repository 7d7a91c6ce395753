//! A node goes after it has been unneeded for long enough, without a break.

use plimsoll_model::{Kind, keys};
use plimsoll_world::{App, Group};

use crate::support::*;

#[test]
fn nothing_goes_at_9m59s() {
    let mut world = pair_with(|_| {});
    world.add_app(App::new("web").cpu(500).on(["a-1"]));
    world.throughout(minutes(10) - seconds(1), |world| !world.is_draining("a-1"));
    assert_eq!((world.totals().evictions, world.target("a"), world.why_kept("a-1")), (0, 2, "Waiting"));
    assert!(world.node("a-1").unwrap().taints.iter().any(|taint| taint.key == keys::DELETION_CANDIDATE_TAINT));

    world.within(seconds(30), |world| world.target("a") == 1 && world.ready("web") == 1);
    assert_eq!(world.nodes_of("a")[0].name, "a-2");
}

#[test]
fn a_blip_of_need_restarts_the_clock() {
    let mut world = pair_with(|_| {});
    world.run(minutes(9));
    world.add_app(App::new("blip").cpu(3000));
    world.run(seconds(2));
    assert_eq!(world.pods_on("a-1").count(), 1);
    world.scale("blip", 0);
    world.throughout(minutes(10) - seconds(1), |world| !world.is_draining("a-1"));
    world.within(seconds(30), |world| world.target("a") == 1);
}

#[test]
fn a_step_of_the_clock_cuts_no_wait_short() {
    let mut world = pair_with(|_| {});
    world.run(minutes(1));
    world.step_clock(3_600_000);
    world.throughout(minutes(9) - seconds(1), |world| !world.is_draining("a-1"));
    world.within(minutes(2), |world| world.target("a") == 1);
}

#[test]
fn a_changed_annotation_takes_effect_without_a_restart() {
    let mut world = pair_with(|_| {});
    world.run(minutes(3));
    world.annotate("a", "scale-down-unneeded-time", "2m");
    world.within(seconds(10), |world| world.target("a") == 1);
}

#[test]
fn a_purchase_holds_only_its_own_group_by_default() {
    let mut world = cluster(["a", "b"].map(|name| Group::new(name).label("pool", name).nodes(1)));
    world.edit_node("b-1", |node| node.cordoned = true);
    world.run(minutes(5));
    world.add_app(App::new("web").cpu(3000).node_selector("pool", "b"));
    world.run(minutes(6));
    assert_eq!((world.target("a"), world.why_kept("b-1")), (0, "Cooldown"));
}

#[test]
fn a_delay_after_a_purchase_that_is_set_holds_every_group() {
    let groups = [Group::new("a").nodes(1), Group::new("b").label("pool", "b")];
    let mut world = cluster_with(|flags| flags.scale_down.delay_after_add = Some(minutes(10)), groups);
    world.run(minutes(5));
    world.add_app(App::new("web").cpu(3000).node_selector("pool", "b"));
    world.throughout(minutes(10), |world| !world.is_draining("a-1"));
    assert_eq!(world.why_kept("a-1"), "Cooldown");
    world.within(seconds(15), |world| world.target("a") == 0);
}

#[test]
fn daemons_hold_no_node_and_the_minimum_does() {
    let mut world = cluster([Group::new("a").nodes(5).set("min-size", 2)]);
    world.add_app(App::new("logs").kind(Kind::DaemonSet));
    world.within(minutes(11), |world| world.target("a") == 2);
    world.throughout(hours(1), |world| world.target("a") == 2);
    assert!(world.nodes_of("a").iter().all(|node| world.is_unmarked(&node.name)));
}

#[test]
fn underused_nodes_with_many_pods_keep_their_timers_between_full_searches() {
    let mut world = cluster([Group::new("a").nodes(12)]);
    let nodes: Vec<_> = (1..=12).map(|number| format!("a-{number}")).collect();
    world.add_app(App::new("tiny").cpu(1).memory(1).on(nodes.iter().map(String::as_str).cycle().take(12 * 50)));
    let (pod, reasons) = (world.pods_of("tiny")[0].key.clone(), |world: &Run| {
        Vec::from_iter(nodes.iter().map(|node| world.why_kept(node)))
    });
    world.run(seconds(20));
    let at_first = reasons(&world);
    assert!(at_first.contains(&"Waiting") && at_first.contains(&"Needed"), "{at_first:?}");

    for _ in 0..38 {
        world.edit_pod(&pod, |pod| pod.ready ^= true);
        world.run(seconds(15));
        assert_eq!(reasons(&world), at_first);
    }
    world.within(seconds(15), |world| nodes.iter().any(|node| world.is_draining(node)));
}

#[test]
fn a_spell_without_room_between_two_full_searches_restarts_the_clock() {
    let mut world = pair_with(|settings| settings.groups.consolidation = true);
    world.add_app(App::new("web").cpu(1500).on(["a-1"]));
    world.run(minutes(6));
    assert_eq!(world.why_kept("a-1"), "Waiting");
    world.add_app(App::new("blip").cpu(1500).on(["a-2"]));
    world.run(minutes(2));
    world.scale("blip", 0);
    world.throughout(minutes(10) - seconds(1), |world| !world.is_draining("a-1"));
    world.within(minutes(1), |world| world.is_draining("a-1"));
}
