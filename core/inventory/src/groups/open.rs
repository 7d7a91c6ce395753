//! An open group's offerings: the instance types that meet its requirements, corrected by what its nodes have shown.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_model::{
    CapacityType, Commitment, HealthSettings, InstanceType, InterruptionRate, Labels, Name, Node, NodeTemplate,
    Offering, OfferingKey, OpenSpec, Operator, Price, Refusal, Requirement, Resources, Selector, TemplateDigest,
    TypeOffering, keys,
};
use rustc_hash::FxHashSet;

use super::labels::Topology;
use super::learned::ObservedType;
use super::source::Source;
use super::{Learned, gpus, template};
use crate::{Offerings, commitments, digest, offering_name};

/// A spot offering with no published rate is taken to be like the median of those that have one.
const USUAL_INTERRUPTIONS: InterruptionRate = InterruptionRate::from_thousandths(200);

/// All that the offerings follow from. They take milliseconds to make, so they are kept while this stays the same.
#[derive(Clone, PartialEq)]
pub(crate) struct Supply {
    group: Name,
    spec: OpenSpec,
    types: Arc<Vec<InstanceType>>,
    arch: Option<Name>,
    stated_price: Option<Price>,
    discounts: Vec<Commitment>,
    observed: BTreeMap<Name, ObservedType>,
    extra_load: Resources,
    has_gpu_driver: bool,
    /// The labels that storage drivers give to the nodes of each zone.
    zone_labels: BTreeMap<Name, Labels>,
}

/// Identifies what an open group itself says of its nodes. Estimates of a type's size are no part of it.
pub(super) fn digest_of(spec: &OpenSpec) -> TemplateDigest {
    TemplateDigest(digest(&(&spec.labels, spec.taints.iter().map(ToString::to_string).sorted().collect_vec())))
}

impl Supply {
    pub(super) fn of(source: &Source, price: Option<Price>, learned: &Learned, topology: &Topology) -> Option<Self> {
        let (spec, cluster) = (source.open()?.clone(), topology.cluster);
        let (types, arch) = (source.instance_types(cluster), source.copied_arch(cluster));
        let zones = types.iter().flat_map(|own| &own.offerings).map(|own| &own.zone).unique();
        let zone_labels = zones.map(|zone| (zone.clone(), topology.labels_of_zone(zone).collect())).collect();
        let observed = learned.template_of(source.name, None);
        Some(Self {
            group: source.name.clone(),
            spec,
            types,
            arch,
            stated_price: price,
            discounts: commitments::discounts(cluster).cloned().collect(),
            observed: learned.types_of(source.name).cloned().unwrap_or_default(),
            extra_load: observed.map(|own| own.extra_load.clone()).unwrap_or_default(),
            has_gpu_driver: gpus::has_driver(cluster),
            zone_labels,
        })
    }

    /// The last is named as the group is. It cannot be bought, and stands for every node that is of none of the others.
    pub(super) fn offerings(&self, health: &HealthSettings) -> Offerings {
        let (requirements, digest) = (self.requirements(), digest_of(&self.spec));
        let mut offerings = Vec::new();
        for of_type in self.types.iter() {
            let observed = self.observed.get(&of_type.name).filter(|own| own.is_of(of_type));
            for listed in &of_type.offerings {
                let Some(template) = self.template(of_type, listed, health) else { continue };
                if !requirements.matches(&template.labels) {
                    continue;
                }
                let is_spot = listed.capacity_type == CapacityType::Spot;
                let price = self.price(listed, &template);
                let mut template = match observed {
                    Some(observed) => template::corrected(&template, &observed.node),
                    None => template,
                };
                if self.has_gpu_driver {
                    gpus::presume(&mut template, observed.map(|own| &own.node));
                }
                gpus::count_in_capacity(&mut template);
                offerings.push(Offering {
                    name: offering_name(&self.group, &of_type.key_of(listed)),
                    instance_type: Some(of_type.name.clone()),
                    zone: Some(listed.zone.clone()),
                    capacity_type: listed.capacity_type,
                    price,
                    price_is_estimate: self.stated_price.or(listed.price).is_none(),
                    template: Some(template),
                    template_digest: Some(digest),
                    extra_load: self.extra_load.clone(),
                    refusal: None,
                    interruptions: listed.interruptions.or(is_spot.then_some(USUAL_INTERRUPTIONS)).unwrap_or_default(),
                    available: listed.available,
                    quota: of_type.quota.clone(),
                    addresses: of_type.addresses,
                });
            }
        }
        let refusal = Some(Refusal::Unusable("it no longer offers such a node".into()));
        offerings.push(Offering { name: self.group.clone(), refusal, ..Offering::default() });
        offerings.into()
    }

