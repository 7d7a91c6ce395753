//! A cluster from files plays out as a real one would.

use std::collections::BTreeSet;

use plimsoll_model::Settings;
use plimsoll_world::{App, Group, World};

use crate::support::*;

#[test]
fn a_controllers_pods_are_queued_together_and_the_controllers_in_any_order() {
    let mut source = cluster([]);
    for app in ["api", "web"] {
        source.add_app(App::new(app).cpu(400).replicas(10));
    }
    source.within(seconds(1), |world| world.pending() == 20);

    let outcomes = (0..16).map(|seed| {
        let mut world = World::new(Settings::default()).seeded(seed);
        world.add_group(Group::new("a").set("max-size", 1));
        world.load(source.cluster(), seconds(30));
        world.run(minutes(2));
        (world.ready("api"), world.ready("web"))
    });
    assert_eq!(BTreeSet::from_iter(outcomes), BTreeSet::from([(0, 10), (10, 0)]));
}
