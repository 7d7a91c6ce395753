//! The cluster as the scheduler sees it, kept from one plan to the next.
//!
//! A pod or a node that comes or goes costs about what it holds. Everything is sorted afresh only when a change
//! bears on other objects: the first or last pod with some selector, resource or host port, or a change to storage
//! or to devices that some pod wants. Either way, a snapshot gives the verdicts that one of a new cache would.

use std::borrow::Cow;
use std::sync::Arc;

use plimsoll_model::{Cluster, DeviceObjects, Kind, KubernetesVersion, ObjectKey, Pod, Version};
use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, Verdicts, VolumeResolver};
use crate::devices::Resolver;
use crate::rules::pod_affinity::set_affinity_depths;
use crate::state::{NodeState, State};
use crate::{ClassId, NodeId, NodeSpec, NodeSpecId, PodId, Presence, Rules, Snapshot, VariantId};

/// Unused variants and domains are swept out once they outnumber twice the used ones by this many.
const SWEEP_MARGIN: usize = 256;

pub struct SchedulerCache {
    catalog: Catalog,
    /// Its nodes are numbered as their specs are. Templates and removed nodes are absent.
    state: State<'static>,
    /// What each spec stands for.
    kinds: Vec<SpecKind>,
    /// The class and replica set of each variant's pods that have no volume and want no device.
    of_variant: Vec<(ClassId, u32)>,
    /// How many variants there were when they were last swept.
    swept_variants: usize,
    inputs: Option<Inputs>,
    changes: Changes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SpecKind {
    Node,
    Template,
    Removed,
}

/// The objects that classes depend on, besides pods.
#[derive(PartialEq)]
struct Inputs {
    storage: [Version; 4],
    lists_storage_classes: bool,
    /// `None` while no term selects namespaces by their labels.
    namespaces: Option<Version>,
    device_classes: Version,
    /// `None` while no pod wants a device.
    devices: Option<([Version; 4], Option<Kind>, KubernetesVersion)>,
}

/// What has happened since the last refresh.
#[derive(Default)]
struct Changes {
    pods: Vec<PodId>,
    specs: Vec<NodeSpecId>,
    /// The classes that have lost their last pod, and may have gained another since.
    emptied: Vec<ClassId>,
    /// The pods with volumes or devices that were removed, and their classes.
    resolved: FxHashMap<ObjectKey, (Arc<Pod>, VariantId, ClassId)>,
}

impl Default for SchedulerCache {
    fn default() -> Self {
        Self::new(Rules::ALL)
    }
}

/// Between two refreshes, nothing may be removed that was added since the first.
impl SchedulerCache {
    pub fn new(rules: Rules) -> Self {
        let (state, kinds, of_variant, changes) = Default::default();
        Self { catalog: Catalog::new(rules), state, kinds, of_variant, swept_variants: 0, inputs: None, changes }
    }

    /// Adds a pod that a snapshot can place.
    pub fn add_pod(&mut self, pod: Arc<Pod>) -> PodId {
        let id = self.catalog.pods.insert(pod);
        self.changes.pods.push(id);
        id
    }

    pub fn remove_pod(&mut self, id: PodId) {
        let (variant, class) = (self.catalog.pods.variant[id], self.catalog.pods.class[id]);
        let (pod, count) = (self.catalog.pods.remove(id), &mut self.catalog.classes.all[class].pods);
        *count -= 1;
        self.changes.emptied.extend((*count == 0).then_some(class));
        if !pod.volumes.is_empty() || self.catalog.classes.all[class].wants_devices {
            self.changes.resolved.insert(pod.key.clone(), (pod, variant, class));
        }
    }

    /// Adds an existing node, with the pods that hold room on it.
    pub fn add_node(&mut self, spec: NodeSpec, pods: impl IntoIterator<Item = Arc<Pod>>) -> NodeSpecId {
        let pods = pods.into_iter().map(|pod| self.add_pod(pod)).collect();
        self.add_spec(spec, SpecKind::Node, pods)
    }

    /// Adds a template, from which a snapshot can make any number of nodes.
    pub fn add_template(&mut self, spec: NodeSpec) -> NodeSpecId {
        self.add_spec(spec, SpecKind::Template, Vec::new())
    }

    fn add_spec(&mut self, spec: NodeSpec, kind: SpecKind, pods: Vec<PodId>) -> NodeSpecId {
        let id = self.catalog.node_specs.insert(spec);
        let node = NodeState { pods: Cow::Owned(pods), ..NodeState::absent(id) };
        if id.index() == self.kinds.len() {
            self.kinds.push(kind);
            self.state.nodes.push(node);
        } else {
            (self.kinds[id], self.state.nodes[id]) = (kind, node);
        }
        self.changes.specs.push(id);
        id
    }

