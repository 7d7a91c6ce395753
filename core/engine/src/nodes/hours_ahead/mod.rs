//! Appraises the cluster once a minute, and steers pods away from the nodes that are least worth keeping.
//!
//! All of it is advice to the scheduler and to ReplicaSets, and is learned again after a restart. So nothing is stored.

mod deletion_costs;
mod growth;
mod lifetimes;

use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{Change, Cluster, Name, Pause, Settings, Stage, Time, keys};
use plimsoll_planner::{CostSplit, HIGHEST_RANK, History, Lifetimes, Outlook, PlanInput, Planner, Ranks};

use super::StepContext;
use crate::KeptNodes;
use crate::outbox::Outbox;

const INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct HoursAhead {
    growth: growth::Growth,
    estimator: lifetimes::LifetimeEstimator,
    pub lifetimes: Lifetimes,
    pub deletion_costs: deletion_costs::DeletionCosts,
    pub outlook: Outlook,
    /// It is empty unless pods keep being created, since nodes would not empty by themselves.
    ranks: Ranks,
    is_ranking: bool,
    next: Moment,
}

impl HoursAhead {
    /// `cluster` must not show the change yet.
    pub fn note_change(&mut self, change: &Change, cluster: &Cluster, settings: &Settings, now: Time) {
        self.estimator.note_change(change, cluster, now);
        self.growth.note_change(change, cluster, settings);
        self.deletion_costs.note_change(change, cluster);
    }

    /// Returns where the money goes, if it was time to look.
    pub fn appraise(
        &mut self,
        planner: &mut Planner,
        kept: &KeptNodes,
        context: StepContext,
        out: &mut Outbox,
    ) -> Option<CostSplit> {
        let StepContext { cluster, inventory, settings, now, .. } = context;
        if !out.has_come(self.next, now.at) {
            return None;
        }
        self.next = now.at + INTERVAL;
        self.growth.advance(now.at);
        let estimates = self.estimator.advance(self.growth.has_turnover(), cluster, now);
        let lifetimes = estimates.unwrap_or_else(|| std::mem::take(&mut self.lifetimes));
        let (rates, history) = (self.growth.rates(), History { lifetimes, ..History::default() });
        let input = PlanInput { history: &history, ..PlanInput::one_off(cluster, inventory, settings, now.wall) };
        let appraisal = planner.appraise(&input, &rates, &self.ranks, |node| kept.get(node));
        (self.outlook, self.lifetimes) = (appraisal.outlook, history.lifetimes);
        if settings.scale_down.holds_room_for_growth {
            self.outlook.spare_pods = self.growth.spare_pods(&rates);
        }
        self.is_ranking =
            settings.scale_down.attrition && inventory.pause == Pause::Running && self.growth.has_turnover();
        let ranks = if self.is_ranking { appraisal.ranks } else { Ranks::new() };
        if std::mem::replace(&mut self.ranks, ranks) != self.ranks {
            out.plan_timer.note_change();
        }
        if inventory.pause != Pause::All && context.is_current {
            let rank_of = |node: &Name| match context.stage_of(node) {
                Some(Stage::Unneeded(_) | Stage::Replacing(_)) if self.is_ranking => HIGHEST_RANK + 1,
                _ => self.ranks.get(node).copied().unwrap_or(0),
            };
            self.deletion_costs.write(rank_of, context, out);
        }
        Some(appraisal.costs)
    }

    /// Returns how many of the [`keys::FILL_ORDER_TAINTS`] the node should have. The lowest rank only has deletion
    /// costs, because each further taint weakens the others.
    pub fn fill_order_of(&self, node: &Name) -> u8 {
        self.ranks.get(node).map_or(0, |rank| rank - 1).min(keys::FILL_ORDER_TAINTS.len() as u8)
    }
}
