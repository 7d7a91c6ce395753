//! What does not change during a plan: every pod as a class, and every node as a profile.

mod class;
mod filter;
mod matcher;
mod node_spec;
mod pods;
mod storage;

use std::hash::Hash;

pub(crate) use class::*;
pub(crate) use filter::*;
use indexmap::IndexSet;
pub(crate) use matcher::*;
pub use node_spec::NodeSpec;
pub(crate) use node_spec::*;
use plimsoll_model::{HostPort, Name, keys};
pub(crate) use pods::*;
use rustc_hash::FxBuildHasher;
pub(crate) use storage::*;

use crate::{ClassId, DimensionId, PodId, Rules, devices};

/// Numbers distinct values in the order in which they first appear.
pub(crate) struct Table<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Hash + Eq> Table<T> {
    pub fn number(&mut self, value: T) -> usize {
        self.0.insert_full(value).0
    }
}

impl<T> std::ops::Deref for Table<T> {
    type Target = IndexSet<T, FxBuildHasher>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Something that a node has a limited amount of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dimension {
    Resource(Name),
    /// Volumes of one CSI driver.
    Attachments(Name),
}

pub(crate) const CPU: DimensionId = DimensionId::CPU;
pub(crate) const MEMORY: DimensionId = DimensionId::MEMORY;
pub(crate) const PODS: DimensionId = DimensionId::PODS;

/// The first topology key. Its domains belong to nodes; those of the others belong to profiles.
pub(crate) const HOST: usize = 0;

/// The domains of one topology key that a spread constraint takes into account.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DomainNodes {
    pub filter: usize,
    pub key: usize,
}

/// What the pods refer to by number.
pub(crate) struct Tables {
    pub dimensions: Table<Dimension>,
    pub topology_keys: Table<Name>,
    /// The keys of the node labels that some pod selects by.
    pub label_keys: Table<Name>,
    pub filters: Table<NodeFilter>,
    pub counters: Table<DomainPods>,
    pub domain_sets: Table<DomainNodes>,
    pub host_ports: Table<HostPort>,
    pub host_ips: Table<Option<Name>>,
}

impl Default for Tables {
    fn default() -> Self {
        let (dimensions, topology_keys, label_keys, filters, counters, domain_sets, host_ports, host_ips) =
            Default::default();
        let mut tables =
            Self { dimensions, topology_keys, label_keys, filters, counters, domain_sets, host_ports, host_ips };
        for resource in [keys::CPU, keys::MEMORY, keys::PODS] {
            tables.dimension(Dimension::Resource(resource.into()));
        }
        tables.topology_keys.number(keys::HOSTNAME.into());
        tables
    }
}

impl Tables {
    pub fn dimension(&mut self, dimension: Dimension) -> DimensionId {
        DimensionId::at(self.dimensions.number(dimension))
    }

    pub fn shared_sizes(&self) -> SharedSizes {
        SharedSizes {
            dimensions: self.dimensions.len(),
            label_keys: self.label_keys.len(),
            counters: self.counters.len(),
            host_ports: self.host_ports.len(),
        }
    }
}

/// The sizes of the tables whose entries bear on other pods' classes or on the nodes' profiles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SharedSizes {
    pub dimensions: usize,
    pub label_keys: usize,
    pub counters: usize,
    pub host_ports: usize,
}

pub(crate) struct Catalog {
    pub rules: Rules,
    pub tables: Tables,
    pub storage: Storage,
    pub devices: devices::Catalog,
    pub pods: Pods,
    pub classes: Classes,
    pub node_specs: NodeSpecs,
    /// The verdicts of each filter.
    pub verdicts: Vec<Verdicts>,
}

impl Catalog {
    pub fn new(rules: Rules) -> Self {
        let (tables, storage, devices, pods, classes, node_specs, verdicts) = Default::default();
        Self { rules, tables, storage, devices, pods, classes, node_specs, verdicts }
    }

    #[inline]
    pub fn class(&self, class: ClassId) -> &Class {
        &self.classes.all[class]
    }

    #[inline]
    pub fn class_of(&self, pod: PodId) -> &Class {
        self.class(self.pods.class[pod])
    }
}
