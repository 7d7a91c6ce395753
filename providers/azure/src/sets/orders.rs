//! The writes to an open group's node pool, which records the orders that it has taken in a tag.

use std::collections::BTreeMap;

use plimsoll_model::{CloudError, CloudGroup, Name, Order};
use plimsoll_provider::pools::order_mark;
use plimsoll_provider::{conflict, rejected, staying};

use super::ScaleSets;
use super::writer::Fresh;
use crate::api::{AgentPool, Pool};

const ORDERS_TAG: &str = "plimsoll-orders";
/// A tag's value holds 256 characters.
const MARKS_KEPT: usize = 36;

fn marks(tags: &BTreeMap<String, String>) -> impl Iterator<Item = &str> {
    tags.get(ORDERS_TAG).into_iter().flat_map(|marks| marks.split('-'))
}

pub fn has_taken(tags: &BTreeMap<String, String>, order: &Order) -> bool {
    let mark = order_mark(order);
    marks(tags).any(|own| own == mark)
}

/// Returns how many machines AKS is yet to ask the scale set for, or has failed to. While a pool is at rest its count
/// says nothing of that, since it may still include evicted spot machines.
fn awaited(pool: &Pool, group: &CloudGroup) -> u32 {
    let is_owed = matches!(pool.provisioning_state.as_deref(), Some("Scaling" | "Updating" | "Failed"));
    pool.count.filter(|_| is_owed).map_or(0, |count| count.saturating_sub(group.target))
}

impl ScaleSets {
    /// Adds to a listed group what only its pool shows. An order is then in the target from when AKS has taken it.
    pub fn add_awaited(&self, name: &Name, pool: &Pool, group: &mut CloudGroup) {
        let awaited = awaited(pool, group);
        if (awaited > 0 || group.launch_failure.is_some()) && pool.is_idle() {
            group.launch_failure = Some(self.operations.failed_growth(name).unwrap_or_else(|| pool.failure()));
        }
        group.target += awaited;
    }

    pub async fn fill(&self, name: &Name, orders: &[Order]) -> Result<(), CloudError> {
        let mut fresh = self.read(name).await?;
        let tags = pool_of(name, &fresh)?.pool.tags.clone().unwrap_or_default();
        let new: Vec<_> = orders.iter().filter(|order| !has_taken(&tags, order)).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.writes.correct(name, &mut fresh.group);
        let (from, awaited) = (fresh.group.target, awaited(&pool_of(name, &fresh)?.pool, &fresh.group));
        let to = new.iter().map(|order| order.count).fold(from + awaited, u32::saturating_add);
        self.writes.check_resize(name, &mut fresh.group, from, to)?;

        let all: Vec<_> =
            new.into_iter().map(order_mark).chain(marks(&tags).map(String::from)).take(MARKS_KEPT).collect();
        if let Some(pool) = &mut fresh.pool {
            pool.set_tag(ORDERS_TAG, &all.join("-"));
        }
        self.resize(name, &fresh, to).await
    }

    /// A count that AKS has failed to reach is lowered first, since AKS would try for it again in any operation.
    pub async fn give_up(&self, name: &Name, count: u32) -> Result<(), CloudError> {
        let mut fresh = self.read(name).await?;
        self.writes.correct(name, &mut fresh.group);
        let (target, awaited) = (fresh.group.target, awaited(&pool_of(name, &fresh)?.pool, &fresh.group));
        if awaited == 0 {
            return self.withdraw(name, target, target.saturating_sub(count)).await;
        }
        self.writes.check_resize(name, &mut fresh.group, target, target)?;
        let (read, lowered) = (pool_of(name, &fresh)?, target + awaited.saturating_sub(count));
        if !read.pool.is_idle() || lowered < staying(&fresh.group) {
            let message = format!("{name} may still be making machines, so its count is not lowered yet");
            return Err(conflict(message));
        }
        self.api.scale_pool(read, lowered).await.map(|operation| self.operations.follow_resize(name, operation, None))
    }

    /// Returns the pool as it was read before its machines, if there are none.
    pub async fn pool_if_empty(&self, name: &Name) -> Result<Option<AgentPool>, CloudError> {
        let mut fresh = self.read(name).await?;
        self.writes.correct(name, &mut fresh.group);
        Ok(fresh.pool.filter(|_| fresh.group.target == 0 && fresh.machines.is_empty()))
    }
}

fn pool_of<'a>(name: &Name, fresh: &'a Fresh) -> Result<&'a AgentPool, CloudError> {
    fresh.pool.as_ref().ok_or_else(|| rejected(format!("{name} belongs to no node pool")))
}
