//! The objects of `resource.k8s.io`, as the cluster holds them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ClaimSpec, Counter, Device, ResourceClaim, count_gpus};
use crate::cluster::track;
use crate::{Cluster, Kind, Name, NodeAffinity, Object, ObjectKey, PodSpec, Shared, Taint, Time, Tracked};

/// A pod asks for a device of any class with this prefix and the class's name.
const IMPLICIT_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceClass {
    pub name: Name,
    /// CEL expressions.
    pub selectors: Vec<Name>,
    pub extended_resource: Option<Name>,
    pub created: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceSlice {
    pub name: Name,
    pub driver: Name,
    pub pool: Name,
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub slice_count: u32,
    pub reach: Reach,
    pub devices: Vec<PublishedDevice>,
    pub counters: Vec<Counter>,
}

/// The nodes that can use a device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reach {
    Node(Name),
    Nodes(NodeAffinity),
    #[default]
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedDevice {
    pub name: Name,
    pub device: Shared<Device>,
    /// Only those that keep requests off it.
    pub taints: Vec<Taint>,
    /// Under `perDeviceNodeSelection`, this stands in for the slice's.
    pub reach: Option<Reach>,
    /// `bindsToNode`: once allocated, it serves only the node that it was allocated for.
    #[serde(default)]
    pub binds_to_node: bool,
}

/// It taints the devices that match all that it states.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceTaintRule {
    pub name: Name,
    pub driver: Option<Name>,
    pub pool: Option<Name>,
    pub device: Option<Name>,
    /// Only the first version of the API has this and `selectors`.
    pub class: Option<Name>,
    pub selectors: Vec<Name>,
    pub has_selector: bool,
    /// This is `None` if its effect keeps no request off.
    pub taint: Option<Taint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeviceObject {
    Class(DeviceClass),
    Slice(ResourceSlice),
    Claim(ResourceClaim),
    ClaimTemplate(ObjectKey, Shared<ClaimSpec>),
    TaintRule(DeviceTaintRule),
}

impl From<DeviceObject> for Object {
    fn from(object: DeviceObject) -> Self {
        Self::Device(Box::new(object))
    }
}

impl DeviceObject {
    pub fn id(&self) -> (Kind, ObjectKey) {
        let global = |kind, name: &Name| (kind, ObjectKey::cluster_scoped(name.clone()));
        match self {
            Self::Class(class) => global(Kind::DeviceClass, &class.name),
            Self::Slice(slice) => global(Kind::ResourceSlice, &slice.name),
            Self::Claim(claim) => (Kind::ResourceClaim, claim.key.clone()),
            Self::ClaimTemplate(key, _) => (Kind::ResourceClaimTemplate, key.clone()),
            Self::TaintRule(rule) => global(Kind::DeviceTaintRule, &rule.name),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceObjects {
    pub classes: Tracked<BTreeMap<Name, DeviceClass>>,
    pub claims: Tracked<BTreeMap<ObjectKey, ResourceClaim>>,
    pub templates: Tracked<BTreeMap<ObjectKey, Shared<ClaimSpec>>>,
    pub taint_rules: Tracked<BTreeMap<Name, DeviceTaintRule>>,
    slices: Tracked<BTreeMap<Name, ResourceSlice>>,
    /// The names of the slices that name a node, after that node's.
    local_slices: BTreeSet<(Name, Name)>,
}

/// The slices of a pool's newest generation, by name. There is at least one.
#[derive(Clone)]
pub struct DevicePool<'a>(pub Vec<&'a ResourceSlice>);

impl<'a> DevicePool<'a> {
    pub fn driver(&self) -> &'a Name {
        &self.0[0].driver
    }

    pub fn pool_name(&self) -> &'a Name {
        &self.0[0].pool
    }

    pub fn is_complete(&self) -> bool {
        self.0.len() == self.0[0].slice_count as usize
    }

    /// Returns the node that has the whole pool to itself.
    pub fn node(&self) -> Option<&'a Name> {
        self.0[0].node().filter(|node| self.0.iter().all(|slice| slice.node() == Some(node)))
    }

    pub fn devices(&self) -> impl Iterator<Item = &'a PublishedDevice> {
        self.0.iter().flat_map(|slice| &slice.devices)
    }

    pub fn counters(&self) -> impl Iterator<Item = &'a Counter> {
        self.0.iter().flat_map(|slice| &slice.counters)
    }
}

impl ResourceSlice {
    pub fn node(&self) -> Option<&Name> {
        match &self.reach {
            Reach::Node(node) => Some(node),
            _ => None,
        }
    }
}

impl DeviceObjects {
    pub const KINDS: [Kind; 5] = [
        Kind::DeviceClass,
        Kind::ResourceSlice,
        Kind::ResourceClaim,
        Kind::ResourceClaimTemplate,
        Kind::DeviceTaintRule,
    ];

    pub fn slices(&self) -> &Tracked<BTreeMap<Name, ResourceSlice>> {
        &self.slices
    }

