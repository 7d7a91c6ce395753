//! `kill -9` is an ordinary way to stop.

use plimsoll_engine::{Call, Notice};
use plimsoll_model::{Share, Stage};
use plimsoll_world::{App, Group, Injected, Supply};

use crate::support::*;

#[test]
fn a_crash_in_mid_drain_strands_no_node_and_lifts_no_other_cordon() {
    let mut world = cluster([Group::new("a").nodes(3)]);
    world.add_app(App::new("anchor").cpu(2000).protected().on(["a-2", "a-3"]));
    world.add_app(App::new("web").cpu(500).on(["a-1", "a-1"]));
    world.cordon("a-3", true);
    world.intercept(|world, call| match call {
        Call::Evict { .. } if world.totals().evictions == 1 && world.app("big").is_none() => {
            world.crash(seconds(10));
            world.add_app(App::new("big").cpu(3000));
            Injected::Lose
        }
        _ => Injected::Proceed,
    });
    world.within(minutes(11), |world| world.engine().is_none() && world.totals().evictions == 1);
    world.within(seconds(30), |world| !world.is_draining("a-1") || world.launched("a") == 1);
    world.run(minutes(30));
    assert_eq!((world.ready("big"), world.ready("web"), world.target("a")), (1, 2, 3));
    assert!(world.node("a-3").unwrap().cordoned);
    assert!(world.nodes_of("a").iter().all(|node| world.is_unmarked(&node.name)));
}

#[test]
fn a_leader_that_cannot_list_the_cloud_puts_back_a_draining_node_unless_it_is_empty() {
    for is_empty in [false, true] {
        let mut world = pair_with(|_| {});
        if !is_empty {
            world.add_app(App::new("web").cpu(500).on(["a-1", "a-1"]));
        }
        world.within(minutes(11), |world| world.is_draining("a-1"));
        world.cloud_outage(hours(1));
        world.crash(seconds(10));
        world.run(seconds(80));
        assert_eq!((world.is_draining("a-1"), world.is_unmarked("a-1")), (is_empty, !is_empty));
        world.within(minutes(90), |world| world.target("a") == 1);
    }
}

#[test]
fn a_soft_taint_comes_off_a_needed_node_during_a_cooldown() {
    let mut world = pair_with(|_| {});
    world.run(minutes(5));
    assert!(!world.is_unmarked("a-1"));
    world.crash(seconds(10));
    world.add_app(App::new("web").cpu(3000).replicas(2));
    world.run(seconds(30));
    assert!(world.status().in_cooldown && world.is_unmarked("a-1"));
}

#[test]
fn a_backlog_of_thousands_is_answered_at_once() {
    let mut world = cluster([Group::new("a").nodes(30).set("max-size", 100)]);
    world.add_app(App::new("web").cpu(1000).replicas(8120));
    world.within(seconds(2), |world| world.target("a") == 100);
}

#[test]
fn idle_time_survives_a_restart_every_two_minutes() {
    let mut world = cluster([Group::new("a").nodes(340).set("max-size", 400)]);
    let busy: Vec<_> = (1..=240).map(|number| format!("a-{number}")).collect();
    world.add_app(App::new("web").cpu(3000).on(busy.iter().map(String::as_str)));
    for minute in (2..=20).step_by(2) {
        world.after(minutes(minute), |world| world.crash(seconds(10)));
    }
    world.throughout(minutes(10), |world| world.target("a") == 340);
    world.within(minutes(2), |world| world.target("a") < 340);
    world.within(minutes(3), |world| world.target("a") == 240);
}

#[test]
fn a_long_absence_restarts_idle_timers() {
    let mut world = pair_with(|_| {});
    world.run(minutes(9));
    world.crash(minutes(6));
    world.throughout(minutes(16) - seconds(1), |world| !world.is_draining("a-1"));
    world.within(seconds(10), |world| world.target("a") == 1);
}

#[test]
fn a_back_off_survives() {
    let mut world = cluster([Group::new("a").supply(Supply::stock_out())]);
    world.add_app(App::new("web"));
    world.run(minutes(1));
    world.crash(seconds(5));
    world.run(minutes(3));
    assert_eq!((world.purchases("a").len(), world.why_waiting("web")), (1, "BackedOff"));
    world.within(seconds(65), |world| world.purchases("a").len() == 2);
}

