//! ResourceQuotas and LimitRanges, which refuse pods before a scheduler sees them.

mod limit_range;
#[cfg(test)]
mod tests;

pub use limit_range::*;
use serde::{Deserialize, Serialize};

use crate::{
    AffinityTerm, Cluster, ContainerKind, Name, ObjectKey, Operator, Pod, PodResources, Stated, in_namespace, keys,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub key: ObjectKey,
    /// The keys are the quota's own names, such as `requests.cpu`. CPU is in millicores.
    pub hard: Stated,
    pub used: Stated,
    /// A pod counts only if it is in every scope.
    pub scopes: Vec<QuotaScope>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QuotaScope {
    BestEffort(bool),
    PriorityClass(Operator),
    CrossNamespaceAffinity,
    /// A scope that no replica is in, such as `Terminating`.
    Other,
}

impl Quota {
    fn covers(&self, pod: &Pod, cluster: &Cluster) -> bool {
        self.scopes.iter().all(|scope| match scope {
            QuotaScope::BestEffort(wanted) => {
                let is_unstated = |name: &str| {
                    pod.spec.requests.get(name) <= pod.resources.overhead.get(name)
                        && limit_of(&pod.resources, &name.into()).unwrap_or(0) == 0
                };
                (is_unstated(keys::CPU) && is_unstated(keys::MEMORY)) == *wanted
            }
            QuotaScope::CrossNamespaceAffinity => {
                let reaches_out =
                    |term: &AffinityTerm| !term.namespaces.is_empty() || term.namespace_selector.is_some();
                let preferred = pod.spec.preferred_pods.iter().map(|(_, term)| term);
                pod.spec.affinity.iter().chain(&pod.spec.anti_affinity).chain(preferred).any(reaches_out)
            }
            QuotaScope::PriorityClass(test) => {
                // The model keeps a pod's priority, and not the name of its class.
                let mut classes =
                    cluster.priority_classes.values().filter(|class| class.value == pod.spec.priority).peekable();
                if classes.peek().is_none() {
                    test.accepts(None)
                } else {
                    classes.any(|class| test.accepts(Some(&class.name)))
                }
            }
            QuotaScope::Other => false,
        })
    }

    /// The status may lag or be absent, so the pods are counted too.
    fn left(&self, cluster: &Cluster) -> Vec<(Name, i64)> {
        let pods = cluster.pods.in_namespace(&self.key.namespace).filter(|pod| self.covers(pod, cluster));
        let pods: Vec<_> = pods.collect();
        let left = self.hard.iter().map(|(name, hard)| {
            let charged = pods.iter().filter(|pod| !pod.is_finished() || name == POD_OBJECTS);
            let counted = charged.fold(0i64, |sum, pod| sum.saturating_add(charge(name, &pod.resources)));
            (name.clone(), hard.saturating_sub(counted.max(self.used.get(name).copied().unwrap_or(0))))
        });
        left.collect()
    }
}

/// Unlike `pods`, it counts finished ones.
const POD_OBJECTS: &str = "count/pods";

fn charge(name: &str, resources: &PodResources) -> i64 {
    match name.strip_prefix("limits.").map(Name::from) {
        _ if name == keys::PODS || name == POD_OBJECTS => 1,
        Some(resource) => {
            limit_of(resources, &resource).map_or(0, |limit| limit.saturating_add(resources.overhead.get(&resource)))
        }
        None => resources.requests().get(name.strip_prefix("requests.").unwrap_or(name)),
    }
}

/// The larger of the running pod's limit and that of any moment of start-up. `None` if nothing states one.
fn limit_of(resources: &PodResources, resource: &Name) -> Option<i64> {
    let (mut running, mut sidecars, mut starting) = (None, 0i64, None);
    for container in &resources.containers {
        let Some(limit) = container.limits.get(resource) else { continue };
        match container.kind {
            ContainerKind::Init => starting = starting.max(Some(limit.saturating_add(sidecars))),
            _ => running = Some(limit.saturating_add(running.unwrap_or(0))),
        }
        if container.kind == ContainerKind::Sidecar {
            sidecars = sidecars.saturating_add(*limit);
        }
    }
    resources.pod_limits.get(resource).copied().or(running.max(starting))
}

/// A quota on CPU or memory needs every container to state that amount, unless the pod has amounts of its own.
fn is_unstated(name: &str, resources: &PodResources) -> bool {
    let limited = name.strip_prefix("limits.");
    let resource = Name::from(limited.or(name.strip_prefix("requests.")).unwrap_or(name));
    let mut stated = resources.containers.iter().map(|own| if limited.is_some() { &own.limits } else { &own.requests });
    [keys::CPU, keys::MEMORY].contains(&resource.as_str())
        && !resources.has_pod_level()
        && stated.any(|amounts| !amounts.contains_key(&resource))
}

/// What is left of the quotas of one namespace.
#[derive(Clone, Debug, Default)]
pub struct QuotaRoom<'a>(Vec<(&'a Quota, Vec<(Name, i64)>)>);

