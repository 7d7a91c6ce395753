//! For each pending pod, the simulator and the world's scheduler must find the very nodes that kube-scheduler finds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use plimsoll_model::{Cluster, Kind, Placement, Pod};
use plimsoll_objects::{Input, strip};
use plimsoll_random_clusters::{Gates, RandomCluster, Size, fixtures, read};
use plimsoll_simulator::{Rule, Rules, feasible_nodes};
use plimsoll_world::scheduler::{Cache, Cycle};
use serde_json::{Value, json};

use crate::real_scheduler::{Answer, Options, RealScheduler};
use crate::{seeds, sorted_names};

const SIZE: Size = Size { pending: 100, replicas: 1..=1, preferences: 5 };

#[derive(Default)]
struct Counts {
    /// The rules that are switched off in turn.
    rules: Vec<Rule>,
    /// The world knows no DeviceTaintRule and no request policy.
    leaves_out_world: bool,
    pods: usize,
    verdicts: usize,
    feasible: usize,
    /// How many verdicts come out wrong with just this rule switched off.
    decided_by: BTreeMap<Rule, usize>,
    disagreements: usize,
}

impl Counts {
    fn conclude(self, clusters: usize) {
        let Self { rules, pods, verdicts, feasible, decided_by, disagreements, .. } = self;
        println!(
            "{clusters} clusters, {pods} pods, {verdicts} verdicts on a pod and a node, {feasible} of them feasible"
        );
        decided_by.iter().for_each(|(rule, count)| println!("{count:>7} decided by {rule:?} alone"));
        assert_eq!(disagreements, 0, "disagreements, each described above");
        for rule in rules {
            assert!(decided_by[&rule] > 0, "these clusters would pass with {rule:?} switched off");
        }
    }
}

#[tokio::test]
async fn the_simulator_finds_the_nodes_that_kube_scheduler_finds() {
    let (real, seeds) = (RealScheduler::start(&[]).await, seeds(12));
    let rules = Rule::ALL.into_iter().filter(|rule| *rule != Rule::Devices).collect();
    let mut counts = Counts { rules, ..Counts::default() };
    for seed in seeds.clone() {
        let drawn = RandomCluster::of_version(seed, &SIZE, real.version);
        compare(seed, &drawn, &real.ask(&drawn.objects, Options::default()).await, &mut counts);
    }
    counts.conclude(seeds.count());
}

#[tokio::test]
async fn claims_fit_where_kube_scheduler_finds_devices_by_default() {
    compare_claims(Gates::Default).await;
}

#[tokio::test]
async fn claims_fit_where_kube_scheduler_finds_partitions_and_untainted_devices() {
    compare_claims(Gates::AllButShares).await;
}

#[tokio::test]
async fn claims_fit_where_kube_scheduler_finds_shares() {
    compare_claims(Gates::All).await;
}

/// kube-scheduler has another allocator for each set of gates.
async fn compare_claims(gates: Gates) {
    const MOST: &str = "--feature-gates=DRAPartitionableDevices=true,DRADeviceTaints=true,DRAExtendedResource=true";
    let flags = match gates {
        Gates::Default => vec![],
        Gates::AllButShares => vec![MOST],
        Gates::All => vec![MOST, "--feature-gates=DRAConsumableCapacity=true"],
    };
    let server_flags = [&flags[..], &["--runtime-config=resource.k8s.io/v1alpha3=true"]].concat();
    let (real, seeds) = (RealScheduler::start_with(&[], &server_flags).await, seeds(2));
    let leaves_out_world = gates != Gates::Default;
    let mut counts = Counts { rules: vec![Rule::Devices], leaves_out_world, ..Counts::default() };
    for seed in seeds.clone() {
        let drawn = RandomCluster::of_version(seed, &SIZE, real.version).with_devices(gates);
        let options = Options { flags: flags.clone(), tries_nominees_first: true, ..Options::default() };
        compare(seed, &drawn, &real.ask(&drawn.objects, options).await, &mut counts);
    }
    counts.conclude(seeds.count());
}

