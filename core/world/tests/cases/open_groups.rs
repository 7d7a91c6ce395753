//! Groups that launch any offering, in a cloud that runs out of some.

use plimsoll_engine::Call;
use plimsoll_model::CapacityType::{OnDemand, Spot};
use plimsoll_model::*;
use plimsoll_world::{App, Group, Injected, Supply, World};

use crate::support::*;

const ZONES: [&str; 3] = ["a", "b", "c"];

/// The group `any`, with types of 2, 4 and 8 cores in three zones. Spot costs a third, and is never interrupted by chance.
pub fn open_cluster(capacity_types: &[&str]) -> Run {
    open_cluster_with(|_| {}, capacity_types)
}

pub fn open_cluster_with(flags: impl FnOnce(&mut Settings), capacity_types: &[&str]) -> Run {
    let operator = Operator::In(capacity_types.iter().map(|own| (*own).into()).collect());
    let requirements = Selector(vec![Requirement { key: keys::CAPACITY_TYPE.into(), operator }]);
    let mut world = cluster_with(
        flags,
        [Group::new("any").open(OpenSpec { requirements, ..OpenSpec::default() }).set("max-size", 30)],
    );
    for (name, cores, price) in [("small", 2, 0.11), ("medium", 4, 0.2), ("large", 8, 0.39)] {
        let offering = |zone: &str, capacity_type, price| TypeOffering {
            zone: zone.into(),
            capacity_type,
            price: Price::per_hour(price),
            ..TypeOffering::default()
        };
        let offerings =
            ZONES.iter().flat_map(|zone| [offering(zone, OnDemand, price), offering(zone, Spot, price / 3.0)]);
        let allocatable = Resources::new(cores * 1000, (cores * 4) << 30).with(keys::PODS, 110);
        let (node, offerings) = (NodeTemplate { allocatable, ..NodeTemplate::default() }, offerings.collect());
        let listed = InstanceType { name: name.into(), node, offerings, ..InstanceType::default() };
        world.put(Object::InstanceType(name.into(), listed.into()));
    }
    world
}

/// Returns the label's value on each node, in order.
pub fn labels(world: &World, key: &str) -> Vec<String> {
    let mut values: Vec<_> =
        world.nodes_of("any").iter().map(|node| node.labels.get(key).unwrap().to_string()).collect();
    values.sort();
    values
}

pub fn sell_out(world: &mut World, key: &str, value: &str) {
    world.edit_machines("any", |machines| machines.sold_out.push(Selector(vec![Requirement::equals(key, value)])));
}

#[test]
fn two_sizes_are_bought_at_once_and_go_when_their_pods_do() {
    let mut world = open_cluster(&["on-demand"]);
    world.add_app(App::new("big").cpu(7500));
    world.add_app(App::new("little").cpu(1500));
    world.within(seconds(80), |world| world.ready("big") + world.ready("little") == 2);
    assert_eq!(labels(&world, keys::INSTANCE_TYPE), ["large", "small"]);
    assert_eq!(
        (world.engine().unwrap().inventory().cost_per_hour(), world.cost_per_hour()),
        (Price(500_000), Price(500_000))
    );
    world.scale("big", 0);
    world.run(minutes(25));
    assert_eq!((labels(&world, keys::INSTANCE_TYPE), world.launched("any")), (vec!["small".into()], 2));
}

#[test]
fn when_spot_is_sold_out_pods_get_on_demand_within_seconds_and_return_later() {
    let mut world = open_cluster(&["spot", "on-demand"]);
    sell_out(&mut world, keys::CAPACITY_TYPE, "spot");
    world.add_app(App::new("web").cpu(1500));
    world.within(seconds(20), |world| world.launched("any") == 1);
    world.run(minutes(2));
    assert_eq!((labels(&world, keys::CAPACITY_TYPE), world.target("any")), (vec!["on-demand".into()], 1));
    world.run(hours(1));
    assert_eq!((world.launched("any"), world.totals().evictions), (1, 0));
    world.edit_machines("any", |machines| machines.sold_out.clear());
    world.within(hours(2), |world| labels(world, keys::CAPACITY_TYPE) == ["spot"] && world.ready("web") == 1);
}

#[test]
fn a_zone_that_is_sold_out_costs_nothing_more() {
    let mut world = open_cluster(&["on-demand"]);
    sell_out(&mut world, keys::ZONE, "a");
    world.add_app(App::new("web").cpu(7500).replicas(3));
    world.within(seconds(90), |world| world.ready("web") == 3);
    assert_eq!((world.launched("any"), world.target("any"), world.cost_per_hour()), (3, 3, Price(1_170_000)));
}

#[test]
fn a_group_whose_machines_never_join_does_not_try_every_offering() {
    let mut world = open_cluster(&["spot", "on-demand"]);
    world.edit_machines("any", |machines| machines.supply = Supply::NeverRegisters);
    world.add_app(App::new("web").cpu(500));
    world.run(minutes(1));
    world.within(hours(1), |world| world.why_waiting("web") == "BackedOff");
    assert_eq!(world.launched("any"), 3);
    world.within(minutes(3), |world| world.running("any") == 0);
}

