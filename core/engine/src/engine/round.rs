//! One round: refresh the inventory, plan, and act on the plan.

use std::time::Duration;

use plimsoll_model::{Marks, Name, Pause, WaitReason};
use plimsoll_planner::{History, Plan, PlanInput, PodWaits};

use super::{Engine, LONGEST_STALENESS, context};
use crate::Watches;
use crate::nodes::RoundResult;

/// Pods that come of age within this time of each other are planned for together.
const SHORTEST_DELAY: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn round(&mut self) {
        let (now, is_current) = (self.now.at, self.watches == Watches::Current);
        self.out.plan_timer.begin_round(now);
        let is_long_stale = !is_current && self.out.has_come_or_plan(self.watches_since + LONGEST_STALENESS, now);
        let doubt = self.nodes.refresh(&self.cluster, &self.settings, self.now, is_long_stale, &mut self.out);
        let plan = self.plan();

        let (pause, mut bought) = (self.inventory().pause, Vec::new());
        if pause != Pause::All {
            self.nodes.cloud.repeat_orders(self.nodes.tracker.inventory(), now, &mut self.out);
            bought = self.nodes.up.buy(&plan, &self.predicted, context!(self), &mut self.nodes.cloud, &mut self.out);
            self.nodes.tracker.time_launches(&bought, now);
            let is_sure = pause == Pause::Running && doubt.is_none() && is_current;
            let watched = is_sure.then(|| now.since(self.watches_since));
            self.nodes.tracker.clean_up(watched, &self.cluster, &mut self.nodes.cloud, self.now, &mut self.out);
            if is_sure {
                self.nodes.up.gang_launches.give_back(&plan, context!(self), &mut self.nodes.cloud, &mut self.out);
            }
        }
        let (context, out) = (context!(self), &mut self.out);
        let (up, down, cloud) = (&mut self.nodes.up, &mut self.nodes.down, &self.nodes.cloud);
        bought.iter().for_each(|group| down.cooldowns.note_request(group, now));
        up.daemon_cordons.follow(context, out);
        up.steering.follow(&plan, &up.daemon_cordons, &self.nodes.ahead.lifetimes, context, out);
        down.left_over = up.gang_launches.left_over(context);
        if pause != Pause::All && is_current {
            self.nodes.statuses.follow(&plan, context, out);
        }
        let waits = down.follow(&plan, !bought.is_empty(), context, cloud, out);
        let fill_order = |node: &Name| self.nodes.ahead.fill_order_of(node);
        let in_use = |node: &Name| Marks { cordon: up.holds(node), fill_order: fill_order(node), ..Marks::default() };
        down.mark_nodes(in_use, context, cloud);
        for unplaced in &plan.unplaced {
            if let WaitReason::TooYoung(left) = unplaced.reason {
                out.plan_timer.plan_by(now + left.max(SHORTEST_DELAY));
            }
        }
        self.reporter.report(RoundResult { plan, waits, doubt }, context, &self.nodes, out);
        self.has_planned = true;
        self.memory.mark_dirty();
    }

    fn plan(&mut self) -> Plan {
        let halted = self.nodes.down.halted_groups(context!(self), &mut self.out);
        let Self { cluster, settings, predicted, now, nodes, out, .. } = self;
        let mut history = History {
            halted,
            most_drifted: Some(settings.drain.max_removals.max(1) as usize),
            moved_since: nodes.down.failed_moves.moved_since(*now),
            surged: nodes.down.surged_pods(cluster),
            passed_over: nodes.up.enqueue_waits.passed_over(now.wall),
            outlook: std::mem::take(&mut nodes.ahead.outlook),
            lifetimes: std::mem::take(&mut nodes.ahead.lifetimes),
            ..nodes.up.purchases.history(&nodes.tracker, now.at, out)
        };
        let inventory = nodes.tracker.inventory();
        nodes.down.full_search.begin_round(&mut history, inventory, &nodes.down.drains, now.at);
        let plan = nodes.planner.plan(&PlanInput {
            cluster,
            inventory,
            settings,
            now: now.wall,
            predicted,
            pod_waits: PodWaits::Observed,
            history: &history,
        });
        (nodes.ahead.outlook, nodes.ahead.lifetimes) = (history.outlook, history.lifetimes);
        plan
    }

    pub(super) fn appraise(&mut self) {
        let (context, kept) = (context!(self), &self.reporter.status().kept);
        if let Some(costs) = self.nodes.ahead.appraise(&mut self.nodes.planner, kept, context, &mut self.out) {
            self.reporter.note_costs(costs, self.now.wall);
        }
    }
}
