//! Offerings that could not be launched, and when each may be tried again.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::clock::{Moment, Now, doubled};
use plimsoll_model::{CloudError, CloudErrorKind, Name, Refusal, ScaleUpSettings, Time};
use serde::{Deserialize, Serialize};

use crate::{Effects, Group, SavedInventory, bounded};

/// How long offerings that failed earlier stay out of the way once another has failed too.
const TURN: Duration = Duration::from_mins(1);
const LONGEST_SAVED_MESSAGE: usize = 300;

#[derive(Default)]
pub(crate) struct Backoffs {
    by_offering: BTreeMap<Name, Backoff>,
    /// These have been reported since the last refresh.
    failures: Vec<FailedLaunch>,
}

pub(crate) struct FailedLaunch {
    pub group: Name,
    pub offering: Name,
    pub error: LaunchError,
    /// When the node was asked for.
    pub asked: Moment,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LaunchError {
    #[error("{0}")]
    Refused(CloudError),
    #[error("the cloud made no instance within max-node-provision-time")]
    NoInstance,
    #[error("an instance did not register within max-node-provision-time")]
    NoNode,
    #[error("a new node did not become ready")]
    NotReady,
    #[error("a new node did not get its devices")]
    NoDevices,
}

struct Backoff {
    failures: u32,
    failed: Moment,
    until: Moment,
    error: CloudError,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedBackoff {
    failures: u32,
    failed: Time,
    until: Time,
    code: String,
    message: String,
}

impl Backoffs {
    pub fn report(&mut self, failure: FailedLaunch) {
        self.failures.push(failure);
    }

    /// Backs off from the offerings that have failed since the last refresh. Returns whether there were any.
    pub fn advance(
        &mut self,
        groups: &BTreeMap<Name, Group>,
        settings: &ScaleUpSettings,
        now: Now,
        out: &mut dyn Effects,
    ) -> bool {
        self.by_offering.retain(|name, backoff| {
            now.at < backoff.until.max(backoff.failed + settings.backoff_reset)
                && groups.values().any(|group| group.offering(name).is_some())
        });
        let failures = std::mem::take(&mut self.failures);
        for failure in &failures {
            self.back_off(failure, settings, now, out);
            // Otherwise offerings that fail slowly would take turns for ever, and the fallback would never get one.
            let others = self.by_offering.values_mut();
            for earlier in others.filter(|other| other.failed < now.at && other.until > failure.asked) {
                earlier.until = earlier.until.max(now.at + TURN.min(settings.initial_backoff));
            }
        }
        !failures.is_empty()
    }

    fn back_off(&mut self, failure: &FailedLaunch, settings: &ScaleUpSettings, now: Now, out: &mut dyn Effects) {
        let last = self.by_offering.get(&failure.offering);
        if last.is_some_and(|last| now.at < last.until || now.at == last.failed) {
            return;
        }
        let failures = last.map_or(0, |last| last.failures).saturating_add(1);
        let until = now.at + doubled(settings.initial_backoff, failures, settings.max_backoff);
        let refusal = if let LaunchError::Refused(error) = &failure.error { Some(error) } else { None };
        out.report_backoff(&failure.group, now.time_of(until), refusal);
        let timeout = || CloudError::new(CloudErrorKind::Uncertain, failure.error.to_string());
        let error = refusal.cloned().unwrap_or_else(timeout);
        self.by_offering.insert(failure.offering.clone(), Backoff { failures, failed: now.at, until, error });
    }

    pub fn refusal_of(&self, offering: &Name, now: Now, out: &mut dyn Effects) -> Option<Refusal> {
        let backoff = self.by_offering.get(offering).filter(|own| !out.has_come_or_refresh(own.until, now.at))?;
        Some(Refusal::BackedOff { until: now.time_of(backoff.until), cause: backoff.error.message.clone() })
    }

    pub fn in_force(&self, offering: &Name, now: Now) -> Option<(Time, CloudError)> {
        let backoff = self.by_offering.get(offering).filter(|backoff| now.at < backoff.until)?;
        Some((now.time_of(backoff.until), backoff.error.clone()))
    }

    pub fn save(&self, saved: &mut SavedInventory, now: Now) {
        saved.backoffs = bounded(self.by_offering.iter().map(|(offering, backoff)| {
            let saved = SavedBackoff {
                failures: backoff.failures,
                failed: now.time_of(backoff.failed),
                until: now.time_of(backoff.until),
                code: backoff.error.kind.code().into(),
                message: backoff.error.message.chars().take(LONGEST_SAVED_MESSAGE).collect(),
            };
            (offering.clone(), saved)
        }));
    }

    pub fn restore(&mut self, saved: &SavedInventory, settings: &ScaleUpSettings, now: Now) {
        for (offering, saved) in &saved.backoffs {
            let kind = saved.code.parse().unwrap_or(CloudErrorKind::Rejected);
            let backoff = Backoff {
                failures: saved.failures,
                failed: now.past_moment_of(saved.failed),
                until: now.moment_of(saved.until).min(now.at + settings.max_backoff),
                error: CloudError::new(kind, &saved.message),
            };
            self.by_offering.insert(offering.clone(), backoff);
        }
    }
}
