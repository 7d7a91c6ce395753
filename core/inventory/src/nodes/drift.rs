//! Which nodes differ from what their group would launch now. Whatever is in doubt counts as no difference.

use std::cell::LazyCell;

use plimsoll_model::{
    CloudGroup, Drift, InstanceId, Name, Node, OfferingKey, Requirement, Selector, Taint, TemplateDigest,
};
use rustc_hash::FxHashSet;

use super::{Membership, is_lasting};
use crate::groups::{Catalog, Supply};
use crate::{Group, Inputs, Inventory};

/// Gives each node's status its drift. The groups must have their holds, and the statuses the order of `seen`.
pub(crate) fn find_drift(seen: &Membership, catalog: &Catalog, inputs: Inputs, inventory: &mut Inventory) {
    let groups = inventory.groups.values().zip(&seen.groups).zip(catalog.iter());
    let baselines: Vec<_> =
        groups.map(|((group, own), described)| Baseline::of(group, own.listed, described.supply.as_ref())).collect();
    for (own, status) in seen.nodes.iter().zip(inventory.nodes.values_mut()) {
        let baseline = own.group.filter(|_| own.works()).and_then(|group| baselines[group.0].as_ref());
        status.drift = baseline.and_then(|baseline| baseline.drift_of(own.node, status.offering.as_ref(), inputs));
    }
}

/// What one group's nodes are compared with.
struct Baseline<'a> {
    group: &'a Group,
    outdated: FxHashSet<&'a InstanceId>,
    /// The nodes that are known to have been launched from another template.
    of_other_templates: FxHashSet<&'a Name>,
    /// An open group's catalogue, and its requirements with their defaults.
    open: Option<(&'a Supply, Selector)>,
}

impl<'a> Baseline<'a> {
    /// A group that offers nothing has none: its catalogue is missing, or its requirements have a slip in them.
    fn of(group: &'a Group, listed: Option<&'a CloudGroup>, supply: Option<&'a Supply>) -> Option<Self> {
        let offered = group.offerings.iter().find(|own| own.template.is_some()).filter(|_| group.hold.is_none())?;
        // All of a group's offerings have one digest.
        let differs = |then: TemplateDigest| offered.template_digest.is_some_and(|now| now != then);
        let stale = group.claims.iter().filter(|claim| claim.template.is_some_and(differs));
        Some(Self {
            group,
            outdated: listed.into_iter().flat_map(|listed| &listed.outdated).collect(),
            of_other_templates: stale.filter_map(|claim| claim.node.as_ref()).collect(),
            open: supply.map(|supply| (supply, supply.requirements())),
        })
    }

    fn drift_of(&self, node: &Node, offering: Option<&Name>, inputs: Inputs) -> Option<Drift> {
        if node.instance.as_ref().is_some_and(|id| self.outdated.contains(id)) {
            return Some(Drift::Image);
        } else if self.of_other_templates.contains(&node.name) {
            return Some(Drift::Template);
        }
        let (spec, (supply, requirements)) = self.group.open.as_ref().zip(self.open.as_ref())?;
        let is_offered = offering.and_then(|own| self.group.offering(own)).is_some_and(|own| own.template.is_some());
        // A node that someone else launched lacks some of the labels that its type stands for.
        let implied = LazyCell::new(|| supply.labels_of(&OfferingKey::of_labels(&node.labels)?));
        let health = &inputs.settings.health;
        let is_settled = node.created.is_none_or(|created| inputs.now.wall.since(created) >= health.max_startup_time);

        let is_unmet = |Requirement { key, operator }: &Requirement| {
            let value = node.labels.lookup(key).or_else(|| implied.as_ref()?.lookup(key));
            !operator.accepts(value) && (value.is_some() || (implied.is_some() && is_settled))
        };
        let lacks_label = |(key, value): &(Name, Name)| match node.labels.lookup(key) {
            // A type's own label wins over the template's.
            Some(own) => own != value && implied.as_ref().is_some_and(|labels| labels.lookup(key) != Some(own)),
            None => is_settled,
        };
        let lacks_taint = |taint: &Taint| is_settled && is_lasting(taint, health) && !node.taints.contains(taint);
        if !is_offered && requirements.0.iter().any(is_unmet) {
            Some(Drift::Requirements)
        } else if spec.labels.iter().any(lacks_label) {
            Some(Drift::Label)
        } else {
            spec.taints.iter().any(lacks_taint).then_some(Drift::Taint)
        }
    }
}