    /// Removes a template, or a node with its pods.
    pub fn remove_spec(&mut self, id: NodeSpecId) {
        self.state.set_presence(&self.catalog, NodeId(id.0), Presence::Absent);
        let node = std::mem::replace(&mut self.state.nodes[id], NodeState::absent(id));
        node.pods.iter().for_each(|pod| self.remove_pod(*pod));
        self.kinds[id] = SpecKind::Removed;
        self.catalog.node_specs.remove(id);
    }

    /// Takes in what was added and removed. It must be called before the next snapshot.
    pub fn refresh(&mut self, cluster: &Cluster) {
        let changes = std::mem::take(&mut self.changes);
        let (variants, specs) = (self.catalog.pods.variants.len(), &self.catalog.node_specs);
        let is_cluttered = variants > 2 * self.swept_variants + SWEEP_MARGIN
            || specs.domains.len() + specs.profiles.len() > 8 * specs.all.len() + SWEEP_MARGIN;
        if is_cluttered || self.inputs != Some(self.inputs_of(cluster)) || self.take_in(cluster, changes).is_none() {
            self.rebuild(cluster);
        }
    }

    /// `nodes` names every existing node once. The snapshot numbers them in that order.
    pub fn snapshot(&self, nodes: impl ExactSizeIterator<Item = NodeSpecId>) -> Snapshot<'_> {
        Snapshot::new(&self.catalog, self.state.select(&self.catalog, nodes.map(|id| NodeId(id.0))))
    }

    fn inputs_of(&self, cluster: &Cluster) -> Inputs {
        let mut sets = self.catalog.tables.counters.iter().flat_map(|counter| &counter.sets);
        let Cluster { claims, volumes, storage_classes, attachments, .. } = cluster;
        let DeviceObjects { classes, claims: resource_claims, templates, taint_rules, .. } = &cluster.devices;
        let devices = || {
            let slices = cluster.devices.slices();
            let versions = [slices.version(), resource_claims.version(), templates.version(), taint_rules.version()];
            (versions.map(Version::clone), cluster.unreadable_device_kind(), cluster.version)
        };
        Inputs {
            device_classes: classes.version().clone(),
            devices: self.catalog.devices.is_used().then(devices),
            storage: [claims.version(), volumes.version(), storage_classes.version(), attachments.version()]
                .map(Version::clone),
            lists_storage_classes: cluster.listed.contains(&Kind::StorageClass),
            namespaces: sets.any(|set| set.namespace_selector.is_some()).then(|| cluster.namespaces.version().clone()),
        }
    }

    /// Returns `None` if some change bears on objects that did not change.
    fn take_in(&mut self, cluster: &Cluster, mut changes: Changes) -> Option<()> {
        let (sizes, class_count) = (self.catalog.tables.shared_sizes(), self.catalog.classes.all.len());
        self.compile_new_variants();
        if self.catalog.tables.counters.len() != sizes.counters {
            return None;
        }
        self.classify_new_variants(cluster);
        let Catalog { pods, classes, tables, .. } = &mut self.catalog;
        let mut has_revived = false;
        for &id in &changes.pods {
            let (pod, variant) = (pods.get(id), pods.variant[id]);
            let (mut class, replica_set) = self.of_variant[variant];
            if !pod.volumes.is_empty() || classes.all[class].wants_devices {
                let (before, was, old) = changes.resolved.remove(&pod.key)?;
                (before.volumes == pod.volumes && before.node() == pod.node()).then_some(())?;
                let has_devices = [class, old].iter().any(|class| classes.all[*class].wants_devices);
                (!has_devices || has_same_claims(&before, pod)).then_some(())?;
                let variant = (was != variant).then(|| &pods.variants[variant.index()]);
                class = variant.map_or(old, |own| {
                    let needs = (classes.all[old].volumes.clone(), classes.all[old].devices);
                    classes.classify(cluster, own, needs, tables)
                });
            }
            (pods.class[id], pods.replica_set[id]) = (class, replica_set);
            has_revived |= classes.all[class].pods == 0 && !changes.emptied.contains(&class);
            classes.all[class].pods += 1;
        }
        changes.emptied.retain(|class| classes.all[*class].pods == 0);
        let may_be_unused = changes.emptied.iter().any(|class| classes.all[*class].has_shared_entries(tables));
        let has_new_entries = tables.shared_sizes() != sizes;
        if !changes.resolved.is_empty()
            || has_new_entries
            || (may_be_unused && classes.shared_sizes_in_use(tables) != sizes)
        {
            return None;
        }
        if has_revived || !changes.emptied.is_empty() || classes.all.len() > class_count {
            set_affinity_depths(&mut classes.all, tables.counters.len());
        }
        self.load(&changes.specs);
        Some(())
    }

