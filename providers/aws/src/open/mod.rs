//! Open groups: instances that instant fleets launch from another group's template, and that tags hold together.

mod adoption;
mod catalogue;
mod check;
mod commitments;
mod launch;
mod listing;
mod members;
mod recent;
mod source;
mod tags;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::join_all;
use plimsoll_model::{CloudError, Commitment, InstanceId, InstanceState, Listing, Name, OpenGroups, OpenSpec, Order};
use plimsoll_provider::{Launcher, lock, rejected, retry_once, uncertain};
use tokio::sync::Semaphore;

use self::catalogue::{Catalogue, Catalogues};
use self::members::Member;
use self::recent::RecentChanges;
use self::source::Finder;
use crate::api::{AutoScaling, Signed};
use crate::discovery::Discovery;
use crate::notices::Notices;

/// EC2 refills its bucket of such calls at a few a second.
const FLEETS_AT_ONCE: usize = 5;
const INSTANCES_PER_TERMINATION: usize = 100;

pub struct Fleets {
    api: Arc<Signed>,
    finder: Arc<Finder>,
    catalogues: Catalogues,
    notices: Arc<Notices>,
    turns: Semaphore,
    recent: Mutex<RecentChanges>,
}

impl Fleets {
    pub fn new(
        scaling: &Arc<AutoScaling>,
        api: &Arc<Signed>,
        discovery: &Discovery,
        notices: &Arc<Notices>,
        spot_advisor: Option<String>,
        lag: Duration,
    ) -> Self {
        let finder = Arc::new(Finder { scaling: scaling.clone(), api: api.clone(), discovery: discovery.clone() });
        Self {
            api: api.clone(),
            catalogues: Catalogues::new(&finder, spot_advisor, lag),
            finder,
            notices: notices.clone(),
            turns: Semaphore::new(FLEETS_AT_ONCE),
            recent: RecentChanges::new(lag).into(),
        }
    }

    /// Returns this cluster's instances, with every write that has returned.
    async fn members(&self) -> Result<Vec<Member>, CloudError> {
        let (began, found) = (Instant::now(), self.read().await?);
        Ok(self.recent().correct(found, began))
    }

    async fn read(&self) -> Result<Vec<Member>, CloudError> {
        let cluster = self.finder.cluster()?;
        let found = retry_once(|| self.api.instances_tagged(tags::CLUSTER, cluster)).await?;
        Ok(found.iter().filter_map(Member::read).collect())
    }

    async fn catalogue(&self, spec: &OpenSpec) -> Result<Arc<Catalogue>, CloudError> {
        let like = like(spec)?;
        match self.catalogues.listed(like) {
            Some(catalogue) => Ok(catalogue),
            None => self.catalogues.renew([like].into(), &[]).await.remove(like).unwrap_or_else(|| Err(no_like())),
        }
    }

    async fn terminate_together(&self, ids: &[&InstanceId]) -> Result<(), CloudError> {
        let short: Vec<_> = ids.iter().map(|id| id.short()).collect();
        let terminate = || async {
            match self.api.terminate(&short).await {
                // An old instance that EC2 does not know is gone. A new one may be unknown only so far.
                Err(refusal) if refusal.code == "InvalidInstanceID.NotFound" => match ids {
                    [id] if !self.recent().is_new(id) => Ok(()),
                    [_] => Err(uncertain(refusal.error.message)),
                    _ => Err(refusal.error),
                },
                result => Ok(result?),
            }
        };
        retry_once(terminate).await?;
        ids.iter().for_each(|id| self.recent().terminate(id));
        Ok(())
    }

    fn recent(&self) -> MutexGuard<'_, RecentChanges> {
        lock(&self.recent)
    }
}

#[async_trait]
impl Launcher for Fleets {
    async fn list(&self, groups: &OpenGroups) -> Result<Listing, CloudError> {
        let (began, found) = (Instant::now(), self.read().await?);
        let catalogues =
            self.catalogues.renew(groups.values().filter_map(|spec| spec.like.as_ref()).collect(), &found).await;
        // Instances and shortfalls are taken under one lock, so that a launch shows whole or not at all.
        let mut recent = self.recent();
        let members = recent.correct(found, began);
        let mut listing = listing::assemble(groups, &members, &catalogues, |group| recent.shortfalls(group, began));
        self.notices.mark(&mut listing);
        Ok(listing)
    }

    async fn launch(&self, group: &Name, spec: &OpenSpec, orders: &[Order]) -> Result<(), CloudError> {
        let cluster = self.finder.cluster()?;
        let catalogue = self.catalogue(spec).await?;
        let token = |order: &Order| launch::client_token(cluster, group, order);
        let is_due = |order: &&Order| order.count > 0 && !self.recent().is_answered(&token(order));
        let due: Vec<_> = orders.iter().filter(is_due).collect();
        let send = async |order: &Order| {
            let _turn = self.turns.acquire().await;
            launch::send(&self.api, group, &launch::fleet(&catalogue, cluster, (group, spec), order)?).await
        };
        let outcomes = join_all(due.iter().map(|order| send(order))).await;
        if let Some(Err(error)) = outcomes.first()
            && outcomes.iter().all(Result::is_err)
            && due.len() == orders.len()
        {
            return Err(error.clone());
        }
        let mut recent = self.recent();
        for (order, outcome) in due.into_iter().zip(outcomes) {
            recent.place(token(order), group, order, outcome.unwrap_or_else(launch::refused));
        }
        Ok(())
    }

    async fn cancel(&self, group: &Name, orders: &[Order]) -> Result<(), CloudError> {
        orders.iter().for_each(|order| self.recent().cancel(group, order));
        Ok(())
    }

    async fn terminate(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let members = self.members().await?;
        let staying = members.iter().filter(|it| it.group == *group && it.instance.state != InstanceState::Deleting);
        let doomed: Vec<_> = staying.map(|member| &member.instance.id).filter(|id| instances.contains(id)).collect();
        let (mut done, mut failure) = (0, None);
        for ids in doomed.chunks(INSTANCES_PER_TERMINATION) {
            match self.terminate_together(ids).await {
                Ok(()) => done += ids.len(),
                // One instance that is unknown or protected fails the call for all.
                Err(error) if ids.len() > 1 && error.is_lasting() => {
                    for id in ids {
                        match self.terminate_together(&[id]).await {
                            Ok(()) => done += 1,
                            Err(error) => failure = Some(error),
                        }
                    }
                }
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            // Any other kind would tell the caller that nothing was deleted.
            Some(error) if done > 0 => {
                Err(uncertain(format!("only {done} of {} instances were deleted: {error}", doomed.len())))
            }
            failure => failure.map_or(Ok(()), Err),
        }
    }

    async fn check(&self, group: &Name, spec: &OpenSpec) -> Vec<(String, Result<(), CloudError>)> {
        self.try_everything(group, spec).await
    }

    async fn adopt(&self, group: &Name, spec: &OpenSpec, instances: &[InstanceId]) -> Result<(), CloudError> {
        self.take_over(group, spec, instances).await
    }

    async fn commitments(&self) -> Result<Vec<Commitment>, CloudError> {
        commitments::read(&self.api, &self.catalogues).await
    }
}

fn like(spec: &OpenSpec) -> Result<&Name, CloudError> {
    spec.like.as_ref().ok_or_else(no_like)
}

fn no_like() -> CloudError {
    rejected("on AWS an open group copies an existing one; set spec.like to an Auto Scaling group or an EKS node group")
}
