//! Keeps the marks on each Node equal to what the engine means them to be.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_inventory::Inventory;
use plimsoll_model::clock::{Moment, doubled};
use plimsoll_model::{Marks, Name, Node, Stage};
use rustc_hash::FxHashMap;

use crate::outbox::{Caller, Outbox};
use crate::{ApiError, ApiErrorKind, Call, Notice};

/// After this long the watch is expected to show a write, and a difference means that someone undid it.
const ECHO_TIME: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(20);
/// The most writes in flight that lift a mark or belong to a removal.
const MOST_PRESSING: usize = 50;
/// The most writes in flight that start an idle timer, when the soft taint is off.
const MOST_WITHOUT_TAINT: usize = 10;

#[derive(Default)]
pub struct NodeMarkers {
    /// Every node that this process has had marks for.
    nodes: FxHashMap<Name, NodeEntry>,
    unwritten: BTreeSet<Name>,
    /// Each write has the Node's uid and what was sent.
    in_flight: FxHashMap<Name, (Name, Marks)>,
}

struct NodeEntry {
    uid: Name,
    wanted: Marks,
    /// It is `None` after a failed write, which may have taken effect.
    written: Option<Written>,
    failures: u32,
    retry: Moment,
}

#[derive(Clone, Copy)]
struct Written {
    asked: Marks,
    /// It lacks a cordon or a label that someone else had set first.
    got: Marks,
    at: Moment,
}

impl NodeMarkers {
    /// Returns whether the node's marks are this process's doing, and not an earlier one's.
    pub fn knows(&self, node: &Node) -> bool {
        self.nodes.get(&node.name).is_some_and(|entry| entry.uid == node.uid)
    }

    pub fn want(&mut self, node: &Node, wanted: Marks, now: Moment) {
        if !self.knows(node) {
            if wanted == Marks::default() && node.marks == wanted {
                return;
            }
            let written = Some(Written { asked: node.marks, got: node.marks, at: now });
            self.nodes.insert(
                node.name.clone(),
                NodeEntry { uid: node.uid.clone(), wanted, written, failures: 0, retry: now },
            );
        }
        let Some(entry) = self.nodes.get_mut(&node.name) else { return };
        entry.wanted = wanted;
        entry.written.take_if(|written| written.got != node.marks && now.since(written.at) >= ECHO_TIME);
        if !entry.is_written() {
            self.unwritten.insert(node.name.clone());
        }
    }

    /// Returns whether the Node is known to carry marks that pass the test.
    pub fn has_written(&self, node: &Name, test: impl Fn(Marks) -> bool) -> bool {
        let is_written = self.nodes.get(node).is_some_and(|entry| test(entry.wanted) && entry.is_written());
        is_written && !self.in_flight.contains_key(node)
    }

    /// Returns the nodes that carry marks, or may, those being drained first.
    pub fn marked(&self, inventory: &Inventory) -> Vec<Name> {
        let (mut marked, mut unneeded) = (Vec::new(), Vec::new());
        for (name, entry) in inventory.nodes.keys().filter_map(|name| self.nodes.get_key_value(name)) {
            if matches!(entry.wanted.stage, Stage::Unneeded(_)) {
                unneeded.push(name.clone());
            } else if entry.wanted != Marks::default() || !entry.is_written() {
                marked.push(name.clone());
            }
        }
        marked.append(&mut unneeded);
        marked
    }

    /// Returns the nodes that may still carry an idle timer that has been broken.
    pub fn stale_timers(&self) -> Vec<Name> {
        let is_stale = |entry: &NodeEntry| {
            let may_be_idle = entry.written.is_none_or(|written| matches!(written.got.stage, Stage::Unneeded(_)));
            may_be_idle && !entry.is_written() && matches!(entry.wanted.stage, Stage::InUse | Stage::Unneeded(_))
        };
        self.unwritten.iter().filter(|name| self.nodes.get(*name).is_some_and(is_stale)).cloned().collect()
    }

    /// Returns the stage that this process means the node to have, if it has had marks for it. A hard taint counts
    /// for as long as the watch shows it.
    pub fn stage_of(&self, node: &Node) -> Option<Stage> {
        let entry = self.nodes.get(&node.name).filter(|entry| entry.uid == node.uid)?;
        Some(if node.marks.stage.has_hard_taint() { node.marks.stage } else { entry.wanted.stage })
    }

    pub fn forget_absent(&mut self, inventory: &Inventory) {
        self.nodes.retain(|name, _| inventory.nodes.contains_key(name));
    }

    pub fn flush(&mut self, max_soft_taints: u32, now: Moment, out: &mut Outbox) {
        let most_soft = if max_soft_taints == 0 { MOST_WITHOUT_TAINT } else { max_soft_taints as usize };
        let is_soft = |marks: &Marks| matches!(marks.stage, Stage::Unneeded(_));
        let mut soft = self.in_flight.values().filter(|(_, marks)| is_soft(marks)).count();
        let mut pressing = self.in_flight.len() - soft;
        self.unwritten.retain(|name| {
            let Some(entry) = self.nodes.get(name) else { return false };
            if self.in_flight.contains_key(name) {
                return true;
            }
            if entry.is_written() {
                return false;
            }
            let (count, most) =
                if is_soft(&entry.wanted) { (&mut soft, most_soft) } else { (&mut pressing, MOST_PRESSING) };
            if *count < most && out.has_come(entry.retry, now) {
                *count += 1;
                let call = Call::Mark { node: name.clone(), uid: entry.uid.clone(), marks: entry.wanted };
                out.call(Caller::Marks(name.clone()), call);
                self.in_flight.insert(name.clone(), (entry.uid.clone(), entry.wanted));
            }
            true
        });
    }

    pub fn on_marked(&mut self, name: &Name, result: Result<Node, ApiError>, now: Moment, out: &mut Outbox) {
        let Some((uid, asked)) = self.in_flight.remove(name) else { return };
        let Some(entry) = self.nodes.get_mut(name).filter(|entry| entry.uid == uid) else { return };
        match result {
            Ok(node) => {
                if entry.written.is_some_and(|written| written.got.stage == Stage::Abandoned) {
                    out.notify(Notice::CleanedUp { node: name.clone() });
                }
                (entry.written, entry.failures) = (Some(Written { asked, got: node.marks, at: now }), 0);
            }
            Err(error) => {
                entry.written.take_if(|_| error.kind == ApiErrorKind::Uncertain);
                entry.failures = entry.failures.saturating_add(1);
                entry.retry = now + doubled(FIRST_RETRY, entry.failures, LONGEST_RETRY);
            }
        }
    }
}

impl NodeEntry {
    fn is_written(&self) -> bool {
        self.written.is_some_and(|written| written.asked == self.wanted)
    }
}
