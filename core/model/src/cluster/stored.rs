use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Cluster, Kind, KubernetesVersion, Object};

/// A cluster as it is serialised. JSON has no maps with compound keys.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    objects: Vec<Object>,
    listed: BTreeSet<Kind>,
    version: KubernetesVersion,
}

impl From<Cluster> for Stored {
    fn from(cluster: Cluster) -> Self {
        let objects = (cluster.nodes.into_values().map(Object::Node))
            .chain(cluster.pods.values().cloned().map(Object::Pod))
            .chain(cluster.node_groups.into_values().map(Object::NodeGroup))
            .chain(cluster.instance_types.into_iter().map(|(name, own)| Object::InstanceType(name, own.into())))
            .chain(cluster.commitments.into_values().map(Object::Commitment))
            .chain(cluster.namespaces.into_inner().into_iter().map(|(name, labels)| Object::Namespace(name, labels)))
            .chain(cluster.budgets.into_values().map(Object::Budget))
            .chain(cluster.workloads.into_values().map(Object::Workload))
            .chain(cluster.claims.into_inner().into_values().map(Object::Claim))
            .chain(cluster.volumes.into_inner().into_values().map(Object::Volume))
            .chain(cluster.storage_classes.into_inner().into_values().map(Object::StorageClass))
            .chain(cluster.attach_limits.into_inner().into_iter().map(|(name, limits)| Object::CsiNode(name, limits)))
            .chain(cluster.attachments.into_inner().into_values().map(Object::Attachment))
            .chain(cluster.limit_ranges.into_values().map(Object::LimitRange))
            .chain(cluster.quotas.into_values().map(Object::Quota))
            .chain(cluster.priority_classes.into_values().map(Object::PriorityClass))
            .chain(cluster.runtime_classes.into_values().map(Object::RuntimeClass))
            .chain(cluster.controls.into_values().map(Object::Controls))
            .chain(cluster.pod_templates.into_values().map(Object::PodTemplate))
            .chain(cluster.pod_groups.into_values().map(Object::PodGroup))
            .chain(cluster.volcano_jobs.into_values().map(|own| Object::VolcanoJob(own.into())))
            .chain(cluster.volcano_queues.into_values().map(Object::VolcanoQueue))
            .chain(cluster.provisioning_requests.into_values().map(|own| Object::ProvisioningRequest(own.into())))
            .chain(cluster.capacity_buffers.into_values().map(|own| Object::CapacityBuffer(own.into())))
            .chain(cluster.capacity_quotas.into_values().map(Object::CapacityQuota))
            .chain(cluster.devices.into_objects().map(Object::from))
            .chain(cluster.malformed.into_values().map(Object::Malformed));
        Self { objects: objects.collect(), listed: cluster.listed, version: cluster.version }
    }
}

impl From<Stored> for Cluster {
    fn from(stored: Stored) -> Self {
        let mut cluster = Self { listed: stored.listed, version: stored.version, ..Self::default() };
        stored.objects.into_iter().for_each(|object| _ = cluster.put(object));
        cluster
    }
}
