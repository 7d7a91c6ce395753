//! Which marks each node should carry, and what those on it mean for the next plan.

use std::collections::BTreeMap;

use plimsoll_inventory::{Cloud, Intent, NextStep, NodeStatus};
use plimsoll_model::{Condition, KeepReason, Marks, Name, Node, NodeState, Stage};

use super::ScaleDown;
use super::drain::{Drain, goes_with_its_node};
use crate::nodes::StepContext;
use crate::outbox::Outbox;

impl ScaleDown {
    pub fn intent_of(&self, node: &Node) -> Intent {
        let marked = self.markers.stage_of(node);
        let stage = marked.unwrap_or(node.marks.stage);
        let next = match self.drains.get(&node.name) {
            Some(drain) => drain.is_committed().then_some(NextStep::Delete),
            None => (stage == Stage::Abandoned).then_some(NextStep::PutBack),
        };
        Intent { stage, has_marked: marked.is_some(), next }
    }

    /// Takes over the drains and the replacements that an earlier process began.
    pub fn take_over(&mut self, context: StepContext, cloud: &Cloud) {
        let StepContext { cluster, inventory, settings, now, .. } = context;
        let going =
            inventory.nodes.iter().filter(|(_, own)| matches!(own.stage, Stage::Draining(_) | Stage::Replacing(_)));
        for (name, status) in going.filter(|(_, status)| is_managed(status, cloud)) {
            let Some((node, group)) = cluster.nodes.get(name).zip(inventory.group_of(name)) else { continue };
            let age = |mark| self.observed.as_ref()?.age_of(name, mark);
            match (status.stage, &node.instance) {
                (Stage::Draining(mark), Some(instance)) if !self.markers.knows(node) => {
                    let drain = Drain::new(node, instance.clone(), group, mark, settings, now.at);
                    self.drains.insert(drain.adopted(node, age(mark), now.at));
                }
                (Stage::Replacing(mark), Some(_)) if age(mark).is_some() => self.replacements.adopt(node, mark),
                _ => {}
            }
        }
    }

    /// Returns the nodes that must stay, whatever the plan would like.
    pub fn held_nodes(&mut self, context: StepContext, cloud: &Cloud, out: &mut Outbox) -> BTreeMap<Name, KeepReason> {
        let settings = &context.settings.scale_down;
        self.cooldowns.forget_ended(settings, context.now.at);
        let blocked = self.failed_moves.blocked_nodes(context, out).into_iter();
        let mut held: BTreeMap<_, _> = blocked.map(|node| (node, KeepReason::Backfired)).collect();
        for (node, until) in self.cooldowns.spared(settings) {
            out.plan_timer.plan_by(until);
            held.insert(node.clone(), KeepReason::RecentFailure);
        }
        let unusual = context.nodes().filter(|(node, status)| node.instance.is_none() || status.stage.has_hard_taint());
        for (node, _) in unusual.filter(|(_, status)| is_managed(status, cloud)) {
            if node.instance.is_none() {
                held.insert(node.name.clone(), KeepReason::Unsure("it has no providerID".into()));
            } else if self.drains.get(&node.name).is_none() && !context.inventory.held.contains_key(&node.name) {
                held.entry(node.name.clone()).or_insert(KeepReason::Returning);
            }
        }
        held
    }

    /// Asks for every node's marks. One that is not on its way out gets those of `in_use`.
    pub fn mark_nodes(&mut self, in_use: impl Fn(&Name) -> Marks, context: StepContext, cloud: &Cloud) {
        self.markers.forget_absent(context.inventory);
        for (node, status) in context.nodes().filter(|(_, status)| status.state != NodeState::Gone) {
            // Marks on a node of no group of ours may be those of a second Plimsoll.
            if is_managed(status, cloud) || self.inherited.contains(&node.name) || self.markers.knows(node) {
                let marks = self.marks_for(node, in_use(&node.name), context);
                self.markers.want(node, marks, context.now.at);
            }
        }
        self.inherited.retain(|node| context.state_of(node) == Some(NodeState::Gone));
    }

    /// Lifts the marks that keep pods off nodes, while no plan can be made that would. An earlier process may have
    /// asked for the deletion of a node that it had emptied, so such a node stays closed.
    pub fn open_nodes(&mut self, context: StepContext) {
        let is_open = |marks: Marks| marks == Marks::default();
        for node in context.cluster.nodes.values() {
            let (name, stage) = (&node.name, self.markers.stage_of(node).unwrap_or(node.marks.stage));
            let is_ours = self.markers.knows(node) || self.inherited.contains(name);
            let is_going = self.drains.get(name).is_some() || self.interruptions.marks_of(name).is_some();
            let has_workload =
                || context.cluster.pods.on_node(name).any(|pod| pod.is_active() && !goes_with_its_node(pod, context));
            let may_open = match stage {
                // These signs of an interruption outlive the process that had the notice.
                Stage::InUse => !node.marks.lb_excluded && node.shutdown.is_none(),
                Stage::Draining(_) => context.is_current && node.condition == Condition::Ready && has_workload(),
                Stage::Unneeded(_) | Stage::Replacing(_) | Stage::Abandoned => false,
            };
            if is_ours && !is_going && may_open && !self.markers.has_written(name, is_open) {
                self.markers.want(node, Marks::default(), context.now.at);
            }
        }
    }

    fn marks_for(&self, node: &Node, in_use: Marks, context: StepContext) -> Marks {
        let soft_taint = context.settings.drain.max_soft_taints > 0;
        // A node on its way out has every soft taint that others have, or the scheduler would prefer it to them.
        let fill_order = if soft_taint { in_use.fill_order } else { 0 };
        if let Some(drain) = self.drains.get(&node.name).filter(|drain| drain.uid == node.uid) {
            drain.marks
        } else if let Some(marks) = self.interruptions.marks_of(&node.name) {
            marks
        } else if let Some(since) = self.replacements.mark_of(&node.name) {
            Marks { stage: Stage::Replacing(since), soft_taint, fill_order, ..Marks::default() }
        } else if let Some(timer) = self.idle.get(&node.name) {
            Marks { stage: Stage::Unneeded(timer.mark), soft_taint, fill_order, ..Marks::default() }
        } else {
            Marks { fill_order, ..in_use }
        }
    }
}

fn is_managed(status: &NodeStatus, cloud: &Cloud) -> bool {
    status.state != NodeState::Gone && status.group.as_ref().is_some_and(|group| cloud.is_ours(group))
}
