//! Rollouts and Jobs that end: what the world's controllers do, and what the engine buys and removes for them.

use plimsoll_model::{Kind, Phase, Share};
use plimsoll_world::{App, Group, RollingUpdate, World};

use crate::support::*;

fn updated(world: &World, cpu: i64) -> usize {
    world.pods_of("web").iter().filter(|pod| pod.ready && pod.spec.requests.cpu == cpu).count()
}

#[test]
fn a_rollout_uses_its_surge_and_its_unavailability_and_passes_neither() {
    use Share::{Count, Percent};
    for (max_surge, max_unavailable, expected) in [
        (Percent(25), Percent(25), (13, 8)),
        (Count(1), Count(0), (11, 10)),
        (Count(0), Count(3), (10, 7)),
        (Count(0), Percent(5), (10, 9)),
    ] {
        let mut world = cluster([Group::new("a").nodes(1)]);
        world.add_app(App::new("web").replicas(10));
        world.within(minutes(1), |world| world.ready("web") == 10);
        world.roll_out("web", RollingUpdate { max_surge, max_unavailable }, |app| app.cpu(200));
        let (mut most, mut fewest_ready) = (0, 10);
        world.within(minutes(5), |world| {
            (most, fewest_ready) = (most.max(world.pods_of("web").len()), fewest_ready.min(world.ready("web")));
            updated(world, 200) == 10 && world.cluster().workloads_of(Kind::ReplicaSet).count() == 1
        });
        assert_eq!((most, fewest_ready), expected, "{max_surge} {max_unavailable}");
        world.scale("web", 12);
        world.within(minutes(1), |world| updated(world, 200) == 12);
    }
}

#[test]
fn the_nodes_that_a_rollout_surges_onto_are_given_back() {
    let mut world = cluster([Group::new("a").nodes(2)]);
    world.add_app(App::new("web").cpu(3000).on(["a-1", "a-2"]));
    world.roll_out("web", RollingUpdate::default(), |app| app.cpu(3100));
    world.throughout(minutes(30), |world| world.ready("web") >= 2);
    assert!(world.launched("a") > 0);
    assert_eq!((updated(&world, 3100), world.running("a")), (2, 2));
}

#[test]
fn a_rollout_that_fits_no_node_stalls_until_it_is_rolled_back() {
    let mut world = cluster([Group::new("a").nodes(1)]);
    world.add_app(App::new("web").cpu(600).on(["a-1", "a-1"]));
    world.roll_out("web", RollingUpdate::default(), |app| app.cpu(9000));
    world.throughout(minutes(20), |world| world.ready("web") == 2);
    assert_eq!(world.pending(), 1);
    world.roll_out("web", RollingUpdate::default(), |app| app.cpu(700));
    world.within(minutes(2), |world| updated(world, 700) == 2 && world.pods_of("web").len() == 2);
    assert_eq!(world.launched("a"), 0);
}

#[test]
fn a_job_ends_and_its_finished_pods_keep_no_node() {
    let mut world = cluster([Group::new("a")]);
    world.add_app(App::new("work").cpu(3000).replicas(2).ends_after(minutes(20), 5).protected());
    let succeeded = |world: &World| world.pods_of("work").iter().filter(|pod| pod.phase == Phase::Succeeded).count();
    world.within(minutes(63), |world| succeeded(world) == 4);
    world.within(minutes(21), |world| world.app("work").unwrap().replicas == 0);
    world.within(minutes(12), |world| world.running("a") == 0);
    assert_eq!((world.launched("a"), world.totals().evictions, world.pending()), (2, 0, 0));
}

#[test]
fn a_pod_that_is_scaled_away_while_it_waits_counts_for_the_longest_wait() {
    let mut world = cluster([]);
    world.add_app(App::new("web").replicas(1));
    world.run(minutes(20));
    world.scale("web", 0);
    world.run(minutes(5));
    assert_eq!((world.pending(), world.totals().longest_wait.as_secs() / 60), (0, 20));
}
