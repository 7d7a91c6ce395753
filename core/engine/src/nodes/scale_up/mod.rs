//! Buys the nodes that a plan asks for, and stops buying for pods that new nodes do not help.

mod config_hash;
mod daemon_cordons;
mod enqueue_waits;
mod gang_launches;
mod purchase_backoffs;
mod purchases;
mod scheduler_refusals;
mod steering;
mod top_ups;

use std::collections::BTreeMap;
use std::time::Duration;

use config_hash::ConfigHash;
pub use enqueue_waits::EnqueueWaits;
pub use gang_launches::GangLaunches;
use plimsoll_inventory::Cloud;
use plimsoll_model::clock::Now;
use plimsoll_model::{Name, Pod, Time};
use plimsoll_planner::{Assignment, Plan};
use purchases::PodsByNode;

use super::StepContext;
use crate::memory::Record;
use crate::outbox::Outbox;

/// How long the scheduler gets to fill a new node before that may count as unneeded.
const FILLING_TIME: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct ScaleUp {
    pub daemon_cordons: daemon_cordons::DaemonCordons,
    pub enqueue_waits: EnqueueWaits,
    pub gang_launches: GangLaunches,
    pub steering: steering::Steering,
    pub purchases: purchases::Purchases,
    purchase_backoffs: purchase_backoffs::PurchaseBackoffs,
    scheduler_refusals: scheduler_refusals::SchedulerRefusals,
}

type ByWorkload = BTreeMap<String, Time>;

impl ScaleUp {
    /// Returns whether a new node must stay cordoned.
    pub fn holds(&self, node: &Name) -> bool {
        self.daemon_cordons.holds(node) || self.steering.holds(node)
    }

    /// Returns [`plimsoll_inventory::Inventory::futile`] and [`plimsoll_inventory::Inventory::refused`].
    pub fn restrictions(&mut self, context: StepContext, out: &mut Outbox) -> (ByWorkload, ByWorkload) {
        let config = ConfigHash::of(context);
        (self.purchase_backoffs.in_force(context, &config, out), self.scheduler_refusals.in_force(context, &config))
    }

    /// Buys what the plan adds for pods, headroom and minimum sizes. Returns the groups that were asked to grow.
    pub fn buy(
        &mut self,
        plan: &Plan,
        predicted: &[Pod],
        context: StepContext,
        cloud: &mut Cloud,
        out: &mut Outbox,
    ) -> Vec<Name> {
        let config = ConfigHash::of(context);
        self.scheduler_refusals.follow(plan, context, &config, out);
        let pods = PodsByNode::of(plan);
        self.purchases.forget_gangs_that_fell_short(plan, context);
        let mut wanted = self.purchases.choose(plan, &pods, context, cloud, out);
        let stranded = self.purchases.take_stranded(plan, &wanted, &pods, context.tracker);
        // The plan did not know of a new back-off, so its purchase is wrong.
        if self.purchase_backoffs.judge(stranded, context, &config) {
            wanted.clear();
            out.plan_timer.plan_by(context.now.at);
        }
        self.enqueue_waits.follow(plan, context, out);
        self.gang_launches.follow(plan, &wanted, context);
        let bought = self.purchases.launch((plan, &wanted), &pods, predicted, context, cloud, out);
        self.purchases.keep_reservations(plan, &wanted, &pods, context.now.at);
        bought
    }

    pub fn note_bound(&mut self, pod: &Pod, node: &Name, context: StepContext, out: &mut Outbox) {
        self.purchases.note_bound(pod, context.now.at, out);
        if let Some(node) = context.cluster.nodes.get(node) {
            self.scheduler_refusals.note_bound(pod, node);
            if context.tracker.is_new(&node.name) {
                self.purchase_backoffs.lift(pod);
            }
        }
    }

    /// Returns the new nodes whose pods the scheduler is still binding. A plan may see no use for some of them, but
    /// the scheduler does not follow the plan, and their marks would only be written to be lifted.
    pub fn being_filled<'a>(&self, context: StepContext<'a>, out: &mut Outbox) -> Vec<&'a Name> {
        let started = context.tracker.boot_results().iter().take_while(|_| self.purchases.has_unbound_pods());
        let filling = started.filter(|(_, result)| !out.has_come_or_plan(result.at + FILLING_TIME, context.now.at));
        filling.map(|(node, _)| node).collect()
    }

    pub fn save(&self, record: &mut Record, now: Now) {
        record.enqueue_waits = self.enqueue_waits.clone();
        record.gangs = self.gang_launches.clone();
        self.purchases.save(record, now);
        self.purchase_backoffs.save(record, now);
        self.scheduler_refusals.save(record, now);
    }

    pub fn restore(&mut self, record: &Record, now: Now) {
        self.enqueue_waits = record.enqueue_waits.clone();
        self.gang_launches = record.gangs.clone();
        self.purchases.restore(record, now);
        self.purchase_backoffs.restore(record, now);
        self.scheduler_refusals.restore(record, now);
    }
}

/// Returns the assignments of the moves that place pending pods or use nodes that are not ready. The other moves only
/// shift pods between ready nodes, and in a large cluster they have nearly all the assignments.
pub fn scale_up_assignments(plan: &Plan) -> impl Iterator<Item = &Assignment> {
    let moves = plan.moves.iter().filter(|own| own.remove.is_empty() || own.awaits_nodes);
    moves.flat_map(|own| &own.assign)
}
