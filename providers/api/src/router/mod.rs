//! A provider's own groups and its launcher's, as one listing and one place to write to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use plimsoll_model::{CloudError, CloudGroup, CloudWrite, Instance, Listing, Name, OpenGroups};
use tokio::time::Instant;

use crate::{Launcher, Provider, lock, rejected, uncertain};

/// How long the provider's own groups wait for the launcher's, with open groups and with none.
const PATIENCE: Duration = Duration::from_secs(30);
const IDLE_PATIENCE: Duration = Duration::from_secs(3);
/// Without open groups the credentials need not allow what a launcher reads, and each refusal ends up in an audit log.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_hours(1);

/// Why a group is in the listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listed {
    /// The provider keeps it.
    Discovered,
    /// It is an open group that the launcher serves.
    Open,
    /// The launcher has machines of an open group whose NodeGroup is gone.
    Orphaned,
}

pub struct Router {
    provider: Arc<dyn Provider>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    groups: BTreeMap<Name, Listed>,
    /// When the launcher last refused a listing that no group needed.
    refused: Option<Instant>,
}

impl Router {
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self { provider, known: Mutex::default() }
    }

    pub fn provider(&self) -> &dyn Provider {
        &*self.provider
    }

    pub fn launcher(&self) -> Result<&dyn Launcher, CloudError> {
        self.provider.launcher().ok_or_else(|| {
            rejected("this cloud provider has no open groups; remove spec.requirements and spec.like, or use another")
        })
    }

    /// How the last listing had this group.
    pub fn listed_as(&self, group: &Name) -> Option<Listed> {
        self.known().groups.get(group).copied()
    }

    /// It fails only if the provider's own listing does. A failure of the launcher's is that of each of its groups.
    pub async fn list(&self, open: &OpenGroups) -> Result<Listing, CloudError> {
        let launched = futures::future::maybe_done(self.list_launched(open));
        let (mut launched, mut own) = (std::pin::pin!(launched), self.provider.list());
        let mut listing = tokio::select! {
            listing = &mut own => listing?,
            () = &mut launched => own.await?,
        };
        let patience = if open.is_empty() { IDLE_PATIENCE } else { PATIENCE };
        tokio::time::timeout(patience, &mut launched).await.ok();
        let late = || Err(uncertain(format!("the cloud has not listed the open groups in {patience:?}")));
        let launched = launched.take_output().unwrap_or_else(late);

        let mut known = self.known();
        let mut launched = launched.unwrap_or_else(|error| {
            let orphaned = known.groups.iter().filter(|(_, listed)| **listed == Listed::Orphaned).map(|(name, _)| name);
            open.keys().chain(orphaned).map(|name| (name.clone(), Err(error.clone()))).collect()
        });
        for (name, group) in &mut listing {
            let hidden = launched.remove(name).and_then(Result::ok);
            if let Ok(group) = group {
                group.warnings.extend(clash(group, open.contains_key(name), hidden));
            }
        }
        known.groups = listing.keys().map(|name| (name.clone(), Listed::Discovered)).collect();
        if self.provider.launcher().is_some() {
            let listed_as = |name| if open.contains_key(name) { Listed::Open } else { Listed::Orphaned };
            known.groups.extend(launched.keys().map(|name| (name.clone(), listed_as(name))));
        }
        listing.extend(launched);
        Ok(listing)
    }

    /// Changes one of the groups that [`Self::list`] has shown.
    pub async fn write(&self, group: &Name, write: &CloudWrite) -> Result<(), CloudError> {
        match (self.listed_as(group), write) {
            (Some(Listed::Discovered) | None, _) => self.provider.write(group, write).await,
            (_, CloudWrite::Launch { spec, orders }) => self.launcher()?.launch(group, spec, orders).await,
            (_, CloudWrite::Cancel(orders)) => self.launcher()?.cancel(group, orders).await,
            (_, CloudWrite::Delete(instances)) => self.launcher()?.terminate(group, instances).await,
            (_, CloudWrite::Grow { .. } | CloudWrite::Withdraw { .. }) => {
                Err(rejected(format!("{group} is an open group, whose machines are ordered by type")))
            }
        }
    }

    async fn list_launched(&self, open: &OpenGroups) -> Result<Listing, CloudError> {
        let launcher = self.launcher()?;
        let is_idle = open.is_empty() && self.known().groups.values().all(|listed| *listed == Listed::Discovered);
        if is_idle && self.known().refused.is_some_and(|at| at.elapsed() < PAUSE_AFTER_REFUSAL) {
            return Ok(Listing::new());
        }
        let listed = launcher.list(open).await;
        self.known().refused = (is_idle && listed.as_ref().is_err_and(CloudError::is_lasting)).then(Instant::now);
        listed
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        lock(&self.known)
    }
}

/// Warns of an open group, or of its machines, that a discovered group of the same name hides.
fn clash(discovered: &CloudGroup, is_open: bool, hidden: Option<CloudGroup>) -> Option<String> {
    let id = &discovered.id;
    if is_open {
        return Some(format!(
            "the cloud has a group of this name ({id}), so spec.requirements and spec.like have no effect; \
             give the open group a NodeGroup with another name"
        ));
    }
    let is_hidden = |it: &&Instance| discovered.instances.iter().all(|own| own.id != it.id);
    let hidden = hidden?.instances.iter().filter(|it| it.state.is_counted()).find(is_hidden)?.id.clone();
    Some(format!(
        "machines of an open group that had this name, such as {hidden}, are left alone; drain and delete them"
    ))
}

#[cfg(test)]
mod tests;
