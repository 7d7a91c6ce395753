//! One existing node, with its pods sorted by whether they hold room on it.

use std::sync::Arc;

use plimsoll_model::{AttachLimits, Cluster, Condition, Name, Node, NodePods, NodeState, NodeTemplate, Pod, Time};
use plimsoll_simulator::{NodeSpecId, PodId, SchedulerCache};

use super::{Requested, node_spec};
use crate::PlanInput;
use crate::state::is_expendable;

/// Everything that a [`CachedNode`] is worked out from, but its attach limits.
pub struct NodeInputs<'a> {
    pub node: &'a Node,
    pub state: NodeState,
    pub template: Option<&'a Arc<NodeTemplate>>,
    pub pods: Option<&'a NodePods>,
    /// The scheduler is evicting pods from it for a nominated one.
    pub is_preempting: bool,
    pub has_surged_pod: bool,
    pub expendable_cutoff: i32,
}

pub struct CachedNode {
    source: Box<Source>,
    pub id: NodeSpecId,
    /// How many pods the scheduler's cache has on it. They come first in a snapshot.
    pub residents: usize,
    pub requested: Requested,
    /// These pods will be created again elsewhere, whatever the plan does.
    pub displaced: Vec<PodId>,
    /// The expendable pods, each with the time until which an annotation protects it.
    pub expendable: Vec<(PodId, Option<Time>)>,
    pub has_non_preempting_pod: bool,
    pub has_terminating_pod: bool,
    pub is_virtual: bool,
}

/// The [`NodeInputs`] as they were.
struct Source {
    node: Node,
    state: NodeState,
    template: Option<Arc<NodeTemplate>>,
    pods: Option<NodePods>,
    is_preempting: bool,
    has_surged_pod: bool,
    expendable_cutoff: i32,
    attach_limits: Option<AttachLimits>,
}

impl CachedNode {
    pub fn new(input: &PlanInput, inputs: &NodeInputs, scheduler: &mut SchedulerCache) -> Self {
        let NodeInputs { node, state, template, pods, is_preempting, has_surged_pod, expendable_cutoff } = *inputs;
        let all = pods.map_or(&[][..], |pods| pods);
        let (mut residents, mut displaced, mut expendable) = (Vec::with_capacity(all.len()), Vec::new(), Vec::new());
        let (mut requested, mut has_non_preempting_pod) = (Requested::default(), false);
        for pod in all.iter().filter(|pod| !pod.is_finished()) {
            let pod = match has_surged_pod && input.history.surged.contains(&pod.key) {
                true => Arc::new(Pod { deleting: Some(input.now), ..Pod::clone(pod) }),
                false => pod.clone(),
            };
            let is_expendable = is_expendable(input.settings, &pod) && !pod.is_node_local();
            has_non_preempting_pod |= pod.spec.never_preempts && !is_expendable;
            let is_displaced = match state {
                NodeState::Leaving | NodeState::Gone => true,
                // An evicted pod's successor is as good as pending, and the other evicted pods may need to be near
                // it. On a node that is not ready, a deleted pod may never end.
                NodeState::Draining => pod.deleting.is_some() && node.condition == Condition::Ready,
                _ => false,
            };
            if is_displaced && !is_expendable && will_return(&pod) {
                displaced.push(scheduler.add_pod(pod));
            } else if is_preempting && pod.deleting.is_some() {
                // A victim's room is already counted, as its preemptor's.
            } else if is_expendable {
                let protected_until = pod.policy.protection.as_ref().map(|own| own.until.unwrap_or(Time(i64::MAX)));
                expendable.push((scheduler.add_pod(pod), protected_until));
            } else {
                requested.add(&pod, node, input.settings);
                residents.push(pod);
            }
        }
        let spec = node_spec::of_node(input.cluster, node, state, template.map(Arc::as_ref));
        let source = Source {
            node: node.clone(),
            state,
            template: template.cloned(),
            pods: pods.cloned(),
            is_preempting,
            has_surged_pod,
            expendable_cutoff,
            attach_limits: input.cluster.attach_limits.get(&node.name).cloned(),
        };
        Self {
            source: Box::new(source),
            residents: residents.len(),
            has_terminating_pod: residents.iter().any(|pod| pod.deleting.is_some()),
            id: scheduler.add_node(spec, residents),
            requested,
            displaced,
            expendable,
            has_non_preempting_pod,
            is_virtual: is_virtual(node),
        }
    }

    pub fn name(&self) -> &Name {
        &self.source.node.name
    }

    /// Returns whether it is still what [`Self::new`] would make of these inputs.
    pub fn is_of(&self, inputs: &NodeInputs) -> bool {
        let source = &*self.source;
        source.pods.as_ref().map(Arc::as_ptr) == inputs.pods.map(Arc::as_ptr)
            && source.template.as_ref().map(Arc::as_ptr) == inputs.template.map(Arc::as_ptr)
            && (source.state, source.is_preempting) == (inputs.state, inputs.is_preempting)
            && source.expendable_cutoff == inputs.expendable_cutoff
            && !(source.has_surged_pod || inputs.has_surged_pod)
            && source.node == *inputs.node
    }

    pub fn has_other_limits(&self, cluster: &Cluster) -> bool {
        self.source.attach_limits.as_ref() != cluster.attach_limits.get(self.name())
    }

    pub fn remove_from(self, scheduler: &mut SchedulerCache) {
        scheduler.remove_spec(self.id);
        let others = self.displaced.into_iter().chain(self.expendable.into_iter().map(|(pod, _)| pod));
        others.for_each(|pod| scheduler.remove_pod(pod));
    }
}

/// Returns whether a pod that loses its node has a successor still to come. A StatefulSet waits for the old pod to end.
fn will_return(pod: &Pod) -> bool {
    pod.owner.is_some() && !pod.is_node_local() && (pod.deleting.is_none() || pod.is_owned_by("StatefulSet"))
}

/// A virtual kubelet stands for a service or another cluster. It is no machine, and its size is made up.
fn is_virtual(node: &Node) -> bool {
    const PROVIDER: &str = "virtual-kubelet.io/provider";
    let says = |key, value| node.labels.get(key).is_some_and(|own| own == value);
    says("type", "virtual-kubelet")
        || says("liqo.io/type", "virtual-node")
        || node.labels.get(PROVIDER).is_some()
        || node.taints.iter().any(|taint| taint.key == PROVIDER)
}
