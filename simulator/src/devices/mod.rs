//! `DynamicResources`: the allocation of devices to ResourceClaims.
//!
//! The [`Catalog`] has what is published and held when a plan begins. A snapshot keeps only what it has changed.

mod allocator;
mod catalog;
mod claims;
mod describe;
mod pools;
mod usage;

use std::sync::LazyLock;

use allocator::{Allocator, Stop};
use catalog::Holding;
pub(crate) use catalog::{Catalog, Offer};
pub(crate) use claims::Resolver;
use claims::{ClaimNeed, Needs};
use plimsoll_model::{Name, NodeAffinity};
use rustc_hash::FxHashMap;
pub use usage::{DeviceUse, Footprint};

use crate::catalog::Class;
use crate::{ClassId, FilterFailure, NodeId, PodId, Rule, Snapshot};

static NO_DEVICES: LazyLock<Offer> = LazyLock::new(Offer::default);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Allocations {
    /// What is held of a node's own devices or, under `None`, of the network's. It stands in for the catalog's list.
    held: FxHashMap<Option<NodeId>, Vec<Holding>>,
    /// Where the first of its pods had each shared claim allocated.
    shared: FxHashMap<usize, SharedAllocation>,
}

#[derive(Clone, Debug, PartialEq)]
struct SharedAllocation {
    /// This is set if some device is that node's own, or binds to it.
    node: Option<NodeId>,
    network: Vec<usize>,
}

#[derive(Clone)]
pub(crate) enum Undo {
    Held(Option<NodeId>, Option<Vec<Holding>>),
    Shared(usize),
}

impl Allocations {
    pub fn undo(&mut self, undo: Undo) {
        match undo {
            Undo::Held(place, Some(before)) => _ = self.held.insert(place, before),
            Undo::Held(place, None) => _ = self.held.remove(&place),
            Undo::Shared(claim) => _ = self.shared.remove(&claim),
        }
    }
}

impl<'a> Snapshot<'a> {
    /// Checks only the class's claims.
    pub fn check_claims(&self, class: ClassId, node: NodeId) -> Result<(), FilterFailure> {
        self.check_devices(self.catalog.class(class), node)
    }

    /// Returns whether the node's devices would meet the class's claims if nobody held any.
    pub fn has_devices_for(&self, class: ClassId, node: NodeId) -> bool {
        self.needs_of(self.catalog.class(class)).is_none_or(|needs| {
            let mut allocator = Allocator::new(&self.catalog.devices, self.offer(node), [&[], &[]]);
            self.out_of_reach(needs, node).is_none() && allocator.allocate(self.unallocated(needs, node)) == Ok(true)
        })
    }

    pub(crate) fn check_devices(&self, class: &Class, node: NodeId) -> Result<(), FilterFailure> {
        let Some(needs) = self.needs_of(class).filter(|_| self.catalog.rules.has(Rule::Devices)) else { return Ok(()) };
        if needs.obstacle.is_some() || self.out_of_reach(needs, node).is_some() {
            return Err(FilterFailure::Devices { is_error: false });
        }
        let mut claims = self.unallocated(needs, node).peekable();
        match claims.peek().is_some().then(|| self.allocator(node).allocate(claims)) {
            None | Some(Ok(true)) => Ok(()),
            Some(Ok(false) | Err(Stop::TooComplex)) => Err(FilterFailure::Devices { is_error: false }),
            Some(Err(_)) => Err(FilterFailure::Devices { is_error: true }),
        }
    }

