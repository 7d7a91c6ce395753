//! Where pods are during one plan. Every change is journalled, so a trial costs what it touches and can be undone.

use plimsoll_model::{Pod, PodSpec, Price, Resources};

use crate::catalog::{Catalog, Dimension, Profile};
use crate::rules::volumes::Binding;
use crate::state::{NodeState, State};
use crate::{ClassId, DimensionId, NodeId, NodeSpec, NodeSpecId, PodId, Presence, VariantId, devices};

/// A state to roll back to.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

#[derive(Clone, Copy)]
enum Undo {
    AddNode,
    Place(NodeId),
    Evict {
        node: NodeId,
        pod: PodId,
        at: usize,
    },
    Presence(NodeId, Presence),
    Reserve {
        node: NodeId,
        dimension: DimensionId,
        amount: i64,
    },
    TakeVolume(usize),
    BindClaim(usize),
    /// What to undo is the last entry of the journal of devices.
    Devices,
}

#[derive(Clone)]
pub struct Snapshot<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) state: State<'a>,
    journal: Vec<Undo>,
    device_journal: Vec<devices::Undo>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(catalog: &'a Catalog, state: State<'a>) -> Self {
        Self { catalog, state, journal: Vec::new(), device_journal: Vec::new() }
    }

    /// Returns a copy that cannot be rolled back to any earlier state.
    pub fn fork(&self) -> Self {
        Self::new(self.catalog, self.state.clone())
    }

    #[inline]
    pub fn pod(&self, pod: PodId) -> &'a Pod {
        self.catalog.pods.get(pod)
    }

    #[inline]
    pub fn class_of(&self, pod: PodId) -> ClassId {
        self.catalog.pods.class[pod]
    }

    #[inline]
    pub fn variant_of(&self, pod: PodId) -> VariantId {
        self.catalog.pods.variant[pod]
    }

    /// Returns the pod's requests on one scale: about what they cost by the hour.
    #[inline]
    pub fn size_of(&self, pod: PodId) -> Price {
        self.catalog.class_of(pod).size
    }

    #[inline]
    pub fn spec_of(&self, class: ClassId) -> &'a PodSpec {
        &self.catalog.class(class).spec
    }

    pub fn variant_count(&self) -> usize {
        self.catalog.pods.variants.len()
    }

    pub fn class_count(&self) -> usize {
        self.catalog.classes.all.len()
    }

    pub fn node_count(&self) -> usize {
        self.state.nodes.len()
    }

    /// Returns how many kinds of room a node has. The first three are CPU, memory and pods.
    pub fn dimensions(&self) -> usize {
        self.catalog.tables.dimensions.len()
    }

    /// Returns what a pod of the class takes, as dimensions and amounts above zero.
    pub fn demand(&self, class: ClassId) -> &'a [(DimensionId, i64)] {
        &self.catalog.class(class).demand
    }

    /// Returns what is free of each dimension. That is below zero on a node that is overcommitted.
    #[inline]
    pub fn free(&self, node: NodeId) -> &[i64] {
        let dimensions = self.dimensions();
        &self.state.free[node.index() * dimensions..][..dimensions]
    }

    /// Returns what the node has of each dimension.
    pub fn capacity(&self, node: NodeId) -> &[i64] {
        &self.catalog.node_specs.all[self.node(node).node_spec].capacity
    }

    pub fn node_spec(&self, node: NodeId) -> &NodeSpec {
        &self.catalog.node_specs.all[self.node(node).node_spec].spec
    }

    /// Nodes with the same number differ in no label or taint that a pod looks at, hostname aside.
    pub(crate) fn profile_of(&self, node: NodeId) -> usize {
        self.node(node).profile
    }

    pub fn pods_on(&self, node: NodeId) -> &[PodId] {
        &self.node(node).pods
    }

    pub fn presence(&self, node: NodeId) -> Presence {
        self.node(node).presence
    }

    /// Returns what a node made from the template would have free in each dimension, with this load and these pods.
    pub fn room_on_new_node(&self, template: NodeSpecId, load: &Resources, pods: &[PodId]) -> Vec<i64> {
        let mut room = self.catalog.node_specs.all[template].capacity.to_vec();
        let reserved = load.iter().filter_map(|(resource, amount)| Some((self.dimension_of(resource)?, amount)));
        let requested = pods.iter().flat_map(|pod| self.catalog.class_of(*pod).demand.iter().copied());
        reserved.chain(requested).for_each(|(dimension, amount)| room[dimension] = (room[dimension] - amount).max(0));
        room
    }

    pub fn add_node(&mut self, node_spec: NodeSpecId) -> NodeId {
        let node = NodeId::at(self.state.nodes.len());
        self.state.nodes.push(NodeState::absent(node_spec));
        self.state.free.resize(self.state.nodes.len() * self.dimensions(), 0);
        self.state.open(self.catalog, node);
        self.journal.push(Undo::AddNode);
        node
    }

    /// Records a pod that is on the node already, with devices for its claims. No rule is checked.
    pub fn bind(&mut self, pod: PodId, node: NodeId) {
        if self.catalog.class_of(pod).devices.is_some() {
            self.allocate(pod, node);
        }
        self.nominate(pod, node);
    }

    /// Keeps room for a pod as the scheduler does for a nominated one, which holds no device.
    pub(crate) fn nominate(&mut self, pod: PodId, node: NodeId) {
        self.state.nodes[node].pods.to_mut().push(pod);
        self.state.charge(self.catalog, pod, node, 1);
        self.journal.push(Undo::Place(node));
    }

    /// Puts a pod on the node, and gives its unbound claims their volumes. No rule is checked.
    pub fn place(&mut self, pod: PodId, node: NodeId) {
        let class = self.catalog.class_of(pod);
        if !class.volumes.unbound.is_empty() {
            for (claim, binding) in class.volumes.unbound.iter().zip(self.bindings(class, node).unwrap_or_default()) {
                if let Some(shared) = claim.shared.filter(|shared| self.state.shared_claims[*shared].is_none()) {
                    self.state.shared_claims[shared] = Some(binding);
                    self.journal.push(Undo::BindClaim(shared));
                }
                if let Binding::Volume(volume) = binding
                    && !std::mem::replace(&mut self.state.volume_taken[volume], true)
                {
                    self.journal.push(Undo::TakeVolume(volume));
                }
            }
        }
        self.bind(pod, node);
    }

    /// Takes the pod off the node, if it is there.
    pub fn evict(&mut self, pod: PodId, node: NodeId) {
        let pods = &mut self.state.nodes[node].pods;
        if let Some(at) = pods.iter().rposition(|own| *own == pod) {
            pods.to_mut().remove(at);
            self.state.charge(self.catalog, pod, node, -1);
            self.journal.push(Undo::Evict { node, pod, at });
            if self.catalog.class_of(pod).devices.is_some() {
                self.release(pod, node);
            }
        }
    }

    /// Takes room on the node for something that is not a pod of the snapshot.
    pub fn reserve(&mut self, node: NodeId, amounts: &Resources) {
        for (resource, amount) in amounts.iter() {
            if let Some(dimension) = self.dimension_of(resource) {
                *self.state.free_mut(self.catalog, node, dimension) -= amount;
                self.journal.push(Undo::Reserve { node, dimension, amount });
            }
        }
    }

    /// Takes as much room on the node as the pod needs, or with a sign of -1 gives it back. No pod moves.
    pub fn reserve_for(&mut self, pod: PodId, node: NodeId, sign: i64) {
        for &(dimension, amount) in self.demand(self.class_of(pod)) {
            *self.state.free_mut(self.catalog, node, dimension) -= sign * amount;
            self.journal.push(Undo::Reserve { node, dimension, amount: sign * amount });
        }
        match self.catalog.class_of(pod).devices {
            Some(_) if sign < 0 => self.release(pod, node),
            Some(_) => self.restore(pod, node),
            None => {}
        }
    }

    /// Returns `None` if no pod asks for the resource.
    pub fn dimension_of(&self, resource: &str) -> Option<DimensionId> {
        let is_it = |dimension: &Dimension| matches!(dimension, Dimension::Resource(name) if name == resource);
        self.catalog.tables.dimensions.iter().position(is_it).map(DimensionId::at)
    }

    pub fn set_presence(&mut self, node: NodeId, presence: Presence) {
        self.journal.push(Undo::Presence(node, self.presence(node)));
        self.state.set_presence(self.catalog, node, presence);
    }

    pub fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    /// Undoes everything since the mark was made.
    pub fn roll_back(&mut self, mark: Mark) {
        let (state, catalog) = (&mut self.state, self.catalog);
        for undo in self.journal.drain(mark.0.min(self.journal.len())..).rev() {
            match undo {
                Undo::AddNode => {
                    state.count_node(catalog, NodeId::at(state.nodes.len() - 1), -1);
                    state.nodes.pop();
                    state.free.truncate(state.nodes.len() * catalog.tables.dimensions.len());
                }
                Undo::Place(node) => {
                    if let Some(pod) = state.nodes[node].pods.to_mut().pop() {
                        state.charge(catalog, pod, node, -1);
                    }
                }
                Undo::Evict { node, pod, at } => {
                    state.nodes[node].pods.to_mut().insert(at, pod);
                    state.charge(catalog, pod, node, 1);
                }
                Undo::Presence(node, presence) => state.set_presence(catalog, node, presence),
                Undo::Reserve { node, dimension, amount } => *state.free_mut(catalog, node, dimension) += amount,
                Undo::TakeVolume(volume) => state.volume_taken[volume] = false,
                Undo::BindClaim(shared) => state.shared_claims[shared] = None,
                Undo::Devices => self.device_journal.pop().into_iter().for_each(|undo| state.allocations.undo(undo)),
            }
        }
    }

    /// Makes the present state the earliest that can be rolled back to. Marks made before are void.
    pub fn commit(&mut self) {
        self.journal.clear();
        self.device_journal.clear();
    }

    pub(crate) fn note(&mut self, undo: devices::Undo) {
        self.journal.push(Undo::Devices);
        self.device_journal.push(undo);
    }

    #[inline]
    pub(crate) fn node(&self, node: NodeId) -> &NodeState<'a> {
        &self.state.nodes[node]
    }

    pub(crate) fn profile(&self, node: NodeId) -> &Profile {
        &self.catalog.node_specs.profiles[self.node(node).profile]
    }

    /// Returns the counter's count in the node's domain, or `None` if the node lacks the label.
    #[inline]
    pub(crate) fn count_at(&self, counter: usize, node: NodeId) -> Option<u32> {
        let domain = self.node(node).domain(self.catalog, self.catalog.tables.counters[counter].key)?;
        Some(self.state.counters[counter].count(domain))
    }
}

/// Two snapshots of one catalog are equal if they hold the same nodes and pods.
impl PartialEq for Snapshot<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state
    }
}
