//! Groups that may launch any offering that meets their requirements.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    CapacityType, InstanceType, Labels, Name, NodeTemplate, Operator, Requirement, Selector, Taint, TypeOffering, keys,
};

/// The cluster's open groups, by name.
pub type OpenGroups = BTreeMap<Name, OpenSpec>;

/// The `spec` of a NodeGroup that has `requirements`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenSpec {
    /// The existing group whose image, network and identity its nodes copy, by its name or by the cloud's id.
    pub like: Option<Name>,
    pub requirements: Selector,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// Nodes register with these, and an agent on the node lifts them. Pods need not tolerate them.
    pub startup_taints: Vec<Taint>,
}

impl OpenSpec {
    /// Returns the node that the offering becomes in this group. A provider gives it exactly these labels and taints,
    /// and the start-up taints.
    pub fn node(&self, group: &Name, of_type: &InstanceType, offering: &TypeOffering) -> NodeTemplate {
        let terms = Name::from(offering.capacity_type.as_str());
        let own = [
            (keys::INSTANCE_TYPE, &of_type.name),
            (keys::ZONE, &offering.zone),
            (keys::CAPACITY_TYPE, &terms),
            (keys::KARPENTER_CAPACITY_TYPE, &terms),
            (keys::NODE_GROUP, group),
        ];
        let own =
            own.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.into(), value.clone()));
        // A group cannot say that a machine is other than it is, so the type's labels win.
        let stated = self.labels.iter().chain(of_type.node.labels.iter()).chain(offering.labels.iter());
        let mut taints = self.taints.clone();
        let inherent = of_type.node.taints.iter().chain(&offering.taints);
        taints.extend(
            inherent
                .filter(|it| !self.taints.iter().any(|own| (&own.key, own.effect) == (&it.key, it.effect)))
                .cloned(),
        );
        NodeTemplate { labels: stated.cloned().chain(own).collect(), taints, ..of_type.node.clone() }
    }

    /// Returns the requirements with the safe defaults for what they leave open: no spot, no burstable type, and only
    /// `arch`, which is that of the group that is copied.
    pub fn requirements_in_force(&self, arch: Option<&Name>) -> Selector {
        let stated = || self.requirements.0.iter();
        let is_stated = |keys: &[&str]| stated().any(|own| keys.contains(&own.key.as_str()));
        let names_types = stated().any(|own| {
            const ENDINGS: [&str; 6] =
                ["/instance-type", "/instance-family", "/instance-category", "/sku-name", "/sku-family", "/sku-series"];
            matches!(own.operator, Operator::In(_)) && ENDINGS.iter().any(|ending| own.key.ends_with(ending))
        });
        let defaults = [
            (!is_stated(&[keys::CAPACITY_TYPE, keys::KARPENTER_CAPACITY_TYPE]))
                .then(|| Requirement::not_equals(keys::CAPACITY_TYPE, CapacityType::Spot.as_str())),
            (!is_stated(&[keys::BURSTABLE]) && !names_types).then(|| Requirement::not_equals(keys::BURSTABLE, "true")),
            arch.filter(|_| !is_stated(&[keys::ARCH])).map(|arch| Requirement::equals(keys::ARCH, arch.clone())),
        ];
        Selector(stated().cloned().chain(defaults.into_iter().flatten()).collect())
    }
}
