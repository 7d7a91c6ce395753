//! What is decided from how pods have been coming and going, and where the money is said to go.

use plimsoll_engine::{ApiError, ApiErrorKind, Call, Outcome, PodCall};
use plimsoll_model::{DeletionCost, Settings, keys};
use plimsoll_world::{App, Group, Injected, World};

use crate::support::*;

/// Six nodes that are three quarters full, so that the threshold keeps each. Five could hold their pods at any time.
fn loose_cluster(flags: impl FnOnce(&mut Settings)) -> Run {
    let mut world = cluster_with(flags, [Group::new("a").cpu(8000).nodes(6)]);
    let nodes = ["a-1", "a-2", "a-3", "a-4", "a-5", "a-6"];
    world.add_app(App::new("web").cpu(1000).on(nodes.repeat(6)));
    world
}

/// The service loses two replicas and regains them, every twelve minutes.
fn breathe(world: &mut World, time: std::time::Duration) {
    for _ in 0..time.as_secs() / 720 {
        for replicas in [34, 36] {
            world.scale("web", replicas);
            world.run(minutes(6));
        }
    }
}

fn tainted(world: &World) -> usize {
    let is_ours = |key: &str| keys::FILL_ORDER_TAINTS.contains(&key);
    world.cluster().nodes.values().filter(|node| node.taints.iter().any(|taint| is_ours(&taint.key))).count()
}

fn with_costs(world: &World) -> usize {
    world.cluster().pods.values().filter(|pod| pod.policy.deletion_cost != DeletionCost::Unset).count()
}

#[test]
fn a_node_empties_as_pods_come_and_go() {
    for (attrition, nodes) in [(true, 5), (false, 6)] {
        let mut world = loose_cluster(|flags| flags.scale_down.attrition = attrition);
        breathe(&mut world, hours(4));
        assert_eq!((world.running("a"), world.launched("a")), (nodes, 0), "{attrition}");
        // The threshold takes over once half of a node's pods have gone.
        assert!(world.totals().evictions <= 4);
        assert!(attrition || tainted(&world) + with_costs(&world) == 0);
    }
}

#[test]
fn a_cluster_at_rest_has_no_marks_and_loses_those_that_it_had() {
    let mut world = loose_cluster(|_| {});
    world.throughout(hours(3), |world| tainted(world) + with_costs(world) == 0);
    breathe(&mut world, minutes(84));
    assert!(tainted(&world) > 0 && with_costs(&world) > 0);
    world.within(hours(4), |world| tainted(world) + with_costs(world) == 0);
}

#[test]
fn a_pause_lifts_the_taints_and_the_costs() {
    let mut world = loose_cluster(|_| {});
    breathe(&mut world, minutes(84));
    world.pause(Some("scale-down"));
    world.within(minutes(2), |world| tainted(world) + with_costs(world) == 0);
}

#[test]
fn only_pods_of_a_workload_that_scales_in_get_a_cost_and_never_over_one_of_the_users() {
    let mut world = loose_cluster(|_| {});
    let nodes = ["a-1", "a-2", "a-3", "a-4", "a-5", "a-6"];
    world.add_app(App::new("steady").cpu(10).on(nodes));
    world.add_app(App::new("own").cpu(10).policy(|policy| policy.deletion_cost = DeletionCost::Theirs).on(nodes));
    world.run(minutes(1));
    world.scale("own", 5);
    breathe(&mut world, minutes(84));
    let costs = |app| Vec::from_iter(world.pods_of(app).into_iter().map(|pod| pod.policy.deletion_cost));
    assert!(costs("web").iter().any(|cost| matches!(cost, DeletionCost::Ours(..0))));
    assert_eq!((costs("steady"), costs("own")), (vec![DeletionCost::Unset; 6], vec![DeletionCost::Theirs; 5]));
}

#[test]
fn the_last_two_replicas_are_never_gathered_on_one_node() {
    let mut world = loose_cluster(|_| {});
    world.add_app(App::new("pair").cpu(10).on(["a-1", "a-2", "a-6", "a-6", "a-6"]));
    world.run(minutes(1));
    world.scale("pair", 4);
    breathe(&mut world, minutes(72));
    assert!(tainted(&world) > 0);
    world.scale("pair", 2);
    world.run(minutes(1));
    assert!(matches!(world.pods_of("pair")[..], [one, other] if one.node() != other.node()));
}

#[test]
fn without_the_right_to_patch_pods_it_says_so_once() {
    let mut world = loose_cluster(|_| {});
    world.intercept(|_, call| match call {
        Call::Pods(PodCall::SetDeletionCost { .. }) => {
            Injected::Answer(Outcome::Written(Err(ApiError::new(ApiErrorKind::Forbidden, "forbidden"))).into())
        }
        _ => Injected::Proceed,
    });
    breathe(&mut world, hours(4));
    assert_eq!(world.noticed(|notice| format!("{notice:?}").contains("no deletion cost")), 1);
}

/// A small node holds one pod and costs 0.2, and a large one holds seven for 0.8.
fn two_sizes() -> Run {
    let group = |name, cpu, price| Group::new(name).cpu(cpu).price(price).set("max-size", 100);
    let mut world = cluster([group("small", 3900, 0.2), group("large", 15_900, 0.8)]);
    world.add_app(App::new("web").cpu(2000).replicas(0));
    world
}

