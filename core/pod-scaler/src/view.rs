//! Everything outside the autoscalers that one sync sees.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::autoscaling::PodUsage;
use plimsoll_model::{Cluster, Labels, Name, ObjectKey, Operator, Pause, Pod, Resources, Selector, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Readings;

/// This is assumed until a boot has been measured.
const ASSUMED_BOOT_TIME: Duration = Duration::from_secs(120);
pub(crate) const LONGEST_LEAD: Duration = Duration::from_mins(30);

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub cluster: &'a Cluster,
    pub capacity: &'a dyn Capacity,
    pub readings: &'a Readings,
    pub pause: Pause,
    pub now: Time,
}

impl View<'_> {
    pub(crate) fn boot_time(&self, pods: &[&Pod]) -> Duration {
        self.capacity.boot_time(pods).unwrap_or(ASSUMED_BOOT_TIME)
    }

    /// How long before a known time the nodes for it are ordered. It allows for a slow boot, a sync and a round.
    pub(crate) fn lead_time(&self, pods: &[&Pod]) -> Duration {
        (self.boot_time(pods) * 3 / 2 + Duration::from_mins(1)).min(LONGEST_LEAD)
    }
}

/// What node scaling knows and pod scaling needs.
pub trait Capacity {
    /// Returns what is free on an empty node of each kind that would admit the pod, size aside.
    fn rooms(&self, pod: &Pod) -> Vec<Resources>;

    /// It is false until the node groups have been listed. [`Self::rooms`] then holds only the nodes that exist.
    fn knows_groups(&self) -> bool {
        true
    }

    /// The Ready nodes that are staying, and could take `pod` once `replaced` has gone.
    fn ready_nodes_for(&self, pod: &Pod, replaced: &Pod) -> Vec<Name>;

    /// Whether the pods of nodes that are being drained or replaced may need that room on this node.
    fn is_reserved(&self, _node: &Name, _pod: &Pod, _replaced: &Pod) -> bool {
        false
    }

    /// What the pod's PodDisruptionBudget has left for resizes. `None` if evicting the pod draws on no budget.
    fn budget_of(&self, _pod: &Pod) -> Option<BudgetRoom> {
        None
    }

    /// How long a node for pods like these takes to become Ready, if that has been measured.
    fn boot_time(&self, pods: &[&Pod]) -> Option<Duration>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetRoom {
    pub budget: ObjectKey,
    /// How many disruptions the budget's status allows.
    pub allowed: u32,
    /// How many of them drains still need, or recent evictions have used without the status showing it yet.
    pub taken: u32,
}

/// The pods of one namespace, indexed so that a selector costs what it matches.
#[derive(Default)]
pub(crate) struct Namespace<'a> {
    /// The pods, grouped by their labels.
    by_labels: Vec<(&'a Labels, Vec<&'a Pod>)>,
    positions_by_label: FxHashMap<(&'a Name, &'a Name), Vec<usize>>,
    /// Samples of pods that the cluster does not hold.
    pub unlisted: Vec<&'a PodUsage>,
}

impl<'a> Namespace<'a> {
    pub fn index_all<'n>(view: &View<'a>, names: impl Iterator<Item = &'n Name>) -> BTreeMap<Name, Self> {
        let mut namespaces = BTreeMap::new();
        for name in names {
            namespaces.entry(name.clone()).or_insert_with(|| Self::index(view, name));
        }
        namespaces
    }

    fn index(view: &View<'a>, name: &Name) -> Self {
        let mut index = Self::default();
        let mut position_of = FxHashMap::default();
        let mut known = FxHashSet::default();
        for pod in view.cluster.pods.in_namespace(name) {
            known.insert(&pod.key.name);
            let position = *position_of.entry(&pod.labels).or_insert(index.by_labels.len());
            match index.by_labels.get_mut(position) {
                Some((_, pods)) => pods.push(pod),
                None => {
                    index.by_labels.push((&pod.labels, vec![pod]));
                    pod.labels.iter().for_each(|(key, value)| {
                        index.positions_by_label.entry((key, value)).or_default().push(position)
                    });
                }
            }
        }
        if let Ok(usage) = view.readings.usage_in(name) {
            index.unlisted = usage.values().filter(|usage| !known.contains(&usage.key.name)).collect();
            index.unlisted.sort_by_key(|usage| &usage.key);
        }
        index
    }

    pub fn select(&self, selector: &Selector) -> Vec<&'a Pod> {
        let single_valued = selector.0.iter().filter_map(|requirement| match &requirement.operator {
            Operator::In(values) if values.len() == 1 => Some((&requirement.key, values.first()?)),
            _ => None,
        });
        let postings = single_valued.map(|label| self.positions_by_label.get(&label).map_or(&[][..], Vec::as_slice));
        let candidates: Vec<_> = match postings.min_by_key(|by_labels| by_labels.len()) {
            Some(by_labels) => by_labels.iter().filter_map(|position| self.by_labels.get(*position)).collect(),
            None => self.by_labels.iter().collect(),
        };
        let matching = candidates.into_iter().filter(|(labels, _)| selector.matches(labels));
        matching.flat_map(|(_, pods)| pods.iter().copied()).collect()
    }
}

pub(crate) fn count_live(pods: &[&Pod]) -> u32 {
    u32::try_from(pods.iter().filter(|pod| pod.is_active()).count()).unwrap_or(u32::MAX)
}