    /// Allocates the pod's claims on the node, if they can all be met and the pod has no devices there already.
    pub(crate) fn allocate(&mut self, id: PodId, node: NodeId) {
        let Some(needs) = self.needs_of(self.catalog.class_of(id)) else { return };
        let (pod, mut allocator) = (self.pod(id), self.allocator(node));
        let mut held = [Some(node), None].into_iter().flat_map(|place| self.held(place));
        if pod.node() == Some(&self.node_spec(node).name) && held.any(|own| own.pod.as_ref() == Some(&pod.key)) {
            return;
        }
        let claims: Vec<_> = self.unallocated(needs, node).collect();
        if allocator.allocate(claims.iter().copied()) != Ok(true) {
            return;
        }
        for place in [Some(node), None] {
            let holder = |claim: usize| claims[claim].shared.is_none().then(|| pod.key.clone());
            let taken: Vec<_> = allocator.holdings(place.is_none(), holder).collect();
            if !taken.is_empty() {
                self.set_held(place, [self.held(place), &taken].concat());
            }
        }
        for (at, claim) in claims.iter().enumerate().filter_map(|(at, claim)| Some((at, claim.shared?))) {
            let devices =
                || allocator.picks.iter().filter(|pick| pick.claim == at).map(|pick| &allocator.devices[pick.device]);
            let network = devices().filter(|own| own.is_network).map(|own| own.number).collect();
            let is_local = devices().any(|own| !own.is_network || own.slot.binds_to_node);
            let allocation = SharedAllocation { node: is_local.then_some(node), network };
            self.state.allocations.shared.insert(claim, allocation);
            self.note(Undo::Shared(claim));
        }
    }

    /// Frees the devices that go with the pod.
    pub(crate) fn release(&mut self, id: PodId, node: NodeId) {
        let is_its = |own: &Holding| own.pod.as_ref() == Some(&self.catalog.pods.get(id).key);
        for place in [Some(node), None] {
            if self.held(place).iter().any(is_its) {
                self.set_held(place, self.held(place).iter().filter(|own| !is_its(own)).cloned().collect());
            }
        }
    }

    /// Gives the pod the devices that it had when the plan began, whoever else has them by now.
    pub(crate) fn restore(&mut self, id: PodId, node: NodeId) {
        let key = &self.pod(id).key;
        for place in [Some(node), None] {
            let own = self.held_at_start(place).iter().filter(|own| own.pod.as_ref() == Some(key));
            self.set_held(place, self.held(place).iter().chain(own).cloned().collect());
        }
    }

    fn set_held(&mut self, place: Option<NodeId>, held: Vec<Holding>) {
        let before = self.state.allocations.held.insert(place, held);
        self.note(Undo::Held(place, before));
    }

    fn held(&self, place: Option<NodeId>) -> &[Holding] {
        self.state.allocations.held.get(&place).map_or_else(|| self.held_at_start(place), Vec::as_slice)
    }

    fn held_at_start(&self, place: Option<NodeId>) -> &'a [Holding] {
        place.map_or(&self.catalog.devices.network_held, |node| &self.offer(node).held)
    }

    fn offer(&self, node: NodeId) -> &'a Offer {
        self.catalog.node_specs.all[self.node(node).node_spec].devices.as_deref().unwrap_or(&NO_DEVICES)
    }

    fn allocator(&self, node: NodeId) -> Allocator<'a> {
        Allocator::new(&self.catalog.devices, self.offer(node), [self.held(Some(node)), self.held(None)])
    }

    fn needs_of(&self, class: &Class) -> Option<&'a Needs> {
        self.catalog.devices.needs.get_index(class.devices?)
    }

    /// Returns the claims that would be allocated if the pod came to this node.
    fn unallocated(&self, needs: &'a Needs, node: NodeId) -> impl Iterator<Item = &'a ClaimNeed> {
        let is_allocated = |claim: usize| self.state.allocations.shared.contains_key(&claim);
        needs
            .claims
            .iter()
            .filter(move |own| own.applies_on(self.node_spec(node)) && !own.shared.is_some_and(is_allocated))
    }

    /// Returns an allocated claim whose devices the node cannot use, with the nodes that can if the cluster says so.
    fn out_of_reach(&self, needs: &'a Needs, node: NodeId) -> Option<(&'a Name, Option<&'a NodeAffinity>)> {
        let (spec, offer) = (self.node_spec(node), self.offer(node));
        let is_elsewhere = |claim: &&ClaimNeed| {
            claim.shared.and_then(|claim| self.state.allocations.shared.get(&claim)).is_some_and(|own| {
                own.node.is_some_and(|own| own != node) || own.network.iter().any(|slot| !offer.network.contains(slot))
            })
        };
        let before = needs.allocated.iter().find(|(_, nodes)| !nodes.matches(&spec.name, &spec.labels));
        let in_plan = || needs.claims.iter().find(is_elsewhere).map(|claim| (&claim.name, None));
        before.map(|(claim, nodes)| (claim, Some(nodes))).or_else(in_plan)
    }
}
