//! How soon each change in the cluster calls for a plan.

use plimsoll_model::{
    Change, DeviceObject, Kind, Name, Node, NodeState, Object, Placement, Pod, ResourceSlice, Workload,
};

use super::{Engine, context};

impl Engine {
    pub(super) fn on_change(&mut self, change: Change) {
        if !self.is_leading {
            self.cluster.apply(change);
            return;
        }
        self.nodes.note_change(&change, &self.cluster, &self.settings, self.now.wall);
        let kind = match &change {
            Change::Put(Object::Pod(pod)) => {
                self.on_pod(pod);
                Kind::Pod
            }
            Change::Put(Object::Node(node)) => {
                self.on_node(node);
                Kind::Node
            }
            Change::Put(Object::Device(object)) => {
                if let DeviceObject::Slice(slice) = &**object {
                    self.on_slice(slice);
                }
                object.id().0
            }
            Change::Put(object) => object.id().0,
            Change::Delete(Kind::Pod, key) => {
                self.mark_dirty(self.cluster.pods.get(key).and_then(Pod::node).cloned());
                Kind::Pod
            }
            Change::Delete(Kind::Node, key) => {
                if self.inventory().state_of(&key.name).is_some_and(|state| state != NodeState::Gone) {
                    self.nodes.cloud.list_soon(self.now.at);
                    self.out.plan_timer.note_urgent(self.now.at);
                }
                Kind::Node
            }
            Change::Delete(kind, _) | Change::Listed(kind, _) => *kind,
        };
        let is_listing = matches!(change, Change::Listed(..));
        if !self.cluster.apply(change) {
            return;
        }
        self.out.plan_timer.note_change();
        if matches!(kind, Kind::NodeGroup | Kind::InstanceType) {
            self.nodes.cloud.list_soon(self.now.at);
        }
        if is_listing
            || matches!(kind, Kind::NodeGroup | Kind::ConfigMap | Kind::ProvisioningRequest | Kind::CapacityBuffer)
        {
            self.out.plan_timer.note_urgent(self.now.at);
        }
    }

    pub(super) fn on_predicted(&mut self, pods: Vec<Pod>) {
        if pods.len() > self.predicted.len() {
            self.out.plan_timer.note_urgent(self.now.at);
        } else if pods != self.predicted {
            self.out.plan_timer.note_change();
        }
        self.predicted = pods;
    }

    fn on_pod(&mut self, pod: &Pod) {
        let before = self.cluster.pods.get(&pod.key).filter(|before| before.uid == pod.uid);
        let has_moved = before.is_none_or(|before| before.placement != pod.placement);
        let has_ended = before.is_some_and(|before| before.is_finished() != pod.is_finished());
        let has_new_policy = before.is_some_and(|before| before.policy.differs_for_eviction(&pod.policy));
        let is_new = before.is_none();
        // The count must be restored before the evicted pod's needless successor takes room or starts.
        let is_evicted = pod.deleting.is_some() && before.is_some_and(|before| before.deleting.is_none());
        if is_evicted && self.cluster.deployment_of(pod).is_some_and(Workload::is_surged) {
            self.out.plan_timer.plan_by(self.now.at);
        }
        self.pods.note_pod(pod);
        if is_new {
            self.fulfil_prediction(pod);
        }
        if has_moved || has_ended || has_new_policy {
            self.mark_dirty(pod.node().cloned());
        }
        if has_moved {
            self.nodes.up.steering.note_placement(pod, self.now.at, &mut self.out);
        }
        if has_moved && pod.node().is_some_and(|node| self.nodes.up.daemon_cordons.holds(node)) {
            self.out.plan_timer.plan_soon(self.now.at);
        }
        if pod.is_node_local() || !(has_moved || has_new_policy) {
            return;
        }
        let bypassed = &self.settings.scale_up.bypassed_schedulers;
        let is_urgent = match &pod.placement {
            Placement::Unschedulable => true,
            Placement::Unjudged => {
                let scheduler = pod.spec.scheduler.as_ref().map_or("default-scheduler", Name::as_str);
                bypassed.iter().any(|name| name == scheduler)
            }
            Placement::Bound(node) => {
                if has_moved {
                    self.nodes.up.note_bound(pod, node, context!(self), &mut self.out);
                }
                // However briefly it stays, it may break the node's idle time.
                self.nodes.down.idle.get(node).is_some()
            }
            Placement::Gated | Placement::Nominated(_) | Placement::Steered(_) => false,
        };
        if is_urgent {
            self.out.plan_timer.note_urgent(self.now.at);
        }
    }

    /// A pod that was predicted and now exists must not be bought for twice.
    fn fulfil_prediction(&mut self, pod: &Pod) {
        let foretold = |predicted: &Pod| {
            predicted.key.namespace == pod.key.namespace
                && predicted.labels.iter().all(|(key, value)| pod.labels.lookup(key) == Some(value))
        };
        if let Some(at) = self.predicted.iter().position(foretold) {
            self.predicted.remove(at);
        }
        self.out.disruptions.fulfil(foretold);
    }

    fn on_node(&mut self, node: &Node) {
        let (before, now) = (self.cluster.nodes.get(&node.name), self.now.at);
        if before == Some(node) {
            return;
        }
        if self.has_planned && before.is_none_or(|before| before.instance != node.instance) {
            self.nodes.cloud.list_soon(now);
        }
        // Its cordon must be there before it is ready.
        let has_daemons =
            || self.settings.scale_up.cordon_new_nodes && self.cluster.workloads_of(Kind::DaemonSet).next().is_some();
        if before.is_none() && (self.nodes.up.purchases.has_unbound_pods() || has_daemons()) {
            self.out.plan_timer.note_urgent(now);
        }
        if self.nodes.up.steering.holds(&node.name) {
            self.out.plan_timer.plan_soon(now);
        }
        let state = self.inventory().state_of(&node.name);
        match before.filter(|_| state.is_some_and(|state| state != NodeState::Booting)) {
            None => self.nodes.up.purchases.note_new_node(now, &mut self.out),
            Some(before) if state != Some(NodeState::Gone) && has_changed_materially(before, node) => {
                self.out.plan_timer.note_urgent(now);
                self.mark_dirty(Some(node.name.clone()));
            }
            Some(_) => {}
        }
    }

    /// A booting node may be waiting for nothing but its devices.
    fn on_slice(&mut self, slice: &ResourceSlice) {
        if slice.node().is_some_and(|node| self.inventory().state_of(node) == Some(NodeState::Booting)) {
            self.nodes.up.purchases.note_new_node(self.now.at, &mut self.out);
        }
    }

    fn mark_dirty(&mut self, node: Option<Name>) {
        if let Some(drain) = node.and_then(|node| self.nodes.down.drains.get_mut(&node)) {
            drain.mark_dirty();
        }
    }
}

/// Returns whether the node has changed in a way that bears on keeping it or on its pods, the engine's own marks aside.
fn has_changed_materially(before: &Node, after: &Node) -> bool {
    let facts =
        |node: &Node| (node.condition, node.deleting, node.delays_deletion, node.cordoned && !node.marks.cordon);

    facts(before) != facts(after)
        || (before.marks.stage.has_hard_taint() && !after.marks.stage.has_hard_taint())
        || before.uid != after.uid
        || before.shutdown != after.shutdown
        || before.protection != after.protection
        || !before.foreign_taints().eq(after.foreign_taints())
}
