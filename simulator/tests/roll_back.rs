//! Whatever is tried on a snapshot, rolling back restores it.

use plimsoll_model::Resources;
use plimsoll_random_clusters::{Gates, Random, RandomCluster, Size, fixtures, read};
use plimsoll_simulator::{
    ClassId, FilterFailure, NodeId, NodeSpec, NodeSpecId, PodId, Presence, Rules, SchedulerCache, Snapshot,
};

fn verdicts(snapshot: &Snapshot<'_>) -> Vec<Result<(), FilterFailure>> {
    let on_each_node =
        |class| (0..snapshot.node_count() as u32).map(move |node| snapshot.check(ClassId(class), NodeId(node)));
    (0..snapshot.class_count() as u32).flat_map(on_each_node).collect()
}

fn change(random: &mut Random, snapshot: &mut Snapshot<'_>, pods: usize, node_specs: usize) {
    let (pod, node) = (PodId(random.pick(0..pods as u32)), NodeId(random.pick(0..snapshot.node_count() as u32)));
    match random.number(0..=9) {
        0 => drop(snapshot.add_node(NodeSpecId(random.pick(0..node_specs as u32)))),
        1 => snapshot
            .set_presence(node, random.pick([Presence::Open, Presence::Closed, Presence::Draining, Presence::Absent])),
        2 => snapshot.reserve(node, &Resources::new(250, 1 << 28)),
        3 | 4 if !snapshot.pods_on(node).is_empty() => snapshot.evict(*random.pick(snapshot.pods_on(node)), node),
        5 => snapshot.bind(pod, node),
        _ => snapshot.place(pod, node),
    }
}

#[test]
fn rolling_back_restores_the_snapshot_and_its_verdicts() {
    for seed in 0..40 {
        let drawn = RandomCluster::new(seed, &Size { pending: 30, replicas: 1..=3, preferences: 5 });
        let drawn = match seed % 8 {
            3 => drawn.with_devices(Gates::AllButShares),
            7 => drawn.with_devices(Gates::All),
            _ => drawn,
        };
        let cluster = read(fixtures().iter().chain(&drawn.groups).chain(&drawn.objects));
        let templates = cluster.node_groups.values().flat_map(|group| &group.template).map(NodeSpec::of_template);
        let node_specs: Vec<_> =
            cluster.nodes.values().map(|node| NodeSpec::of_node(&cluster, node)).chain(templates).collect();
        let (pod_count, spec_count) = (cluster.pods.len(), node_specs.len());
        let mut cache = SchedulerCache::new(Rules::ALL);
        cluster.pods.values().for_each(|pod| _ = cache.add_pod(pod.clone().into()));
        node_specs.into_iter().for_each(|spec| _ = cache.add_template(spec));
        cache.refresh(&cluster);
        let mut snapshot = cache.snapshot(std::iter::empty());
        snapshot.add_node(NodeSpecId(0));

        // Trials nest: each round either opens one more or abandons the innermost.
        let (mut random, mut open) = (Random::new(seed), Vec::new());
        for round in 0..40 {
            if open.is_empty() || random.chance(60) {
                open.push((snapshot.mark(), snapshot.clone(), verdicts(&snapshot)));
                (0..random.number(1..=30)).for_each(|_| change(&mut random, &mut snapshot, pod_count, spec_count));
            } else {
                let (mark, before, verdicts_before) = open.pop().unwrap();
                snapshot.roll_back(mark);
                assert!(snapshot == before && verdicts(&snapshot) == verdicts_before, "seed {seed}, round {round}");
            }
        }
    }
}
