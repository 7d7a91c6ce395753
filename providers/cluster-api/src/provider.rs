//! The provider: listings, and the removal of marks that were abandoned.

use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use plimsoll_model::{CloudError, CloudGroup, InstanceId, Listing, Name};
use plimsoll_provider::{Provider, uncertain};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::api::Api;
use crate::group::Group;
use crate::infrastructure::Infrastructures;
use crate::membership::Membership;
use crate::objects::Infrastructure;
use crate::template::CAPACITY;
use crate::{Config, marks, read, template};

const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(15);

pub struct ClusterApi {
    config: Config,
    pub management: Api,
    membership: Membership,
    has_abandoned_marks: Notify,
}

impl ClusterApi {
    pub fn new(config: Config, management: Api, membership: Membership) -> Self {
        Self { config, management, membership, has_abandoned_marks: Notify::new() }
    }

    pub async fn groups(&self) -> Result<Vec<Group<'_>>, CloudError> {
        let mut groups = read::groups(&self.management, &self.config).await?;
        self.membership.judge(&self.config, &mut groups).await?;
        Ok(groups)
    }

    async fn remove_abandoned_marks(&self) -> Result<(), CloudError> {
        for group in self.groups().await? {
            let abandoned: Vec<_> = marks::abandoned(&group).collect();
            for machine in abandoned {
                marks::unmark(&self.management, &group, machine).await?;
                tracing::info!("Machine {} stays, so its mark for deletion was removed", machine.metadata.name);
            }
        }
        Ok(())
    }
}

async fn describe(
    group: &Group<'_>,
    infrastructures: &Infrastructures<'_>,
    deadline: Instant,
) -> Result<CloudGroup, CloudError> {
    if group.foreign.is_some() {
        return Ok(group.describe());
    }
    let (object, reference) = (&group.object, &group.object.spec.template.spec.infrastructure_ref);
    let read = timeout_at(deadline, infrastructures.read::<Infrastructure>(&object.metadata.namespace, reference));
    let late = |_| uncertain(format!("the {} {} was not read in time", reference.kind, reference.name));
    let (infrastructure, lack) = match read.await.map_err(late)? {
        Ok(found) => (found, format!("the {} has no status.capacity", reference.kind)),
        Err(error) if error.is_lasting() => (Infrastructure::default(), error.message),
        // A template that changed with each passing failure would make the group's nodes seem to have drifted.
        Err(error) => return Err(error),
    };
    let ((template, mut hints), listed) =
        (template::describe(group.config, object, &infrastructure.status), group.describe());
    if template.is_none() && listed.min_size == Some(0) {
        hints.warnings.push(format!(
            "only a running node can show what its nodes are like, because {lack}; to grow from zero, annotate {} with \
             {CAPACITY}cpu and memory",
            listed.id
        ));
    }
    Ok(CloudGroup { template, settings: hints.settings, warnings: hints.warnings, ..listed })
}

#[async_trait]
impl Provider for ClusterApi {
    async fn list(&self) -> Result<Listing, CloudError> {
        let groups = self.groups().await?;
        if groups.iter().any(|group| marks::abandoned(group).next().is_some()) {
            self.has_abandoned_marks.notify_one();
        }
        let references: Vec<_> = groups.iter().map(|it| &it.object.spec.template.spec.infrastructure_ref).collect();
        let infrastructures = Infrastructures::discover(&self.management, &references).await;
        let deadline = Instant::now() + PATIENCE;
        let reads = groups.iter().map(|group| describe(group, &infrastructures, deadline).map(|it| (group.name(), it)));
        let reads: Vec<_> = reads.collect();
        Ok(futures::stream::iter(reads).buffer_unordered(AT_ONCE).collect().await)
    }

    async fn grow(&self, group: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        self.add_replicas(group, from, to).await
    }

    async fn delete(&self, group: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        self.delete_machines(group, instances).await
    }

    async fn withdraw(&self, group: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        self.withdraw_replicas(group, from, to).await
    }

    async fn lead(&self) {
        loop {
            self.has_abandoned_marks.notified().await;
            if let Err(error) = self.remove_abandoned_marks().await {
                tracing::warn!("A Machine that stays is still marked for deletion: {error}");
            }
        }
    }
}
