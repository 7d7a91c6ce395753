//! Nodes and node templates. Those that no pod can tell apart, hostname aside, share a profile.

use plimsoll_model::{
    AttachLimits, Cluster, Effect, Labels, Name, Node, NodeDevices, NodeTemplate, Resources, Shared, Taint, keys,
};
use smallvec::SmallVec;

use super::{Dimension, Storage, Table, Tables};
use crate::{NodeSpecId, devices};

/// Stands for the name of a node that has none yet. No real node can have it.
const UNNAMED: &str = "(new node)";

/// The attach limit of a driver that has none, and the amount of a resource that the allocator counts instead.
const UNLIMITED: i64 = 1 << 40;

/// A node, or a template from which any number of nodes can be made.
#[derive(Clone, Debug)]
pub struct NodeSpec {
    pub name: Name,
    pub labels: Labels,
    pub taints: Shared<Vec<Taint>>,
    pub cordoned: bool,
    pub allocatable: Shared<Resources>,
    pub attach_limits: AttachLimits,
    /// The devices that are expected. Those that are published are read from the cluster, by the node's name.
    pub devices: NodeDevices,
}

impl NodeSpec {
    pub fn of_node(cluster: &Cluster, node: &Node) -> Self {
        Self {
            name: node.name.clone(),
            labels: node.labels.clone(),
            taints: node.taints.clone(),
            cordoned: node.cordoned,
            allocatable: node.allocatable.clone(),
            attach_limits: cluster.attach_limits.get(&node.name).cloned().unwrap_or_default(),
            devices: NodeDevices::new(),
        }
    }

    pub fn of_template(template: &NodeTemplate) -> Self {
        Self {
            name: UNNAMED.into(),
            labels: template.labels.with(keys::HOSTNAME, UNNAMED),
            taints: Shared::new(template.taints.clone()),
            cordoned: false,
            allocatable: Shared::new(template.allocatable.clone()),
            attach_limits: template.attach_limits.clone(),
            devices: template.devices.clone(),
        }
    }

    fn capacity(&self, dimension: &Dimension, storage: &Storage, is_served: impl Fn(&Name) -> bool) -> i64 {
        match dimension {
            Dimension::Resource(resource) => match self.allocatable.get(resource) {
                0 if is_served(resource) => UNLIMITED,
                amount => amount,
            },
            Dimension::Attachments(driver) => {
                let limit = self.attach_limits.iter().find(|(own, _)| own == driver);
                let taken = storage.lingering.get(&(self.name.clone(), driver.clone())).copied().unwrap_or(0);
                limit.map_or(UNLIMITED, |(_, count)| (i64::from(*count) - taken).max(0))
            }
        }
    }
}

pub(crate) struct Profile {
    /// Only the labels that some pod looks at are kept.
    pub labels: Labels,
    pub taints: Shared<Vec<Taint>>,
    pub cordoned: bool,
    /// Its domain under each topology key.
    pub domains: Vec<Option<u32>>,
    /// The domain of the zone label, which the scheduler spreads replicas over by default.
    pub zone: Option<u32>,
}

#[derive(Clone, Copy)]
pub(crate) enum Host {
    Unlabelled,
    Domain(u32),
    /// Each node made from the template is a domain of its own.
    Fresh,
}

pub(crate) struct NodeSpecInfo {
    pub spec: NodeSpec,
    pub profile: usize,
    /// The profile once it is tainted for a drain.
    pub draining_profile: usize,
    pub host: Host,
    /// The amount of each dimension.
    pub capacity: SmallVec<[i64; 4]>,
    pub devices: Option<Box<devices::Offer>>,
}

/// What pods can see of a node: the labels that they look at, its taints, and whether it is cordoned.
type Look = (Vec<(Name, Name)>, Shared<Vec<Taint>>, bool);

pub(crate) struct NodeSpecs {
    pub all: Vec<NodeSpecInfo>,
    pub profiles: Vec<Profile>,
    looks: Table<Look>,
    /// The values of topology labels, hostnames among them.
    pub domains: Table<Name>,
    unused: Vec<NodeSpecId>,
    hostname: Name,
    zone: Name,
    unnamed: Name,
}

impl Default for NodeSpecs {
    fn default() -> Self {
        let (all, profiles, looks, domains, unused) = Default::default();
        let [hostname, zone, unnamed] = [keys::HOSTNAME, keys::ZONE, UNNAMED].map(Name::from);
        Self { all, profiles, looks, domains, unused, hostname, zone, unnamed }
    }
}

impl NodeSpecs {
    /// The spec has no profile until it is described.
    pub fn insert(&mut self, spec: NodeSpec) -> NodeSpecId {
        let (host, capacity) = (Host::Unlabelled, SmallVec::new());
        let info = NodeSpecInfo { spec, profile: 0, draining_profile: 0, host, capacity, devices: None };
        match self.unused.pop() {
            Some(id) => {
                self.all[id] = info;
                id
            }
            None => {
                self.all.push(info);
                NodeSpecId::at(self.all.len() - 1)
            }
        }
    }

    pub fn remove(&mut self, id: NodeSpecId) {
        self.unused.push(id);
    }

    pub fn forget_profiles(&mut self) {
        (self.profiles, self.looks, self.domains) = Default::default();
    }

    /// Works out the spec's profile, host, devices and capacity.
    pub fn describe(&mut self, id: NodeSpecId, storage: &Storage, devices: &mut devices::Catalog, tables: &Tables) {
        let Self { all, profiles, looks, domains, hostname, zone, unnamed, .. } = self;
        let info = &mut all[id];
        let spec = &info.spec;
        let is_relevant =
            |key: &Name| key == zone || tables.label_keys.contains(key) || tables.topology_keys.contains(key);
        let seen = spec.labels.iter().filter(|(key, _)| is_relevant(key));
        let seen = seen.map(|(key, value)| (key.clone(), if key == hostname { &*unnamed } else { value }.clone()));
        let look = looks.number((seen.collect(), spec.taints.clone(), spec.cordoned));
        if 2 * look == profiles.len() {
            let labels: Labels = looks[look].0.iter().cloned().collect();
            for (taints, cordoned) in [(spec.taints.clone(), spec.cordoned), (drain_taints(&spec.taints), true)] {
                let mut domain = |key: &Name| labels.lookup(key).map(|value| domains.number(value.clone()) as u32);
                let (zone, domains) = (domain(zone), tables.topology_keys.iter().map(domain).collect());
                profiles.push(Profile { labels: labels.clone(), taints, cordoned, domains, zone });
            }
        }
        info.host = match spec.labels.lookup(hostname) {
            None => Host::Unlabelled,
            Some(value) if value == unnamed => Host::Fresh,
            Some(value) => Host::Domain(domains.number(value.clone()) as u32),
        };
        info.devices = devices.offer_of(spec);
        let is_served = |resource: &Name| info.devices.is_some() && devices.serves(resource);
        info.capacity = tables.dimensions.iter().map(|own| spec.capacity(own, storage, is_served)).collect();
        (info.profile, info.draining_profile) = (2 * look, 2 * look + 1);
    }
}

fn drain_taints(own: &[Taint]) -> Shared<Vec<Taint>> {
    Shared::new(own.iter().cloned().chain([Taint::new(keys::TO_BE_DELETED_TAINT, "", Effect::NoSchedule)]).collect())
}
