//! The Eviction API, and the PodDisruptionBudget status that it goes by.

use std::collections::BTreeMap;

use plimsoll_engine::{ApiError, ApiErrorKind};
use plimsoll_model::{Budget, BudgetStatus, Cluster, Object, ObjectKey, Phase, Pod, Share, in_namespace};

use super::Api;

fn selects(budget: &Budget, pod: &Pod) -> bool {
    budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}

pub(super) fn budgets_over<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
    in_namespace(&cluster.budgets, &pod.key.namespace).filter(move |budget| selects(budget, pod))
}

/// The sum of the replicas that the pods' controllers want. `None` if one of them cannot be found.
fn scale(cluster: &Cluster, pods: &[&Pod]) -> Option<u32> {
    let mut controllers = BTreeMap::new();
    for (pod, owner) in pods.iter().filter_map(|pod| Some((pod, pod.owner.as_ref()?))) {
        let top = cluster.deployment_of(pod).or_else(|| cluster.workload(&pod.key.namespace, owner))?;
        controllers.insert((top.kind, &top.key), top.replicas);
    }
    Some(controllers.into_values().fold(0, u32::saturating_add))
}

fn status(api: &Api, budget: &Budget) -> BudgetStatus {
    let cluster = &api.cluster;
    let pods: Vec<_> = budget.selector.iter().flat_map(|it| api.pods_selected(&budget.key.namespace, it)).collect();
    let current_healthy = pods.iter().filter(|pod| pod.ready && pod.deleting.is_none()).count() as u32;
    let (expected, desired_healthy) = match (budget.max_unavailable, budget.min_available) {
        (Some(most), _) => scale(cluster, &pods).map(|all| (all, all.saturating_sub(most.of(all)))),
        (None, Some(Share::Count(least))) => Some((pods.len() as u32, least)),
        (None, Some(least)) => scale(cluster, &pods).map(|all| (all, least.of(all))),
        (None, None) => None,
    }
    .unwrap_or_default();
    let disruptions_allowed = if expected == 0 { 0 } else { current_healthy.saturating_sub(desired_healthy) };
    BudgetStatus { disruptions_allowed, current_healthy, desired_healthy }
}

impl Api {
    pub fn refresh_budgets(&mut self) {
        for key in std::mem::take(&mut self.stale.budgets) {
            if let Some(budget) = self.cluster.budgets.get(&key) {
                let mut status = status(self, budget);
                status.disruptions_allowed =
                    status.disruptions_allowed.saturating_sub(self.debits.get(&key).copied().unwrap_or(0));
                self.put(Object::Budget(Budget { status: Some(status), ..budget.clone() }));
            }
        }
        self.stale.budgets.clear();
    }

    /// Takes a disruption from the pod's budget, if it has one, although the pod stays.
    pub fn debit_budget(&mut self, pod: &ObjectKey) -> Option<ObjectKey> {
        let pod = self.cluster.pods.get(pod).filter(|pod| pod.ready && pod.deleting.is_none())?;
        let budget = budgets_over(&self.cluster, pod).next()?.key.clone();
        *self.debits.entry(budget.clone()).or_default() += 1;
        self.stale.budgets.insert(budget.clone());
        Some(budget)
    }

    pub fn refund_budget(&mut self, budget: &ObjectKey) {
        self.debits.entry(budget.clone()).and_modify(|debits| *debits -= 1);
        self.stale.budgets.insert(budget.clone());
    }

    pub fn allow_eviction(&mut self, key: &ObjectKey) -> Result<(), ApiError> {
        self.refresh_budgets();
        let pod = self.pod(key)?;
        if pod.phase != Phase::Running || pod.deleting.is_some() {
            return Ok(());
        }
        let mut budgets = budgets_over(&self.cluster, pod);
        let Some(budget) = budgets.next() else { return Ok(()) };
        if budgets.next().is_some() {
            return Err(ApiError::new(ApiErrorKind::Uncertain, "the pod has more than one PodDisruptionBudget"));
        }
        let status = budget.status.unwrap_or_default();
        let is_met = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
        if status.disruptions_allowed > 0 || (!pod.ready && (budget.always_allows_unhealthy || is_met)) {
            return Ok(());
        }
        Err(ApiError::new(
            ApiErrorKind::TooManyRequests,
            format!("PodDisruptionBudget {} allows no disruption", budget.key),
        ))
    }
}