#[test]
fn an_unreadable_record_is_reported_and_begun_afresh() {
    for record in ["{\"version\": 1, \"backoffs\": [", "{\"version\": 99}", ""] {
        let mut world = cluster([Group::new("a")]);
        world.perform(&Call::SaveMemory(record.into()));
        world.add_app(App::new("web"));
        world.within(minutes(2), |world| world.ready("web") == 1);
        assert_eq!(world.noticed(|notice| matches!(notice, Notice::Warning(it) if it.message.contains("afresh"))), 1);
    }
}

/// Plays `scenario` once for each of the engine's writes, with a crash just before it and just after it.
fn with_a_crash_at_every_write(scenario: impl Fn() -> Run, check: impl Fn(&Run) -> bool) {
    let is_write = |call: &Call| matches!(call, Call::Mark { .. } | Call::Evict { .. } | Call::WriteCloud { .. });
    let mut undisturbed = scenario();
    let calls = undisturbed.record_calls();
    undisturbed.run(hours(2));
    let writes = calls.borrow().iter().filter(|(_, call)| is_write(call)).count();
    assert!(writes > 0 && check(&undisturbed));

    for (fatal, injected) in (1..=writes).flat_map(|write| [(write, Injected::Lose), (write, Injected::Proceed)]) {
        let (mut world, mut seen, label) = (scenario(), 0, format!("write {fatal}, {injected:?}"));
        world.intercept(move |world, call| {
            seen += usize::from(is_write(call));
            if !is_write(call) || seen != fatal {
                return Injected::Proceed;
            }
            world.crash(seconds(15));
            injected.clone()
        });
        world.run(hours(2));
        assert!(check(&world), "{label}: {:?}", world.totals());
        assert!(
            world.cluster().nodes.values().all(|node| node.marks.stage == Stage::InUse && !node.cordoned),
            "{label}"
        );
    }
}

#[test]
fn a_purchase_is_made_once_wherever_the_crash_falls() {
    let scenario = || {
        let mut world = cluster([Group::new("a"), Group::new("b").cpu(8000).price(0.39)]);
        world.add_app(App::new("web").cpu(1900).replicas(10));
        world
    };
    with_a_crash_at_every_write(scenario, |world| world.ready("web") == 10 && world.totals().launched == 3);
}

#[test]
fn a_drain_ends_wherever_the_crash_falls() {
    let scenario = || {
        let mut world = pair_with(|_| {});
        world.add_app(
            App::new("web").cpu(500).stops_in(seconds(40)).min_available(Share::Count(1)).on(["a-1", "a-1", "a-2"]),
        );
        world
    };
    with_a_crash_at_every_write(scenario, |world| {
        (world.ready("web"), world.target("a"), world.totals().evictions) == (3, 1, 2)
    });
}

#[test]
fn a_replacement_is_bought_once_wherever_the_crash_falls() {
    let scenario = || {
        let groups = [Group::new("dear").nodes(2), Group::new("cheap").cpu(8000).price(0.25)];
        let mut world = cluster_with(|flags| flags.groups.consolidation = true, groups);
        world.add_app(App::new("web").cpu(3000).on(["dear-1", "dear-2"]));
        world
    };
    with_a_crash_at_every_write(scenario, |world| {
        (world.ready("web"), world.target("dear"), world.totals().launched, world.totals().evictions) == (2, 0, 1, 2)
    });
}

#[test]
fn broken_timers_that_are_too_many_to_record_are_not_trusted() {
    let mut world = cluster([Group::new("a").set("max-size", 300).nodes(300)]);
    world.run(minutes(9));
    world.intercept(|_, call| if matches!(call, Call::Mark { .. }) { Injected::Lose } else { Injected::Proceed });
    world.add_app(App::new("batch").cpu(3000).replicas(300));
    world.run(seconds(20));
    world.crash(seconds(20));
    world.scale("batch", 0);
    world.intercept(|_, _| Injected::Proceed);
    world.throughout(minutes(9), |world| world.target("a") == 300);
}
