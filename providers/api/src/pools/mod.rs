//! Open groups on a managed cluster, where a machine can join only through a node pool.
//!
//! Each offering of a group gets a pool of its own, which is created empty and then grown like any other group. An order
//! waits in memory until its pool can take it. A crash forgets such an order, and leaves an empty pool at worst.

mod cloud;
mod launcher;
mod listing;
mod marks;
mod orders;
mod retire;
mod source;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub use cloud::{Catalogue, NewPool, NodePool, PoolCloud, PoolState, Survey};
pub use marks::{is_pool_name, order_mark};
use plimsoll_model::{CloudError, Name, OpenGroups};
pub use source::{is_same_minor, is_set, kept};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout};

use self::listing::Offered;
use self::orders::{OrderId, Waiting};

/// AKS allows a hundred. A few are left for the cluster's owner.
pub const MOST_POOLS: usize = 95;
/// GKE runs five operations on a cluster at once.
const MOST_OPERATIONS: usize = 4;
/// A pool's creation or deletion shows in reads within this time, if it ever does.
const SHOWS_WITHIN: Duration = Duration::from_mins(2);
/// While an order waits and nothing lists, its pool is looked at this often.
const POLL: Duration = Duration::from_secs(10);

/// The [`crate::Launcher`] of a cloud with node pools.
pub struct Pools<C> {
    cloud: C,
    /// Clouds have been known to give a full group as empty for a moment, so a pool must stay empty for this long.
    empty_for: Duration,
    /// It is held across calls to the cloud, so that a listing shows each order once: waiting, or in its pool.
    state: Mutex<State>,
    listed: Notify,
}

#[derive(Default)]
struct State {
    /// Those of the last listing.
    groups: OpenGroups,
    offered: BTreeMap<Name, Offered>,
    /// The last listing's reading, until the leader has acted on it or something is written.
    last_survey: Option<Survey>,
    waiting: Vec<Waiting>,
    /// The latest orders that went to a pool. Reads may not show them yet.
    placed: VecDeque<OrderId>,
    /// Pools that were asked for and are not listed yet.
    created: BTreeMap<String, Creation>,
    removed: BTreeMap<String, Instant>,
    empty_since: BTreeMap<String, Instant>,
    no_removal_until: Option<Instant>,
}

struct Creation {
    at: Instant,
    is_certain: bool,
}

impl<C: PoolCloud> Pools<C> {
    /// `lag` is the longest that the cloud's reads trail its writes.
    pub fn new(cloud: C, lag: Duration) -> Self {
        Self { cloud, empty_for: lag * 4, state: Mutex::default(), listed: Notify::new() }
    }

    pub fn cloud(&self) -> &C {
        &self.cloud
    }

    /// Places the waiting orders and retires empty pools. It never returns.
    pub async fn lead(&self) {
        loop {
            timeout(POLL, self.listed.notified()).await.ok();
            let mut state = self.state.lock().await;
            if let Some(survey) = state.last_survey.take() {
                self.retire(&mut state, &survey).await;
                self.place(&mut state, &survey).await;
            } else if state.waiting.iter().any(|order| order.failure.is_none()) {
                match self.survey(&mut state).await {
                    Ok(survey) => self.place(&mut state, &survey).await,
                    Err(error) => tracing::warn!("orders wait, since the node pools cannot be read: {error}"),
                }
            }
        }
    }

    /// Reads the cluster afresh, and brings what is remembered up to date with it.
    async fn survey(&self, state: &mut State) -> Result<Survey, CloudError> {
        state.last_survey = None;
        let mut survey = self.cloud.survey().await?;
        state.removed.retain(|name, at| survey.pool(name).is_some() && at.elapsed() < SHOWS_WITHIN);
        for pool in survey.pools.iter_mut().filter(|pool| state.removed.contains_key(&pool.name)) {
            pool.state = PoolState::Deleting;
        }
        self.review_orders(state, &survey);
        state.created.retain(|name, creation| survey.pool(name).is_none() && creation.at.elapsed() < SHOWS_WITHIN);
        state.note_empty_pools(&survey);
        Ok(survey)
    }
}

impl State {
    /// How many more pools may begin to be created or deleted now.
    fn free_operations(&self, survey: &Survey) -> usize {
        let changing = survey.pools.iter().filter(|it| matches!(it.state, PoolState::Creating | PoolState::Deleting));
        MOST_OPERATIONS.saturating_sub(changing.count() + self.created.len())
    }
}
