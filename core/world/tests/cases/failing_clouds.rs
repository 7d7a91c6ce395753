//! Stock-outs, broken groups, machines that never come, and times at which nothing can be trusted.

use plimsoll_engine::{Call, Notice};
use plimsoll_model::{CloudError, CloudErrorKind, CloudWrite, InstanceId, Kind};
use plimsoll_world::{App, Group, Injected, Supply};

use crate::support::*;

const SPOT: [&str; 3] = ["spot1", "spot2", "spot3"];

fn spot_before_on_demand(supply: Supply) -> Run {
    let spot = SPOT.map(|name| Group::new(name).price(0.1).set("priority", 50).supply(supply.clone()));
    let groups = spot.into_iter().chain([Group::new("demand").set("priority", 40)]);
    let mut world = cluster_with(|flags| flags.groups.max_provision_time = minutes(5), groups);
    world.add_app(App::new("web").cpu(3000));
    world
}

fn assert_one_node_is_left(world: &mut Run) {
    world.run(minutes(30));
    assert_eq!((world.ready("web"), world.target("demand"), world.cluster().nodes.len()), (1, 1, 1));
    for group in SPOT {
        assert!(world.target(group) == 0 && world.purchases(group).len() <= 1, "{group}");
    }
}

#[test]
fn a_reported_stock_out_reaches_the_fallback_in_seconds() {
    let failing = Supply::Failing(CloudError::new(CloudErrorKind::StockOut, "the zone has no capacity"));
    for supply in [Supply::stock_out(), Supply::quota(), failing] {
        let mut world = spot_before_on_demand(supply);
        world.within(seconds(5), |world| world.target("demand") == 1);
        assert_eq!(world.noticed(|notice| matches!(notice, Notice::ScaleUpFailed { .. })), 3);
        assert!(world.status().groups[&"demand".into()].backoff.is_none());
        assert_one_node_is_left(&mut world);
    }
}

#[test]
fn groups_that_fail_in_silence_get_one_turn_each() {
    for supply in [Supply::Unfilled(None), Supply::NeverRegisters] {
        let mut world = spot_before_on_demand(supply);
        world.within(minutes(16), |world| world.target("demand") == 1);
        assert_one_node_is_left(&mut world);
    }
}

#[test]
fn consolidation_returns_to_the_cheaper_group_when_it_has_machines_again() {
    let groups = [Group::new("spot").price(0.08).supply(Supply::stock_out()), Group::new("demand")];
    let mut world = cluster_with(|flags| flags.groups.consolidation = true, groups);
    world.add_app(App::new("web").cpu(3000));
    world.run(hours(2));
    assert_eq!((world.ready("web"), world.target("demand"), world.totals().evictions), (1, 1, 0));

    world.edit_machines("spot", |group| group.supply = Supply::Plenty);
    world.within(hours(1), |world| world.target("demand") == 0 && world.ready("web") == 1);
    assert_eq!((world.target("spot"), world.totals().evictions), (1, 1));
}

#[test]
fn a_back_off_doubles_up_to_its_limit() {
    let mut world = cluster([Group::new("a").supply(Supply::stock_out())]);
    world.add_app(App::new("web"));
    world.run(minutes(100));
    let tries: Vec<_> = world.purchases("a").iter().map(|(at, _)| at.as_secs() / 60).collect();
    assert_eq!(tries, [0, 5, 15, 35, 65, 95]);
}

#[test]
fn an_instance_that_never_registers_is_deleted_by_name() {
    let mut world = cluster([Group::new("a").nodes(5).supply(Supply::NeverRegisters)]);
    world.add_app(App::new("old").cpu(4000).on(["a-1", "a-2", "a-3", "a-4", "a-5"]));
    world.add_app(App::new("new").cpu(4000).replicas(3));
    world.run(seconds(5));
    world.throughout(minutes(14), |world| world.target("a") == 8);
    world.within(minutes(2), |world| world.target("a") == 5);
    assert_eq!((world.running("a"), world.ready("old")), (5, 5));
}

#[test]
fn a_broken_group_freezes_no_other() {
    let error = CloudError::new(CloudErrorKind::Uncertain, "the group does not answer");
    for broken in [None, Some(error)] {
        let shapeless = Group::new("a").price(0.1).nodes(1).machines(|group| group.listed.template = None);
        let mut world = cluster([shapeless, Group::new("b").nodes(5)]);
        world.add_app(App::new("old").cpu(4000).on(["b-1", "b-2", "b-3", "b-4", "b-5"]));
        world.crash(minutes(2));
        world.edit_node("a-1", |node| node.condition = plimsoll_model::Condition::NotReady);
        world.cordon("a-1", true);
        world.edit_machines("a", |group| group.broken = broken);
        world.run(seconds(5));
        world.crash(seconds(1));
        world.add_app(App::new("web").cpu(2000));
        world.within(seconds(3), |world| world.target("b") == 6);
        assert!(world.status().groups[&"a".into()].problem.is_some());
    }
}

#[test]
fn a_group_that_does_not_answer_delays_no_other() {
    let mut world = cluster([Group::new("slow").label("pool", "slow"), Group::new("quick").label("pool", "quick")]);
    world.intercept(|_, call| match call {
        Call::WriteCloud { group, .. } if group == "slow" => Injected::Lose,
        _ => Injected::Proceed,
    });
    world.add_app(App::new("first").node_selector("pool", "slow"));
    world.run(seconds(1));
    world.add_app(App::new("second").node_selector("pool", "quick"));
    world.within(seconds(1), |world| world.target("quick") == 1);
}