    pub fn requirements(&self) -> Selector {
        self.spec.requirements_in_force(self.arch.as_ref())
    }

    /// Returns the labels of a new node of this offering, if the catalogue has it, whatever the requirements say.
    pub fn labels_of(&self, key: &OfferingKey) -> Option<Labels> {
        InstanceType::find(self.types.iter(), key).map(|(own, listed)| self.spec.node(&self.group, own, listed).labels)
    }

    fn template(&self, of_type: &InstanceType, listed: &TypeOffering, health: &HealthSettings) -> Option<NodeTemplate> {
        let of_zone = self.zone_labels.get(&listed.zone)?.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        Some(template::once_started(self.spec.node(&self.group, of_type, listed), of_zone, health))
    }

    fn price(&self, listed: &TypeOffering, node: &NodeTemplate) -> Price {
        if listed.capacity_type == CapacityType::Reserved {
            return listed.price.unwrap_or_default();
        }
        let list_price = listed.price.unwrap_or_else(|| node.estimated_price());
        let discounted = || commitments::discounted(list_price, &node.labels, listed.capacity_type, &self.discounts);
        self.stated_price.unwrap_or_else(discounted)
    }

    /// Returns the price of a machine that the group has and would not launch now.
    pub fn price_of_retired(&self, key: Option<&OfferingKey>, node: Option<&Node>) -> Price {
        match key.and_then(|key| InstanceType::find(self.types.iter(), key)) {
            Some((of_type, listed)) => self.price(listed, &self.spec.node(&self.group, of_type, listed)),
            None => self.stated_price.or(node.map(|node| Price::estimate(&node.capacity))).unwrap_or_default(),
        }
    }

    /// Returns what looks like a slip in the requirements: a type or a family that does not exist, or an exclusion by a
    /// label that nothing has.
    pub(super) fn doubts(&self) -> Vec<String> {
        let doubt = |Requirement { key, operator }: &Requirement| {
            let (Operator::In(values) | Operator::NotIn(values)) = operator else { return None };
            let of_type = |own: &'_ InstanceType| {
                let first = self.spec.node(&self.group, own, own.offerings.first()?);
                first.labels.lookup(key).cloned()
            };
            let is_of_type = ["/instance-type", "/instance-family"].iter().any(|ending| key.ends_with(ending));
            if is_of_type {
                let known: FxHashSet<_> = self.types.iter().filter_map(of_type).collect();
                let unknown = values.iter().filter(|value| !known.contains(*value)).join(", ");
                return (!unknown.is_empty())
                    .then(|| format!("its requirement on {key} names {unknown}, which no offering has"));
            }
            let of_offerings =
                || self.types.iter().flat_map(|own| &own.offerings).any(|own| own.labels.lookup(key).is_some());
            let is_known =
                || *key == keys::BURSTABLE || self.types.iter().any(|own| of_type(own).is_some()) || of_offerings();
            let is_idle = matches!(operator, Operator::NotIn(_)) && !is_known();
            is_idle.then(|| format!("its requirement on {key} excludes nothing, since no offering has that label"))
        };
        self.spec.requirements.0.iter().filter_map(doubt).collect()
    }

    /// Says why the group has no offering, by the first requirement that leaves none.
    pub(super) fn why_empty(&self, health: &HealthSettings) -> String {
        let each = self.types.iter().flat_map(|own| own.offerings.iter().map(move |listed| (own, listed)));
        let mut left: Vec<_> = each.filter_map(|(own, listed)| self.template(own, listed, health)).collect();
        if left.is_empty() {
            return "it has no instance type to choose from; add InstanceType objects, which `plimsoll catalog` prints"
                .into();
        }
        for (at, requirement) in self.requirements().0.iter().enumerate() {
            let values =
                left.iter().filter_map(|node| node.labels.lookup(&requirement.key)).unique().take(6).join(", ");
            left.retain(|node| requirement.matches(&node.labels));
            if left.is_empty() {
                let default = if at < self.spec.requirements.0.len() { "" } else { "default " };
                let found =
                    if values.is_empty() { "none has that label".into() } else { format!("they have {values}") };
                return format!("no offering is left by the {default}requirement {requirement}; {found}");
            }
        }
        "no offering meets its requirements".into()
    }
}
