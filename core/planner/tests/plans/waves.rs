//! Large purchases, as the scheduler fills them.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::*;
use plimsoll_planner::{Plan, fill_order_of};
use plimsoll_simulator::{NodeId, NodeSpec, Scheduler, SchedulerCache};

use crate::fixture::*;

/// Brings the plan's nodes, with their soft taints.
fn deliver(fixture: &mut Fixture, plan: &Plan) {
    let (means, mut numbers) = (BTreeMap::from_iter(plan.fill_orders.clone()), BTreeMap::<_, u32>::new());
    for addition in plan.launches() {
        let number = numbers.entry(&addition.group).or_default();
        let level = means.get(&addition.group).map_or(0, |mean| fill_order_of(*mean, *number));
        let taint = |key: &&str| Taint::new(*key, "", Effect::PreferNoSchedule);
        let taints = keys::FILL_ORDER_TAINTS[..level.into()].iter().map(taint);
        fixture.node(&addition.node, &addition.group).taints = Shared::new(taints.collect());
        *number += 1;
    }
}

fn large_pods_and_small() -> Fixture {
    let mut fixture = Fixture::default();
    fixture.group("only", 8, 1.0);
    fixture.set("only", "max-size", 100);
    // Taken from the oldest on, they fill 40 nodes to the brim.
    let sizes = [8000; 6].into_iter().chain([1000; 272]);
    for (cpu, second) in sizes.zip(0..) {
        fixture.add(pod(&format!("app{cpu}"), cpu)).created = Time::from_seconds(NOW.seconds() - 1000 + second);
    }
    fixture
}

#[test]
fn large_pods_find_room_wherever_the_schedulers_round_begins() {
    let mut fixture = large_pods_and_small();
    let plan = fixture.plan();
    assert!(plan.launches().count() <= 41, "{}", added(&plan));
    deliver(&mut fixture, &plan);

    let mut queue: Vec<_> = fixture.cluster.pods.values().collect();
    queue.sort_by_key(|pod| pod.created);
    for _ in 0..queue.len().div_ceil(20) {
        let nodes = plimsoll_simulator::schedule(&fixture.cluster, &queue, Scoring::default(), 0);
        assert_eq!(nodes.iter().flatten().count(), queue.len(), "from {}", queue[0].key);
        queue.rotate_left(20);
    }
}

#[test]
fn a_packing_that_is_discarded_defers_no_node() {
    let mut fixture = large_pods_and_small();
    fixture.group("dear", 8, 5.0);
    fixture.set("dear", "max-size", 100);
    // The pod that this limit holds back has every group tried on its own.
    fixture.group("scarce", 8, 1.0).allocatable =
        Resources::new(100, 1 << 30).with(keys::PODS, 1).with("example.com/key", 1);
    fixture.set("scarce", "max-size", 1);
    fixture.add_many(
        2,
        with_spec(pod("keyed", 0), |spec| spec.requests = Resources::new(0, 0).with("example.com/key", 1)),
    );
    let plan = fixture.plan();
    assert_eq!((plan.unplaced.len(), added(&plan).contains("dear")), (1, false));
    assert_eq!(plan.fill_orders.iter().map(|(group, _)| group.as_str()).collect::<Vec<_>>(), ["only"]);
}

#[test]
fn a_toleration_of_hard_taints_does_not_cover_a_deferral() {
    for (effect, expected) in [(Some(Effect::NoSchedule), 1), (Some(Effect::PreferNoSchedule), 2), (None, 2)] {
        let mut fixture = Fixture::default();
        fixture.group("only", 8, 1.0);
        let nodes = ["first", "deferred"].map(|name| fixture.node(name, "only").clone());
        let mut cache = SchedulerCache::default();
        let specs = nodes.map(|node| cache.add_node(NodeSpec::of_node(&fixture.cluster, &node), []));
        let pod =
            with_spec(pod("web", 1000), |spec| spec.tolerations.push(Toleration { key: None, value: None, effect }));
        let queue = [(); 4].map(|()| cache.add_pod(pod.clone().into()));
        cache.refresh(&fixture.cluster);
        let (mut snapshot, hosts) = (cache.snapshot(specs.into_iter()), [0, 1].map(NodeId));

        let mut scheduler =
            Scheduler::new(&snapshot, hosts.to_vec(), &queue, Scoring::default(), Default::default(), 0);
        scheduler.add_soft_taints(|node| node.0 as u8);
        let used = BTreeSet::from(queue.map(|pod| scheduler.schedule(&mut snapshot, pod).unwrap()));
        assert_eq!(used.len(), expected, "{effect:?}");
    }
}

#[test]
fn pods_of_gkes_optimizing_scheduler_are_packed() {
    let mut fixture = Fixture::default();
    fixture.group("only", 8, 1.0);
    fixture.busy_node("full", "only", &[6000]);
    fixture.busy_node("light", "only", &[1000]);
    for (scheduler, node) in [(None, "light"), (Some("gke.io/optimize-utilization-scheduler"), "full")] {
        let pod = with_spec(pod("web", 1000), |spec| spec.scheduler = scheduler.map(Name::from));
        assert_eq!(plimsoll_simulator::schedule(&fixture.cluster, &[&pod], Scoring::default(), 0), [Some(node.into())]);
    }
}
