//! The process round the engine: it starts, steps and dies.

mod calls;
mod faults;
mod watches;

use std::collections::BTreeMap;
use std::time::Duration;

pub use faults::{Faults, Injected};
use plimsoll_engine::{Action, Call, Clock, Engine, Event};

use plimsoll_model::{Kind, Settings, Time};
use watches::Watches;

use crate::{Fact, World};

type Interceptor = Box<dyn FnMut(&mut World, &mut Call) -> Injected>;

const RETRY_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Shell {
    pub settings: Settings,
    pub process: Option<Process>,
    /// How many processes have died. An answer to an earlier one is lost.
    deaths: u64,
    /// How far the engine's wall clock is ahead, in milliseconds.
    skew: i64,
    lags: BTreeMap<Kind, Duration>,
    interceptor: Option<Interceptor>,
}

pub(crate) struct Process {
    pub engine: Engine,
    started: Duration,
    wake: Duration,
    inbox: Vec<Event>,
    watches: Watches,
}

impl Shell {
    pub fn new(settings: Settings) -> Self {
        Self { settings, process: None, deaths: 0, skew: 0, lags: BTreeMap::new(), interceptor: None }
    }

    pub fn next_time(&self) -> Option<Duration> {
        let process = self.process.as_ref()?;
        let own = if process.inbox.is_empty() { process.wake } else { Duration::ZERO };
        Some(process.watches.next_delivery().map_or(own, |delivery| delivery.min(own)))
    }

    fn send(&mut self, event: Event) {
        if let Some(process) = &mut self.process {
            process.inbox.push(event);
        }
    }
}

impl World {
    pub(crate) fn start_engine(&mut self) {
        if self.shell.process.is_some() {
            return;
        }
        if self.elapsed < self.api.down_until {
            return self.after(RETRY_TIME, Self::start_engine);
        }
        self.record(Fact::Started(self.api.memory.clone()));
        self.shell.process = Some(Process {
            engine: Engine::new(self.shell.settings.clone()),
            started: self.elapsed,
            wake: self.elapsed,
            inbox: Vec::new(),
            watches: Watches::default(),
        });
        self.relist();
        self.shell.send(Event::Leading { memory: self.api.memory.clone() });
    }

    /// Stores a `plimsoll-memory` record, as an earlier process would have.
    pub fn store_memory(&mut self, record: &str) {
        self.api.memory = Some(record.into());
    }

    /// `kill -9`. Calls that have been sent still arrive, and a new process starts after `downtime`.
    pub fn crash(&mut self, downtime: Duration) {
        if self.shell.process.take().is_some() {
            self.shell.deaths += 1;
            self.record(Fact::Crashed);
            self.after(downtime, Self::start_engine);
        }
    }

    /// Moves the engine's wall clock, and no other.
    pub fn step_clock(&mut self, millis: i64) {
        self.shell.skew = self.shell.skew.saturating_add(millis);
        self.record(Fact::ClockStepped(millis));
    }

    /// The running process has been shown every change before this time.
    pub(crate) fn informed_until(&self) -> Duration {
        self.shell.process.as_ref().map_or(self.elapsed, |process| process.watches.complete_until(self.elapsed))
    }

    pub(crate) fn step_engine(&mut self) {
        let (now, wall) = (self.elapsed, Time(self.now().0.saturating_add(self.shell.skew)));
        let Some(process) = &mut self.shell.process else { return };
        process.inbox.extend(process.watches.take_due(now));
        if process.inbox.is_empty() && now < process.wake {
            return;
        }
        let clock = Clock { wall, uptime: now - process.started };
        let evaluated = process.engine.status().evaluated;
        let actions = process.engine.step(std::mem::take(&mut process.inbox), clock);
        let wake = process.started.saturating_add(process.engine.next_wake());
        process.wake = wake.max(now + Duration::from_millis(1));
        let informed_until = process.watches.complete_until(now);
        if self.records_changes && process.engine.status().evaluated != evaluated {
            self.record(Fact::Evaluated { informed_until });
        }
        for action in actions {
            if self.chance(self.faults.crash) {
                let downtime = self.up_to(self.faults.longest_downtime);
                return self.crash(downtime);
            }
            match action {
                Action::Call(ticket, call) => self.send_call(ticket, call, informed_until),
                Action::Notify(notice) => self.record(Fact::Noticed(notice)),
            }
        }
    }
}
