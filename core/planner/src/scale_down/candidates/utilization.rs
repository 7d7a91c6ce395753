//! Whether a node's requests are under its group's utilisation threshold.

use plimsoll_inventory::Group;
use plimsoll_model::{KeepReason, Measured};

use super::{Candidate, Cause};
use crate::cache::Requested;
use crate::state::PlanState;

pub fn check(state: &PlanState, group: &Group, candidate: &mut Candidate) -> Result<(), KeepReason> {
    let (cached, settings, pods) =
        (&state.cache.nodes[candidate.id], state.input.settings, state.snapshot.pods_on(candidate.id));
    let mut requested = cached.requested;
    pods[cached.residents..].iter().for_each(|pod| requested.add(state.pod(*pod), candidate.node, settings));
    let has_unsized_pod = group.settings.consolidation && requested.has_unsized_pod;
    candidate.is_replaceable &= !has_unsized_pod;
    // However much DaemonSets request, they are no reason to keep a node that runs nothing else.
    if candidate.cause != Cause::Idle || candidate.is_replaceable || !requested.has_workload {
        return Ok(());
    }
    let mut allocatable = Requested::measure(&candidate.node.allocatable);
    let published = state.input.cluster.devices.gpus_on(&candidate.node.name) as f64;
    if published > 0.0 {
        // Where no device plug-in serves GPUs, a request for one is among the allocated devices already.
        let requests = requested.by_workloads[2].min(allocatable[2]);
        requested.by_workloads[2] = requests + state.snapshot.allocated_gpus(candidate.id, None);
        allocatable[2] = allocatable[2].max(published);
    }
    let [cpu, memory, gpus] = [0, 1, 2].map(|at| {
        let (mut used, mut room) = (requested.by_workloads[at], allocatable[at]);
        for (amount, is_ignored) in [
            (requested.by_daemons[at], group.settings.ignore_daemonsets_utilization),
            (requested.by_mirrors[at], settings.scale_down.ignore_mirror_pods_utilization),
        ] {
            if is_ignored { room -= amount } else { used += amount }
        }
        if room > 0.0 { used / room } else { 0.0 }
    });
    let (resource, used, threshold) = match allocatable[2] > 0.0 {
        true => (Measured::Gpu, gpus, group.settings.gpu_utilization_threshold),
        false if cpu >= memory => (Measured::Cpu, cpu, group.settings.utilization_threshold),
        false => (Measured::Memory, memory, group.settings.utilization_threshold),
    };
    if used <= threshold {
        return Ok(());
    }
    let unsized_pod =
        has_unsized_pod.then(|| pods.iter().map(|pod| state.pod(*pod)).find(|pod| Requested::is_unsized(pod)));
    Err(unsized_pod
        .flatten()
        .map_or(KeepReason::Utilized { resource, used, threshold }, |pod| KeepReason::UnsizedPod(pod.key.clone())))
}
