//! A pod's life on its node.

use std::time::Duration;

use plimsoll_model::{Attachment, Kind, Name, Object, ObjectKey, Phase, Placement, Pod, Resources, Selector, Time};

use crate::World;

/// How a workload's pods behave, which no manifest says.
#[derive(Clone, Debug, PartialEq)]
pub struct PodBehaviour {
    /// The time from binding to readiness.
    pub starts_in: Duration,
    /// The time from SIGTERM to the exit, unless the grace period ends first.
    pub stops_in: Duration,
    /// The time from readiness until the pod succeeds. `None` runs for ever.
    pub runs_for: Option<Duration>,
    /// What a webhook adds to each pod's requests.
    pub injected: Resources,
    /// What the scheduler demands of a node by a rule that Plimsoll cannot see, as an extender or a plug-in would.
    pub unseen_selector: Selector,
    /// The scheduler lets the pods onto tainted and cordoned nodes, though their spec does not say so.
    pub ignores_taints: bool,
    /// Each pod has a disk, which stays attached for this long after the pod has gone.
    pub detaches_in: Option<Duration>,
}

impl Default for PodBehaviour {
    fn default() -> Self {
        Self {
            starts_in: Duration::from_secs(5),
            stops_in: Duration::from_secs(2),
            runs_for: None,
            injected: Resources::default(),
            unseen_selector: Selector::default(),
            ignores_taints: false,
            detaches_in: None,
        }
    }
}

impl World {
    /// Sets how long the app's new pods take from their binding to their readiness.
    pub fn set_start_time(&mut self, app: &ObjectKey, time: Duration) {
        self.behaviours.entry(app.clone()).or_default().starts_in = time;
    }

    pub(crate) fn behaviour_of(&self, pod: &Pod) -> PodBehaviour {
        let deployment = self.api.cluster.deployment_of(pod).map(|deployment| deployment.key.clone());
        let workload = deployment.or_else(|| pod.owner.as_ref().map(|owner| pod.key.sibling(&owner.name)));
        self.behaviours.get(workload.as_ref().unwrap_or(&pod.key)).cloned().unwrap_or_default()
    }

    pub(crate) fn create_pod(&mut self, mut pod: Pod) {
        self.call_webhook(&mut pod);
        let injected = self.behaviour_of(&pod).injected;
        if !injected.is_empty() {
            let mut spec = (*pod.spec).clone();
            spec.requests.add(&injected);
            pod.spec = spec.into();
        }
        (pod.uid, pod.created) = (self.api.new_uid(), self.now());
        self.attach_disk(&pod);
        self.start_pod(&pod);
        self.api.put(Object::Pod(pod));
    }

    fn attach_disk(&mut self, pod: &Pod) {
        if let Some(node) = pod.node().filter(|_| self.behaviour_of(pod).detaches_in.is_some()) {
            self.api.put(Object::Attachment(Attachment { name: pod.uid.clone(), node: node.clone(), volume: None }));
        }
    }

    pub(crate) fn bind(&mut self, key: &ObjectKey, node: &Name) {
        let Some(mut pod) = self.api.cluster.pods.get(key).cloned() else { return };
        (pod.placement, pod.started) = (Placement::Bound(node.clone()), Some(self.now()));
        self.end_wait(pod.created);
        self.attach_disk(&pod);
        self.start_pod(&pod);
        self.api.put(Object::Pod(pod));
    }

    fn end_wait(&mut self, created: Time) {
        self.totals.longest_wait = self.totals.longest_wait.max(self.now().since(created.max(self.start)));
    }

    pub(crate) fn start_pod(&mut self, pod: &Pod) {
        if pod.node().is_none() || pod.is_finished() {
            return;
        }
        let PodBehaviour { starts_in, runs_for, .. } = self.behaviour_of(pod);
        if let Some(time) = runs_for {
            let (key, uid) = (pod.key.clone(), pod.uid.clone());
            self.after(if pod.ready { time } else { starts_in + time }, move |world| {
                if world.with_live_kubelet(&key, &uid).is_some_and(|pod| pod.ready && pod.deleting.is_none()) {
                    world.complete_pod(&key);
                }
            });
        }
        if pod.ready {
            return;
        }
        let (key, uid) = (pod.key.clone(), pod.uid.clone());
        self.after(starts_in, move |world| {
            if world.with_live_kubelet(&key, &uid).is_some_and(Pod::is_active) {
                let since = Some(world.now());
                world.api.edit_pod(&key, |pod| (pod.phase, pod.ready, pod.ready_since) = (Phase::Running, true, since));
            }
        });
    }

    /// Deletes a pod gracefully. `None` gives it its own grace period.
    pub(crate) fn stop_pod(&mut self, key: &ObjectKey, grace: Option<Duration>) {
        let Some(pod) = self.api.cluster.pods.get(key) else { return };
        let grace = grace.unwrap_or(pod.policy.grace_period);
        if pod.node().is_none() || pod.is_finished() || grace.is_zero() {
            if self.api.queue.contains_key(key) {
                self.end_wait(pod.created);
            }
            return self.api.delete(Kind::Pod, key);
        }
        let PodBehaviour { stops_in, detaches_in, .. } = self.behaviour_of(pod);
        let (deadline, uid, exit) = (self.now() + grace, pod.uid.clone(), stops_in.min(grace));
        self.api.edit_pod(key, |pod| pod.deleting = Some(pod.deleting.map_or(deadline, |set| set.min(deadline))));
        let key = key.clone();
        self.after(exit, move |world| {
            if world.with_live_kubelet(&key, &uid).is_some() {
                world.api.delete(Kind::Pod, &key);
                if let Some(delay) = detaches_in {
                    world.after(delay, |world| {
                        world.api.delete(Kind::VolumeAttachment, &ObjectKey::cluster_scoped(uid))
                    });
                }
            }
        });
    }

    pub(crate) fn has_kubelet(&self, pod: &Pod) -> bool {
        pod.node().is_some_and(|node| !self.cloud.silent.contains(node))
    }

    /// Returns the pod with this uid, if its kubelet is running.
    fn with_live_kubelet(&self, key: &ObjectKey, uid: &Name) -> Option<&Pod> {
        self.api.cluster.pods.get(key).filter(|pod| pod.uid == *uid && self.has_kubelet(pod))
    }
}
