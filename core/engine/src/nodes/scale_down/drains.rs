//! Every drain under way, and the cloud calls that end them.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use plimsoll_inventory::Cloud;
use plimsoll_model::{CloudWrite, KeepReason, Name, NodeState, Pod};
use rustc_hash::FxBuildHasher;

use super::drain::{Drain, DrainContext, goes_with_its_node};
use super::put_back::PutBackReason;
use super::surge::Surges;
use super::verdicts::Verdicts;
use crate::nodes::{NodeMarkers, StepContext};
use crate::outbox::Outbox;

#[derive(Default)]
pub struct Drains {
    /// They are in the order of their nodes' names.
    by_node: IndexMap<Name, Drain, FxBuildHasher>,
    pub surges: Surges,
}

impl Drains {
    pub fn insert(&mut self, drain: Drain) {
        self.by_node.insert_sorted(drain.node.clone(), drain);
    }

    pub fn get(&self, node: &Name) -> Option<&Drain> {
        self.by_node.get(node)
    }

    pub fn get_mut(&mut self, node: &Name) -> Option<&mut Drain> {
        self.by_node.get_mut(node)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Drain> {
        self.by_node.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Drain> {
        self.by_node.values_mut()
    }

    pub fn is_empty(&self) -> bool {
        self.by_node.is_empty()
    }

    pub fn take_ended(&mut self) -> Vec<Drain> {
        let ended: Vec<_> = self.iter().filter(|drain| drain.end().is_some()).map(|drain| drain.node.clone()).collect();
        ended.iter().filter_map(|node| self.by_node.shift_remove(node)).collect()
    }

    /// Gives each drain the plan's verdict on its node. The `interrupted` pods keep their surge replicas too.
    pub fn follow<'a>(
        &mut self,
        verdicts: &Verdicts,
        interrupted: impl Iterator<Item = &'a Pod>,
        context: StepContext<'a>,
        cloud: &Cloud,
        out: &mut Outbox,
    ) {
        let mut still_to_evict = Vec::from_iter(interrupted);
        for (name, drain) in &mut self.by_node {
            let is_evictable = |pod: &&Pod| pod.is_active() && !goes_with_its_node(pod, context);
            let pods: Vec<_> = context.cluster.pods.on_node(name).filter(is_evictable).collect();
            let is_there = context.cluster.nodes.get(name).is_some_and(|node| node.uid == drain.uid);
            if !is_there || context.state_of(name) == Some(NodeState::Gone) {
                drain.vanish();
            } else if let Some(own) = verdicts.removal_of(name) {
                drain.confirm(own.planned, own.removal, &pods);
            } else {
                let reason = verdicts.why_kept(name).cloned();
                drain.object(reason.unwrap_or_else(|| KeepReason::Unsure("it is in no group".into())), &pods);
            }
            if drain.end().is_none() {
                still_to_evict.extend(pods);
            }
        }
        self.surges.restore(still_to_evict.into_iter(), context, cloud, out);
    }

    pub fn advance(&mut self, markers: &NodeMarkers, context: StepContext, cloud: &mut Cloud, out: &mut Outbox) {
        let draining: BTreeSet<_> = self.by_node.keys().cloned().collect();
        let mut around = DrainContext { context, draining: &draining, surges: &mut self.surges, out };
        for drain in self.by_node.values_mut() {
            drain.advance(context.inventory.groups.get(&drain.group), markers, cloud, &mut around);
        }
        let ready: BTreeSet<_> =
            self.iter().filter(|drain| drain.is_clear()).map(|drain| drain.group.clone()).collect();
        ready.iter().for_each(|group| self.delete_clear(group, context, cloud, out));
    }

    /// Deletes, in one call, the instances of all the group's nodes that are clear.
    fn delete_clear(&mut self, name: &Name, context: StepContext, cloud: &mut Cloud, out: &mut Outbox) {
        let now = context.now.at;
        let mut drains: Vec<_> = self.by_node.values_mut().filter(|drain| drain.group == *name).collect();
        let Some((group, listed)) = context.inventory.groups.get(name).zip(cloud.group(name)) else { return };
        if !cloud.may_shrink(name, now, out) || drains.iter().any(|drain| drain.is_nearly_clear(now)) {
            return;
        }
        let in_doubt = drains.iter().filter(|drain| drain.is_committed()).count();
        let above_min = (listed.target.saturating_sub(group.min) as usize).saturating_sub(in_doubt);
        let mut instances = Vec::new();
        for drain in drains.iter_mut().filter(|drain| drain.is_clear()) {
            if !cloud.runs(name, &drain.instance) {
                drain.vanish();
            } else if instances.len() < above_min {
                drain.begin_deletion();
                instances.push(drain.instance.clone());
            } else {
                drain.give_up(PutBackReason::Kept(KeepReason::MinSize(group.min)));
            }
        }
        if !instances.is_empty() {
            cloud.shrink(name, CloudWrite::Delete(instances), now, out);
        }
    }
}
