//! The calls that the controller makes.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use plimsoll_model::{
    CloudError, CloudGroup, Commitment, InstanceId, InstanceState, InstanceType, Listing, Name, OpenGroups, OpenSpec,
    Order,
};

use super::listing::Catalogues;
use super::marks::Revision;
use super::orders::Waiting;
use super::{MOST_POOLS, PoolCloud, Pools, State, Survey};
use crate::sizes::count;
use crate::{Launcher, partly, rejected, unfilled};

#[async_trait]
impl<C: PoolCloud> Launcher for Pools<C> {
    async fn list(&self, groups: &OpenGroups) -> Result<Listing, CloudError> {
        let state = &mut *self.state.lock().await;
        state.groups.clone_from(groups);
        state.offered.retain(|name, _| groups.contains_key(name));
        state.waiting.retain(|waiting| groups.contains_key(&waiting.group));
        let survey = self.survey(state).await?;

        let (mut listing, mut catalogues) = (Listing::new(), Catalogues::new());
        for group in groups {
            listing.insert(group.0.clone(), self.open_group(state, &survey, &mut catalogues, group).await);
        }
        let owners: BTreeSet<_> = survey.owned().map(|(name, _)| name).collect();
        for name in owners.into_iter().filter(|name| !groups.contains_key(name)) {
            let refusal = Some("its NodeGroup is gone; restore it, or delete its node pools".into());
            let group = Self::machines(state, &survey, &name, None).map(|group| CloudGroup { refusal, ..group });
            if !group.as_ref().is_ok_and(|group| group.target == 0 && group.instances.is_empty()) {
                listing.insert(name, group);
            }
        }
        state.last_survey = Some(survey);
        self.listed.notify_one();
        Ok(listing)
    }

    async fn launch(&self, group: &Name, spec: &OpenSpec, orders: &[Order]) -> Result<(), CloudError> {
        let state = &mut *self.state.lock().await;
        let survey = self.survey(state).await?;
        let like = Revision::of(&self.cloud, &survey, group, spec)?.like;
        let types = match state.offered.get(group).filter(|offered| offered.like == like.name) {
            Some(offered) => offered.types.clone(),
            None => Arc::new(self.cloud.catalogue(&survey, like).await?.types),
        };
        let mut new = Vec::new();
        for order in orders.iter().filter(|order| order.count > 0 && !self.is_taken(&survey, group, order)) {
            let found = InstanceType::find(types.iter(), &order.offering);
            let (of_type, offering) = found.ok_or_else(|| rejected(format!("{} is not offered", order.offering)))?;
            let waiting = Waiting::new(group, spec, order, spec.node(group, of_type, offering));
            let id = waiting.id();
            if !state.placed.contains(&id) && !state.waiting.iter().any(|earlier| earlier.id() == id) {
                new.push(waiting);
            }
        }
        state.waiting.extend(new);
        self.place(state, &survey).await;
        Ok(())
    }

    async fn cancel(&self, group: &Name, orders: &[Order]) -> Result<(), CloudError> {
        let state = &mut *self.state.lock().await;
        let survey = self.survey(state).await?;
        let mut results = Vec::new();
        for order in orders {
            results.push(self.give_up(state, &survey, group, order).await);
        }
        overall(results)
    }

    async fn terminate(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let state = &mut *self.state.lock().await;
        let survey = self.survey(state).await?;
        // An instance that no pool shows is taken to be gone, so every pool must have been read.
        Self::machines(state, &survey, group, None)?;
        let mut deletions = Vec::new();
        for (name, part) in survey.pools_of(group).flat_map(|pool| pool.readable_groups()) {
            let staying = part.instances.iter().filter(|it| it.state.is_counted() && instances.contains(&it.id));
            let doomed: Vec<_> = staying.map(|instance| instance.id.clone()).collect();
            if !doomed.is_empty() {
                deletions.push(async move { self.cloud.delete(name, &doomed).await });
            }
        }
        overall(join_all(deletions).await)
    }

    async fn check(&self, group: &Name, spec: &OpenSpec) -> Vec<(String, Result<(), CloudError>)> {
        let state = &mut *self.state.lock().await;
        let survey = self.survey(state).await;
        let mut tried = vec![("read the cluster's node pools", survey.as_ref().map(drop).map_err(Clone::clone))];
        if let Ok(survey) = &survey {
            let revision = Revision::of(&self.cloud, survey, group, spec);
            tried.push(("copy the node pool of spec.like", revision.as_ref().map(drop).map_err(Clone::clone)));
            if let Ok(revision) = revision {
                let is_empty = self.cloud.catalogue(survey, revision.like).await.map(|it| it.types.is_empty());
                let none = "no machine type in its zones can run a copy of that node pool";
                tried.push(("list machine types", is_empty.and_then(|is_empty| unless(is_empty, none))));
            }
            let full = format!("the cluster has {MOST_POOLS} node pools in use; delete some");
            tried.push(("find room for a node pool", unless(state.is_full(survey), &full)));
            tried.push(("create, grow and delete node pools", self.cloud.may_write(survey).await));
        }
        tried.into_iter().map(|(what, result)| (what.into(), result)).collect()
    }

    async fn commitments(&self) -> Result<Vec<Commitment>, CloudError> {
        self.cloud.commitments().await
    }
}

impl<C: PoolCloud> Pools<C> {
    /// What has failed goes before what may yet come.
    async fn give_up(&self, state: &mut State, survey: &Survey, group: &Name, order: &Order) -> Result<(), CloudError> {
        let mut left = order.count;
        let pools = || survey.pools_of(group).filter(|pool| pool.offering == order.offering);
        for has_failed in [true, false] {
            let is_it = |it: &&mut Waiting| {
                it.group == *group && it.order.offering == order.offering && it.failure.is_some() == has_failed
            };
            for waiting in state.waiting.iter_mut().rev().filter(is_it) {
                waiting.order.count -= take(&mut left, waiting.order.count);
            }
            state.waiting.retain(|waiting| waiting.order.count > 0);
            for (name, part) in pools().flat_map(|pool| pool.readable_groups()) {
                let failed =
                    part.instances.iter().filter(|it| has_failed && matches!(it.state, InstanceState::Failed(_)));
                let failed: Vec<_> = failed.take(left as usize).map(|instance| instance.id.clone()).collect();
                if take(&mut left, count(failed.len())) > 0 {
                    self.cloud.delete(name, &failed).await?;
                }
                let unmet = if part.launch_failure.is_some() == has_failed { unfilled(part) } else { 0 };
                if let unmet @ 1.. = take(&mut left, unmet) {
                    self.cloud.withdraw(name, unmet).await?;
                }
            }
        }
        let unread = pools().flat_map(|pool| pool.groups.values()).find_map(|part| part.as_ref().err());
        unread.filter(|_| left > 0).map_or(Ok(()), |error| Err(error.clone()))
    }
}

/// Takes as much of `wanted` as is left, and returns it.
fn take(left: &mut u32, wanted: u32) -> u32 {
    let taken = wanted.min(*left);
    *left -= taken;
    taken
}

fn unless(is_wrong: bool, why: &str) -> Result<(), CloudError> {
    if is_wrong { Err(rejected(why)) } else { Ok(()) }
}

/// Returns the first error.
fn overall(results: Vec<Result<(), CloudError>>) -> Result<(), CloudError> {
    let is_partial = results.iter().any(Result::is_ok);
    let first = results.into_iter().collect::<Result<(), _>>();
    first.map_err(|error| partly(is_partial, error))
}
