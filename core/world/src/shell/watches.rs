//! One watch for each kind. A watch keeps its own order, and none with the others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use plimsoll_engine::{Event, Watches as WatchState};
use plimsoll_model::{Change, Kind};

use crate::World;
use crate::api::objects_of;

const USUAL_LAG: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Watches {
    streams: BTreeMap<Stream, VecDeque<UnderWay>>,
    /// Since when events have been dropped, and until when.
    gap: Option<(Duration, Duration)>,
    /// The kind whose events are held back, and until when.
    throttled: Option<(Kind, Duration)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stream {
    Cluster(Kind),
    Autoscalers,
}

struct UnderWay {
    made: Duration,
    due: Duration,
    event: Event,
}

impl Watches {
    fn fronts(&self) -> impl Iterator<Item = &UnderWay> {
        self.streams.values().filter_map(VecDeque::front)
    }

    pub fn next_delivery(&self) -> Option<Duration> {
        self.fronts().map(|event| event.due).min()
    }

    /// Every change before this time has been delivered.
    pub fn complete_until(&self, now: Duration) -> Duration {
        self.fronts().map(|event| event.made).chain(self.gap.map(|(since, _)| since)).fold(now, Duration::min)
    }

    pub fn take_due(&mut self, now: Duration) -> Vec<Event> {
        let mut due = Vec::new();
        for stream in self.streams.values_mut() {
            due.extend(std::iter::from_fn(|| stream.pop_front_if(|event| event.due <= now)).map(|due| due.event));
        }
        due
    }
}

impl World {
    /// From now on, changes of this kind reach the engine this much later.
    pub fn lag_watch(&mut self, kind: Kind, lag: Duration) {
        self.shell.lags.insert(kind, lag);
    }

    /// Drops every event for `time`, and then lists again. The engine is told only after `unnoticed`.
    pub fn break_watches(&mut self, unnoticed: Duration, time: Duration) {
        let Some(watches) = self.shell.process.as_mut().map(|process| &mut process.watches) else { return };
        let until = self.elapsed.saturating_add(time).max(watches.gap.map(|(_, until)| until).unwrap_or_default());
        *watches = Watches { gap: Some((watches.complete_until(self.elapsed), until)), ..Watches::default() };
        let gap = |world: &World| world.shell.process.as_ref().and_then(|process| process.watches.gap);
        self.after(unnoticed.min(time), move |world| {
            if gap(world).is_some() {
                world.shell.send(Event::Watching(WatchState::Stale));
            }
        });
        self.after(until - self.elapsed, move |world| {
            if gap(world).is_some_and(|(_, until)| until <= world.elapsed) {
                world.relist();
            }
        });
    }

    /// The watch of one kind, other than Nodes and Pods, delivers nothing for `time`, and the engine is told so.
    pub fn throttle_watch(&mut self, kind: Kind, time: Duration) {
        let until = self.elapsed.saturating_add(time);
        let watches = self.shell.process.as_mut().map(|process| &mut process.watches);
        let Some(watches) = watches.filter(|watches| watches.gap.is_none() && watches.throttled.is_none()) else {
            return;
        };
        watches.throttled = Some((kind, until));
        self.shell.send(Event::Watching(WatchState::Partial));
        self.after(time, move |world| {
            let Some(process) = &mut world.shell.process else { return };
            if process.watches.throttled.take_if(|throttled| *throttled == (kind, until)).is_some() {
                process.inbox.extend(process.watches.take_due(until));
                process.inbox.push(Event::Watching(WatchState::Current));
            }
        });
    }

    pub(super) fn relist(&mut self) {
        self.run_controllers();
        let autoscalers = self.list_autoscalers();
        let Some(process) = &mut self.shell.process else { return };
        process.watches = Watches::default();
        let mut present: BTreeMap<_, _> = Kind::ALL.into_iter().map(|kind| (kind, BTreeSet::new())).collect();
        for object in objects_of(&self.api.cluster) {
            let (kind, key) = object.id();
            present.entry(kind).or_default().insert(key);
            process.inbox.push(Event::Cluster(Change::Put(object)));
        }
        process.inbox.extend(present.into_iter().map(|(kind, keys)| Event::Cluster(Change::Listed(kind, keys))));
        process.inbox.extend(autoscalers);
        process.inbox.push(Event::Watching(WatchState::Current));
    }

    pub(crate) fn send_to_watches(&mut self, changes: Vec<(Kind, Change)>) {
        let mut lags = BTreeMap::new();
        for (kind, change) in changes {
            let lag = *lags.entry(kind).or_insert_with(|| match self.chance(self.faults.late_events) {
                true => self.up_to(self.faults.longest_lag),
                false => self.shell.lags.get(&kind).copied().unwrap_or(USUAL_LAG),
            });
            let Some(process) = self.shell.process.as_mut().filter(|process| process.watches.gap.is_none()) else {
                return;
            };
            let held = process.watches.throttled.filter(|(own, _)| *own == kind).map(|(_, until)| until);
            let event = UnderWay {
                made: self.elapsed,
                due: held.unwrap_or(self.elapsed.saturating_add(lag)),
                event: Event::Cluster(change),
            };
            process.watches.streams.entry(Stream::Cluster(kind)).or_default().push_back(event);
        }
    }

    pub(crate) fn send_to_autoscaler_watch(&mut self, event: Event) {
        let lag = if self.chance(self.faults.late_events) { self.up_to(self.faults.longest_lag) } else { USUAL_LAG };
        if let Some(process) = self.shell.process.as_mut().filter(|process| process.watches.gap.is_none()) {
            let event = UnderWay { made: self.elapsed, due: self.elapsed.saturating_add(lag), event };
            process.watches.streams.entry(Stream::Autoscalers).or_default().push_back(event);
        }
    }
}
