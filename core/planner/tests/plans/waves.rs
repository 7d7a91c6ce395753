//! Large purchases, as the scheduler fills them.

use std::collections::BTreeMap;

use plimsoll_model::*;
use plimsoll_planner::{Plan, deferral_of};

use crate::scene::*;

/// Brings the plan's nodes, with their soft taints.
fn deliver(scene: &mut Scene, plan: &Plan) {
    let (means, mut numbers) = (BTreeMap::from_iter(plan.deferrals.clone()), BTreeMap::<_, u32>::new());
    for addition in &plan.add {
        let number = numbers.entry(&addition.group).or_default();
        let level = means.get(&addition.group).map_or(0, |mean| deferral_of(*mean, *number));
        let taint = |key: &&str| Taint::new(*key, "", Effect::PreferNoSchedule);
        let taints = keys::DEFERRAL_TAINTS[..level.into()].iter().map(taint);
        scene.node(&addition.node, &addition.group).taints = Shared::new(taints.collect());
        *number += 1;
    }
}

#[test]
fn large_pods_find_room_wherever_the_schedulers_round_begins() {
    let mut scene = Scene::default();
    scene.group("only", 8, 1.0);
    scene.set("only", "max-size", 100);
    // Taken from the oldest on, they fill 40 nodes to the brim.
    let sizes = [8000; 6].into_iter().chain([1000; 272]);
    for (cpu, second) in sizes.zip(0..) {
        scene.add(pod(&format!("app{cpu}"), cpu)).created = Time::from_seconds(NOW.seconds() - 1000 + second);
    }
    let plan = scene.plan();
    assert!(plan.add.len() <= 41, "{}", added(&plan));
    deliver(&mut scene, &plan);

    let mut queue: Vec<_> = scene.cluster.pods.values().collect();
    queue.sort_by_key(|pod| pod.created);
    for _ in 0..queue.len().div_ceil(20) {
        let nodes = plimsoll_simulator::schedule(&scene.cluster, &queue, Scoring::default(), 0);
        assert_eq!(nodes.iter().flatten().count(), queue.len(), "from {}", queue[0].key);
        queue.rotate_left(20);
    }
}
