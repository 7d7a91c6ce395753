//! What can go wrong between the engine and the world.

use std::time::Duration;

use plimsoll_engine::{ApiError, ApiErrorKind, Call, Outcome};
use plimsoll_model::{CloudError, CloudErrorKind};

use crate::World;

/// Chances are from 0 to 1. By default nothing goes wrong.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    /// The chance that the process dies, before each of its actions.
    pub crash: f64,
    pub longest_downtime: Duration,
    /// The chance that a batch of watch events is late. Later ones of its kind wait behind it.
    pub late_events: f64,
    pub longest_lag: Duration,
    /// The chance that a call to the API server meets a conflict, a 429 or a server error, to no effect.
    pub api_failure: f64,
    /// The chance that a call to the cloud is throttled, denied or lost, to no effect.
    pub cloud_failure: f64,
    /// The chance that a call takes effect and reports a timeout.
    pub lost_answer: f64,
    /// The chance that a call hangs on its way there, and again on its way back.
    pub hang: f64,
    pub longest_hang: Duration,
}

/// The fault, if any, that is injected into a call when it arrives.
#[derive(Clone, Debug, PartialEq)]
pub enum Injected {
    Proceed,
    /// It has no effect, and gets this answer.
    Answer(Box<Outcome>),
    /// It has no effect, and times out.
    Lose,
    /// It takes effect, and times out.
    LoseAnswer,
}

fn is_for_cloud(call: &Call) -> bool {
    matches!(call, Call::ListCloud(_) | Call::ReadGroups | Call::WriteCloud { .. })
}

fn failure(call: &Call, api: ApiErrorKind, cloud: CloudErrorKind, message: &str) -> Outcome {
    let (api, cloud) = (ApiError::new(api, message), CloudError::new(cloud, message));
    match call {
        Call::ListCloud(_) => Outcome::Listing(Err(cloud)),
        Call::WriteCloud { .. } => Outcome::CloudWritten(Err(cloud)),
        Call::ReadGroups => Outcome::Groups(Err(cloud)),
        Call::Pods(call) => call.failure(api),
        Call::Mark { .. } => Outcome::Marked(Err(api)),
        Call::Inspect { .. } => Outcome::Inspected(Err(api)),
        Call::Nominate { .. }
        | Call::Evict { .. }
        | Call::Surge { .. }
        | Call::WriteStatus { .. }
        | Call::SaveMemory(_) => Outcome::Written(Err(api)),
    }
}

pub(super) fn timeout(call: &Call) -> Outcome {
    failure(call, ApiErrorKind::Uncertain, CloudErrorKind::Uncertain, "the call timed out")
}

impl World {
    /// Shows every call to `interceptor` as it arrives. It may change the call or the world first.
    pub fn intercept(&mut self, interceptor: impl FnMut(&mut World, &mut Call) -> Injected + 'static) {
        self.shell.interceptor = Some(Box::new(interceptor));
    }

    /// The engine cannot reach the API server for this long. The rest of the cluster works on.
    pub fn api_outage(&mut self, time: Duration) {
        self.api.down_until = self.api.down_until.max(self.elapsed.saturating_add(time));
        self.break_watches(Duration::ZERO, time);
    }

    /// The cloud answers no call for this long. Its machines work on.
    pub fn cloud_outage(&mut self, time: Duration) {
        self.cloud.down_until = self.cloud.down_until.max(self.elapsed.saturating_add(time));
    }

    pub(super) fn travel_time(&mut self, call: &Call) -> Duration {
        if self.chance(self.faults.hang) {
            return self.up_to(self.faults.longest_hang);
        }
        Duration::from_millis(if is_for_cloud(call) { 100 } else { 5 })
    }

    pub(super) fn inject(&mut self, call: &mut Call) -> Injected {
        if let Some(mut interceptor) = self.shell.interceptor.take() {
            let injected = interceptor(self, call);
            self.shell.interceptor.get_or_insert(interceptor);
            if injected != Injected::Proceed {
                return injected;
            }
        }
        let (down_until, chance) = match is_for_cloud(call) {
            true => (self.cloud.down_until, self.faults.cloud_failure),
            false => (self.api.down_until, self.faults.api_failure),
        };
        if self.elapsed < down_until {
            return Injected::Lose;
        }
        if self.chance(chance) {
            let retry_after = self.random.bool().then(|| self.up_to(Duration::from_mins(1)));
            let (api, cloud, message) = match self.random.u8(..3) {
                0 => (ApiErrorKind::Conflict, CloudErrorKind::Conflict, "another change is under way"),
                1 => (ApiErrorKind::TooManyRequests, CloudErrorKind::Throttled(retry_after), "too many requests"),
                _ if self.random.u8(..4) == 0 => (ApiErrorKind::Forbidden, CloudErrorKind::Denied, "access is denied"),
                _ => return Injected::Lose,
            };
            return Injected::Answer(Box::new(failure(call, api, cloud, message)));
        }
        if self.chance(self.faults.lost_answer) { Injected::LoseAnswer } else { Injected::Proceed }
    }
}
