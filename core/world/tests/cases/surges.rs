//! A Deployment's last ready replica gets a surge replica before it is evicted.

use plimsoll_engine::{ApiError, ApiErrorKind, Call, Notice, Outcome};
use plimsoll_model::{
    AccessModes, AffinityTerm, Claim, Kind, Object, ObjectKey, PodVolume, Quota, Requirement, Selector, Share, keys,
};
use plimsoll_world::{App, Group, Injected};

use crate::support::*;

fn lone_deployment(surge: bool, replicas: usize) -> Run {
    let mut world = pair_with(|flags| flags.drain.surge = surge);
    world.add_app(App::new("web").cpu(500).starts_in(seconds(90)).on(vec!["a-1"; replicas]));
    world
}

fn assert_it_always_serves(world: &mut Run, replicas: usize) {
    world.throughout(minutes(30), |world| world.ready("web") >= 1);
    let web = world.app("web").unwrap();
    assert_eq!((web.replicas as usize, web.surged_from, world.ready("web")), (replicas, None, replicas));
    assert_eq!((world.target("a"), world.launched("a")), (1, 0));
}

#[test]
fn a_surge_keeps_a_deployment_serving_while_its_only_node_goes() {
    for replicas in [1, 2] {
        assert_it_always_serves(&mut lone_deployment(true, replicas), replicas);
    }
}

#[test]
fn a_surge_and_its_end_are_each_told_once() {
    let mut world = lone_deployment(true, 1);
    assert_it_always_serves(&mut world, 1);
    assert_eq!(world.noticed(|notice| matches!(notice, Notice::Surged { from: 1, to: 2, .. })), 1);
    assert_eq!(world.noticed(|notice| matches!(notice, Notice::Surged { from: 2, to: 1, .. })), 1);
}

#[test]
fn a_surge_that_uses_up_the_budget_is_waited_for() {
    let mut world = pair_with(|_| {});
    let web = App::new("web").cpu(500).starts_in(seconds(90)).max_unavailable(Share::Count(1));
    world.add_app(web.on(["a-1"]));
    assert_it_always_serves(&mut world, 1);
}

#[test]
fn a_surge_survives_a_crash() {
    for downtime in [seconds(1), minutes(3), minutes(8)] {
        let mut world = lone_deployment(true, 1);
        world.within(minutes(11), |world| world.app("web").unwrap().replicas == 2);
        world.crash(downtime);
        assert_it_always_serves(&mut world, 1);
    }
}

#[test]
fn no_deployment_is_edited_with_surges_turned_off() {
    let mut world = lone_deployment(false, 1);
    world.throughout(minutes(15), |world| world.app("web").unwrap().replicas == 1);
    assert_eq!(world.target("a"), 1);
}

#[test]
fn a_surge_that_never_turns_ready_is_undone_and_given_up() {
    let mut world = pair_with(|_| {});
    world.add_app(App::new("web").cpu(500).starts_in(hours(100)).on(["a-1"]));
    world.within(minutes(11), |world| world.app("web").unwrap().replicas == 2);
    world.within(minutes(16), |world| world.app("web").unwrap().replicas == 1 && world.is_unmarked("a-1"));
    world.run(hours(6));
    assert_eq!((world.ready("web"), world.totals().evictions), (1, 0));
    assert_eq!((world.drains(), world.why_kept("a-1")), (2, "Backfired"));
}

#[test]
fn a_surge_replica_is_the_default() {
    let mut world = pair_with(|_| {});
    world.add_app(App::new("web").starts_in(seconds(90)).on(["a-1"]));
    assert_it_always_serves(&mut world, 1);
}

#[test]
fn a_surge_replica_is_made_only_where_a_second_replica_can_run() {
    let mounting =
        |claim: &str| App::new("web").workload(|web| web.template.volumes = [PodVolume::Claim(claim.into())].into());
    let cases = [
        (mounting("shared"), true),
        (mounting("own"), false),
        (App::new("web").workload(|web| web.forbids_surge = true), false),
        (App::new("web").one_per(keys::HOSTNAME), true),
        (App::new("full/web"), false),
    ];
    for (app, is_surged) in cases {
        let mut world = cluster([Group::new("a").nodes(2)]);
        world.add_app(App::new("anchor").protected().on(["a-2"]));
        for (name, modes) in [("shared", AccessModes::READ_WRITE_MANY), ("own", AccessModes::READ_WRITE_ONCE)] {
            world.put(Object::Volume(plimsoll_model::Volume { name: name.into(), ..Default::default() }));
            let (key, volume) = (ObjectKey::new("default", name), Some(name.into()));
            world.put(Object::Claim(Claim { key, volume, access: AccessModes(modes), ..Claim::default() }));
        }
        let hard = [(keys::PODS.into(), 1)].into();
        world.put(Object::Quota(Quota { key: ObjectKey::new("full", "pods"), hard, ..Quota::default() }));
        world.add_app(app.clone().on(["a-1"]));
        let calls = world.record_calls();
        world.within(minutes(12), |world| world.target("a") == 1);
        assert_eq!(calls.borrow().iter().any(|(_, call)| matches!(call, Call::Surge { .. })), is_surged, "{app:?}");
    }
}

