//! Takes a drain from its taint to an empty node, looking at the API server before each step.

use std::time::Duration;

use plimsoll_inventory::{Cloud, Group};
use plimsoll_model::clock::Moment;
use plimsoll_model::{KeepReason, Node, ObjectKey};

use super::evictions::Next;
use super::{Drain, DrainContext, FRESHNESS, LONGEST_MARKING, POLL, Phase, PutBackReason};
use crate::nodes::NodeMarkers;
use crate::outbox::{Caller, Outbox};
use crate::{ApiError, ApiErrorKind, Call, Inspection, Notice, Ticket};

const PROMPTLY: Duration = Duration::from_millis(250);
const EVICTION_RETRY: Duration = Duration::from_secs(10);
/// An inspection whose answer took longer says too little about the present.
const SLOWEST_INSPECTION: Duration = Duration::from_secs(10);

impl Drain {
    /// Goes as far as it can without an answer or more time.
    pub fn advance(&mut self, group: Option<&Group>, markers: &NodeMarkers, cloud: &Cloud, around: &mut DrainContext) {
        let (now, settings) = (around.context.now.at, around.context.settings);
        self.adopted_until.take_if(|until| cloud.was_read_since(&self.group, *until));
        if let Phase::Marking(since) = self.phase {
            if markers.has_written(&self.node, |marks| marks == self.marks) {
                self.lb_excluded.get_or_insert(now);
                self.last_seen = now + settings.drain.delay_after_taint;
                self.phase = Phase::Settling(self.last_seen);
            } else if around.out.has_come(since + LONGEST_MARKING, now) {
                self.give_up(PutBackReason::NotTainted);
            }
        }
        match (&self.phase, group) {
            (Phase::Inspected(live, seen), Some(group)) if now.since(*seen) <= FRESHNESS => {
                let (seen, lb_excluded) = (*seen, self.lb_excluded.unwrap_or(now));
                let next = match self.objection(&live.node) {
                    Some(reason) => Next::GiveUp(reason),
                    None => self.evictions.next(live, group, lb_excluded, around),
                };
                self.take(next, seen, now, around.out);
            }
            (Phase::Inspected(..), _) => self.wait(Some(now), now),
            _ => {}
        }
        let out = &mut *around.out;
        let is_time_to_look = match self.phase {
            Phase::Settling(until) => out.has_come(until, now),
            Phase::Waiting { since, until } => {
                out.has_come(if self.is_dirty { until.min(since + PROMPTLY) } else { until }, now)
            }
            Phase::Clear(seen) => {
                (self.is_dirty || now.since(seen) > FRESHNESS) && cloud.may_shrink(&self.group, now, out)
            }
            _ => false,
        };
        if is_time_to_look {
            let ticket = out.call(Caller::Drain(self.node.clone()), Call::Inspect { node: self.node.clone() });
            (self.phase, self.is_dirty) = (Phase::Inspecting { ticket, since: now }, false);
        }
    }

    fn objection(&self, live: &Node) -> Option<PutBackReason> {
        if live.uid != self.uid || live.instance.as_ref() != Some(&self.instance) {
            Some(PutBackReason::OtherNode)
        } else if live.marks.stage != self.marks.stage {
            Some(PutBackReason::TaintRemoved)
        } else {
            live.protection.clone().map(KeepReason::Protected).map(PutBackReason::Protected)
        }
    }

    fn take(&mut self, next: Next, seen: Moment, now: Moment, out: &mut Outbox) {
        match next {
            Next::Evict(calls) => {
                let send = |call: Call| {
                    let Call::Evict { pod, .. } = &call else { return None };
                    Some(out.call(Caller::Eviction { node: self.node.clone(), pod: pod.clone() }, call))
                };
                self.phase = Phase::Evicting(calls.into_iter().filter_map(send).collect());
            }
            Next::Wait(latest) => self.wait(latest, now),
            Next::Delete => {
                self.first_clear.get_or_insert(now);
                self.phase = Phase::Clear(seen);
            }
            Next::GiveUp(reason) => self.give_up(reason),
        }
    }

    pub fn on_inspected(
        &mut self,
        ticket: Ticket,
        result: Result<Inspection, ApiError>,
        patience: Duration,
        now: Moment,
    ) {
        let Phase::Inspecting { ticket: awaited, since } = self.phase else { return };
        if ticket != awaited {
            return;
        }
        let message = match result {
            Ok(live) if now.since(since) <= SLOWEST_INSPECTION => {
                (self.phase, self.last_seen) = (Phase::Inspected(Box::new(live), now), now);
                return;
            }
            Ok(_) => "the API server is too slow".into(),
            Err(error) => error.message,
        };
        if since.since(self.last_seen) > patience.max(POLL) {
            self.give_up(PutBackReason::Unreadable(message));
        } else {
            self.wait(None, now);
        }
    }

    pub fn on_evicted(
        &mut self,
        ticket: Ticket,
        pod: ObjectKey,
        result: Result<(), ApiError>,
        now: Moment,
        out: &mut Outbox,
    ) {
        let Phase::Evicting(tickets) = &mut self.phase else { return };
        if !tickets.remove(&ticket) {
            return;
        }
        let is_last = tickets.is_empty();
        match result.map_err(|error| (error.kind, error.message)) {
            Ok(()) | Err((ApiErrorKind::NotFound, _)) => self.evictions.note_progress(),
            // The pod changed since it was inspected, and is judged again.
            Err((ApiErrorKind::Conflict, _)) => self.is_dirty = true,
            Err((_, message)) => {
                self.evictions.retry = now + EVICTION_RETRY;
                if self.evictions.last_refusal.replace(message.clone()).as_ref() != Some(&message) {
                    out.notify(Notice::EvictionFailed { pod, node: self.node.clone(), message });
                }
            }
        }
        if is_last {
            self.wait(Some(now + FRESHNESS), now);
        }
    }
}
