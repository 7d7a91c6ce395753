//! Sorting pods into classes. Labels tell two pods apart only where some selector does.

use plimsoll_model::{Cluster, Name, Owner, PodSpec, Price, Shared, keys};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{
    CPU, CountKind, Dimension, MEMORY, MatchIndex, NO_REPLICA_SET, NodeFilter, PODS, SharedSizes, Table, Tables,
    Variant, VolumeNeeds,
};
use crate::rules::pod_affinity::PodTerms;
use crate::rules::spread::Constraint;
use crate::{ClassId, DimensionId};

/// What the scheduler's scores charge for CPU and memory when a pod requests none.
const ASSUMED_REQUESTS: [i64; 2] = [100, 200 << 20];

/// The scheduler that GKE's optimize-utilization profile gives to pods. It scores by `MostAllocated`.
const PACKING_SCHEDULER: &str = "gke.io/optimize-utilization-scheduler";

pub(crate) struct Class {
    pub spec: Shared<PodSpec>,
    /// How many pods in the cache have it.
    pub pods: u32,
    /// Its requests on one scale.
    pub size: Price,
    /// The dimensions that it takes some of, and how much.
    pub demand: SmallVec<[(DimensionId, i64); 4]>,
    /// CPU and memory, as the scheduler's scores count them.
    pub scored: [i64; 2],
    /// Its scheduler is known to pack, whatever the default one does.
    pub is_packed: bool,
    pub filter: usize,
    pub terms: PodTerms,
    /// How long a chain of required affinities leads from it to a pod that has none. It is `u32::MAX` if none does.
    pub affinity_depth: u32,
    pub spread: Vec<Constraint>,
    pub soft_spread: Vec<Constraint>,
    pub volumes: VolumeNeeds,
    /// Its pods have claims, or ask for a resource that devices stand in for.
    pub wants_devices: bool,
    /// The number of what those need, once that is resolved.
    pub devices: Option<usize>,
    /// The counters that a placed pod adds to.
    pub counted_in: Vec<usize>,
    /// The counters of other pods' anti-affinity terms that match it.
    pub repelled_by: Vec<usize>,
    /// Only resources and its node filter can refuse it.
    pub is_plain: bool,
}

/// What a spec asks of other pods: its affinities, and its required and preferred spread.
type Terms = (PodTerms, [Vec<Constraint>; 2]);

#[derive(PartialEq, Eq, Hash)]
struct ClassKey {
    /// Only terms that select other pods tell namespaces apart.
    namespace: Option<Name>,
    spec: Shared<PodSpec>,
    matches: Vec<usize>,
    selects_itself: Vec<bool>,
    terminating: bool,
    volumes: VolumeNeeds,
    devices: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Classes {
    pub all: Vec<Class>,
    keys: Table<ClassKey>,
    terms: FxHashMap<(Name, Shared<PodSpec>), Terms>,
    index: MatchIndex,
    replica_sets: Table<(Name, Shared<Owner>)>,
}

impl Classes {
    /// Numbers the variant's selectors. Every selector must be known before any pod is matched against them.
    pub fn compile_terms(&mut self, Variant { namespace, spec, .. }: &Variant, tables: &mut Tables) {
        if has_terms(spec) {
            self.terms.entry((namespace.clone(), spec.clone())).or_insert_with(|| {
                let spread = [true, false].map(|required| Constraint::compile(namespace, spec, required, tables));
                (PodTerms::compile(namespace, spec, tables), spread)
            });
        }
    }

    pub fn index_terms(&mut self, tables: &Tables) {
        self.index = MatchIndex::new(&tables.counters);
    }

    pub fn replica_set_of(&mut self, variant: &Variant) -> u32 {
        let owner = variant.owner.as_ref().filter(|owner| !variant.status.terminating && spreads_by_default(owner));
        owner
            .map_or(NO_REPLICA_SET, |owner| self.replica_sets.number((variant.namespace.clone(), owner.clone())) as u32)
    }

