//! From an order to a pool that has taken it.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use plimsoll_model::{
    CloudError, CloudErrorKind, FailureScope, LaunchFailure, Name, NodeClaimId, NodeTemplate, OfferingKey, OpenSpec,
    Order,
};
use tokio::time::Instant;

use super::marks::Revision;
use super::{Creation, MOST_POOLS, NewPool, NodePool, POLL, PoolCloud, PoolState, Pools, SHOWS_WITHIN, State, Survey};
use crate::rejected;

/// No machine is bought for an order older than this, which whoever gave it may have forgotten.
const LONGEST_WAIT: Duration = Duration::from_mins(15);
const ORDERS_REMEMBERED: usize = 1000;

pub(super) type OrderId = (Name, OfferingKey, NodeClaimId);

/// An order that no pool has taken. One that has failed stays until it is cancelled.
pub(super) struct Waiting {
    pub group: Name,
    pub order: Order,
    pub failure: Option<CloudError>,
    spec: OpenSpec,
    node: NodeTemplate,
    since: Instant,
    not_before: Instant,
    last_error: Option<CloudError>,
    /// The new pool that it waits for.
    awaits: Option<String>,
}

enum Step<'a> {
    Wait,
    Grow(&'a Name),
    Create(&'a NodePool, Box<NewPool>),
}

impl Waiting {
    pub fn new(group: &Name, spec: &OpenSpec, order: &Order, mut node: NodeTemplate) -> Self {
        node.taints.extend(spec.startup_taints.iter().cloned());
        let (group, spec, order, now) = (group.clone(), spec.clone(), order.clone(), Instant::now());
        Self { group, order, failure: None, spec, node, since: now, not_before: now, last_error: None, awaits: None }
    }

    pub fn id(&self) -> OrderId {
        (self.group.clone(), self.order.offering.clone(), self.order.token)
    }

    /// A write in doubt may be repeated, since neither a pool nor an order's mark is made twice.
    fn note_error(&mut self, error: &CloudError) {
        match error.kind {
            CloudErrorKind::Throttled(wait) => {
                self.not_before = Instant::now() + wait.unwrap_or(POLL).min(LONGEST_WAIT)
            }
            CloudErrorKind::Conflict | CloudErrorKind::Uncertain => {}
            _ => self.failure = Some(error.clone()),
        }
        self.last_error = Some(error.clone());
    }
}

pub(super) fn launch_failure<C: PoolCloud>(error: &CloudError) -> LaunchFailure {
    let message = error.message.to_lowercase();
    let wider = C::WIDER_FAILURES.iter().find(|(words, _)| message.contains(words));
    let scope = wider.map(|(_, scope)| *scope).unwrap_or(match error.kind {
        CloudErrorKind::Quota => FailureScope::Quota,
        CloudErrorKind::Denied => FailureScope::Group,
        _ => FailureScope::Offering,
    });
    LaunchFailure { error: error.clone(), scope }
}

impl<C: PoolCloud> Pools<C> {
    pub(super) fn is_taken(&self, survey: &Survey, group: &Name, order: &Order) -> bool {
        survey.pools_of(group).any(|pool| pool.offering == order.offering && self.cloud.has_taken(pool, order))
    }

    /// Forgets the orders that a pool turns out to have taken, and fails those that have waited in vain.
    pub(super) fn review_orders(&self, state: &mut State, survey: &Survey) {
        state.waiting.retain(|waiting| !self.is_taken(survey, &waiting.group, &waiting.order));
        for waiting in state.waiting.iter_mut().filter(|waiting| waiting.failure.is_none()) {
            let is_lost = |name: &&String| {
                let is_overdue = |creation: &Creation| creation.is_certain && creation.at.elapsed() >= SHOWS_WITHIN;
                survey.pool(name).is_none() && state.created.get(*name).is_some_and(is_overdue)
            };
            if let Some(name) = waiting.awaits.as_ref().filter(is_lost) {
                let why = format!("the node pool {name} was accepted and never made; see the cluster's operations");
                waiting.failure = Some(rejected(why));
            } else if waiting.since.elapsed() >= LONGEST_WAIT {
                let why = waiting.last_error.as_ref().map_or("it was being created or changed", |error| &error.message);
                waiting.failure = Some(rejected(format!("its node pool could not grow for 15 minutes: {why}")));
            }
        }
    }

    /// Takes each waiting order one step further. The orders for one pool share a write.
    pub(super) async fn place(&self, state: &mut State, survey: &Survey) {
        let (mut growths, mut creations) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        let mut room = MOST_POOLS.saturating_sub(survey.pools.len() + state.created.len());
        let (mut operations, is_full) = (state.free_operations(survey), state.is_full(survey));
        for (at, waiting) in state.waiting.iter_mut().enumerate() {
            if waiting.failure.is_some() || waiting.not_before > Instant::now() {
                continue;
            }
            match self.next_step(survey, waiting) {
                Err(error) => waiting.note_error(&error),
                Ok(Step::Wait) => {}
                Ok(Step::Grow(group)) => growths.entry(group).or_default().push(at),
                Ok(Step::Create(like, new)) => {
                    waiting.awaits = Some(new.name.clone());
                    match state.created.get(&new.name) {
                        Some(creation) if creation.is_certain => continue,
                        None if creations.contains_key(&new.name) => {}
                        Some(_) => {}
                        None if room > 0 && operations > 0 => (room, operations) = (room - 1, operations - 1),
                        None => {
                            let why = format!("it needs a new node pool, and the cluster has {MOST_POOLS} in use");
                            waiting.failure = is_full.then(|| rejected(why));
                            continue;
                        }
                    }
                    creations.entry(new.name.clone()).or_insert((like, new, Vec::new())).2.push(at);
                }
            }
        }

        let waiting = &state.waiting;
        let grown = growths.iter().map(|(group, places)| async move {
            let orders: Vec<_> = places.iter().map(|at| waiting[*at].order.clone()).collect();
            self.cloud.grow(group, &orders).await
        });
        let created = creations.values().map(|(like, new, _)| self.cloud.create(survey, like, new));
        let (grown, created) = tokio::join!(join_all(grown), join_all(created));

        for ((_, new, places), result) in creations.into_values().zip(created) {
            if result.as_ref().err().is_none_or(|error| error.kind == CloudErrorKind::Uncertain) {
                tracing::info!(pool = new.name, offering = %new.offering, "asked for a node pool");
                state.created.insert(new.name, Creation { at: Instant::now(), is_certain: result.is_ok() });
            }
            if let Err(error) = result {
                places.into_iter().for_each(|at| state.waiting[at].note_error(&error));
            }
        }
        for (places, result) in growths.into_values().zip(grown) {
            match result {
                Ok(()) => state.placed.extend(places.into_iter().map(|at| state.waiting[at].id())),
                Err(error) => places.into_iter().for_each(|at| state.waiting[at].note_error(&error)),
            }
        }
        state.waiting.retain(|waiting| !state.placed.contains(&waiting.id()));
        state.placed.drain(..state.placed.len().saturating_sub(ORDERS_REMEMBERED));
    }

    fn next_step<'a>(&self, survey: &'a Survey, waiting: &Waiting) -> Result<Step<'a>, CloudError> {
        let (revision, offering) =
            (Revision::of(&self.cloud, survey, &waiting.group, &waiting.spec)?, &waiting.order.offering);
        let name = revision.name_for(offering);
        let fitting =
            survey.pools_of(&waiting.group).filter(|pool| pool.offering == *offering && revision.is_current(pool));
        let Some(pool) = fitting.min_by_key(|pool| (pool.state == PoolState::Deleting, pool.name != name)) else {
            return match survey.pool(&name) {
                None => Ok(Step::Create(revision.like, revision.new_pool::<C>(offering, &waiting.node).into())),
                Some(pool) if pool.state == PoolState::Deleting => Ok(Step::Wait),
                Some(_) => Err(rejected(format!("the node pool {name} is not as Plimsoll made it; delete it"))),
            };
        };
        match &pool.state {
            PoolState::Failed(error) => Err(error.clone()),
            PoolState::Creating | PoolState::Busy | PoolState::Deleting => Ok(Step::Wait),
            // A group that could not be read may have taken the order already.
            _ if pool.groups.values().any(Result::is_err) => Ok(Step::Wait),
            PoolState::Ready | PoolState::Upgrading => {
                let growing = pool.readable_groups().find(|(_, group)| group.no_growth.is_none());
                Ok(growing.map_or(Step::Wait, |(name, _)| Step::Grow(name)))
            }
        }
    }
}
