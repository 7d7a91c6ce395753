//! The world's own scheduler over time: its scoring, and preemption beside the engine.

use plimsoll_model::{Kind, KubernetesVersion, Placement, Scoring, Settings, Share};
use plimsoll_world::{App, Fact, Group, Supply, World};

use crate::support::*;

fn with_priority(name: &str, priority: i32) -> App {
    App::new(name).cpu(3000).spec(|spec| spec.priority = priority)
}

fn preempted(world: &World) -> Vec<String> {
    let victims = world.journal().iter().filter_map(|entry| match &entry.fact {
        Fact::PodPreempted { pod, .. } => Some(pod.name.to_string()),
        _ => None,
    });
    victims.collect()
}

#[test]
fn the_scheduler_scores_as_the_world_says_whatever_plimsoll_believes() {
    let both = [Scoring::LeastAllocated, Scoring::MostAllocated];
    for (real, expected) in both.into_iter().zip(["a-2", "a-1"]) {
        for believed in both {
            let mut settings = Settings::default();
            settings.general.scoring = believed;
            let mut world = World::new(settings).scored_by(real);
            world.add_group(Group::new("a").nodes(2));
            world.add_app(App::new("old").cpu(2000).memory(8192).on(["a-1"]));
            world.add_app(App::new("new"));
            world.run(seconds(1));
            assert_eq!(world.pods_of("new")[0].node().unwrap(), expected);
        }
    }
}

#[test]
fn a_preemptor_waits_for_its_victim_and_only_the_victim_buys_a_node() {
    let mut world = cluster([Group::new("a").nodes(1)]);
    world.add_app(with_priority("batch", 0).stops_in(seconds(40)).on(["a-1"]));
    world.add_app(with_priority("web", 100));
    world.run(seconds(30));
    assert_eq!(world.pods_of("web")[0].placement, Placement::Nominated("a-1".into()));
    world.within(minutes(5), |world| world.ready("web") + world.ready("batch") == 2);
    assert_eq!(world.pods_of("web")[0].node().unwrap(), "a-1");
    assert_eq!((preempted(&world), world.launched("a")), (vec!["batch-0".into()], 1));
}

#[test]
fn a_pod_that_never_preempts_waits_for_a_new_node() {
    let mut world = cluster([Group::new("a").nodes(1)]);
    world.add_app(with_priority("batch", 0).on(["a-1"]));
    world.add_app(with_priority("web", 100).spec(|spec| spec.never_preempts = true));
    world.within(minutes(5), |world| world.ready("web") == 1);
    assert_eq!((preempted(&world).len(), world.launched("a")), (0, 1));
}

#[test]
fn a_budget_is_broken_only_when_no_other_victim_is_left() {
    let mut world = cluster([Group::new("a").nodes(2).set("max-size", 2)]);
    world.add_app(with_priority("guarded", 0).min_available(Share::Count(1)).on(["a-1"]));
    world.add_app(with_priority("plain", 50).on(["a-2"]));
    world.add_app(with_priority("web", 100));
    world.run(seconds(1));
    assert_eq!(preempted(&world)[0], "plain-0");
    world.within(minutes(1), |world| world.ready("web") + world.ready("plain") == 2);
    assert_eq!(preempted(&world), ["plain-0", "guarded-0"]);
}

#[test]
fn a_preempted_daemon_does_not_take_its_room_back() {
    let mut world = cluster([Group::new("a").nodes(1).set("max-size", 1)]);
    world.add_app(App::new("logs").kind(Kind::DaemonSet).cpu(1500));
    world.add_app(with_priority("web", 100));
    world.within(minutes(1), |world| world.ready("web") == 1);
    assert_eq!(preempted(&world), ["logs-a-1"]);
}

/// A node holds one `web` pod beside `logs`, or two without it. The second node is ready a little after the first.
fn daemon_race(cordons: bool) -> Run {
    let groups = [("a", 60), ("b", 70)].map(|(name, boot)| Group::new(name).set("max-size", 1).boot(seconds(boot)));
    let mut world = cluster_with(|settings| settings.scale_up.cordon_new_nodes = cordons, groups);
    world.add_app(App::new("logs").kind(Kind::DaemonSet).cpu(1500));
    world.add_app(App::new("web").replicas(2).cpu(1500));
    world
}

#[test]
fn a_new_node_is_cordoned_until_its_daemons_are_on_it() {
    let mut world = daemon_race(false);
    world.run(minutes(2));
    assert_eq!((world.ready("web"), world.ready("logs")), (2, 1));

    let mut world = daemon_race(true);
    world.within(seconds(73), |world| world.pending() == 0 && world.pods_of("logs").len() == 2);
    assert!(world.cluster().nodes.values().all(|node| !node.cordoned && world.pods_on(&node.name).count() == 2));
}

#[test]
fn a_cordon_outlasts_the_moment_in_which_a_daemon_set_wants_a_pod_and_has_none() {
    let mut world = daemon_race(true);
    let is_cordoned = |world: &World| world.node("b-1").is_some_and(|node| node.cordoned);
    world.within(seconds(69), is_cordoned);
    let set = world.cluster().workloads_of(Kind::DaemonSet).next().unwrap().clone();
    for makes_no_pods in [true, false] {
        world.put(plimsoll_model::Object::Workload(plimsoll_model::Workload { makes_no_pods, ..set.clone() }));
        // A changed NodeGroup has a plan made at once.
        world.annotate("a", "priority", u8::from(makes_no_pods));
        world.throughout(seconds(2), is_cordoned);
    }
    world.within(minutes(1), |world| world.ready("web") == 2 && world.ready("logs") == 2);
}

#[test]
fn a_cordon_for_daemons_ends_though_the_node_never_starts_or_the_process_does_again() {
    let mut world = cluster([Group::new("a").supply(Supply::NeverReady)]);
    world.add_app(App::new("logs").kind(Kind::DaemonSet));
    world.add_app(App::new("web"));
    let is_cordoned = |world: &World| world.node("a-1").is_some_and(|node| node.cordoned);
    world.within(minutes(2), is_cordoned);
    world.within(seconds(181), |world| !is_cordoned(world));
    world.throughout(minutes(5), |world| !is_cordoned(world));

    let mut world = daemon_race(true);
    world.within(minutes(1), is_cordoned);
    world.crash(minutes(1));
    world.within(seconds(65), |world| world.pending() == 0 && !is_cordoned(world));
}

/// With the pod, `a-1` is 25% and 25% requested, and `a-2` 35% and 5%, which is as balanced as without it.
#[test]
fn from_1_36_a_node_is_not_marked_down_for_a_balance_that_the_pod_does_not_worsen() {
    for (minor, expected) in [(35, "a-1"), (36, "a-2")] {
        let mut world = cluster_with(
            |settings| settings.general.kubernetes = Some(KubernetesVersion(minor)),
            [Group::new("a").nodes(2)],
        );
        world.add_app(App::new("even").cpu(800).memory(3277).on(["a-1"]));
        world.add_app(App::new("skewed").cpu(1200).memory(1).on(["a-2"]));
        world.add_app(App::new("new").cpu(200).memory(819));
        world.run(seconds(1));
        assert_eq!(world.pods_of("new")[0].node().unwrap(), expected);
    }
}
