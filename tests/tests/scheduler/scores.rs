//! kube-scheduler binds the pods of a random cluster one by one. At each step, the world must give the feasible nodes
//! the scores that kube-scheduler logs, and the node that it chose must be among the world's best.

use std::collections::BTreeMap;

use plimsoll_model::{KubernetesVersion, Name, Placement, Pod, Scoring};
use plimsoll_random_clusters::{RandomCluster, Size};
use plimsoll_world::scheduler::{Cache, Cycle};
use regex::Regex;
use serde_json::{Value, json};

use crate::real_scheduler::{Answer, Options, RealScheduler};
use crate::seeds;

const SIZE: Size = Size { pending: 80, replicas: 1..=6, preferences: 25 };
/// The planner's model simplifies some scores. This floor only catches a change that makes it worse.
const PLANNER_AGREEMENT: f64 = 0.5;

type Scores = BTreeMap<Name, i64>;

/// A choice is a binding for which the feasible nodes did not all score the same.
#[derive(Default)]
struct Counts {
    choices: usize,
    world_agrees: usize,
    scores_are_equal: usize,
    planner_agrees: usize,
}

#[tokio::test]
async fn the_world_scores_nodes_as_kube_scheduler_does() {
    let real = RealScheduler::start(&[]).await;
    for scoring in [Scoring::LeastAllocated, Scoring::MostAllocated] {
        let mut counts = Counts::default();
        for seed in seeds(9) {
            compare(seed, scoring, &real.ask(&objects(seed, real.version), options(scoring)).await, &mut counts);
        }
        let Counts { choices, world_agrees, scores_are_equal, planner_agrees } = counts;
        println!(
            "{scoring:?}: of {choices} choices, the world agrees with {world_agrees} and has every score right in \
             {scores_are_equal}; the planner's model agrees with {planner_agrees}"
        );
        assert!(choices > 0, "the clusters leave the scheduler no choice");
        assert_eq!((world_agrees, scores_are_equal), (choices, choices), "each disagreement is described above");
        assert!(planner_agrees as f64 >= PLANNER_AGREEMENT * choices as f64);
    }
}

fn options(scoring: Scoring) -> Options {
    let fit = json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": format!("{scoring:?}")}}});
    let config = [("profiles".into(), json!([{"pluginConfig": [fit]}]))].into_iter().collect();
    Options { binds: true, config, flags: vec!["--vmodule=schedule_one=10"], ..Options::default() }
}

/// Unbound pods lose their volumes, which nothing here would provision, and their nominations, which skip scoring.
/// Most pods get their ReplicaSet, without which the default spread constraints do not apply.
fn objects(seed: u64, version: KubernetesVersion) -> Vec<Value> {
    let (mut objects, mut sets) = (RandomCluster::of_version(seed, &SIZE, version).objects, BTreeMap::new());
    for pod in objects.iter_mut().filter(|object| object["kind"] == "Pod" && object["spec"]["nodeName"].is_null()) {
        (pod["spec"]["volumes"], pod["status"]) = (Value::Null, Value::Null);
        let (metadata, labels) = (&pod["metadata"], json!({"app": pod["metadata"]["labels"]["app"]}));
        let name = metadata["ownerReferences"][0]["name"].as_str().unwrap();
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "pause"}]}});
        let set = json!({
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": name, "namespace": metadata["namespace"]},
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
        });
        sets.insert(name.to_owned(), set);
    }
    objects.extend(sets.into_values().enumerate().filter(|(at, _)| at % 4 > 0).map(|(_, set)| set));
    objects
}

/// By pod name. A pod with one feasible node is not scored.
fn logged_scores(log: &str) -> BTreeMap<&str, Scores> {
    let line = Regex::new(r#"final score for pod.* pod="\w+/([^"]+)" node="([^"]+)" score=(\d+)"#).unwrap();
    let mut scores = BTreeMap::<_, Scores>::new();
    for (_, [pod, node, score]) in line.captures_iter(log).map(|found| found.extract()) {
        scores.entry(pod).or_default().insert(node.into(), score.parse().unwrap());
    }
    scores
}

/// A plug-in with nothing to tell the nodes apart by may be skipped, so only the gaps between totals are compared.
fn gaps(scores: &Scores) -> Scores {
    let best = scores.values().max().unwrap();
    scores.iter().map(|(node, score)| (node.clone(), best - score)).collect()
}

fn compare(seed: u64, scoring: Scoring, answer: &Answer, counts: &mut Counts) {
    let (mut cluster, logged) = (answer.read(&answer.stored), logged_scores(&answer.log));
    let mut cache = Cache::of(&cluster);
    for (name, feasible) in &answer.attempts {
        // The scheduler was stopped with this binding under way, so what it saw from here on is not known.
        let Some(chosen) = answer.pods[name]["spec"]["nodeName"].as_str().map(Name::from) else { break };
        let pod = cluster.pods.values().find(|pod| pod.key.name == name.as_str()).unwrap().clone();
        if feasible.len() > 1 {
            let cycle = Cycle::new(&cluster, &cache, &pod);
            let nodes = cycle.sample(0).nodes;
            let names = nodes.iter().map(|info| info.node.name.clone());
            let (real, own) = (gaps(&logged[name.as_str()]), gaps(&names.zip(cycle.scores(&nodes, scoring)).collect()));
            if real != own {
                println!(
                    "seed {seed}, {scoring:?}, pod {}:\n  kube-scheduler: {real:?}\n  the world: {own:?}",
                    pod.key
                );
            }
            if real != own || real.values().any(|gap| *gap > 0) {
                let planned = plimsoll_simulator::schedule(&cluster, &[&pod], scoring, seed).remove(0);
                counts.choices += 1;
                counts.world_agrees += usize::from(own.get(&chosen) == Some(&0));
                counts.scores_are_equal += usize::from(real == own);
                counts.planner_agrees += usize::from(planned.is_some_and(|node| real.get(&node) == Some(&0)));
            }
        }
        let bound = Pod { placement: Placement::Bound(chosen), ..pod.clone() };
        cache.update_pod(Some(&pod), Some(&bound));
        cluster.pods.insert(bound);
    }
}
