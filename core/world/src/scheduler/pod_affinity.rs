//! InterPodAffinity: the filter for required terms, and the score for preferred ones.

use plimsoll_model::{AffinityTerm, Cluster, Name, Node, Pod};
use rustc_hash::FxHashMap;

use super::cache::Labelled;
use super::scores::MAX_SCORE;
use super::{Cache, Cycle, Filter, NodeInfo};

/// `hardPodAffinityWeight`: what a bound pod's required affinity to the new pod adds to the score.
const REQUIRED_TERM_WEIGHT: i32 = 1;

/// Sums by topology key and by that key's value.
#[derive(Clone, Default)]
struct ByDomain(Vec<(Name, FxHashMap<Name, i64>)>);

impl ByDomain {
    fn add(&mut self, key: &Name, node: &Node, amount: i64) {
        let Some(value) = node.labels.lookup(key) else { return };
        let at = self.0.iter().position(|(own, _)| own == key).unwrap_or_else(|| {
            self.0.push((key.clone(), FxHashMap::default()));
            self.0.len() - 1
        });
        *self.0[at].1.entry(value.clone()).or_default() += amount;
    }

    /// Gives the sum of each domain that the node is in, with its key.
    fn of(&self, node: &Node) -> impl Iterator<Item = (&Name, i64)> {
        self.0.iter().filter_map(|(key, sums)| Some((key, *sums.get(node.labels.lookup(key)?)?)))
    }

    fn is_zero(&self) -> bool {
        self.0.iter().flat_map(|(_, sums)| sums.values()).all(|sum| *sum == 0)
    }
}

/// Whether a term of a pod in the namespace `home` selects `other`.
fn selects(cluster: &Cluster, home: &Name, term: &AffinityTerm, other: &Labelled) -> bool {
    let is_in_scope = || match &term.namespace_selector {
        _ if term.namespaces.contains(&other.namespace) => true,
        Some(selector) => selector.matches(&cluster.namespaces.get(&other.namespace).cloned().unwrap_or_default()),
        None => term.namespaces.is_empty() && other.namespace == *home,
    };
    term.selector.as_ref().is_some_and(|selector| selector.matches(&other.labels)) && is_in_scope()
}

/// For the pod that it is placing, one version of the scheduler also tries a namespace selector on no labels at all.
/// One that passes that, such as a `NotIn`, therefore reaches every namespace.
fn own_term_selects(cluster: &Cluster, pod: &Pod, term: &AffinityTerm, other: &Labelled) -> bool {
    match &term.namespace_selector {
        Some(selector)
            if cluster.version.widens_namespace_selectors()
                && selector.0.iter().all(|test| test.operator.accepts(None)) =>
        {
            term.selector.as_ref().is_some_and(|selector| selector.matches(&other.labels))
        }
        _ => selects(cluster, &pod.key.namespace, term, other),
    }
}

#[derive(Clone)]
pub(super) struct AffinityCounts<'a> {
    cluster: &'a Cluster,
    pod: &'a Pod,
    /// The pods that all of the pod's affinity terms select.
    wanted: ByDomain,
    /// The pods that its anti-affinity selects, and those whose anti-affinity selects it.
    repelling: ByDomain,
    /// With no term at stake, the scheduler skips this filter, and so never looks at nominated pods.
    is_skipped: bool,
}

impl<'a> AffinityCounts<'a> {
    pub fn new(cluster: &'a Cluster, cache: &Cache, pod: &'a Pod) -> Self {
        let (spec, own) = (&pod.spec, Labelled::of(pod));
        let (mut wanted, mut repelling) = (ByDomain::default(), ByDomain::default());
        for (home, other, nodes) in cache.pods_with_affinity() {
            for term in other.anti_affinity.iter().filter(|term| selects(cluster, home, term, &own)) {
                nodes.clone().for_each(|(node, count)| repelling.add(&term.topology_key, node, count));
            }
        }
        for term in &spec.anti_affinity {
            let found = cache.pods_matching(|other| own_term_selects(cluster, pod, term, other));
            found.for_each(|(node, count)| repelling.add(&term.topology_key, node, count));
        }
        for term in &spec.affinity {
            let found = cache.pods_matching(|other| is_wanted(cluster, pod, other));
            found.for_each(|(node, count)| wanted.add(&term.topology_key, node, count));
        }
        let is_skipped = spec.affinity.is_empty() && spec.anti_affinity.is_empty() && repelling.is_zero();
        Self { cluster, pod, wanted, repelling, is_skipped }
    }