#[test]
fn growth_that_reports_failure_and_took_effect_is_not_repeated() {
    let mut world = cluster([Group::new("a"), Group::new("b").price(0.3)]);
    world.intercept(
        |_, call| if matches!(call, Call::WriteCloud { .. }) { Injected::LoseAnswer } else { Injected::Proceed },
    );
    world.add_app(App::new("web").cpu(3000).replicas(2));
    world.run(minutes(5));
    assert_eq!((world.ready("web"), world.totals().launched), (2, 2));
}

#[test]
fn growth_after_lost_deletions_starts_from_the_real_size() {
    let mut world = cluster([Group::new("a").nodes(6).set("max-size", 100)]);
    world.intercept(|_, call| match call {
        Call::WriteCloud { write: CloudWrite::Delete(_), .. } => Injected::Lose,
        _ => Injected::Proceed,
    });
    world.within(minutes(11), |world| world.draining() == 6);
    world.within(minutes(2), |world| world.draining() == 0);
    world.add_app(App::new("web").cpu(4000).replicas(8));
    world.throughout(minutes(3), |world| world.target("a") >= 6);
    assert_eq!((world.ready("web"), world.target("a")), (8, 8));
}

#[test]
fn a_dead_node_is_replaced() {
    for min in [0, 2] {
        let mut world = cluster([Group::new("a").nodes(2).set("min-size", min)]);
        world.add_app(App::new("web").cpu(3000).on(["a-1", "a-2"]));
        world.run(minutes(1));
        world.silence_node("a-1");
        world.throughout(minutes(20), |world| world.node("a-1").is_some());
        world.within(minutes(10), |world| world.node("a-1").is_none());
        assert_eq!((world.ready("web"), world.target("a"), world.launched("a")), (2, 2, 1));
    }
}

#[test]
fn a_dead_node_in_a_full_group_goes_so_that_its_stateful_pod_can_return() {
    let mut world = cluster([Group::new("a").nodes(2).set("max-size", 2)]);
    world.add_app(App::new("db").kind(Kind::StatefulSet).cpu(3000).on(["a-1", "a-2"]));
    world.run(minutes(1));
    world.silence_node("a-1");
    world.within(minutes(30), |world| world.node("a-1").is_none());
    world.within(minutes(5), |world| world.ready("db") == 2);
}

#[test]
fn a_dead_node_that_only_fills_the_minimum_is_replaced_too() {
    let mut world = cluster([Group::new("a").nodes(2).set("min-size", 2)]);
    world.silence_node("a-1");
    world.within(minutes(45), |world| world.node("a-1").is_none());
    assert_eq!((world.target("a"), world.launched("a")), (2, 1));
}

#[test]
fn nothing_is_removed_while_many_nodes_are_unready() {
    let mut world = cluster([Group::new("a").nodes(8)]);
    let silent = ["a-1", "a-2", "a-3", "a-4"];
    silent.iter().for_each(|node| world.silence_node(node));
    world.throughout(hours(2), |world| world.target("a") == 8);
    assert_eq!(world.status().unsure.as_deref(), Some("4 of 8 nodes are not ready"));
    silent.iter().for_each(|node| world.revive_node(node));
    world.within(minutes(11), |world| world.target("a") == 0);
}

#[test]
fn nodes_that_are_bought_during_an_outage_end_the_doubt_only_after_an_hour() {
    let mut world = cluster([Group::new("a").nodes(6)]);
    let nodes = ["a-1", "a-2", "a-3", "a-4", "a-5", "a-6"];
    world.add_app(App::new("web").cpu(3000).on(nodes));
    world.run(minutes(1));
    nodes[..4].iter().for_each(|node| world.silence_node(node));
    world.throughout(hours(1), |world| nodes.iter().all(|node| world.node(node).is_some() && !world.is_draining(node)));
    assert_eq!((world.ready("web"), world.target("a")), (6, 10));
    assert_eq!(world.status().unsure.as_deref(), Some("4 of 6 nodes are not ready"));
    world.within(hours(2), |world| world.target("a") == 6);
}

#[test]
fn nothing_is_removed_while_the_watches_are_stale_and_a_long_gap_restarts_the_clock() {
    let mut world = pair_with(|_| {});
    world.run(minutes(9));
    world.break_watches(seconds(0), minutes(20));
    world.throughout(minutes(19), |world| !world.is_draining("a-1"));
    assert!(world.status().unsure.is_some());
    world.throughout(minutes(10), |world| !world.is_draining("a-1"));
    world.within(minutes(2), |world| world.target("a") == 1);
}

#[test]
fn nodes_without_provider_ids_are_warned_of_and_nothing_is_deleted() {
    let mut world = cluster([Group::new("a").nodes(3).machines(|group| group.identified = false)]);
    world.add_app(App::new("web").cpu(3000).on(["a-1", "a-2"]));
    world.throughout(hours(2), |world| world.target("a") == 3);
    assert!(world.has_warned("NodeGroup/a", "providerID"));
}

#[test]
fn a_node_without_a_provider_id_stops_no_removal_of_others() {
    let mut world =
        cluster([Group::new("odd").nodes(1).machines(|group| group.identified = false), Group::new("a").nodes(1)]);
    world.add_app(App::new("web").cpu(3000).protected().on(["odd-1", "a-1"]));
    world.run(minutes(30));
    world.scale("web", 0);
    world.within(minutes(11), |world| world.target("a") == 0);
    assert_eq!(world.target("odd"), 1);
}

#[test]
fn an_instance_whose_node_has_a_differently_shaped_id_is_left_alone() {
    let mut world = cluster([Group::new("general").nodes(1)]);
    world.add_app(App::new("web").cpu(3000).on(["general-1"]));
    world.edit_node("general-1", |node| node.instance = Some(InstanceId::new("other:///zone/general-1")));
    world.throughout(hours(2), |world| world.target("general") == 1 && world.ready("web") == 1);
}
