//! Azure accepts a write at once and may fail it minutes later. This follows each in the background.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use plimsoll_model::{CloudError, CloudErrorKind, InstanceId, Name};
use plimsoll_provider::{RecentWrites, lock};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::api::{Arm, Operation, Outcome};

const USUAL_WAIT: Duration = Duration::from_secs(10);
const LONGEST_OPERATION: Duration = Duration::from_mins(30);
/// After this, a failure says little about the next attempt.
const RELEVANT_FOR: Duration = Duration::from_mins(5);

pub struct Operations {
    api: Arc<Arm>,
    writes: Arc<RecentWrites>,
    /// The latest change of each set's size.
    latest: Mutex<BTreeMap<Name, Followed>>,
    deletions: Mutex<Vec<Followed>>,
}

struct Followed {
    /// The capacity that a growth asked for.
    grown_to: Option<u32>,
    failure: Arc<Mutex<Option<(Instant, CloudError)>>>,
    task: JoinHandle<()>,
}

impl Operations {
    pub fn new(api: &Arc<Arm>, writes: &Arc<RecentWrites>) -> Self {
        Self { api: api.clone(), writes: writes.clone(), latest: Mutex::default(), deletions: Mutex::default() }
    }

    /// Follows a resize in place of the set's earlier one, which Azure cancels.
    pub fn follow_resize(&self, name: &Name, operation: Option<Operation>, grown_to: Option<u32>) {
        match operation {
            Some(operation) => {
                lock(&self.latest).insert(name.clone(), self.follow(name, operation, grown_to, Vec::new()))
            }
            None => lock(&self.latest).remove(name),
        };
    }

    /// Follows a deletion to its end, because a later write can displace it and leave the machines running.
    pub fn follow_deletion(&self, name: &Name, operation: Option<Operation>, instances: Vec<InstanceId>) {
        // The smaller size that it leaves is no sign that a growth was taken back.
        if let Some(resize) = lock(&self.latest).get_mut(name) {
            resize.grown_to = None;
        }
        let mut deletions = lock(&self.deletions);
        deletions.retain(|followed| !followed.task.is_finished());
        deletions.extend(operation.map(|operation| self.follow(name, operation, None, instances)));
    }

    fn follow(&self, name: &Name, operation: Operation, grown_to: Option<u32>, deletes: Vec<InstanceId>) -> Followed {
        let is_deletion = !deletes.is_empty();
        let (failure, write) = (Arc::new(Mutex::new(None)), self.writes.under_way(name, deletes));
        let (api, group, found) = (self.api.clone(), name.clone(), failure.clone());
        let task = tokio::spawn(async move {
            match timeout(LONGEST_OPERATION, outcome(&api, operation)).await {
                Ok(Ok(Outcome::Displaced)) if is_deletion => {
                    tracing::warn!(%group, "Azure cancelled a deletion that it had accepted, so its machines may still run");
                    write.failed();
                }
                Ok(Ok(Outcome::Done | Outcome::Displaced)) => {}
                Ok(Ok(Outcome::Failed(error))) => {
                    tracing::warn!(%group, "Azure failed a change that it had accepted: {error}");
                    *lock(&found) = Some((Instant::now(), error));
                    write.failed();
                }
                Ok(Err(error)) => tracing::warn!(%group, "the outcome of a change is unknown: {error}"),
                Err(_) => tracing::warn!(%group, "a change is still under way after 30 minutes"),
            }
        });
        Followed { grown_to, failure, task }
    }

    /// Why the latest write failed, if it was a growth.
    pub fn failed_growth(&self, name: &Name) -> Option<CloudError> {
        let latest = lock(&self.latest);
        let followed = latest.get(name).filter(|followed| followed.grown_to.is_some())?;
        lock(&followed.failure).as_ref().map(|(_, error)| error.clone())
    }

    /// The failure of a growth that Azure took back, which no listing shows. It is given once.
    pub fn take_undone_growth(&self, name: &Name, capacity: u32) -> Option<CloudError> {
        let latest = lock(&self.latest);
        let followed = latest.get(name).filter(|followed| followed.grown_to > Some(capacity))?;
        lock(&followed.failure).take().filter(|(at, _)| at.elapsed() < RELEVANT_FOR).map(|(_, error)| error)
    }
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The error is the poll's, not the operation's.
async fn outcome(api: &Arm, mut operation: Operation) -> Result<Outcome, CloudError> {
    loop {
        sleep(operation.wait.take().unwrap_or(USUAL_WAIT).max(Duration::from_secs(1))).await;
        match api.outcome(&mut operation).await {
            Ok(Some(result)) => return Ok(result),
            Ok(None) | Err(CloudError { kind: CloudErrorKind::Uncertain, .. }) => {}
            Err(CloudError { kind: CloudErrorKind::Throttled(wait), .. }) => operation.wait = wait,
            Err(error) => return Err(error),
        }
    }
}
