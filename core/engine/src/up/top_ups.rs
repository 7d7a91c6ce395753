//! Holds back a second purchase for the same pods while the scheduler is still filling the first.
//!
//! In mid-wave the nodes look fuller than the plan meant, and the room that is left is still changing hands.

use std::time::Duration;

use crate::clock::Moment;
use crate::outbox::Outbox;

const QUIET: Duration = Duration::from_secs(2);
/// The same while more of the wave's nodes are on their way.
const QUIET_IN_MID_WAVE: Duration = Duration::from_secs(10);
const LONGEST_HOLD: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct TopUps {
    last_progress: Option<Moment>,
    held_since: Option<Moment>,
}

impl TopUps {
    /// A new node came nearer to being ready, or a pod that had a node bought for it was bound.
    pub fn note_progress(&mut self, now: Moment, out: &mut Outbox) {
        self.last_progress = Some(now);
        out.cadence.plan_after_lull(now + QUIET);
    }

    pub fn release(&mut self) {
        *self = Self::default();
    }

    pub fn must_wait(&mut self, is_wanted: bool, is_mid_wave: bool, now: Moment, out: &mut Outbox) -> bool {
        let since = self.held_since.take().unwrap_or(now);
        let Some(progress) = self.last_progress.filter(|_| is_wanted) else { return false };
        let lull = progress + if is_mid_wave { QUIET_IN_MID_WAVE } else { QUIET };
        if now >= lull || out.has_come_or_plan(since + LONGEST_HOLD, now) {
            return false;
        }
        out.cadence.plan_after_lull(lull.min(now + QUIET));
        self.held_since = Some(since);
        true
    }
}
