//! CapacityBuffers: spare room in the shape of some pods.

use serde::{Deserialize, Serialize};

use crate::{Cluster, Conditions, Kind, Name, ObjectKey, Owner, Pod, PodPolicy, QuotaRoom, Shared, Stated};

pub const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";
/// A buffer of more pods holds nothing.
pub const MOST_BUFFER_PODS: u32 = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapacityBuffer {
    pub key: ObjectKey,
    /// `metadata.resourceVersion`
    pub version: String,
    pub strategy: Name,
    pub template: Option<Name>,
    /// `scalableRef`. As with a pod's owner, a kind that is not built in carries its group.
    pub workload: Option<Owner>,
    pub replicas: Option<u32>,
    pub percentage: Option<u32>,
    pub limits: Stated,
    /// `status.replicas`
    pub reported_replicas: Option<u32>,
    /// `status.podTemplateGeneration`
    pub reported_generation: Option<u64>,
    pub conditions: Conditions,
}

/// How many pods a buffer asks room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BufferSize {
    pub count: u32,
    /// What the count would be without the namespace's ResourceQuotas.
    pub wanted: u32,
}

/// A buffer's pod and size, or why it holds nothing.
type Sizing = Result<(Pod, BufferSize), String>;

impl CapacityBuffer {
    fn size<'a>(&self, cluster: &'a Cluster, quotas: &mut QuotaRoom<'a>) -> Sizing {
        if self.strategy != ACTIVE_CAPACITY {
            return Err(format!("its provisioningStrategy is {}, and only {ACTIVE_CAPACITY} is served", self.strategy));
        }
        let (pod, replicas) = match (&self.template, &self.workload) {
            (Some(template), _) => (cluster.pod_from_template(&self.key.sibling(template))?, None),
            (None, Some(target)) => {
                let missing = || match Kind::named(&target.kind).filter(|kind| kind.is_workload()) {
                    Some(_) => format!("{} {} is not found", target.kind, target.name),
                    None => format!("the pods of a {} are not known; use a podTemplateRef", target.kind),
                };
                let workload = cluster.workload(&self.key.namespace, target).ok_or_else(missing)?;
                (cluster.replica_of(workload, ""), Some(workload.replicas))
            }
            (None, None) => return Err("it has neither a podTemplateRef nor a scalableRef".into()),
        };
        let share =
            self.percentage.zip(replicas).map(|(percent, all)| (u64::from(percent) * u64::from(all)).div_ceil(100));
        let within_limit = |(resource, most): (&Name, &i64)| most.checked_div(pod.spec.requests.get(resource));
        let most = self.limits.iter().filter_map(within_limit).min().map(i64::unsigned_abs);
        if most.is_none() && !self.limits.is_empty() {
            return Err("its limits name no resource that its pod requests, such as cpu".into());
        }
        let wanted = self.replicas.map(u64::from).max(share).into_iter().chain(most).min();
        let wanted = wanted.ok_or("it has no replicas, no percentage of a scalableRef, and no limits")?;
        let too_many = || format!("it asks for {wanted} pods, and the limit is {MOST_BUFFER_PODS}");
        let wanted = u32::try_from(wanted).ok().filter(|count| *count <= MOST_BUFFER_PODS).ok_or_else(too_many)?;
        let pod = Pod { policy: Shared::new(PodPolicy::default()), ..pod };
        let count = quotas.take(&pod, wanted, cluster);
        Ok((pod, BufferSize { count, wanted }))
    }
}

impl Cluster {
    /// The buffers of one namespace share its quotas.
    pub fn buffer_sizes(&self) -> Vec<(&CapacityBuffer, Sizing)> {
        let buffers: Vec<_> = self.capacity_buffers.values().collect();
        let mut sizes = Vec::new();
        for neighbours in buffers.chunk_by(|a, b| a.key.namespace == b.key.namespace) {
            let mut quotas = QuotaRoom::of(self, &neighbours[0].key.namespace);
            sizes.extend(neighbours.iter().map(|buffer| (*buffer, buffer.size(self, &mut quotas))));
        }
        sizes
    }
}