    /// Returns every pool, by driver and name.
    pub fn pools(&self) -> Vec<DevicePool<'_>> {
        pools_of(self.slices.values())
    }

    /// Returns the pools that are published for this node alone.
    pub fn pools_on(&self, node: &Name) -> Vec<DevicePool<'_>> {
        let own = self.local_slices.range((node.clone(), Name::default())..).take_while(|(own, _)| own == node);
        pools_of(own.filter_map(|(_, slice)| self.slices.get(slice)))
    }

    /// Returns how many GPUs are published for this node alone.
    pub fn gpus_on(&self, node: &Name) -> i64 {
        self.gpus_of_drivers(node, |_| true)
    }

    /// Returns those of them that limits count as `nvidia.com/gpu`.
    pub fn nvidia_gpus_on(&self, node: &Name) -> i64 {
        self.gpus_of_drivers(node, |driver| driver == "gpu.nvidia.com")
    }

    fn gpus_of_drivers(&self, node: &Name, is_wanted: impl Fn(&str) -> bool) -> i64 {
        if self.local_slices.is_empty() {
            return 0;
        }
        let pools = self.pools_on(node).into_iter().filter(|pool| is_wanted(pool.driver()));
        pools.map(|pool| count_gpus(pool.devices().map(|own| (&*own.device, 1)))).sum()
    }

    /// Returns the class whose devices stand in for an extended resource on a node that does not advertise it. Of two
    /// that name the resource the newer counts.
    pub fn class_serving(&self, resource: &Name) -> Option<&DeviceClass> {
        if let Some(class) = resource.strip_prefix(IMPLICIT_RESOURCE) {
            return self.classes.get(&class.into());
        }
        let naming = self.classes.values().filter(|class| class.extended_resource.as_ref() == Some(resource));
        naming.min_by_key(|class| std::cmp::Reverse(class.created))
    }

    /// Returns whether anything changed.
    pub(crate) fn put(&mut self, object: DeviceObject) -> bool {
        match object {
            DeviceObject::Class(class) => track(&mut self.classes, class.name.clone(), class),
            DeviceObject::Claim(claim) => track(&mut self.claims, claim.key.clone(), claim),
            DeviceObject::ClaimTemplate(key, spec) => track(&mut self.templates, key, spec),
            DeviceObject::TaintRule(rule) => track(&mut self.taint_rules, rule.name.clone(), rule),
            DeviceObject::Slice(slice) if self.slices.get(&slice.name) == Some(&slice) => false,
            DeviceObject::Slice(slice) => {
                self.remove_slice(&slice.name);
                self.local_slices.extend(slice.node().map(|node| (node.clone(), slice.name.clone())));
                track(&mut self.slices, slice.name.clone(), slice)
            }
        }
    }

    pub(crate) fn remove(&mut self, kind: Kind, key: &ObjectKey) -> bool {
        match kind {
            Kind::DeviceClass => self.classes.remove(&key.name).is_some(),
            Kind::ResourceClaim => self.claims.remove(key).is_some(),
            Kind::ResourceClaimTemplate => self.templates.remove(key).is_some(),
            Kind::DeviceTaintRule => self.taint_rules.remove(&key.name).is_some(),
            _ => self.remove_slice(&key.name),
        }
    }

    fn remove_slice(&mut self, name: &Name) -> bool {
        let Some(slice) = self.slices.remove(name) else { return false };
        if let Reach::Node(node) = slice.reach {
            self.local_slices.remove(&(node, slice.name));
        }
        true
    }

    pub(crate) fn keys(&self, kind: Kind) -> Vec<ObjectKey> {
        let global = |name: &Name| ObjectKey::cluster_scoped(name.clone());
        match kind {
            Kind::DeviceClass => self.classes.keys().map(global).collect(),
            Kind::ResourceClaim => self.claims.keys().cloned().collect(),
            Kind::ResourceClaimTemplate => self.templates.keys().cloned().collect(),
            Kind::DeviceTaintRule => self.taint_rules.keys().map(global).collect(),
            _ => self.slices.keys().map(global).collect(),
        }
    }

    pub fn into_objects(self) -> impl Iterator<Item = DeviceObject> {
        (self.classes.into_inner().into_values().map(DeviceObject::Class))
            .chain(self.slices.into_inner().into_values().map(DeviceObject::Slice))
            .chain(self.claims.into_inner().into_values().map(DeviceObject::Claim))
            .chain(self.templates.into_inner().into_iter().map(|(key, spec)| DeviceObject::ClaimTemplate(key, spec)))
            .chain(self.taint_rules.into_inner().into_values().map(DeviceObject::TaintRule))
    }
}

impl Cluster {
    /// Returns whether such a pod has claims, or asks for a resource that devices stand in for.
    pub fn wants_devices(&self, spec: &PodSpec) -> bool {
        let is_served = |(resource, _): &(Name, i64)| self.devices.class_serving(resource).is_some();
        !spec.claims.is_empty() || spec.requests.others().iter().any(is_served)
    }

    /// Returns the first kind that claims depend on and a live cluster has not listed, for want of the API or the right.
    pub fn unreadable_device_kind(&self) -> Option<Kind> {
        let needed = [Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaim, Kind::ResourceClaimTemplate];
        needed.into_iter().find(|kind| self.listed.contains(&Kind::Pod) && !self.listed.contains(kind))
    }
}

fn pools_of<'a>(slices: impl Iterator<Item = &'a ResourceSlice>) -> Vec<DevicePool<'a>> {
    let mut slices: Vec<_> = slices.collect();
    slices.sort_by_key(|slice| (&slice.driver, &slice.pool, std::cmp::Reverse(slice.generation)));
    let newest = |all: &[&'a ResourceSlice]| {
        DevicePool(all.iter().copied().take_while(|slice| slice.generation == all[0].generation).collect())
    };
    slices.chunk_by(|a, b| (&a.driver, &a.pool) == (&b.driver, &b.pool)).map(newest).collect()
}