    pub fn count(&mut self, other: &Pod, node: &Node, change: i64) {
        if self.is_skipped {
            return;
        }
        let (cluster, pod) = (self.cluster, self.pod);
        let (own, theirs) = (Labelled::of(pod), Labelled::of(other));
        let against_it = other.spec.anti_affinity.iter().filter(|term| selects(cluster, &theirs.namespace, term, &own));
        let against_them = pod.spec.anti_affinity.iter().filter(|term| own_term_selects(cluster, pod, term, &theirs));
        against_it.chain(against_them).for_each(|term| self.repelling.add(&term.topology_key, node, change));
        if is_wanted(cluster, pod, &theirs) {
            pod.spec.affinity.iter().for_each(|term| self.wanted.add(&term.topology_key, node, change));
        }
    }

    pub fn check(&self, node: &Node) -> Result<(), Filter> {
        // The first pod of a set with affinity to itself may go anywhere, or none of them could ever start.
        let is_first = || self.wanted.is_zero() && is_wanted(self.cluster, self.pod, &Labelled::of(self.pod));
        let is_met = |term: &AffinityTerm| {
            let is_near = self.wanted.of(node).any(|(key, count)| *key == term.topology_key && count > 0);
            is_near || (node.labels.lookup(&term.topology_key).is_some() && is_first())
        };
        Filter::PodAffinity.requires(self.pod.spec.affinity.iter().all(is_met))?;
        Filter::PodAntiAffinity.requires(self.repelling.of(node).all(|(_, count)| count <= 0))
    }
}

fn is_wanted(cluster: &Cluster, pod: &Pod, other: &Labelled) -> bool {
    pod.spec.affinity.iter().all(|term| own_term_selects(cluster, pod, term, other))
}

impl Cycle<'_> {
    /// Both the pod's preferences for its neighbours and theirs for it count.
    pub(super) fn pod_affinity_scores(&self, nodes: &[&NodeInfo]) -> Vec<i64> {
        let (cluster, pod, own) = (self.cluster, self.pod, Labelled::of(self.pod));
        let mut weights = ByDomain::default();
        for (weight, term) in &pod.spec.preferred_pods {
            let found = self.cache.pods_matching(|other| own_term_selects(cluster, pod, term, other));
            found.for_each(|(node, count)| weights.add(&term.topology_key, node, i64::from(*weight) * count));
        }
        for (home, other, found) in self.cache.pods_with_affinity() {
            let required = other.affinity.iter().map(|term| (REQUIRED_TERM_WEIGHT, term));
            let terms = other.preferred_pods.iter().map(|(weight, term)| (*weight, term)).chain(required);
            for (weight, term) in terms.filter(|(_, term)| selects(cluster, home, term, &own)) {
                found
                    .clone()
                    .for_each(|(node, count)| weights.add(&term.topology_key, node, i64::from(weight) * count));
            }
        }
        if weights.is_zero() {
            return vec![0; nodes.len()];
        }
        let sums: Vec<i64> = nodes.iter().map(|info| weights.of(&info.node).map(|(_, sum)| sum).sum()).collect();
        let least = sums.iter().copied().min().unwrap_or(0);
        let range = (sums.iter().copied().max().unwrap_or(0) - least).max(1);
        sums.into_iter().map(|sum| (MAX_SCORE as f64 * ((sum - least) as f64 / range as f64)) as i64).collect()
    }
}
