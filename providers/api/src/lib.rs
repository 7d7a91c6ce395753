//! The provider trait, and the contract that every provider passes.
//!
//! A provider translates and holds no policy: what to buy, when to retry and when to give up are
//! the engine's decisions.

#[cfg(feature = "contract")]
pub mod contract;
mod errors;
mod launcher;
pub mod local;
mod lookup;
mod machine;
mod members;
mod names;
mod options;
pub mod pools;
mod prices;
mod recent_writes;
mod router;
mod sizes;
mod tags;

use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
pub use errors::{conflict, excerpt, partly, rejected, retry_after, root_cause, uncertain};
pub use launcher::Launcher;
pub use lookup::{Lookup, Pending, retry_once};
pub use machine::Machine;
pub use members::{Members, Summary};
pub use names::{group_name, new_node_name};
pub use options::{ApiServer, CloudOptions, NamedGroup, parse_size};
use plimsoll_model::{CloudError, CloudWrite, InstanceId, Listing, Name};
pub use prices::PriceCache;
pub use recent_writes::{RecentWrites, UnderWay};
pub use router::{Listed, Router};
pub use sizes::{expect_target, staying, unfilled};
pub use tags::Hints;

/// One cloud. Calls for different groups may run at once; the caller makes one write per group at a time.
///
/// Every call ends within a timeout of the provider's own, and no write is sent twice unless the
/// cloud can tell a repeat from a new request.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Every managed group with its instances.
    ///
    /// A group is reported whole or as an error, never in part, and one slow group does not hold the
    /// rest back for long. If the set of groups itself is in doubt, the whole call fails. The listing
    /// shows every write that returned before it began, even where the cloud's reads lag.
    ///
    /// A group that the cloud says is another cluster's has a `refusal`, and every write to it fails. Listing
    /// changes nothing in the cloud unless [`Self::lead`] is running.
    ///
    /// It is called once a minute, after writes, and every scan interval while a launch is under way.
    async fn list(&self) -> Result<Listing, CloudError>;

    /// See [`CloudWrite::Grow`]. It returns when the cloud has accepted the request, not when machines run.
    /// It never writes a size below the number of machines that are staying, whatever the target reads as.
    async fn grow(&self, group: &Name, from: u32, to: u32) -> Result<(), CloudError>;

    /// See [`CloudWrite::Delete`]. An instance that is not in the group is never touched.
    async fn delete(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError>;

    /// See [`CloudWrite::Withdraw`].
    async fn withdraw(&self, group: &Name, from: u32, to: u32) -> Result<(), CloudError>;

    /// Work of the provider's own. It runs while this process leads, and is cancelled when that ends.
    async fn lead(&self) {}

    /// Returns when the cloud has said something that should not wait for the next listing, such as an interruption.
    async fn urgent_news(&self) {
        std::future::pending().await
    }

    /// A provider without one has no open groups.
    fn launcher(&self) -> Option<&dyn Launcher> {
        None
    }

    /// Changes one of the groups that [`Self::list`] shows.
    async fn write(&self, group: &Name, write: &CloudWrite) -> Result<(), CloudError> {
        match write {
            CloudWrite::Grow { from, to } => self.grow(group, *from, *to).await,
            CloudWrite::Delete(instances) => self.delete(group, instances).await,
            CloudWrite::Withdraw { from, to } => self.withdraw(group, *from, *to).await,
            CloudWrite::Launch { .. } | CloudWrite::Cancel(_) => Err(rejected(format!("{group} is not an open group"))),
        }
    }
}

/// Locks the mutex even after a panic in another task, which must not take every later call down with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
