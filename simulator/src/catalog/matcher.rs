//! Which pods a counter counts, and how to find a pod's counters without trying them all.

use plimsoll_model::{AffinityTerm, Cluster, Labels, Name, Operator, Selector, keys};
use rustc_hash::FxHashMap;

use super::Table;

/// Some pods in some namespaces.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PodSet {
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
    pub selector: Option<Selector>,
    /// See [`plimsoll_model::KubernetesVersion::widens_namespace_selectors`].
    pub may_be_widened: bool,
}

impl PodSet {
    pub fn of_term(own_namespace: &Name, term: &AffinityTerm) -> Self {
        let is_local = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Self {
            namespaces: if is_local { vec![own_namespace.clone()] } else { term.namespaces.clone() },
            namespace_selector: term.namespace_selector.clone(),
            selector: term.selector.clone(),
            may_be_widened: false,
        }
    }

    pub fn for_incoming_pod(self) -> Self {
        let only_excludes = |selector: &Selector| !selector.0.is_empty() && selector.matches(&Labels::default());
        Self { may_be_widened: self.namespace_selector.as_ref().is_some_and(only_excludes), ..self }
    }

    fn contains(&self, cluster: &Cluster, namespace: &Name, labels: &Labels) -> bool {
        let selects_namespace = |selector: &Selector| {
            let labels = cluster.namespaces.get(namespace).cloned().unwrap_or_default();
            (self.may_be_widened && cluster.version.widens_namespace_selectors())
                || selector.matches(&labels.with(keys::NAMESPACE_NAME, namespace.clone()))
        };
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
            && (self.namespaces.contains(namespace) || self.namespace_selector.as_ref().is_some_and(selects_namespace))
    }
}

/// A counter: it counts some pods in each domain of a topology key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct DomainPods {
    /// A pod must be in all of them.
    pub sets: Vec<PodSet>,
    pub key: usize,
    pub kind: CountKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CountKind {
    /// Counts the pods in the sets.
    Matches,
    /// Counts those of them that are not terminating, on the nodes of this set of domains.
    Spread { domain_set: usize },
    /// Counts the pods that have an anti-affinity to the sets.
    Holders,
}

impl DomainPods {
    /// In a spread constraint, unlike anywhere else, an empty selector counts no pod but a nominated one.
    pub fn counts_only_nominated(&self) -> bool {
        let is_empty = |set: &PodSet| set.selector.as_ref().is_some_and(|selector| selector.0.is_empty());
        matches!(self.kind, CountKind::Spread { .. }) && self.sets.iter().all(is_empty)
    }

    pub fn selector_text(&self) -> String {
        let selectors = self.sets.iter().filter_map(|set| set.selector.as_ref().map(Selector::to_string));
        selectors.collect::<Vec<_>>().join(" and ")
    }
}

#[derive(Default)]
pub(crate) struct MatchIndex {
    /// The counters whose pods must have each label.
    by_label: FxHashMap<(Name, Name), Vec<usize>>,
    others: Vec<usize>,
}

impl MatchIndex {
    pub fn new(counters: &Table<DomainPods>) -> Self {
        let mut index = Self::default();
        for (counter, spec) in counters.iter().enumerate() {
            let requirements = spec.sets.iter().flat_map(|set| &set.selector).flat_map(|selector| &selector.0);
            let choices = requirements.filter_map(|requirement| match &requirement.operator {
                Operator::In(values) => Some(values.iter().map(|value| (requirement.key.clone(), value.clone()))),
                _ => None,
            });
            // The rarest label so far is chosen, since a label such as the release's name is on everything.
            let crowd = |label| index.by_label.get(&label).map_or(0, Vec::len);
            match choices.min_by_key(|labels| labels.clone().map(crowd).sum::<usize>()) {
                Some(labels) => labels.for_each(|label| index.by_label.entry(label).or_default().push(counter)),
                None => index.others.push(counter),
            }
        }
        index
    }

    /// Returns the sorted counters whose sets hold such a pod.
    pub fn matches(
        &self,
        counters: &Table<DomainPods>,
        cluster: &Cluster,
        namespace: &Name,
        labels: &Labels,
    ) -> Vec<usize> {
        let candidates = labels.iter().filter_map(|label| self.by_label.get(label)).flatten().chain(&self.others);
        let holds =
            |counter: &usize| counters[*counter].sets.iter().all(|set| set.contains(cluster, namespace, labels));
        let mut matches: Vec<usize> = candidates.copied().filter(holds).collect();
        matches.sort_unstable();
        matches.dedup();
        matches
    }
}
