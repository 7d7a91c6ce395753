//! New nodes are held until their pods are nominated to them, and nothing stays held when that fails.

use plimsoll_engine::{ApiError, ApiErrorKind, Call, Outcome};
use plimsoll_model::{Placement, Settings};
use plimsoll_world::{App, Group, Injected, World};

use crate::support::*;

const CHEAPEST: f64 = 120.0 * 0.04 + 30.0 * 0.4;

/// Small pods and large ones, each with a group that fits it exactly. The scheduler takes the small ones first.
fn mixed_wave(flags: impl FnOnce(&mut Settings)) -> Run {
    let group = |name, cores: i64, price| Group::new(name).cpu(cores * 1000).price(price).set("max-size", 500);
    let mut world = cluster_with(flags, [group("small", 1, 0.04), group("large", 8, 0.4)]);
    world.add_app(App::new("light").cpu(1000).replicas(120).spec(|spec| spec.priority = 1));
    world.add_app(App::new("heavy").cpu(8000).replicas(30));
    world.run(seconds(1));
    world
}

fn closed(world: &World) -> usize {
    world.cluster().nodes.values().filter(|node| node.cordoned).count()
}

fn steered(world: &World) -> usize {
    world.waiting().filter(|pod| matches!(pod.placement, Placement::Steered(_))).count()
}

#[track_caller]
fn assert_ends_well(world: &mut Run) {
    world.within(minutes(6), |world| world.pending() == 0);
    world.within(minutes(1), |world| closed(world) == 0);
    assert_eq!(world.totals().evictions, 0);
}

#[test]
fn the_first_wave_of_nodes_takes_every_pod() {
    let mut world = mixed_wave(|_| {});
    world.within(seconds(65), |world| world.pending() == 0);
    assert!((world.cost_per_hour().amount() - CHEAPEST).abs() < 1e-6);
    assert_ends_well(&mut world);

    let mut unsteered = mixed_wave(|flags| flags.scale_up.defers_nodes = false);
    unsteered.throughout(seconds(65), |world| closed(world) + steered(world) == 0);
    assert_ends_well(&mut unsteered);
    assert!(unsteered.cost_per_hour().amount() > 1.1 * CHEAPEST);
}

#[test]
fn pods_of_one_size_are_left_to_the_scheduler() {
    let mut world = cluster([Group::new("a")]);
    world.add_app(App::new("web").cpu(1000).replicas(12));
    world.throughout(minutes(2), |world| closed(world) + steered(world) == 0);
    assert_eq!(world.ready("web"), 12);
}

#[test]
fn a_crash_at_any_step_strands_nothing() {
    let steps: [fn(&World) -> bool; 5] = [
        |world| closed(world) > 0,
        |world| closed(world) == 150,
        |world| steered(world) > 0,
        |world| steered(world) > 0 && closed(world) < 150,
        |world| world.pending() < 150,
    ];
    for step in steps {
        let mut world = mixed_wave(|_| {});
        world.within(minutes(2), step);
        world.crash(seconds(30));
        world.within(seconds(35), |world| closed(world) == 0);
        assert_ends_well(&mut world);
    }
}

#[test]
fn nodes_open_although_no_plan_can_be_made() {
    let outages: [fn(&mut World); 2] = [
        |world| world.break_watches(seconds(0), hours(1)),
        |world| {
            world.cloud_outage(hours(1));
            world.crash(seconds(10));
        },
    ];
    for outage in outages {
        let mut world = mixed_wave(|_| {});
        world.within(minutes(2), |world| closed(world) == 150);
        world.run(seconds(2));
        outage(&mut world);
        world.within(seconds(80), |world| closed(world) == 0);
    }
}

#[test]
fn a_pause_opens_every_node() {
    let mut world = mixed_wave(|_| {});
    world.within(minutes(2), |world| closed(world) == 150);
    world.pause(Some("all"));
    world.within(seconds(2), |world| closed(world) == 0);
}

#[test]
fn without_the_right_to_nominate_nodes_open_at_once_and_are_not_held_again() {
    let mut world = mixed_wave(|_| {});
    world.intercept(|_, call| match call {
        Call::Nominate { .. } => {
            Injected::Answer(Outcome::Written(Err(ApiError::new(ApiErrorKind::Forbidden, "forbidden"))).into())
        }
        _ => Injected::Proceed,
    });
    world.within(seconds(62), |world| world.pending() < 150 && closed(world) == 0);
    world.throughout(minutes(5), |world| closed(world) == 0);
    assert_eq!(
        (world.pending(), world.noticed(|notice| format!("{notice:?}").contains("left to the scheduler"))),
        (0, 1)
    );
}

#[test]
fn a_scheduler_that_ignores_nominations_is_noticed() {
    let mut world = mixed_wave(|_| {});
    world.intercept(|_, call| match call {
        Call::Nominate { .. } => Injected::Answer(Outcome::Written(Ok(())).into()),
        _ => Injected::Proceed,
    });
    assert_ends_well(&mut world);
    assert_eq!(
        world.noticed(|notice| format!("{notice:?}").contains("went to the nodes that they were nominated to")),
        1
    );
}
