//! No budget is broken, no protected pod is taken down, and every pod gets its grace period.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::{Budget, Change, Condition, DisruptionBudget, Name, Node, Object, Pod, Share, Toleration};
use plimsoll_world::Fact;

use super::{Findings, Rule, State, group_of, is_draining};

/// How long a group's earlier, larger size may still be what a percentage is taken of.
const SIZE_MEMORY: Duration = Duration::from_mins(30);
const GRACE_ON_A_DEAD_NODE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Checker {
    /// When each pod was told to stop, by uid.
    signalled: BTreeMap<Name, Duration>,
    /// Nodes that have lost a pod to the drain that they are in.
    disrupted: BTreeSet<Name>,
    /// The uids of pods that were bound to a node that was being drained.
    landed_on_drain: BTreeSet<Name>,
    sizes: Vec<(Duration, Name, u32)>,
    started: Duration,
    /// The last write to the cloud was sent by a process that has died since.
    is_from_dead_process: bool,
}

pub fn budgets_over<'a>(state: &'a State, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
    state.cluster.budgets.values().filter(|budget| covers(budget, pod))
}

fn covers(budget: &Budget, pod: &Pod) -> bool {
    budget.selector.as_ref().unwrap().matches(&pod.labels)
}

fn is_serving(pod: &Pod) -> bool {
    pod.ready && pod.deleting.is_none()
}

/// It reads the budget's spec, not its status. Each of a scenario's budgets has the name of its one workload.
fn pods_required(state: &State, budget: &Budget) -> u32 {
    let mut workloads = state.cluster.workloads.values().filter(|workload| workload.owner.is_none());
    let replicas = workloads.find(|workload| workload.key == budget.key).map_or(0, |workload| workload.replicas);
    let count = |share| match share {
        Share::Count(count) => count,
        Share::Percent(percent) => (replicas * percent).div_ceil(100),
    };
    budget.min_available.map_or_else(|| replicas.saturating_sub(count(budget.max_unavailable.unwrap())), count)
}

fn has_just_landed_on_a_drain(state: &State, pod: &Pod) -> bool {
    let was_bound = state.cluster.pods.get(&pod.key).is_some_and(|old| old.node().is_some());
    !was_bound && pod.node().and_then(|node| state.cluster.nodes.get(node)).is_some_and(is_draining)
}

fn check_loss(state: &State, lost: &[&Pod], findings: &mut Findings) {
    for pod in lost.iter().filter(|pod| pod.deleting.is_none()) {
        if pod.policy.protection.is_some() && !pod.is_node_local() {
            findings.push((Rule::Protection, format!("{} is protected", pod.key)));
        }
        for budget in budgets_over(state, pod).filter(|_| is_serving(pod)) {
            let remains = |pod: &&Pod| covers(budget, pod) && is_serving(pod) && !lost.contains(pod);
            let (left, required) = (state.cluster.pods.values().filter(remains).count(), pods_required(state, budget));
            if left < required as usize {
                findings.push((Rule::PodBudget, format!("{} is left with {left} of {required} pods", budget.key)));
            }
        }
    }
}