#[test]
fn steady_growth_buys_large_nodes_and_a_burst_does_not() {
    let mut steady = two_sizes();
    for replicas in 1..=48 {
        steady.scale("web", replicas);
        steady.run(minutes(5));
    }
    assert!(steady.purchases("small").iter().all(|(at, _)| *at < minutes(150)), "{:?}", steady.purchases("small"));

    let mut burst = two_sizes();
    burst.run(minutes(10));
    burst.scale("web", 49);
    burst.run(hours(1));
    burst.scale("web", 50);
    burst.run(minutes(5));
    assert_eq!((burst.running("large"), burst.running("small")), (7, 1));
}

#[test]
fn room_is_held_while_pods_keep_coming_back_and_then_given_up() {
    let waits = [true, false].map(|holds| {
        let mut world = cluster_with(|flags| flags.scale_down.holds_room_for_growth = holds, [Group::new("a")]);
        world.add_app(App::new("web").cpu(500).replicas(8));
        for replicas in [16, 8].repeat(30) {
            world.run(minutes(12));
            world.scale("web", replicas);
        }
        world.within(hours(4), |world| world.running("a") == 1);
        world.totals().pending_seconds
    });
    assert!(waits[0] < waits[1] / 2.0, "{waits:?}");
}

#[test]
fn an_empty_node_is_held_only_if_the_waits_that_it_avoids_are_worth_its_price() {
    for (price, is_held) in [(2.0, true), (50.0, false)] {
        let dear = Group::new("dear").price(price).label("dear", "true");
        let mut world = cluster([Group::new("a"), Group::new("free").price(0.0), dear]);
        world.add_app(App::new("web").cpu(500).node_selector("dear", "true").replicas(8));
        for replicas in [16, 8].repeat(8) {
            world.run(minutes(14));
            world.scale("web", replicas);
        }
        world.scale("web", 0);
        world.run(minutes(13));
        assert_eq!(world.running("dear") > 0, is_held, "{price}");
    }
}

#[test]
fn idle_gpus_are_not_held_for_a_batch_that_comes_every_forty_minutes() {
    let mut world = cluster([super::gangs::gpu_group("a", 1.2)]);
    world.add_app(super::gangs::workers("train", 6));
    for _ in 0..8 {
        world.scale("train", 6);
        world.run(minutes(15));
        assert_eq!(world.ready("train"), 6);
        world.scale("train", 0);
        world.run(minutes(25));
        assert!(world.cluster().nodes.is_empty());
    }
}

#[test]
fn a_move_must_repay_its_evictions() {
    for (cost, is_moved) in [(hours(3), true), (hours(200), false)] {
        let flags = |flags: &mut Settings| (flags.groups.consolidation, flags.scale_down.eviction_cost) = (true, cost);
        let mut world = cluster_with(flags, [Group::new("a").nodes(2)]);
        world.add_app(App::new("web").cpu(1000).on(["a-1", "a-1", "a-2", "a-2"]));
        world.run(minutes(15));
        assert_eq!(world.running("a") == 1, is_moved);
        assert!(is_moved || world.why_kept("a-1") == "NotRepaid");
    }
}

#[test]
fn the_bill_is_split_into_the_floor_and_its_causes() {
    // A core costs 0.05 in the one group, and twice that in the other.
    let mut world = cluster([Group::new("a").nodes(4), Group::new("dear").price(0.4).nodes(1)]);
    let app = |name, cpu| App::new(name).cpu(cpu).memory(1);
    world.add_app(app("nearly-full", 3500).on(["a-1"]));
    world.add_app(app("protected", 1000).protected().on(["a-2"]));
    world.add_app(app("busy", 3000).on(["a-3"]));
    world.add_app(app("misfit", 4000).on(["dear-1"]));
    world.run(minutes(3));
    let (_, costs) = world.status().costs.as_ref().unwrap();
    let mills = |amount: f64| (amount * 1000.0).round() as i64;
    let mut above = Vec::from_iter(
        costs.above.iter().map(|own| (own.cause.reason().unwrap_or(own.cause.code()), mills(own.amount))),
    );
    above.sort_unstable();
    assert_eq!(mills(costs.floor), 575);
    assert_eq!(above, [("Gaps", 25), ("PodProtected", 150), ("Unneeded", 200), ("Utilized", 50), ("WrongShape", 200)]);
}

#[test]
fn a_pod_that_fits_only_a_dear_group_is_not_of_the_wrong_shape() {
    let mut world = cluster([Group::new("a").nodes(1), Group::new("dear").price(2.0).label("dear", "true").nodes(1)]);
    world.add_app(App::new("anywhere").cpu(4000).memory(1).on(["a-1"]));
    world.add_app(App::new("choosy").cpu(3000).memory(1).node_selector("dear", "true").on(["dear-1"]));
    world.run(minutes(3));
    let (_, costs) = world.status().costs.as_ref().unwrap();
    assert!((costs.floor - 1.7).abs() < 1e-6, "{costs:?}");
    assert_eq!(Vec::from_iter(costs.above.iter().map(|own| own.cause.code())), ["Gaps"]);
}
