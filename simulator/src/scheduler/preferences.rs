//! The scores for what a pod would like: preferred affinity, `ScheduleAnyway` and `PreferNoSchedule`.

use std::ops::Range;

use super::replicas::{SPREAD_POINTS, domain_weight};
use super::{Scheduler, UNFIT};
use crate::catalog::Class;
use crate::rules::taints::tolerated;
use crate::{ClassId, NodeId, Snapshot};

/// The plugins' weights, on scores up to 100.
const TAINT_POINTS: f32 = 300.0;
const AFFINITY_POINTS: f32 = 200.0;

impl Scheduler {
    pub(super) fn score_preferences(&mut self, snapshot: &Snapshot<'_>, class: &Class) {
        let taints = |run: &Range<usize>| snapshot.soft_taints(class, self.nodes[run.start]) as f32;
        let most = self.softly_tainted.iter().map(taints).fold(0.0, f32::max);
        for run in self.softly_tainted.iter().filter(|run| most > 0.0 && taints(run) > 0.0) {
            let penalty = TAINT_POINTS * taints(run) / most;
            self.scores[run.clone()].iter_mut().for_each(|score| *score -= penalty);
        }
        if !class.spec.preferred_nodes.is_empty() {
            self.add_scaled(AFFINITY_POINTS, false, |node| snapshot.node_preference(class, node));
        }
        if !class.terms.preferred.is_empty() {
            self.add_scaled(AFFINITY_POINTS, true, |node| snapshot.pod_preference(class, node));
        }
        if !class.soft_spread.is_empty() {
            self.add_scaled(-SPREAD_POINTS, false, |node| snapshot.crowding(class, node));
        }
    }

    /// Adds up to `points` to each feasible node, scaled by the highest value, or by the range of values.
    fn add_scaled(&mut self, points: f32, by_range: bool, value: impl Fn(NodeId) -> f32) {
        let feasible = self.scores.iter_mut().zip(&self.nodes).filter(|(score, _)| **score > UNFIT);
        let values: Vec<_> = feasible.map(|(score, node)| (score, value(*node))).collect();
        let (least, most) =
            values.iter().fold((f32::MAX, f32::MIN), |(least, most), (_, value)| (least.min(*value), most.max(*value)));
        let floor = if by_range { least } else { 0.0 };
        for (score, value) in values.into_iter().filter(|_| most > floor) {
            *score += points * (value - floor) / (most - floor);
        }
    }
}

impl Snapshot<'_> {
    /// Returns how much a pod of the class would like the node, for choosing between nodes that cost the same.
    pub fn preference(&self, class: ClassId, node: NodeId) -> f32 {
        let class = self.catalog.class(class);
        self.node_preference(class, node) + self.pod_preference(class, node)
            - self.crowding(class, node)
            - TAINT_POINTS * self.soft_taints(class, node) as f32
    }

    fn soft_taints(&self, class: &Class, node: NodeId) -> usize {
        let taints = self.profile(node).taints.iter();
        taints.filter(|taint| !taint.is_hard() && !tolerated(&class.spec.tolerations, taint)).count()
    }

    fn node_preference(&self, class: &Class, node: NodeId) -> f32 {
        let node_spec = self.node_spec(node);
        let met =
            class.spec.preferred_nodes.iter().filter(|(_, term)| term.matches(&node_spec.name, &node_spec.labels));
        met.map(|(weight, _)| *weight as f32).sum()
    }

    fn pod_preference(&self, class: &Class, node: NodeId) -> f32 {
        class
            .terms
            .preferred
            .iter()
            .map(|(weight, counter)| *weight as f32 * self.count_at(*counter, node).unwrap_or(0) as f32)
            .sum()
    }

    /// A node that lacks a constraint's label is worse than any that has it.
    fn crowding(&self, class: &Class, node: NodeId) -> f32 {
        let each = class.soft_spread.iter().map(|constraint| {
            let count = self.count_at(constraint.counter, node).unwrap_or(self.catalog.pods.len() as u32);
            let domains = self.state.domain_sets[constraint.domain_set].domains();
            count as f32 * domain_weight(domains) + constraint.max_skew.saturating_sub(1) as f32
        });
        each.sum()
    }
}