impl Checker {
    pub(super) fn before(&mut self, state: &State, fact: &Fact, findings: &mut Findings) {
        match fact {
            Fact::Changed(change) => match &**change {
                Change::Put(Object::Pod(pod)) if pod.deleting.is_some() => {
                    self.signalled.entry(pod.uid.clone()).or_insert(state.now);
                }
                Change::Put(Object::Pod(pod)) if !pod.ready && has_just_landed_on_a_drain(state, pod) => {
                    self.landed_on_drain.insert(pod.uid.clone());
                }
                Change::Put(Object::Node(node)) if !is_draining(node) => {
                    self.disrupted.remove(&node.name);
                }
                _ => {}
            },
            Fact::Evicted { pod, grace, .. } => {
                let pod = &state.cluster.pods[pod];
                check_loss(state, &[pod], findings);
                // A pending pod may be evicted for a resize.
                let Some(node) = pod.node().map(|node| &state.cluster.nodes[node]) else { return };
                if self.grace_left(state, node, pod) > *grace {
                    findings.push((Rule::GracePeriod, format!("{} was given only {grace:?}", pod.key)));
                }
                if is_serving(pod)
                    && !pod.is_node_local()
                    && is_draining(node)
                    && self.disrupted.insert(node.name.clone())
                {
                    self.count_drains(state, node, findings);
                }
            }
            Fact::Terminated { instance, by_engine: true, .. } => {
                let Some(node) = state.node_of(instance) else { return };
                // A new process may evict a daemon, not knowing that the machine's deletion is on its way.
                let is_owed_time = |pod: &&Pod| {
                    let signalled = self.signalled.get(&pod.uid);
                    !pod.is_node_local() || signalled.is_some_and(|at| !self.is_from_dead_process || *at < self.started)
                };
                let pods = state.pods_on(node).filter(is_owed_time);
                // Nothing can keep a pod that ignores taints from landing on a machine as it is switched off.
                // A dead node's kubelet passes no signal on to such a pod.
                let is_stuck = |pod: &Pod| {
                    node.condition == Condition::Lost && pod.spec.tolerations.contains(&Toleration::default())
                };
                let pods: Vec<_> =
                    pods.filter(|pod| !self.landed_on_drain.contains(&pod.uid) && !is_stuck(pod)).collect();
                check_loss(state, &pods, findings);
                for pod in pods {
                    let left = self.grace_left(state, node, pod);
                    if !left.is_zero() {
                        findings
                            .push((Rule::GracePeriod, format!("{} went with {} owed {left:?}", node.name, pod.key)));
                    }
                }
            }
            Fact::Started(_) => self.started = state.now,
            Fact::CloudWritten { group, before, informed_until, .. } => {
                self.is_from_dead_process = *informed_until < self.started;
                self.sizes.push((state.now, group.clone(), *before));
            }
            Fact::Resized { group, before, .. } => self.sizes.push((state.now, group.clone(), *before)),
            _ => {}
        }
    }

    fn grace_left(&self, state: &State, node: &Node, pod: &Pod) -> Duration {
        let mut owed =
            pod.policy.grace_period.min(state.settings_of(node).max_graceful_termination.unwrap_or(Duration::MAX));
        if node.condition == Condition::Lost {
            owed = owed.min(GRACE_ON_A_DEAD_NODE);
        }
        owed.saturating_sub(self.signalled.get(&pod.uid).map_or(Duration::ZERO, |since| state.now - *since))
    }

    fn count_drains(&self, state: &State, node: &Node, findings: &mut Findings) {
        let (group, settings) = (group_of(node), state.settings_of(node));
        let drains = self.disrupted.iter().filter_map(|name| state.cluster.nodes.get(name));
        // Only a budget that the user has set counts a node whose pods have all been evicted.
        let has_pods_left = |node: &Node| state.pods_on(node).any(|pod| !pod.is_node_local() && pod.deleting.is_none());
        let drains = drains.filter(|node| settings.disruption_budget.is_some() || has_pods_left(node));
        let drains = drains.filter(|node| state.is_running(node) && group_of(node) == group).count() as u32;
        let earlier = self.sizes.iter().filter(|(at, own, _)| own == group && state.now - *at < SIZE_MEMORY);
        let machines = state.machines.values().filter(|own| *own == group).count() as u32;
        let size = earlier.map(|(_, _, size)| *size).fold(machines.max(state.targets[group]), u32::max);
        // In a scenario the first rule holds for every reason and at all times.
        let first_rule = |own: &DisruptionBudget| own.to_string().split(';').next().unwrap().parse().unwrap();
        let allowed = match settings.disruption_budget.as_ref().map(first_rule) {
            Some(Share::Count(count)) => count,
            Some(Share::Percent(percent)) => (size * percent).div_ceil(100),
            None if settings.consolidation => size.div_ceil(10),
            None => u32::MAX,
        };
        if drains > allowed {
            findings.push((Rule::NodeBudget, format!("{drains} nodes of {group} are draining, and {allowed} may")));
        }
    }
}