impl<'a> QuotaRoom<'a> {
    pub fn of(cluster: &'a Cluster, namespace: &Name) -> Self {
        Self(in_namespace(&cluster.quotas, namespace).map(|quota| (quota, quota.left(cluster))).collect())
    }

    /// Why admission refuses every such pod, however much room there is.
    pub fn refusal(&self, pod: &Pod, cluster: &Cluster) -> Option<String> {
        let by_range = in_namespace(&cluster.limit_ranges, &pod.key.namespace).find_map(|range| {
            Some(format!("LimitRange {} does not allow its {}", range.key.name, range.refuses(&pod.resources)?))
        });
        by_range.or_else(|| {
            self.0.iter().filter(|(quota, _)| quota.covers(pod, cluster)).find_map(|(quota, _)| {
                let name = quota.hard.keys().find(|name| is_unstated(name, &pod.resources))?;
                Some(format!("ResourceQuota {} needs every container to state {name}", quota.key.name))
            })
        })
    }

    /// Takes room for up to `count` such pods, and returns how many of them admission would let in.
    pub fn take(&mut self, pod: &Pod, count: u32, cluster: &Cluster) -> u32 {
        if self.refusal(pod, cluster).is_some() {
            return 0;
        }
        let room = self.headroom(pod, cluster);
        let fitting = room.0.iter().filter_map(|(name, left)| left.checked_div(charge(name, &pod.resources)));
        let taken = fitting.fold(i64::from(count), i64::min).max(0);
        for (name, left) in self.0.iter_mut().filter(|(quota, _)| quota.covers(pod, cluster)).flat_map(|(_, left)| left)
        {
            *left = left.saturating_sub(charge(name, &pod.resources).saturating_mul(taken));
        }
        u32::try_from(taken).unwrap_or(count)
    }

    pub fn headroom(&self, pod: &Pod, cluster: &Cluster) -> QuotaLeft {
        QuotaLeft(
            self.0.iter().filter(|(quota, _)| quota.covers(pod, cluster)).flat_map(|(_, left)| left.clone()).collect(),
        )
    }
}

/// What is left for pods of one kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuotaLeft(Vec<(Name, i64)>);

impl QuotaLeft {
    /// Whether a pod may have `new` in place of `old`. `is_charged` says that `old` is already paid for.
    pub fn allows(&self, old: &PodResources, new: &PodResources, is_charged: bool) -> bool {
        self.0.iter().all(|(name, left)| {
            let (old, new) = (charge(name, old), charge(name, new));
            new <= old || new - if is_charged { old } else { 0 } <= *left
        })
    }

    /// Whether a pod with `new` can be created once one with `old` has gone. In an overdrawn quota it may not be.
    pub fn admits_replacement(&self, old: &PodResources, new: &PodResources) -> bool {
        self.0.iter().all(|(name, left)| {
            let wanted = charge(name, new);
            !is_unstated(name, new) && (wanted == 0 || wanted <= left.saturating_add(charge(name, old)))
        })
    }
}