    /// Numbers the terms of the variants that have no class yet.
    fn compile_new_variants(&mut self) {
        let Catalog { pods, classes, tables, .. } = &mut self.catalog;
        pods.variants[self.of_variant.len()..].iter().for_each(|variant| classes.compile_terms(variant, tables));
    }

    fn classify_new_variants(&mut self, cluster: &Cluster) {
        let known = self.of_variant.len();
        let Catalog { pods, classes, tables, .. } = &mut self.catalog;
        for variant in pods.variants[known..].iter() {
            let class = classes.classify(cluster, variant, Default::default(), tables);
            self.of_variant.push((class, classes.replica_set_of(variant)));
        }
    }

    fn rebuild(&mut self, cluster: &Cluster) {
        let catalog = &mut self.catalog;
        (catalog.tables, catalog.classes, catalog.verdicts, self.of_variant) = Default::default();
        catalog.pods.renumber_variants();
        catalog.node_specs.forget_profiles();
        self.swept_variants = catalog.pods.variants.len();
        self.compile_new_variants();
        self.catalog.classes.index_terms(&self.catalog.tables);
        self.classify_new_variants(cluster);

        let Catalog { pods, classes, tables, storage, devices, .. } = &mut self.catalog;
        let ids: Vec<_> = pods.ids().collect();
        ids.iter().for_each(|id| (pods.class[*id], pods.replica_set[*id]) = self.of_variant[pods.variant[*id]]);
        let unresolved = ids.iter().map(|id| (*id, classes.all[pods.class[*id]].wants_devices));
        let unresolved: Vec<_> =
            unresolved.filter(|(id, wants_devices)| *wants_devices || pods.has_volumes[*id]).collect();
        let with_volumes = unresolved.iter().map(|(id, _)| pods.get(*id)).filter(|pod| !pod.volumes.is_empty());
        let mut volumes = VolumeResolver::new(cluster, &Vec::from_iter(with_volumes));
        let mut claims = Resolver::new(cluster, unresolved.iter().filter(|own| own.1).map(|own| pods.get(own.0)));
        let classify = |&(id, wants_devices): &(PodId, bool)| {
            let pod = pods.get(id);
            let of_volumes = if pod.volumes.is_empty() { Default::default() } else { volumes.needs(pod, tables) };
            let needs = (of_volumes, wants_devices.then(|| claims.needs(pod)));
            (id, classes.classify(cluster, &pods.variants[pods.variant[id].index()], needs, tables))
        };
        let resolved: Vec<_> = unresolved.iter().map(classify).collect();
        (*storage, *devices) = (volumes.finish(), claims.finish());
        resolved.into_iter().for_each(|(id, class)| pods.class[id] = class);
        ids.iter().for_each(|id| classes.all[pods.class[*id]].pods += 1);
        set_affinity_depths(&mut classes.all, tables.counters.len());

        let nodes = std::mem::take(&mut self.state.nodes).into_iter();
        let nodes = nodes.map(|node| NodeState { pods: node.pods, ..NodeState::absent(node.node_spec) });
        self.state = State { nodes: nodes.collect(), ..State::new(&self.catalog) };
        let specs: Vec<_> =
            NodeSpecId::all(self.kinds.len()).filter(|id| self.kinds[*id] != SpecKind::Removed).collect();
        self.load(&specs);
        self.inputs = Some(self.inputs_of(cluster));
    }

    /// Describes the specs, and counts the existing nodes among them with their pods.
    fn load(&mut self, specs: &[NodeSpecId]) {
        let Catalog { node_specs, storage, devices, tables, verdicts, .. } = &mut self.catalog;
        let profiles = node_specs.profiles.len();
        specs.iter().for_each(|id| node_specs.describe(*id, storage, devices, tables));
        if node_specs.profiles.len() > profiles {
            verdicts.iter_mut().for_each(Verdicts::forget);
        }
        verdicts.extend(tables.filters[verdicts.len()..].iter().map(Verdicts::new));
        self.state.free.resize(self.kinds.len() * tables.dimensions.len(), 0);
        for id in specs.iter().filter(|id| self.kinds[**id] == SpecKind::Node) {
            self.state.open(&self.catalog, NodeId(id.0));
        }
    }
}

/// Returns whether nothing has changed that the resolving of claims reads from a pod.
fn has_same_claims(before: &Pod, after: &Pod) -> bool {
    (&before.uid, &before.spec, &before.predicted_by) == (&after.uid, &after.spec, &after.predicted_by)
        && before.deleting.is_some() == after.deleting.is_some()
}
