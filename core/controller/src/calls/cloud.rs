//! The leader's calls to the cloud. Each first makes sure that no other autoscaler controls the groups.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use plimsoll_model::{CloudError, CloudErrorKind, CloudWrite, Listing, Name, OpenGroups};
use plimsoll_provider::Router;
use tokio::sync::Notify;

use crate::api::Api;
use crate::logging::WarnOnce;
use crate::options::Options;
use crate::ownership::other_autoscalers::{
    OtherAutoscaler, find_other_autoscalers, other_autoscalers_by_group, warn_of_rivals,
};
use crate::ownership::waiting::left_over;
use crate::ownership::{take_groups, wanted_groups};
use crate::report::Reports;

pub struct CloudCalls {
    api: Api,
    router: Arc<Router>,
    options: Options,
    reports: Arc<Reports>,
    listing_warning: WarnOnce,
    ownership_warning: WarnOnce,
    /// This Plimsoll has had its turn, so it keeps its own groups if another has some of the rest.
    may_share: AtomicBool,
    /// It is notified when this Plimsoll must give way to another.
    pub displaced: Notify,
}

impl CloudCalls {
    pub fn new(api: Api, router: Arc<Router>, options: Options, reports: Arc<Reports>, may_share: bool) -> Self {
        let (listing_warning, ownership_warning, displaced) = Default::default();
        Self {
            api,
            router,
            options,
            reports,
            listing_warning,
            ownership_warning,
            may_share: may_share.into(),
            displaced,
        }
    }

    pub async fn list(&self, open: &OpenGroups) -> Result<Listing, CloudError> {
        self.listing_warning
            .about(self.list_and_take(open).await, |error| format!("Cannot list the node groups: {error}"))
    }

    /// Another autoscaler may have started since the last listing.
    pub async fn write(&self, group: &Name, write: &CloudWrite) -> Result<(), CloudError> {
        let view = self.reports.view.borrow().clone();
        let id = view.status.groups.get(group).map_or(group, |status| &status.id);
        match self.others().await?.iter().find(|other| other.controls(group, id)) {
            Some(other) => Err(CloudError::new(CloudErrorKind::Conflict, other.to_string())),
            None => self.router.write(group, write).await,
        }
    }

    async fn list_and_take(&self, open: &OpenGroups) -> Result<Listing, CloudError> {
        let (mut listing, options) = (self.router.list(open).await?, &self.options);
        let may_share = self.may_share.load(Ordering::Relaxed);
        let wanted = wanted_groups(&self.router, &listing);
        let creates = |name: &Name| options.creates_node_group(&self.router, name);
        let taken = take_groups(&self.api, &options.owner(), &wanted, &creates, may_share).await;
        let unrecorded =
            |failure: &_| format!("A second Plimsoll would not see which groups this one scales: {failure}");
        self.ownership_warning.about(taken, unrecorded).ok();
        let others = self.others().await?;
        let held = other_autoscalers_by_group(&others, &listing);
        if left_over(&held, &wanted).is_some_and(|free| free.is_empty() || !may_share) {
            self.displaced.notify_one();
            return std::future::pending().await;
        }
        self.may_share.fetch_or(!wanted.is_empty(), Ordering::Relaxed);
        for (name, other) in &held {
            if let Some(Ok(group)) = listing.get_mut(name) {
                group.refusal = Some(other.to_string());
            }
        }
        warn_of_rivals(&others, open, &mut listing);
        self.reports.others.send_replace(held);
        Ok(listing)
    }

    async fn others(&self) -> Result<Vec<OtherAutoscaler>, CloudError> {
        find_other_autoscalers(&self.api, &self.options.settings.general, &self.options.owner()).await
    }
}
