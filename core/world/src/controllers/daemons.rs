//! The DaemonSet controller. Its pods reach a node that turns ready only after the pods that were waiting.

use std::time::Duration;

use plimsoll_model::{Kind, Name, Placement, Pod, QuotaRoom, Workload};

use crate::World;
use crate::api::owner_of;
use crate::scheduler::Cycle;

/// The controller makes a pod, and only then can the scheduler bind it.
const LAG: Duration = Duration::from_millis(200);

impl World {
    pub(super) fn wake_daemons(&mut self, name: Name) {
        let now = Some(self.now());
        match self.api.cluster.nodes.get(&name) {
            Some(node) if node.condition_since == now && node.created != now => {
                self.after(LAG, move |world| world.sync_daemons(&name));
            }
            _ => self.sync_daemons(&name),
        }
    }

    fn sync_daemons(&mut self, name: &Name) {
        let has_pod = |set: &Workload| {
            let is_its = |pod: &Pod| pod.is_node_local() && owner_of(pod) == Some((set.kind, set.key.clone()));
            self.api.pods_on(name).any(is_its)
        };
        let missing = self.api.cluster.workloads_of(Kind::DaemonSet).filter(|set| !has_pod(set));
        let pods = missing.map(|set| self.api.cluster.replica_of(set, format!("{}-{name}", set.key.name)));
        for pod in pods.collect::<Vec<_>>() {
            let (cluster, cache) = (&self.api.cluster, &self.api.scheduler_cache);
            let fits = cache.node(name).is_some_and(|info| Cycle::new(cluster, cache, &pod).check(info).is_ok());
            if fits && QuotaRoom::of(cluster, &pod.key.namespace).take(&pod, 1, cluster) == 1 {
                self.create_pod(Pod { placement: Placement::Bound(name.clone()), ..pod });
            }
        }
    }
}
