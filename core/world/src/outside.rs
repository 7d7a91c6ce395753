//! What users, other controllers and the cloud do behind the engine's back.

use std::time::Duration;

use plimsoll_model::{Controls, Effect, InstanceState, Name, Node, Object, ObjectKey, Pod, keys};

use crate::controllers::{set_cordon, set_taint};
use crate::{Fact, Machines, World};

const SPOT_TAINT: &str = "aws-node-termination-handler/spot-itn";
/// How often `kubectl drain` retries an eviction.
const DRAIN_RETRY: Duration = Duration::from_secs(5);

impl World {
    pub fn scale(&mut self, app: &str, replicas: u32) {
        if let Some(id) = self.app(app).map(|app| (app.kind, app.key.clone())) {
            self.api.edit_workload(&id, |workload| workload.replicas = replicas);
        }
    }

    pub fn edit_pod(&mut self, pod: &ObjectKey, edit: impl FnOnce(&mut Pod)) {
        self.api.edit_pod(pod, edit);
    }

    pub fn edit_node(&mut self, node: &str, edit: impl FnOnce(&mut Node)) {
        self.api.edit_node(&node.into(), edit);
    }

    /// Annotates a NodeGroup. The key is given without `plimsoll.dev/`.
    pub fn annotate(&mut self, group: &str, key: &str, value: impl ToString) {
        if let Some(mut group) = self.api.cluster.node_groups.get(&group.into()).cloned() {
            group.annotations.insert(format!("{}{key}", keys::SETTING_PREFIX), value.to_string());
            self.put(Object::NodeGroup(group));
        }
    }

    /// Sets or removes the `plimsoll.dev/paused` annotation of the status ConfigMap.
    pub fn pause(&mut self, value: Option<&str>) {
        let general = &self.shell.settings.general;
        let key = general.status_map();
        self.api.put(Object::Controls(Controls { key, paused: value.map(Into::into), priorities: Vec::new() }));
    }

    /// Changes a group in the cloud. If machines can be had again, an unmet target is filled.
    pub fn edit_machines(&mut self, group: &str, edit: impl FnOnce(&mut Machines)) {
        let group = Name::from(group);
        let Some(pool) = self.cloud.pools.get_mut(&group) else { return };
        let (was_discovered, target) = (pool.machines.discovered, pool.target);
        edit(&mut pool.machines);
        if pool.machines.discovered != was_discovered {
            self.record(Fact::Resized { group: group.clone(), before: target, after: target });
        }
        self.reprice(&group);
        self.reconcile_target(&group);
    }

    /// Sets a group's target in the cloud's console. Its oldest machines go, with no drain.
    pub fn resize(&mut self, group: &str, target: u32) {
        let group = Name::from(group);
        let Some(pool) = self.cloud.pools.get_mut(&group) else { return };
        let before = std::mem::replace(&mut pool.target, target);
        self.record(Fact::Resized { group: group.clone(), before, after: target });
        self.reconcile_target(&group);
    }

    /// The cloud takes a machine back after `notice`, and then tries to replace it. Listings show the notice,
    /// and so does a termination handler's taint if `tainted`.
    pub fn preempt(&mut self, node: &str, notice: Duration, tainted: bool) {
        let Some((group, id)) = self.cloud.instance_of(&node.into()) else { return };
        let Some(node) = self.cloud.set_state(&group, &id, InstanceState::Preempted) else { return };
        self.record(Fact::Preempted(id.clone()));
        if tainted {
            self.taint(&node, SPOT_TAINT);
        }
        self.after(notice, move |world| {
            world.terminate(&group, &id, false);
            world.reconcile_target(&group);
        });
    }

    /// The cloud stops a machine and keeps it. A `Parked` one leaves the target, and a `Preempted` one does not.
    pub fn stop_machine(&mut self, node: &str, state: InstanceState) {
        let Some((group, id)) = self.cloud.instance_of(&node.into()) else { return };
        if self.cloud.set_state(&group, &id, state.clone()).is_some() {
            self.record(Fact::Preempted(id));
            self.silence_node(node);
            self.cloud.pools.entry(group).and_modify(|pool| pool.target -= u32::from(!state.is_counted()));
        }
    }

    /// `kubectl taint`, with the effect `NoSchedule`.
    pub fn taint(&mut self, node: &str, key: &str) {
        self.api.edit_node(&node.into(), |node| set_taint(node, key, Effect::NoSchedule, true));
    }

    /// `kubectl cordon`, or `uncordon`.
    pub fn cordon(&mut self, node: &str, cordoned: bool) {
        self.api.edit_node(&node.into(), |node| {
            set_cordon(node, cordoned);
            node.marks.cordon &= cordoned;
        });
    }

    /// `kubectl drain`, which goes on for as long as the node has pods and is cordoned.
    pub fn drain(&mut self, node: &str) {
        self.cordon(node, true);
        self.evict_all(node.into());
    }

    fn evict_all(&mut self, node: Name) {
        let pods = self.keys_on(&node, |pod| !pod.is_node_local() && pod.deleting.is_none());
        if pods.is_empty() || !self.api.cluster.nodes.get(&node).is_some_and(|node| node.cordoned) {
            return;
        }
        for pod in pods {
            if self.api.allow_eviction(&pod).is_ok() {
                self.stop_pod(&pod, None);
            }
        }
        self.after(DRAIN_RETRY, |world| world.evict_all(node));
    }
}
