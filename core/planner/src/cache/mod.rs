//! What the planner keeps from one plan to the next, so that it reads again only the nodes that have changed.

mod node;
mod node_spec;
mod offerings;
mod requested;
mod shortlist;

use std::sync::Arc;

pub use node::CachedNode;
use node::NodeInputs;
use offerings::CachedOfferings;
pub use offerings::{CachedTemplate, Choice};
use plimsoll_inventory::NodeStatus;
use plimsoll_model::{Kind, Name, NodeState, Placement, Pod, Version};
use plimsoll_simulator::{NodeId, PodId, SchedulerCache, Snapshot};
pub use requested::Requested;
use rustc_hash::FxHashSet;
pub use shortlist::SPOT_SETS;

use crate::PlanInput;
use crate::state::{Origin, PlannedNode, PodSets, daemon_pods, is_expendable};

#[derive(Default)]
pub struct ClusterCache {
    scheduler: SchedulerCache,
    /// The cluster's nodes, by name.
    pub nodes: Vec<CachedNode>,
    pub offerings: CachedOfferings,
    daemons: Vec<Pod>,
    daemon_ids: Vec<PodId>,
    /// The pods that are on no node. They are added anew for each plan.
    unbound: Vec<PodId>,
    attach_limits: Version,
}

impl ClusterCache {
    /// Catches up with the input. Returns its offerings, its nodes, and what each pod is to the plan.
    pub fn update<'a>(&mut self, input: &PlanInput<'a>) -> (Vec<Choice<'a>>, Vec<PlannedNode<'a>>, PodSets) {
        self.unbound.drain(..).for_each(|pod| self.scheduler.remove_pod(pod));
        let offerings = self.update_offerings(input);
        let is_open = |node: &Name| {
            let state = input.inventory.nodes.get(node).map_or(NodeState::Ready, |status| status.state);
            input.cluster.nodes.contains_key(node) && matches!(state, NodeState::Ready | NodeState::Booting)
        };
        let waiting =
            input.cluster.pods.unbound().filter(|pod| pod.is_active() && !input.history.surged.contains(&pod.key));
        let (mut pending, mut nominated, mut preempting) = (Vec::new(), Vec::new(), FxHashSet::default());
        for pod in waiting {
            match &pod.placement {
                Placement::Gated => {}
                Placement::Nominated(node) if is_open(node) => {
                    preempting.extend((!pod.is_node_local()).then_some(node));
                    nominated.push((pod, node));
                }
                _ if pod.is_node_local() => {}
                _ => pending.push(pod),
            }
        }
        let planned = self.update_nodes(input, &preempting);

        let mut sets = self.bound_pods(input);
        sets.pending = pending.into_iter().map(|pod| self.add_unbound(pod.clone())).collect();
        sets.predicted = input.predicted.iter().map(|pod| self.add_unbound(Arc::new(pod.clone()))).collect();
        sets.is_predicted = sets.predicted.iter().copied().collect();
        let spare = input.history.outlook.spare_pods.iter();
        sets.spare = spare.map(|(pod, _)| self.add_unbound(Arc::new(pod.clone()))).collect();
        for (pod, node) in nominated {
            sets.to_bind.extend(self.id_of(node).map(|node| (self.add_unbound(pod.clone()), node)));
        }
        self.scheduler.refresh(input.cluster);
        (offerings, planned, sets)
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        self.scheduler.snapshot(self.nodes.iter().map(|node| node.id))
    }

    pub fn id_of(&self, node: &Name) -> Option<NodeId> {
        self.nodes.binary_search_by(|own| own.name().cmp(node)).ok().map(NodeId::at)
    }

    fn add_unbound(&mut self, pod: Arc<Pod>) -> PodId {
        *self.unbound.push_mut(self.scheduler.add_pod(pod))
    }

    fn update_offerings<'a>(&mut self, input: &PlanInput<'a>) -> Vec<Choice<'a>> {
        let daemons = daemon_pods(input.cluster);
        let has_new_daemons = daemons != self.daemons;
        if has_new_daemons {
            self.daemon_ids.drain(..).for_each(|pod| self.scheduler.remove_pod(pod));
            self.daemon_ids.extend(daemons.iter().map(|pod| self.scheduler.add_pod(Arc::new(pod.clone()))));
            self.daemons = daemons;
        }
        self.offerings.update(input, &self.daemons, has_new_daemons, &mut self.scheduler)
    }

    fn update_nodes<'a>(&mut self, input: &PlanInput<'a>, preempting: &FxHashSet<&Name>) -> Vec<PlannedNode<'a>> {
        let PlanInput { cluster, inventory, history, .. } = *input;
        let surged: FxHashSet<_> = history.surged.iter().filter_map(|key| cluster.pods.get(key)?.node()).collect();
        let version = cluster.attach_limits.version();
        let has_new_limits = std::mem::replace(&mut self.attach_limits, version.clone()) != *version;

        let (unknown, mut planned) = (NodeStatus::default(), Vec::with_capacity(cluster.nodes.len() + 1));
        let mut old =
            std::mem::replace(&mut self.nodes, Vec::with_capacity(cluster.nodes.len())).into_iter().peekable();
        for node in cluster.nodes.values() {
            let status = inventory.nodes.get(&node.name).unwrap_or(&unknown);
            let names = status.group.as_ref().zip(status.offering.as_ref());
            let offering = names.and_then(|(group, offering)| self.offerings.id_of(group, offering));
            let inputs = NodeInputs {
                node,
                state: status.state,
                template: names.and_then(|(_, offering)| Some(&self.offerings.template(offering)?.template)),
                pods: cluster.pods.list_on_node(&node.name),
                is_preempting: !preempting.is_empty() && preempting.contains(&node.name),
                has_surged_pod: !surged.is_empty() && surged.contains(&node.name),
                expendable_cutoff: input.settings.general.expendable_cutoff,
            };
            let is_current =
                |own: &CachedNode| own.is_of(&inputs) && !(has_new_limits && own.has_other_limits(cluster));
            let kept = loop {
                match old.next_if(|own| *own.name() <= node.name) {
                    Some(own) if is_current(&own) => break Some(own),
                    Some(own) => own.remove_from(&mut self.scheduler),
                    None => break None,
                }
            };
            let cached =
                self.nodes.push_mut(kept.unwrap_or_else(|| CachedNode::new(input, &inputs, &mut self.scheduler)));
            let (origin, is_virtual) = (Origin::Existing(node, status.state), cached.is_virtual);
            planned.push(PlannedNode { offering, origin, price: status.price, stage: status.stage, is_virtual });
        }
        old.for_each(|own| own.remove_from(&mut self.scheduler));
        planned
    }

    /// Sorts the bound pods whose part depends on more than their node.
    fn bound_pods(&self, input: &PlanInput) -> PodSets {
        let mut sets = PodSets { daemons: self.daemon_ids.clone(), ..PodSets::default() };
        let all_preempt = std::cell::LazyCell::new(|| {
            let may_wait =
                |pod: &Pod| pod.spec.never_preempts && !pod.is_finished() && !is_expendable(input.settings, pod);
            !self.nodes.iter().any(|node| node.has_non_preempting_pod)
                && !input.cluster.pods.unbound().any(|pod| may_wait(pod))
        });
        for (node, id) in self.nodes.iter().zip(NodeId::all(self.nodes.len())) {
            sets.residents += node.residents;
            sets.displaced.extend(&node.displaced);
            for &(pod, protected_until) in &node.expendable {
                match protected_until.is_none_or(|end| end <= input.now) && *all_preempt {
                    true => sets.preemptible.entry(id).or_default().push(pod),
                    false => sets.to_bind.push((pod, id)),
                }
            }
        }
        let unreadable = input.cluster.malformed.values().filter(|object| object.kind == Kind::Pod);
        sets.unreadable =
            unreadable.filter_map(|pod| Some((self.id_of(pod.node.as_ref()?)?, pod.key.clone()))).collect();
        sets
    }
}
