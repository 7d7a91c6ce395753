//! How many GPUs are in use, by pods' requests and by their claims.

use std::collections::BTreeMap;

use plimsoll_model::{AllocatedDevice, Cluster, ObjectKey, Pod, ResourceClaim};

#[derive(Default)]
pub(crate) struct UsedGpus {
    requested: f64,
    /// A claim is measured once, since its slice may go before it does.
    claimed: BTreeMap<ObjectKey, f64>,
}

impl UsedGpus {
    pub fn total(&self) -> f64 {
        self.requested + self.claimed()
    }

    /// Returns those that no pod's requests show.
    pub fn claimed(&self) -> f64 {
        self.claimed.values().sum()
    }

    pub fn update_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let gpus = |pod: Option<&Pod>| {
            pod.filter(|pod| pod.node().is_some() && !pod.is_finished())
                .map_or(0.0, |pod| pod.spec.requests.gpus() as f64)
        };
        self.requested += gpus(new) - gpus(old);
    }

    pub fn update_claim(&mut self, key: &ObjectKey, cluster: &Cluster) {
        match cluster.devices.claims.get(key).filter(|claim| claim.allocation.is_some()) {
            Some(claim) => _ = self.claimed.entry(key.clone()).or_insert_with(|| gpus_of(claim, cluster)),
            None => _ = self.claimed.remove(key),
        }
    }
}

fn gpus_of(claim: &ResourceClaim, cluster: &Cluster) -> f64 {
    let held: f64 =
        claim.allocation.iter().flat_map(|own| &own.devices).filter_map(|own| part_of_gpu(own, cluster)).sum();
    // The scheduler's claim for an extended resource holds what its pod requests.
    let owner = claim.owner.as_ref().filter(|owner| owner.entry.is_empty());
    let pod = owner.and_then(|owner| cluster.pods.get(&claim.key.sibling(&owner.pod)));
    (held - pod.map_or(0.0, |pod| pod.spec.requests.gpus() as f64)).max(0.0)
}

/// A share or a partition counts as its largest part of the whole.
fn part_of_gpu(held: &AllocatedDevice, cluster: &Cluster) -> Option<f64> {
    let slices = cluster.devices.slices().values().filter(|own| own.driver == held.driver && own.pool == held.pool);
    let device = &slices.clone().flat_map(|slice| &slice.devices).find(|own| own.name == held.device)?.device;
    let largest = |parts: Vec<(i64, i64)>| {
        parts.into_iter().map(|(part, whole)| part as f64 / whole.max(1) as f64).reduce(f64::max).unwrap_or(1.0)
    };
    let shares = held.share.iter().flatten().filter_map(|(name, part)| Some((*part, device.capacity.get(name)?.value)));
    let draws = device.consumes.iter().filter_map(|own| {
        let mut counters = slices.clone().flat_map(|slice| &slice.counters);
        Some((own.amount, counters.find(|it| it.set == own.set && it.name == own.name)?.amount))
    });
    device.is_gpu().then(|| largest(shares.collect()) * largest(draws.collect()))
}
