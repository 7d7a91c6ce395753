//! The highest usage of a recent window, for `followPeaks`.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::Time;

/// A window is kept as this many slots, so a peak outlasts it by up to one.
const SLOTS: u32 = 12;
pub(super) const RECENT: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Peaks {
    /// The highest amount in each slot, by the slot's end.
    slots: BTreeMap<Time, i64>,
    first: Option<Time>,
}

impl Peaks {
    pub fn add(&mut self, amount: i64, at: Time, window: Duration) {
        let length = i64::try_from((window / SLOTS).as_millis()).unwrap_or(i64::MAX).max(1);
        let slot = self.slots.entry(Time((at.0.div_euclid(length) + 1).saturating_mul(length))).or_default();
        *slot = amount.max(*slot);
        self.first = Some(self.first.map_or(at, |first| first.min(at)));
        while self.slots.len() > SLOTS as usize + 1 {
            self.slots.pop_first();
        }
    }

    /// Returns `None` if the window has no sample.
    pub fn highest(&self, window: Duration, now: Time) -> Option<i64> {
        self.slots.range(now - window..).map(|(_, amount)| *amount).max()
    }

    pub fn covers(&self, window: Duration, now: Time) -> bool {
        self.first.is_some_and(|first| now.since(first) >= window)
    }
}

/// Memory that is steady for now needs room only for as sudden a rise as it has shown, and not for its highest peak.
#[derive(Clone, Debug, Default)]
pub(super) struct MemoryPeaks {
    all: Peaks,
    recent: Peaks,
    /// How far each amount was above the recent peak, as that stood when the amount's slot began.
    rises: Peaks,
}

impl MemoryPeaks {
    /// A checkpoint does not say when or how fast its highest memory came, so it is taken to have come last, at once.
    pub fn restore(peak: i64, at: Time, window: Duration) -> Self {
        let mut restored = Self::default();
        restored.all.add(peak, at, window);
        restored.rises.add(peak, at, window);
        restored
    }

    pub fn add(&mut self, amount: i64, at: Time, window: Duration) {
        if self.recent.first.is_some_and(|first| at < first) || self.recent.covers(RECENT, at) {
            let before = self.recent.slots.range(at - RECENT..=at).map(|(_, amount)| *amount).max();
            self.rises.add(amount.saturating_sub(before.unwrap_or(0)), at, window);
        }
        self.all.add(amount, at, window);
        self.recent.add(amount, at, RECENT);
    }

    /// The recent peak and the largest rise, but no more than the window's peak.
    pub fn expected(&self, window: Duration, now: Time) -> Option<i64> {
        let highest = self.all.highest(window, now)?;
        let near = self.recent.highest(RECENT, now).zip(self.rises.highest(window, now));
        Some(near.map_or(highest, |(recent, rise)| highest.min(recent.saturating_add(rise))))
    }
}