#[test]
fn without_the_right_to_surge_a_drain_goes_on_unless_the_deployment_demands_it() {
    for demands in [false, true] {
        let mut world = pair_with(|_| {});
        world.add_app(App::new("web").workload(|web| web.surge = demands.then_some(true)).on(["a-1"]));
        world.intercept(|_, call| {
            let refusal = Outcome::Written(Err(ApiError { kind: ApiErrorKind::Forbidden, message: "no".into() }));
            if matches!(call, Call::Surge { .. }) { Injected::Answer(Box::new(refusal)) } else { Injected::Proceed }
        });
        world.run(minutes(12));
        assert_eq!(world.target("a"), if demands { 2 } else { 1 });
        assert!(world.has_warned("Deployment/default/web", "no surge replica"));
    }
}

#[test]
fn a_drain_goes_on_without_a_surge_replica_once_the_count_is_set_back() {
    for keeps_annotation in [true, false] {
        let mut world = lone_deployment(true, 1);
        world.within(minutes(11), |world| world.app("web").unwrap().replicas == 2);
        world.run(seconds(15));
        let mut web = world.app("web").unwrap().clone();
        (web.replicas, web.surged_from) = (1, web.surged_from.filter(|_| keeps_annotation));
        world.put(Object::Workload(web));
        world.within(seconds(30), |world| world.target("a") == 1);
        world.run(minutes(3));
        let web = world.app("web").unwrap();
        assert_eq!((web.replicas, web.surged_from, world.ready("web")), (1, None, 1));
        assert_eq!(world.noticed(|notice| matches!(notice, Notice::PutBack { .. })), 0);
    }
}

#[test]
fn a_drain_goes_on_without_a_surge_replica_that_could_not_be_placed_beside_the_old_pod() {
    let selector = Some(Selector(vec![Requirement::equals("app", "db")]));
    let beside_db = AffinityTerm { topology_key: keys::HOSTNAME.into(), selector, ..AffinityTerm::default() };
    let web = || App::new("web");
    for web in
        [web().one_per(keys::ZONE), web().spread_over(keys::ZONE), web().spec(|spec| spec.affinity.push(beside_db))]
    {
        let mut world = cluster([Group::new("a").zone("a").nodes(2), Group::new("b").zone("b").nodes(1)]);
        world.add_app(App::new("anchor").protected().on(["a-2"]));
        world.add_app(App::new("full").cpu(4000).on(["b-1"]));
        world.add_app(App::new("db").kind(Kind::StatefulSet).cpu(200).on(["a-1"]));
        world.add_app(web.clone().on(["a-1"]));
        world.within(minutes(12), |world| world.node("a-1").is_none() && world.ready("web") == 1);
        assert_eq!(world.noticed(|notice| matches!(notice, Notice::PutBack { .. })), 0, "{web:?}");
    }
}

#[test]
fn a_drain_waits_for_the_room_that_needless_successors_are_about_to_free() {
    for (room, singles) in [(500, 1), (600, 1), (700, 2)] {
        let groups = [Group::new("dear").cpu(1500).price(0.12).nodes(1), Group::new("cheap").cpu(room).price(0.05)];
        let mut world = cluster_with(|flags| flags.groups.consolidation = true, groups);
        let app = |name: &str| App::new(name).cpu(100).starts_in(seconds(3)).stops_in(seconds(25));
        (0..singles).for_each(|at| world.add_app(app(&format!("single-{at}")).on(["dear-1"])));
        world.add_app(app("triple").max_unavailable(Share::Count(1)).on(["dear-1"; 3]));
        world.throughout(hours(2), |world| world.ready("single-0") >= 1 && world.ready("triple") >= 2);
        assert_eq!((world.target("dear"), world.target("cheap"), world.launched("cheap")), (0, 1, 1), "{room}");
        assert_eq!((world.drains(), world.totals().evictions), (1, 3 + singles), "{room}");
    }
}

#[test]
fn a_drain_waits_for_a_terminating_pod_only_if_its_grace_period_ends_soon() {
    for (grace, evictions, drains) in [(seconds(50), 1, 1), (seconds(50), 2, 1), (minutes(20), 1, 2)] {
        let mut world = pair_with(|_| {});
        let slow = App::new("slow").cpu(1000).stops_in(grace).policy(|policy| policy.grace_period = grace);
        world.add_app(slow.on(["a-2"]));
        let web = App::new("web").cpu(500).starts_in(seconds(30)).max_unavailable(Share::Count(1));
        world.add_app(web.on(["a-1"; 2]));
        world.within(minutes(12), |world| world.totals().evictions == evictions);
        world.scale("slow", 0);
        world.add_app(App::new("late").cpu(1000).replicas(1));
        world.run(hours(1));
        assert_eq!((world.ready("late"), world.ready("web"), world.launched("a")), (1, 2, 0));
        assert_eq!((world.drains(), world.target("a")), (drains, 1), "{grace:?}");
    }
}
