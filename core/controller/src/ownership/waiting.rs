//! A Plimsoll that finds its groups owned by another waits for its turn.
//!
//! Two that split one set of groups would both buy for the same pods, and both scale the same workloads. So the
//! newcomer does nothing at all, unless it has groups that the other evidently does not list.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::{Listing, Name};
use plimsoll_provider::Router;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::other_autoscalers::{OtherAutoscaler, find_other_autoscalers, other_autoscalers_by_group};
use super::wanted_groups;
use crate::api::Api;
use crate::options::Options;
use crate::read::list_groups;

const LISTING_INTERVAL: Duration = Duration::from_mins(1);
/// The other lists the cloud at least once a minute, so by then it would have taken a group that it wants.
const UNWANTED_AFTER: Duration = Duration::from_secs(90);

/// The wanted groups that no other Plimsoll owns, or `None` if that is all of them.
pub fn left_over(held: &BTreeMap<Name, OtherAutoscaler>, wanted: &BTreeSet<Name>) -> Option<BTreeSet<Name>> {
    let is_free = |name: &&Name| held.get(*name).is_none_or(|other| !other.is_plimsoll);
    Some(wanted.iter().filter(is_free).cloned().collect::<BTreeSet<_>>()).filter(|free| free.len() < wanted.len())
}

/// Returns whether it goes on beside another Plimsoll. A failure at the start is left for the engine to report.
/// `shown` is kept current with the groups that others control.
pub async fn wait_for_turn(
    api: &Api,
    router: &Router,
    options: &Options,
    shown: &watch::Sender<BTreeMap<Name, OtherAutoscaler>>,
) -> bool {
    let mut listed: Option<(Listing, Instant)> = None;
    let mut waiting: Option<(BTreeSet<Name>, Instant)> = None;
    loop {
        match find_other_autoscalers(api, &options.settings.general, &options.owner()).await {
            Ok(others) => {
                let is_due = listed.as_ref().is_none_or(|(_, at)| at.elapsed() >= LISTING_INTERVAL);
                if is_due && others.iter().any(|other| other.is_plimsoll) {
                    listed = list_groups(api, router).await.ok().map(|listing| (listing, Instant::now())).or(listed);
                }
                let Some((listing, _)) = &listed else { return false };
                let held = other_autoscalers_by_group(&others, listing);
                shown.send_replace(held.clone());
                let Some(free) = left_over(&held, &wanted_groups(router, listing)) else { return false };
                if waiting.is_none() {
                    held.iter().for_each(|(group, other)| warn!("Standing by, and not scaling group {group}: {other}"));
                }
                match &waiting {
                    Some((before, _)) if *before != free => waiting = Some((free, Instant::now())),
                    Some((_, since)) if !free.is_empty() && since.elapsed() >= UNWANTED_AFTER => return true,
                    Some(_) => {}
                    None => waiting = Some((free, Instant::now())),
                }
            }
            Err(_) if waiting.is_none() => return false,
            Err(_) => {}
        }
        sleep(options.settings.general.scan_interval).await;
    }
}
