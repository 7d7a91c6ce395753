//! CapacityQuotas: limits on the nodes that a selector picks.

use serde::{Deserialize, Serialize};

use crate::{Cluster, Conditions, Labels, Name, Node, Resources, Selector, Stated, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapacityQuota {
    pub name: Name,
    /// `metadata.resourceVersion`
    pub version: String,
    pub selector: Selector,
    /// The keys are resources, and `nodes`.
    pub limits: Stated,
    /// `status.used.resources`
    pub reported_use: Stated,
    pub conditions: Conditions,
}

impl CapacityQuota {
    /// Returns what a node with these labels and this whole capacity takes from one of the limits.
    pub fn taken_by(&self, resource: &str, labels: &Labels, machine: &Resources) -> i64 {
        match resource {
            _ if !self.selector.matches(labels) => 0,
            "nodes" => 1,
            _ => machine.get(resource),
        }
    }

    /// A Node that was written by hand may state only what is allocatable, and none states the GPUs that a DRA driver serves.
    pub fn taken_by_node(&self, resource: &str, node: &Node, cluster: &Cluster) -> i64 {
        let machine = if node.capacity.is_empty() { &node.allocatable } else { &node.capacity };
        let is_counted = resource == keys::NVIDIA_GPU && self.selector.matches(&node.labels);
        self.taken_by(resource, &node.labels, machine).max(if is_counted {
            cluster.devices.nvidia_gpus_on(&node.name)
        } else {
            0
        })
    }
}