fn compare(seed: u64, drawn: &RandomCluster, answer: &Answer, counts: &mut Counts) {
    // What the manifests come to without an API server tests the model of admission too.
    let (stored, written) = (answer.read(&answer.stored), answer.read(fixtures().iter().chain(&drawn.objects)));
    let (cache, feasible): (_, BTreeMap<_, _>) = (Cache::of(&stored), answer.attempts.iter().cloned().collect());
    for before in answer.stored.iter().filter(|object| object["kind"] == "Pod") {
        let after = &answer.pods[before["metadata"]["name"].as_str().unwrap()];
        let [was, is] = [before, after].map(|pod| &pod["status"]["nominatedNodeName"]);
        assert_eq!(was, is, "the cluster changed while it was being asked about: {after}");
    }
    for pod in stored.pods.values().filter(|pod| is_pending(pod)) {
        let real = feasible.get(pod.key.name.as_str()).cloned().unwrap_or_default();
        let opinions = [
            ("the simulator", feasible_nodes(&stored, pod, Rules::ALL)),
            ("the simulator, on the manifests", feasible_nodes(&written, &written.pods[&pod.key], Rules::ALL)),
            ("the world", sorted_names(&Cycle::new(&stored, &cache, pod).sample(0).nodes)),
        ];
        if let Some((who, nodes)) =
            opinions[..if counts.leaves_out_world { 2 } else { 3 }].iter().find(|(_, nodes)| *nodes != real)
        {
            let file = write_replay(seed, &answer.stored, &stored, pod);
            println!("seed {seed}, pod {}:\n  kube-scheduler: {real:?}\n  {who}: {nodes:?}", pod.key);
            let message = &answer.pods[pod.key.name.as_str()]["status"]["conditions"][0]["message"];
            println!("  {message}\n  plimsoll plan -f {}", file.display());
            counts.disagreements += 1;
        }
        counts.pods += 1;
        counts.verdicts += stored.nodes.len();
        counts.feasible += real.len();
        for &rule in &counts.rules {
            let lax = feasible_nodes(&stored, pod, Rules::ALL.without(rule));
            *counts.decided_by.entry(rule).or_default() += lax.iter().filter(|node| !real.contains(node)).count();
        }
    }
}

fn is_pending(pod: &Pod) -> bool {
    matches!(pod.placement, Placement::Unjudged | Placement::Unschedulable)
}

/// Writes the cluster with no pending pod but this one, an object a line.
fn write_replay(seed: u64, objects: &[Value], cluster: &Cluster, pod: &Pod) -> PathBuf {
    let is_other = |name: &Value| {
        cluster.pods.values().any(|other| is_pending(other) && other.key != pod.key && name == other.key.name.as_str())
    };
    let line = |object: &Value| format!("{}\n", strip(Kind::named(object["kind"].as_str().unwrap()).unwrap(), object));
    let text: String = objects.iter().filter(|object| !is_other(&object["metadata"]["name"])).map(line).collect();
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cluster-{seed}-{}.json", pod.key.name));
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn a_replay_file_poses_the_same_question() {
    let objects = [fixtures(), RandomCluster::new(u64::MAX, &Size { pending: 10, ..SIZE }).objects].concat();
    let cluster = read(&objects);
    for pod in cluster.pods.values().filter(|pod| is_pending(pod)) {
        let replay = Input::read(&[write_replay(u64::MAX, &objects, &cluster, pod)], &[]).unwrap().cluster;
        assert_eq!(replay.pods.values().filter(|pod| is_pending(pod)).collect::<Vec<_>>(), [pod]);
        assert_eq!(feasible_nodes(&replay, pod, Rules::ALL), feasible_nodes(&cluster, pod, Rules::ALL));
    }
}

#[tokio::test]
async fn the_world_samples_a_large_cluster_as_kube_scheduler_does() {
    let node = |number: usize| {
        let zone = ["b", "a", "a", "c", "a"][number * number / 7 % 5];
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": format!("node-{number:03}"), "labels": {plimsoll_model::keys::ZONE: zone}},
            "spec": {"unschedulable": number.is_multiple_of(9)},
            "status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}},
        })
    };
    let pod = |number| {
        let spec = json!({"containers": [{"name": "main", "image": "pause"}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "red", "name": format!("pod-{number}")}, "spec": spec})
    };
    let objects: Vec<_> = (0..300).map(node).chain((0..7).map(pod)).collect();
    // With more workers, where a search stops depends on how they race.
    let options = Options { config: [("parallelism".into(), json!(1))].into_iter().collect(), ..Options::default() };
    let answer = RealScheduler::start(&[]).await.ask(&objects, options).await;

    let cluster = read(&answer.stored);
    let (cache, mut start) = (Cache::of(&cluster), 0);
    assert!(answer.attempts.len() >= 7);
    for (number, (_, real)) in answer.attempts.iter().enumerate() {
        let sample = Cycle::new(&cluster, &cache, cluster.pods.values().next().unwrap()).sample(start);
        assert_eq!(sorted_names(&sample.nodes), *real, "attempt {number}");
        assert!(real.len() < 150, "the cluster is too small to be sampled");
        start = sample.next_start;
    }
}
