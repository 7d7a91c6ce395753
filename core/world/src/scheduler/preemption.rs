//! DefaultPreemption: which pods of lower priority must go, and on which node, for a pod that fits nowhere.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_model::{Cluster, Name, Placement, Pod, Time, in_namespace};

use super::{Cycle, Filter, NodeInfo};

/// The search stops at a tenth of the nodes, but not before this many candidates.
const FEWEST_CANDIDATES: usize = 100;

pub struct Preemption {
    pub node: Name,
    /// The most important victim comes first.
    pub victims: Vec<Pod>,
    /// How many of the victims go against a PodDisruptionBudget. Preemption avoids that, but does not forbid it.
    pub budget_violations: usize,
}

/// A pod is more important the higher its priority is, and then the longer it has run.
fn importance(pod: &Pod) -> (i32, Reverse<Time>) {
    (pod.spec.priority, Reverse(pod.started.unwrap_or(Time(i64::MAX))))
}

impl Preemption {
    /// The scheduler takes the candidate for which this is least.
    fn harm(&self) -> impl Ord + use<> {
        let first = self.victims.first().map(importance);
        // The offset makes each victim add to the sum, even if its priority is negative.
        let sum: i64 = self.victims.iter().map(|pod| i64::from(pod.spec.priority) - i64::from(i32::MIN)).sum();
        (self.budget_violations, first.map(|(priority, _)| priority), sum, self.victims.len(), first)
    }
}

impl Cycle<'_> {
    /// A pod does not preempt again while its earlier victims are still stopping.
    pub fn may_preempt(&self) -> bool {
        let awaits_victims = |info: &NodeInfo| {
            info.pods.iter().any(|other| other.deleting.is_some() && other.spec.priority < self.pod.spec.priority)
                && self.check(info).err().is_none_or(Filter::yields_to_preemption)
        };
        !self.pod.spec.never_preempts && !self.nominated_node().is_some_and(awaits_victims)
    }

    pub(super) fn nominated_node(&self) -> Option<&NodeInfo> {
        match &self.pod.placement {
            Placement::Nominated(node) | Placement::Steered(node) => self.cache.node(node),
            _ => None,
        }
    }

    /// Returns the least harmful candidate of a search that begins at the position `start`.
    pub fn preemption(&self, start: usize) -> Option<Preemption> {
        if !self.cache.has_pod_below(self.pod.spec.priority) {
            return None;
        }
        let could_pass = |info: &&NodeInfo| self.check(info).is_err_and(Filter::yields_to_preemption);
        let nodes: Vec<_> = self.cache.nodes_from(start).filter(could_pass).collect();
        let (wanted, mut candidates) = ((nodes.len() / 10).max(FEWEST_CANDIDATES), Vec::new());
        for candidate in nodes.into_iter().filter_map(|info| self.victims_on(info)) {
            candidates.push(candidate);
            if candidates.len() >= wanted && candidates.iter().any(|it: &Preemption| it.budget_violations == 0) {
                break;
            }
        }
        candidates.into_iter().min_by_key(Preemption::harm)
    }

    /// Takes every pod of lower priority off the node, and puts back each one that still leaves room. Those under a
    /// budget are offered their place first, and then the more important.
    fn victims_on(&self, info: &NodeInfo) -> Option<Preemption> {
        let mut lower: Vec<_> = info.pods.iter().filter(|other| other.spec.priority < self.pod.spec.priority).collect();
        if lower.is_empty() {
            return None;
        }
        lower.sort_by_key(|other| Reverse(importance(other)));
        let (mut cycle, mut trial) = (self.clone(), info.clone());
        for other in &lower {
            cycle.count(other, &info.node, -1);
            trial.remove(other);
        }
        cycle.check(&trial).ok()?;
        let mut offers: Vec<_> = budget_violations(self.cluster, &lower).into_iter().zip(lower).collect();
        offers.sort_by_key(|(violates, _)| !violates);
        let mut found = Preemption { node: info.node.name.clone(), victims: Vec::new(), budget_violations: 0 };
        for (violates, other) in offers {
            cycle.count(other, &info.node, 1);
            trial.add(other);
            if cycle.check(&trial).is_err() {
                cycle.count(other, &info.node, -1);
                trial.remove(other);
                found.victims.push(other.clone());
                found.budget_violations += usize::from(violates);
            }
        }
        found.victims.sort_by_key(|victim| Reverse(importance(victim)));
        (!found.victims.is_empty()).then_some(found)
    }
}

/// Says of each pod whether a budget would be overdrawn if it went along with all those before it.
fn budget_violations(cluster: &Cluster, pods: &[&Pod]) -> Vec<bool> {
    let mut spent = BTreeMap::new();
    let violates = |pod: &&Pod| {
        let mut is_overdrawn = false;
        for budget in in_namespace(&cluster.budgets, &pod.key.namespace) {
            let selector = budget.selector.as_ref().filter(|selector| !selector.0.is_empty());
            if !pod.labels.is_empty() && selector.is_some_and(|selector| selector.matches(&pod.labels)) {
                let count = spent.entry(&budget.key).or_insert(0);
                *count += 1;
                is_overdrawn |= *count > budget.status.unwrap_or_default().disruptions_allowed;
            }
        }
        is_overdrawn
    };
    pods.iter().map(violates).collect()
}
