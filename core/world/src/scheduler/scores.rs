//! The default score plug-ins and their weights. ImageLocality is left out, because the world has no images.

use plimsoll_model::{Container, KubernetesVersion, Pod, PodResources, PodSpec, Scoring, Stated, keys};

use super::node_filters::tolerates;
use super::{Cycle, NodeInfo};

pub(super) const MAX_SCORE: i64 = 100;
/// What a container that states no request is scored as.
const ASSUMED_REQUESTS: [(&str, i64); 2] = [(keys::CPU, 100), (keys::MEMORY, 200 << 20)];
/// GKE's optimize-utilization profile hands pods to this scheduler, which scores by `MostAllocated`.
const GKE_PACKING_SCHEDULER: &str = "gke.io/optimize-utilization-scheduler";

impl Cycle<'_> {
    /// Returns each node's total. A score depends on which other nodes are scored with it.
    pub fn scores(&self, nodes: &[&NodeInfo], scoring: Scoring) -> Vec<i64> {
        let (pod, requests) = (self.pod, incoming_requests(self.pod));
        let packs = pod.spec.scheduler.as_ref().is_some_and(|name| name == GKE_PACKING_SCHEDULER);
        let scoring = if packs { Scoring::MostAllocated } else { scoring };
        let each = |score: &dyn Fn(&NodeInfo) -> i64| nodes.iter().map(|info| score(info)).collect::<Vec<_>>();
        let taints = scaled(each(&|info| untolerated_soft_taints(pod, info)));
        let weighted = [
            (3, taints.into_iter().map(|score| MAX_SCORE - score).collect()),
            (2, scaled(each(&|info| preferred_node_weights(pod, info)))),
            (2, self.spread_scores(nodes)),
            (2, self.pod_affinity_scores(nodes)),
            (1, each(&|info| allocation(requests, info, scoring))),
            (1, each(&|info| balance(pod, info, self.cluster.version))),
        ];
        (0..nodes.len()).map(|at| weighted.iter().map(|(weight, scores)| weight * scores[at]).sum()).collect()
    }
}

/// Scales the values so that the largest is the highest score.
fn scaled(values: Vec<i64>) -> Vec<i64> {
    match values.iter().copied().max() {
        Some(most @ 1..) => values.into_iter().map(|value| MAX_SCORE * value / most).collect(),
        _ => values,
    }
}

fn untolerated_soft_taints(pod: &Pod, info: &NodeInfo) -> i64 {
    info.node.taints.iter().filter(|taint| !taint.is_hard() && !tolerates(pod, taint)).count() as i64
}

fn preferred_node_weights(pod: &Pod, NodeInfo { node, .. }: &NodeInfo) -> i64 {
    let met = pod.spec.preferred_nodes.iter().filter(|(_, term)| term.matches(&node.name, &node.labels));
    met.map(|(weight, _)| i64::from(*weight)).sum()
}

/// Returns the CPU and memory that a bound pod adds to its node's score. If the pod has pod-level requests, an amount
/// is assumed only for a resource that nothing in it states.
pub(super) fn scored_requests(pod: &Pod) -> [i64; 2] {
    let all = &pod.resources;
    let is_stated =
        |resource: &str| all.overhead.get(resource) > 0 || all.containers.iter().any(|it| states(it, resource));
    let is_assumed = |resource: &str| all.pod_requests.is_empty() || !is_stated(resource);
    let is_complete = |container| ASSUMED_REQUESTS.iter().all(|(resource, _)| states(container, resource));
    let charged = &pod.spec.requests;
    if pod.resources.containers.iter().all(is_complete) {
        return [charged.cpu, charged.memory];
    }
    let mut assumed = (*pod.resources).clone();
    for container in &mut assumed.containers {
        for (resource, amount) in ASSUMED_REQUESTS.into_iter().filter(|(resource, _)| is_assumed(resource)) {
            container.requests.entry(resource.into()).or_insert(amount);
        }
    }
    // The pod may be charged more than its containers state, if a webhook has added to it.
    let (assumed, stated) = (assumed.requests(), pod.resources.requests());
    [charged.cpu + assumed.cpu - stated.cpu, charged.memory + assumed.memory - stated.memory]
}

/// NodeResourcesFit scores the pod that it is placing by its containers alone, even if it has pod-level requests.
fn incoming_requests(pod: &Pod) -> [i64; 2] {
    if pod.resources.pod_requests.is_empty() {
        return scored_requests(pod);
    }
    let resources = PodResources { pod_requests: Stated::new(), ..(*pod.resources).clone() };
    let spec = PodSpec { requests: resources.requests(), ..PodSpec::default() };
    scored_requests(&Pod { spec: spec.into(), resources: resources.into(), ..Pod::default() })
}

fn states(container: &Container, resource: &str) -> bool {
    container.requests.keys().any(|own| own == resource)
}

/// NodeResourcesFit: the mean over CPU and memory of the share that would be free, or requested.
fn allocation(requests: [i64; 2], info: &NodeInfo, scoring: Scoring) -> i64 {
    let (mut sum, mut resources) = (0, 0);
    for (at, all) in [info.node.allocatable.cpu, info.node.allocatable.memory].into_iter().enumerate() {
        if all > 0 {
            let used = info.scored[at].saturating_add(requests[at]).clamp(0, all);
            sum += MAX_SCORE * if scoring == Scoring::MostAllocated { used } else { all - used } / all;
            resources += 1;
        }
    }
    sum / resources.max(1)
}

/// NodeResourcesBalancedAllocation: how close the requested shares of CPU and memory would be, or in newer versions
/// how much closer than they are.
fn balance(pod: &Pod, info: &NodeInfo, version: KubernetesVersion) -> i64 {
    let (requests, used, all) = (&pod.spec.requests, &info.requested, &info.node.allocatable);
    let is_skipped = requests.cpu == 0 && requests.memory == 0 && !version.scores_balance_without_requests();
    if is_skipped || all.cpu == 0 || all.memory == 0 {
        return MAX_SCORE;
    }
    let share = |requested: i64, all: i64| (requested as f64 / all as f64).min(1.0);
    let closeness = |cpu, memory| {
        let gap = share(cpu, all.cpu) - share(memory, all.memory);
        ((1.0 - (gap / 2.0).abs()) * MAX_SCORE as f64) as i64
    };
    let after = closeness(used.cpu + requests.cpu, used.memory + requests.memory);
    match version.scores_change_of_balance() {
        true => MAX_SCORE / 2 + (MAX_SCORE / 2 + after - closeness(used.cpu, used.memory)) / 2,
        false => after,
    }
}
