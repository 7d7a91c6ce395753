//! The contract that every provider passes. Each check is judged by the backend's own state as well as by listings.

#![allow(clippy::unwrap_used, clippy::panic, reason = "only tests run this")]

mod groups;
mod launcher;
mod open_group;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use groups::{Backend, FalseRead, check, check_another_clusters_group, check_false_reads, check_without_faults};
pub use launcher::{LaunchBackend, Launched, check_launcher, check_launcher_without_faults};
pub use open_group::{OpenGroup, order};
use plimsoll_model::{CloudError, CloudErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// From now on the group's launches fail for want of machines.
    StockOut,
    /// From now on the group's launches fail for want of quota.
    Quota,
    /// The next write to the group takes effect and is answered with a server error.
    LostReply,
}

/// Whether a write whose reply was lost, or its repeat, ended in a way that makes the caller look again.
fn is_harmless(result: &Result<(), CloudError>) -> bool {
    result.as_ref().err().is_none_or(|error| {
        matches!(error.kind, CloudErrorKind::Uncertain | CloudErrorKind::Conflict | CloudErrorKind::Throttled(_))
    })
}

/// Looks until `holds` accepts what it sees, and panics if that takes minutes.
pub async fn eventually<T: Debug, F: Future<Output = T>>(
    what: &str,
    look: impl Fn() -> F,
    holds: impl Fn(&T) -> bool,
) -> T {
    let deadline = Instant::now() + Duration::from_mins(2);
    loop {
        let seen = look().await;
        if holds(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}; last saw {seen:#?}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
