//! A drain ends and costs no work, and only this cluster's machines are deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_engine::Notice;
use plimsoll_model::{Change, CloudWrite, Condition, Kind, Name, Object, Pod, Workload};
use plimsoll_world::{Fact, World};

use super::{Findings, Rule, State, are_replicas, is_draining};

/// How long after the last fault the engine may still be acting on what it saw before.
const RECOVERY_TIME: Duration = Duration::from_mins(25);
/// Once the faults are over, at most this many drains of one node may fail.
const MOST_CORDONS: u32 = 2;
const DETACHMENT: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Checker {
    /// By node, for the drain that it is in: the workloads that have lost a pod, and the pods that were there then.
    evicted: BTreeMap<Name, BTreeMap<Name, BTreeSet<Name>>>,
    cordons: BTreeMap<Name, u32>,
    /// When each pod was deleted, by uid.
    ended: BTreeMap<Name, Duration>,
}

impl Checker {
    pub(super) fn before(&mut self, state: &State, fact: &Fact, findings: &mut Findings) {
        let is_recovered = state.now > state.setup.faults_ended + RECOVERY_TIME;
        match fact {
            Fact::Changed(change) => match &**change {
                Change::Put(Object::Node(node)) if !is_draining(node) => drop(self.evicted.remove(&node.name)),
                Change::Put(Object::Node(node)) if is_recovered && !is_draining(&state.cluster.nodes[&node.name]) => {
                    let times = self.cordons.entry(node.name.clone()).or_default();
                    *times += 1;
                    // An empty node is tried however often it has failed, since that costs no pod anything.
                    if *times > MOST_CORDONS && state.pods_on(node).any(|pod| !pod.is_node_local()) {
                        findings.push((Rule::CordonedAgain, format!("{} is cordoned for time {times}", node.name)));
                    }
                }
                Change::Delete(Kind::Pod, key) => {
                    self.ended.insert(state.cluster.pods[key].uid.clone(), state.now);
                }
                _ => {}
            },
            // A new process cannot know which pods were there before, nor of an eviction that was still on its way.
            Fact::Crashed | Fact::Started(_) => self.evicted.clear(),
            // A notice ends any drain that the node was in.
            Fact::Noticed(Notice::Interrupted { node, .. }) => drop(self.evicted.remove(node)),
            Fact::Evicted { pod, .. } if is_for_a_drain(state, &state.cluster.pods[pod]) => {
                let pod = &state.cluster.pods[pod];
                self.check_repeat(state, pod, findings);
                if is_recovered && lacks_a_surge_replica(state, pod) {
                    findings
                        .push((Rule::NoSurgeReplica, format!("{} was its Deployment's only ready replica", pod.key)));
                }
            }
            Fact::JobFailed(job) => findings.push((Rule::JobFailed, format!("{job} had no retry left"))),
            Fact::CloudWritten { write: CloudWrite::Grow { .. }, .. } => {}
            Fact::CloudWritten { group, write, .. } if Some(group) == state.setup.foreign.as_ref() => {
                findings.push((Rule::NotOurs, format!("{group} is another cluster's, and got {write:?}")));
            }
            Fact::Terminated { instance, by_engine: true, .. } => {
                if state.setup.protected.contains(instance) {
                    findings.push((Rule::NotOurs, format!("{instance} is protected from scale-in")));
                }
                let Some(node) = state.node_of(instance).filter(|node| node.condition == Condition::Ready) else {
                    return;
                };
                let is_detaching = |uid| self.ended.get(uid).is_some_and(|at| state.now - *at < DETACHMENT);
                // The engine need not wait for the volumes of a node that was dead until a moment ago.
                let was_up = node
                    .condition_since
                    .is_none_or(|since| (World::DEFAULT_START + state.now).since(since) > DETACHMENT);
                if was_up
                    && state.cluster.attachments.values().any(|disk| disk.node == node.name && is_detaching(&disk.name))
                {
                    findings.push((Rule::VolumeAttached, format!("{} went with a volume attached", node.name)));
                }
            }
            _ => {}
        }
    }

    fn check_repeat(&mut self, state: &State, pod: &Pod, findings: &mut Findings) {
        let node = &state.cluster.nodes[pod.node().unwrap()];
        let workloads = self.evicted.entry(node.name.clone()).or_default();
        let present = || state.pods_on(node).map(|pod| pod.uid.clone()).collect();
        if !workloads.entry(pod.owner.as_ref().unwrap().name.clone()).or_insert_with(present).contains(&pod.uid) {
            findings.push((Rule::EvictedTwice, format!("{} replaced an evicted pod on {}", pod.key, node.name)));
        }
    }
}

fn lacks_a_surge_replica(state: &State, pod: &Pod) -> bool {
    let is_serving = |other: &Pod| are_replicas(pod, other) && other.ready && other.deleting.is_none();
    let was_set_back = |own: &Workload| own.surged_from.is_some_and(|before| own.replicas <= before);
    let deployment = state.cluster.deployment_of(pod).filter(|own| !own.forbids_surge && !was_set_back(own));
    state.setup.settings.drain.surge
        && deployment.is_some()
        && is_serving(pod)
        && pod
            .spec
            .spread
            .iter()
            .filter(|own| own.required)
            .all(|own| fits_another_domain(state, pod, &own.topology_key))
        && state.cluster.pods.values().filter(|other| is_serving(other)).count() == 1
}

/// A second replica that spreads must go to another domain than the first.
fn fits_another_domain(state: &State, pod: &Pod, key: &str) -> bool {
    let domain = pod.node().and_then(|node| state.cluster.nodes[node].labels.get(key));
    state.cluster.nodes.values().filter(|node| node.labels.get(key) != domain).any(|node| {
        let used = |resource| state.pods_on(node).map(|own| own.spec.requests.get(resource)).sum::<i64>();
        pod.spec.requests.iter().all(|(resource, amount)| used(resource) + amount <= node.allocatable.get(resource))
            && node.taints.iter().all(|taint| pod.spec.tolerations.iter().any(|own| own.tolerates(taint)))
            && pod.spec.node_selector.matches(&node.labels)
    })
}

/// Only the pods of a `scaled` app are evicted for anything else.
fn is_for_a_drain(state: &State, pod: &Pod) -> bool {
    let is_on_a_drain = pod.node().is_some_and(|node| is_draining(&state.cluster.nodes[node]));
    !pod.is_node_local() && (is_on_a_drain || !pod.key.name.starts_with("scaled"))
}