    /// The variant's terms must have been compiled.
    pub fn classify(
        &mut self,
        cluster: &Cluster,
        variant: &Variant,
        (volumes, devices): (VolumeNeeds, Option<usize>),
        tables: &mut Tables,
    ) -> ClassId {
        let (Variant { namespace, labels, spec, status, .. }, none) = (variant, Terms::default());
        let (terms, [spread, soft_spread]) = self.terms.get(&(namespace.clone(), spec.clone())).unwrap_or(&none);
        let mut matches = self.index.matches(&tables.counters, cluster, namespace, labels);
        matches.retain(|counter| status.nominated || !tables.counters[*counter].counts_only_nominated());
        let id = self.keys.number(ClassKey {
            namespace: has_terms(spec).then(|| namespace.clone()),
            spec: spec.clone(),
            matches,
            selects_itself: spread.iter().map(|own| own.selects(spec, labels)).collect(),
            terminating: status.terminating,
            volumes,
            devices,
        });
        if id < self.all.len() {
            return ClassId::at(id);
        }

        let ClassKey { matches, selects_itself, volumes, .. } = &self.keys[id];
        let kind = |counter: &usize| tables.counters[*counter].kind;
        let (mut repelled_by, mut counted_in): (Vec<_>, Vec<_>) =
            matches.iter().partition(|counter| kind(counter) == CountKind::Holders);
        // The first term that refuses a pod is the one that a message names, so the order must owe nothing to numbers.
        repelled_by.sort_by_cached_key(|counter| {
            let counter: &super::DomainPods = &tables.counters[*counter];
            (tables.topology_keys[counter.key].clone(), counter.selector_text())
        });
        counted_in.retain(|counter| !status.terminating || kind(counter) == CountKind::Matches);
        counted_in.extend(&terms.held);
        let spread: Vec<_> = spread.iter().zip(selects_itself).map(|(own, selected)| own.for_pod(*selected)).collect();
        let is_plain = terms.affinity.is_empty()
            && terms.anti_affinity.is_empty()
            && repelled_by.is_empty()
            && spread.is_empty()
            && spec.host_ports.is_empty()
            && spec.unmodelled.is_none()
            && devices.is_none()
            && !volumes.depends_on_other_pods();
        for port in &spec.host_ports {
            tables.host_ports.number(port.clone());
            tables.host_ips.number(port.ip.clone());
        }
        let class = Class {
            spec: spec.clone(),
            pods: 0,
            size: size(spec),
            demand: demand(spec, volumes, tables),
            scored: scored_requests(spec),
            filter: tables.filters.number(NodeFilter::for_pod(spec, volumes)),
            is_packed: spec.scheduler.as_ref().is_some_and(|name| name == PACKING_SCHEDULER),
            terms: terms.clone(),
            affinity_depth: 0,
            spread,
            soft_spread: soft_spread.clone(),
            volumes: volumes.clone(),
            wants_devices: cluster.wants_devices(spec),
            devices,
            counted_in,
            repelled_by,
            is_plain,
        };
        for key in class.label_keys(tables).cloned().collect::<Vec<_>>() {
            tables.label_keys.number(key);
        }
        self.all.push(class);
        ClassId::at(id)
    }

    /// Returns what [`Tables::shared_sizes`] would be without the classes that have no pod.
    pub fn shared_sizes_in_use(&self, tables: &Tables) -> SharedSizes {
        let live = || self.all.iter().filter(|class| class.pods > 0);
        fn distinct<T: Eq + std::hash::Hash>(values: impl Iterator<Item = T>) -> usize {
            values.collect::<FxHashSet<_>>().len()
        }
        SharedSizes {
            dimensions: distinct(live().flat_map(Class::extra_dimensions)) + PODS.index() + 1,
            label_keys: distinct(live().flat_map(|class| class.label_keys(tables))),
            counters: distinct(live().flat_map(Class::counters)),
            host_ports: distinct(live().flat_map(|class| &class.spec.host_ports)),
        }
    }
}

impl Class {
    /// Returns whether the class has entries in the tables that [`Tables::shared_sizes`] counts.
    pub fn has_shared_entries(&self, tables: &Tables) -> bool {
        self.extra_dimensions().next().is_some()
            || self.label_keys(tables).next().is_some()
            || self.counters().next().is_some()
            || !self.spec.host_ports.is_empty()
    }

    fn extra_dimensions(&self) -> impl Iterator<Item = DimensionId> {
        let shared = self.volumes.shared_disks.iter().map(|(dimension, _)| *dimension);
        self.demand.iter().map(|(dimension, _)| *dimension).chain(shared).filter(|dimension| *dimension > PODS)
    }

    fn label_keys<'t>(&'t self, tables: &'t Tables) -> impl Iterator<Item = &'t Name> {
        let preferred = self.spec.preferred_nodes.iter().map(|(_, term)| &term.labels);
        let selectors = tables.filters[self.filter].selectors().chain(preferred);
        selectors.flat_map(|selector| &selector.0).map(|requirement| &requirement.key)
    }

    /// Returns the counters that its own terms read or are recorded in.
    fn counters(&self) -> impl Iterator<Item = usize> {
        let PodTerms { affinity, anti_affinity, held, preferred } = &self.terms;
        let required = [affinity, anti_affinity, held].into_iter().flatten().copied();
        let spread = self.spread.iter().chain(&self.soft_spread).map(|constraint| constraint.counter);
        required.chain(preferred.iter().map(|(_, counter)| *counter)).chain(spread)
    }
}

/// Each claim is taken to be worth a GPU, so that pods with claims have the first choice of the nodes with devices.
fn size(spec: &PodSpec) -> Price {
    let gpus = spec.requests.get(keys::NVIDIA_GPU) + spec.claims.len() as i64;
    Price::estimate(&spec.requests.clone().with(keys::NVIDIA_GPU, gpus))
}

fn has_terms(spec: &PodSpec) -> bool {
    !(spec.affinity.is_empty()
        && spec.anti_affinity.is_empty()
        && spec.preferred_pods.is_empty()
        && spec.spread.is_empty())
}

fn spreads_by_default(owner: &Owner) -> bool {
    matches!(owner.kind.as_str(), "ReplicaSet" | "StatefulSet" | "ReplicationController")
}

fn demand(spec: &PodSpec, volumes: &VolumeNeeds, tables: &mut Tables) -> SmallVec<[(DimensionId, i64); 4]> {
    let requests = &spec.requests;
    let others = requests.others().iter();
    let others = others.map(|(name, amount)| (tables.dimension(Dimension::Resource(name.clone())), *amount));
    let all = [(CPU, requests.cpu), (MEMORY, requests.memory), (PODS, 1)].into_iter().chain(others);
    all.chain(volumes.own_disks.iter().copied()).filter(|(_, amount)| *amount > 0).collect()
}

fn scored_requests(spec: &PodSpec) -> [i64; 2] {
    let requests = [spec.requests.cpu, spec.requests.memory];
    [CPU, MEMORY].map(|at| if requests[at] > 0 { requests[at] } else { ASSUMED_REQUESTS[at] })
}
