//! Which plans make the full search for removals, and what the last one found.
//!
//! The search for cheaper replacements is most of a plan's work, and so is trying many underused nodes. What
//! they find must wait for minutes before it begins. So they run only a few times within that wait, and a move is tried
//! again on its own when it could begin. A move only ever begins from a plan that has just tried it.

use std::time::Duration;

use plimsoll_inventory::Inventory;
use plimsoll_model::clock::Moment;
use plimsoll_model::{KeepReason, Name};
use plimsoll_planner::{History, Plan, Search};
use rustc_hash::FxHashSet;

use super::drains::Drains;

/// Each kind of search runs at least this often within a node's unneeded time, and at least once in this time.
const FULL: (u32, Duration) = (2, Duration::from_mins(5));
const WITHOUT_REPLACEMENTS: (u32, Duration) = (10, Duration::from_mins(1));

#[derive(Default)]
pub struct FullSearch {
    /// When it last ran. It is `None` if the next plan must make it.
    last: Option<Moment>,
    /// When the underused nodes were last tried.
    last_underused: Moment,
    /// How many drains there were in the last round, and how many of them were evicting.
    drains: [usize; 2],
    pub waiting: Vec<WaitingMove>,
}

/// The nodes that a move removes, while it has not begun.
pub struct WaitingMove {
    pub nodes: Vec<Name>,
    /// See [`plimsoll_planner::Move::is_repacked`].
    pub is_repacked: bool,
    /// Why it did not begin although its nodes had waited long enough.
    pub queued: Option<KeepReason>,
    /// It could begin, so the next plan must try it.
    pub is_due: bool,
}

impl FullSearch {
    /// Tells the planner how far to search in this round.
    pub fn begin_round(&mut self, history: &mut History, inventory: &Inventory, drains: &Drains, now: Moment) {
        let wait = inventory.groups.values().map(|group| group.settings.unneeded_time).min().unwrap_or_default();
        let is_recent = |last: Moment, (times, longest): (u32, Duration)| now.since(last) < longest.min(wait / times);
        history.search = if !self.last.is_some_and(|last| is_recent(last, FULL)) {
            (self.last, self.last_underused) = (Some(now), now);
            Search::Full
        } else if !is_recent(self.last_underused, WITHOUT_REPLACEMENTS) {
            self.last_underused = now;
            Search::WithoutReplacements
        } else {
            Search::Short
        };

        let evicting = drains.iter().filter(|drain| drain.has_pods() && !drain.is_long(now));
        let before = std::mem::replace(&mut self.drains, [drains.iter().count(), evicting.count()]);
        let has_made_way = self.drains.iter().zip(before).any(|(count, before)| *count < before);
        self.waiting.iter_mut().for_each(|own| own.is_due |= has_made_way && own.queued.is_some());
        history.due = self.waiting.iter().filter(|own| own.is_due).map(|own| own.nodes.clone()).collect();
    }

    /// Keeps, of the nodes that earlier plans removed, those that this plan has not fully searched. Returns them.
    pub fn follow<'a>(&mut self, plan: &'a Plan) -> FxHashSet<&'a Name> {
        let unsearched: FxHashSet<_> = plan.unsearched.iter().collect();
        // A node that was tried and is kept has been needed, unless only the full search could have removed it.
        let kept = plan.kept.iter().take_while(|_| !self.waiting.is_empty()).map(|kept| &kept.node);
        let tried: FxHashSet<_> = kept.filter(|node| unsearched.contains(node)).collect();
        for WaitingMove { nodes, is_repacked, .. } in &mut self.waiting {
            nodes.retain(|node| unsearched.contains(node) && (*is_repacked || !tried.contains(node)));
        }
        self.waiting.retain(|own| !own.nodes.is_empty());
        // A move that no longer holds may have a variant that does, so a full search decides on its timers.
        if self.waiting.iter().any(|own| own.is_due) {
            self.last = None;
        }
        self.waiting.iter().flat_map(|own| &own.nodes).filter_map(|node| unsearched.get(node).copied()).collect()
    }
}
