//! What is decided from how long each owner's pods have lived.

use plimsoll_model::keys;
use plimsoll_world::{App, Group};

use crate::support::*;

fn jobs(cpu: i64, lasting: u64) -> App {
    App::new("jobs").cpu(cpu).job(100).ends_after(minutes(lasting), 10_000)
}

#[test]
fn short_jobs_get_nodes_of_their_own_once_they_are_known_to_be_short() {
    for (is_known, bought) in [(true, 10), (false, 8)] {
        let mut world = cluster([Group::new("a").set("max-size", 30)]);
        world.add_app(jobs(3000, 10).replicas(if is_known { 2 } else { 0 }));
        world.run(hours(1));
        world.scale("jobs", 0);
        world.within(minutes(30), |world| world.running("a") == 0);

        let before = world.launched("a");
        world.scale("jobs", 8);
        world.add_app(App::new("web").cpu(1000).replicas(8));
        world.run(minutes(10));
        world.scale("jobs", 0);
        world.run(hours(1));
        assert_eq!(world.launched("a") - before, bought);
        assert_eq!(world.totals().evictions == 0 && world.running("a") == 2, is_known);
    }
}

#[test]
fn a_full_node_of_short_jobs_is_filled_after_emptier_ones_of_lasting_pods() {
    let mut world = cluster([Group::new("a").nodes(4)]);
    world.add_app(App::new("web").cpu(2600).on(["a-1", "a-2", "a-3"]));
    world.add_app(jobs(1200, 10).node_selector(keys::HOSTNAME, "a-4").on(["a-4"; 3]));
    world.run(minutes(182));
    let order = |node| world.node(node).unwrap().marks.fill_order;
    assert!(["a-1", "a-2", "a-3"].into_iter().all(|other| order("a-4") > order(other)));
}

#[test]
fn a_node_whose_pods_are_about_to_end_is_not_consolidated() {
    for (lasting, is_moved) in [(30, false), (100_000, true)] {
        let mut world = cluster_with(
            |flags| (flags.groups.consolidation, flags.scale_down.attrition) = (true, false),
            [Group::new("a").nodes(2)],
        );
        world.pause(Some("scale-down"));
        world.add_app(jobs(1000, lasting).on(["a-1", "a-1", "a-2", "a-2"]));
        world.run(minutes(185));
        world.pause(None);
        world.run(minutes(20));
        assert_eq!(world.totals().evictions > 0, is_moved);
    }
}
