//! Which groups may grow, and which groups and nodes must be left as they are.

use plimsoll_model::{KeepReason, Kind, NodeState, Pause, Refusal, Warning};
use rustc_hash::FxHashSet;

use super::{Inputs, Overlay, Tracker};
use crate::nodes::Membership;
use crate::{Cloud, Effects, FOREIGN_GROUP_WARNING, Group, Restrictions, warnings};

impl Tracker {
    /// Gives each group its size and its availability, and the inventory its warnings and its protected nodes.
    pub(super) fn complete(
        &mut self,
        seen: &Membership,
        mut of_claims: Vec<Warning>,
        inputs: Inputs,
        cloud: &Cloud,
        out: &mut dyn Effects,
    ) {
        let Inputs { cluster, settings, now, .. } = inputs;
        let (inventory, (pause, of_pause)) = (&mut self.inventory, cluster.pause(&settings.general));
        let mut warnings = self.object_warnings.of(cluster);
        warnings.extend(cluster.on_demand_warnings(&settings.pods));
        warnings.extend(self.catalog.iter().flat_map(|own| &own.warnings).cloned().chain(of_pause));
        self.growing.clear();
        for ((group, described), own) in inventory.groups.values_mut().zip(self.catalog.iter()).zip(&seen.groups) {
            (group.size, group.has_joined) = (own.size(), described.group.has_joined || own.has_nodes);
            group.refusal = described.group.refusal.clone();
            warnings.extend(warnings::of_size(group, settings));
            if own.is_managed() && !cloud.is_for_this_cluster(group) {
                of_claims.extend(refuse_if_foreign(group));
            }
            let overlay = Overlay::of(&described.group, &self.backoffs, &self.interruptions, now.at, out);
            let (last, offerings) = self.offerings.entry(group.name.clone()).or_default();
            if *last != overlay {
                *offerings = overlay.offerings(&group.name, &self.backoffs, now);
            }
            (*last, group.offerings) = (overlay, offerings.clone());
            let open = own.listed.and_then(|listed| listed.open.as_ref());
            group.free_addresses = open.map(|open| open.free_addresses.clone()).unwrap_or_default();
            let backoff =
                group.cheapest_offering().filter(|_| group.has_no_offering_left()).and_then(|own| own.refusal.clone());
            let outage = cloud.outage_of(&group.name, now.at, out);
            group.refusal = group.refusal.take().or(backoff).or(outage.refusal);
            let paused = (pause != Pause::Running).then_some(KeepReason::Paused);
            group.hold = paused.or_else(|| described.group.hold.clone()).or(outage.hold);
            if !outage.unconfirmed.is_empty() {
                let ids: FxHashSet<_> = outage.unconfirmed.iter().map(|claim| claim.id).collect();
                let claims = group.claims.iter_mut().filter(|claim| claim.state == NodeState::Requested);
                claims.filter(|claim| ids.contains(&claim.id)).for_each(|claim| claim.state = NodeState::Unconfirmed);
            }
            if group.claims.iter().any(|claim| claim.state.is_on_its_way()) {
                self.growing.insert(group.name.clone());
            }
        }
        warnings.append(&mut of_claims);

        let protected: FxHashSet<_> =
            seen.groups.iter().filter_map(|own| own.listed).flat_map(|own| &own.protected).collect();
        let nodes = seen.nodes.iter().map(|own| own.node).take_while(|_| !protected.is_empty());
        let held = nodes.filter(|node| node.instance.as_ref().is_some_and(|id| protected.contains(id)));
        inventory.held = held.map(|node| (node.name.clone(), KeepReason::ProtectedInstance)).collect();
        (inventory.pause, inventory.warnings) = (pause, warnings);
    }

    /// Adds what only the autoscaler knows. It holds until the next refresh, which must be followed by another call.
    pub fn restrict(&mut self, Restrictions { held, futile, refused, hold_all }: Restrictions) {
        let inventory = &mut self.inventory;
        inventory.held.extend(held);
        (inventory.futile, inventory.refused) = (futile, refused);
        if hold_all.is_some() && inventory.pause == Pause::Running {
            inventory.groups.values_mut().for_each(|group| group.hold = hold_all.clone());
        }
    }
}

/// Stops counting on a group that has never had a Node here, once one of its machines has failed to become one.
fn refuse_if_foreign(group: &mut Group) -> Option<Warning> {
    let is_stranger = |state| matches!(state, NodeState::Unregistered | NodeState::Overdue | NodeState::Failed);
    if !group.claims.iter().any(|claim| is_stranger(claim.state)) {
        return None;
    }
    group.refusal.get_or_insert(Refusal::Unusable(FOREIGN_GROUP_WARNING.into()));
    for claim in group.claims.iter_mut().filter(|claim| claim.state.is_upcoming()) {
        claim.state = if claim.instance.is_some() { NodeState::Unregistered } else { NodeState::Unconfirmed };
    }
    Some(Warning::new(Kind::NodeGroup, &group.name, FOREIGN_GROUP_WARNING))
}
