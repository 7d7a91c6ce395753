//! `VolumeBinding`, `VolumeZone`, `VolumeRestrictions` and `NodeVolumeLimits`: the parts that depend on other pods.

use plimsoll_model::{Mismatch, NodeAffinity};

use crate::catalog::{Class, UnboundClaim};
use crate::{FilterFailure, NodeId, Rule, Snapshot};

/// How an unbound claim gets its volume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binding {
    /// It takes this available volume.
    Volume(usize),
    /// One is made for this node.
    Provisioned(NodeId),
}

impl Snapshot<'_> {
    pub(super) fn check_volumes(&self, class: &Class, node: NodeId) -> Result<(), FilterFailure> {
        let (needs, rules) = (&class.volumes, self.catalog.rules);
        if rules.has(Rule::VolumeBinding) {
            if needs.unusable.is_some() {
                return Err(FilterFailure::UnusableClaim);
            }
            self.bindings(class, node)?;
        }
        if let Some(claim) = self.claim_in_use(class).filter(|_| rules.has(Rule::ReadWriteOncePod)) {
            return Err(FilterFailure::ClaimInUse(claim as u32));
        }
        if let Some(at) = self.disk_in_use(class, node).filter(|_| rules.has(Rule::DiskConflicts)) {
            return Err(FilterFailure::DiskInUse(at as u32));
        }
        let unattached =
            || needs.shared_disks.iter().filter(|(_, disk)| !self.node(node).shared_disks.contains(&(*disk as u32)));
        for &(dimension, _) in unattached().filter(|_| rules.has(Rule::AttachLimits)) {
            let own = needs.own_disks.iter().find(|(own, _)| *own == dimension).map_or(0, |(_, count)| *count);
            if own + unattached().filter(|(other, _)| *other == dimension).count() as i64 > self.free(node)[dimension] {
                return Err(FilterFailure::Short { dimension });
            }
        }
        Ok(())
    }

    pub(super) fn claim_in_use(&self, class: &Class) -> Option<usize> {
        class.volumes.contested_claims.iter().copied().find(|claim| self.state.claim_users[*claim] > 0)
    }

    pub(super) fn claim_obstacle(&self, class: &Class) -> Option<Mismatch> {
        class.volumes.unusable.clone().map(|(claim, problem)| Mismatch::Claim { claim, problem })
    }

    /// Returns the first of the class's exclusive disks that a pod on the node holds.
    fn disk_in_use(&self, class: &Class, node: NodeId) -> Option<usize> {
        let held = || self.pods_on(node).iter().flat_map(|pod| &self.catalog.class_of(*pod).volumes.exclusive);
        let mut wanted = class.volumes.exclusive.iter();
        wanted.position(|(disk, reads)| held().any(|(other, other_reads)| disk == other && !(*reads && *other_reads)))
    }

    /// Returns how each of the class's unbound claims would be bound on this node.
    pub(crate) fn bindings(&self, class: &Class, node: NodeId) -> Result<Vec<Binding>, FilterFailure> {
        let mut bindings = Vec::new();
        for (at, claim) in class.volumes.unbound.iter().enumerate() {
            bindings.push(self.binding(claim, node, &bindings).ok_or(FilterFailure::NoVolume(at as u32))?);
        }
        Ok(bindings)
    }

    fn binding(&self, claim: &UnboundClaim, node: NodeId, earlier: &[Binding]) -> Option<Binding> {
        let node_spec = self.node_spec(node);
        let reaches = |place: &Option<NodeAffinity>| {
            place.as_ref().is_none_or(|place| place.matches(&node_spec.name, &node_spec.labels))
        };
        let is_near = |volume: &usize| reaches(&self.catalog.storage.available[*volume]);
        let is_free =
            |volume: &usize| !self.state.volume_taken[*volume] && !earlier.contains(&Binding::Volume(*volume));
        let can_provision = claim.provision.as_ref().is_some_and(reaches);
        match claim.shared.and_then(|shared| self.state.shared_claims[shared]) {
            Some(made @ Binding::Volume(volume)) => is_near(&volume).then_some(made),
            // Where else a volume that is yet to be made will reach is not known.
            Some(made @ Binding::Provisioned(first)) => {
                (first == node || (claim.spans_nodes && can_provision)).then_some(made)
            }
            None => {
                let volume = claim.candidates.iter().copied().filter(is_free).find(is_near);
                volume.map(Binding::Volume).or(can_provision.then_some(Binding::Provisioned(node)))
            }
        }
    }
}