#[test]
fn a_type_that_is_smaller_than_listed_is_bought_once() {
    let mut world = open_cluster(&["on-demand"]);
    world.edit_machines("any", |machines| machines.real_sizes.push(("medium".into(), Resources::new(3500, 0))));
    world.add_app(App::new("web").cpu(3800));
    world.within(minutes(5), |world| world.ready("web") == 1);
    world.run(minutes(30));
    assert_eq!((labels(&world, keys::INSTANCE_TYPE), world.launched("any")), (vec!["large".into()], 2));
}

#[test]
fn an_interrupted_offering_is_avoided_also_after_a_restart() {
    let mut world = open_cluster(&["spot"]);
    world.add_app(App::new("web").cpu(1500));
    world.within(minutes(3), |world| world.ready("web") == 1);
    let lost = labels(&world, keys::ZONE).remove(0);
    world.preempt("any-1", minutes(2), false);
    world.run(minutes(6));
    world.crash(seconds(20));
    world.add_app(App::new("more").cpu(1500));
    world.within(minutes(3), |world| world.ready("web") + world.ready("more") == 2);
    assert!(!labels(&world, keys::ZONE).contains(&lost) && world.launched("any") == 3);
}

#[test]
fn a_launch_whose_answer_is_lost_or_whose_sender_dies_buys_nothing_twice() {
    for dies in [false, true] {
        let (mut world, mut is_first) = (open_cluster(&["on-demand"]), true);
        world.intercept(move |world, call| match call {
            Call::WriteCloud { .. } if std::mem::take(&mut is_first) => {
                if dies {
                    world.after(seconds(0), |world| world.crash(seconds(5)));
                }
                Injected::LoseAnswer
            }
            _ => Injected::Proceed,
        });
        world.add_app(App::new("big").cpu(7500).replicas(2));
        world.add_app(App::new("little").cpu(1500));
        world.run(minutes(20));
        assert_eq!((world.pending(), world.launched("any")), (0, 3));
    }
}

#[test]
fn an_order_that_arrives_after_its_senders_successor_has_planned_buys_nothing_twice() {
    for delay in [1, 3, 20, 120] {
        let (mut world, mut is_first) = (open_cluster(&["on-demand"]), true);
        world.intercept(move |world, call| match call.clone() {
            late @ Call::WriteCloud { .. } if std::mem::take(&mut is_first) => {
                world.after(seconds(0), |world| world.crash(seconds(2)));
                world.after(seconds(delay), move |world| drop(world.perform(&late)));
                Injected::Lose
            }
            _ => Injected::Proceed,
        });
        world.add_app(App::new("big").cpu(7500).replicas(2));
        world.add_app(App::new("little").cpu(1500));
        world.within(seconds(90), |world| world.ready("big") + world.ready("little") == 3);
        world.run(minutes(5));
        assert_eq!(world.launched("any"), 3, "after {delay} s");
    }
}

#[test]
fn a_record_that_cannot_be_written_stops_no_launch() {
    let mut world = open_cluster(&["on-demand"]);
    world.intercept(|_, call| if matches!(call, Call::SaveMemory(_)) { Injected::Lose } else { Injected::Proceed });
    world.add_app(App::new("web").cpu(1500));
    world.within(seconds(80), |world| world.ready("web") == 1);
}

#[test]
fn a_zone_gets_no_more_nodes_than_it_has_addresses_for() {
    let mut world = open_cluster(&["on-demand"]);
    for (name, mut listed) in world.cluster().instance_types.clone() {
        listed.addresses = 60;
        world.put(Object::InstanceType(name, listed.into()));
    }
    world.edit_machines("any", |machines| machines.free_addresses = [("a".into(), 59), ("b".into(), 100)].into());
    world.add_app(App::new("web").cpu(7500).replicas(4));
    world.add_app(App::new("zonal").cpu(7500).node_selector(keys::ZONE, "a"));
    world.within(minutes(2), |world| world.ready("web") == 4);
    assert_eq!(labels(&world, keys::ZONE), ["b", "c", "c", "c"]);
    assert_eq!(world.why_waiting("zonal"), "NoAddresses");
}

#[test]
fn the_bill_leaves_out_what_a_commitment_has_paid() {
    let mut world = open_cluster(&["spot", "on-demand"]);
    let amount = Some(Committed::Cores(16));
    world.put(Object::Commitment(Commitment { name: "cores".into(), discount: 0.4, amount, ..Commitment::default() }));
    world.add_app(App::new("web").cpu(7500).replicas(3));
    world.run(hours(2));
    assert_eq!(labels(&world, keys::CAPACITY_TYPE), ["on-demand", "on-demand", "spot"]);
    assert_eq!(
        (world.cost_per_hour(), world.engine().unwrap().inventory().cost_per_hour()),
        (Price(130_000), Price(130_000))
    );
    assert_eq!(world.launched("any"), 3);
}
