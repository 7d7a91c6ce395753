use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_autoscaling::types::AutoScalingGroup;
use futures::future::join_all;
use plimsoll_model::{CloudError, CloudErrorKind, CloudGroup, InstanceId, Listing, Name};
use plimsoll_provider::{
    CloudOptions, Launcher, Provider, RecentWrites, group_name, lock, rejected, uncertain, unfilled,
};

use crate::api::{AutoScaling, Signed};
use crate::describe::{Describer, basics};
use crate::discovery::Discovery;
use crate::notices::Notices;
use crate::open::Fleets;
use crate::owner::Owner;
use crate::protection::Protection;

/// How long a listing waits for facts that it has never read. The rest come in the background.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long one deletion may spend in waiting for Auto Scaling's rate limit.
const THROTTLED_FOR: Duration = Duration::from_secs(45);

pub struct Aws {
    api: Arc<AutoScaling>,
    discovery: Discovery,
    describer: Describer,
    writes: RecentWrites,
    protection: Protection,
    fleets: Fleets,
    notices: Arc<Notices>,
    /// AWS's name for each group of the last listing.
    names: Mutex<BTreeMap<Name, String>>,
    owner: Mutex<Owner>,
}

impl Aws {
    pub fn new(
        options: &CloudOptions,
        discovery: Discovery,
        config: &SdkConfig,
        variable: fn(&str) -> Option<String>,
        lag: Duration,
    ) -> Result<Self, CloudError> {
        let region = config.region().map(|region| region.as_ref()).unwrap_or_default();
        let is_plain = region.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        if !is_plain || !region.ends_with(|c: char| c.is_ascii_digit()) {
            let cause =
                if region.is_empty() { "no AWS region is set".into() } else { format!("{region:?} is no region") };
            return Err(rejected(format!("{cause}; set AWS_REGION to the cluster's region, such as eu-west-1")));
        }
        let api = Arc::new(AutoScaling::new(config, region));
        let signed = Arc::new(Signed::new(config, region, variable)?);
        let notices = Arc::new(Notices::new(&signed, options.interruption_queue.clone(), lag));
        Ok(Self {
            describer: Describer::new(&api, &signed),
            fleets: Fleets::new(&api, &signed, &discovery, &notices, options.spot_advisor.clone(), lag),
            notices,
            api,
            discovery,
            writes: RecentWrites::new(lag),
            protection: Protection::new(lag),
            names: Mutex::default(),
            owner: Mutex::default(),
        })
    }

    /// Reads a group afresh for a write, and refuses one that is no longer Plimsoll's to change.
    async fn read(&self, name: &Name) -> Result<(AutoScalingGroup, CloudGroup), CloudError> {
        let unmanaged = || rejected(format!("{name} is not among the Auto Scaling groups that Plimsoll manages"));
        let id = lock(&self.names).get(name).cloned().ok_or_else(unmanaged)?;
        let source = self.api.groups_named(&[id]).await?.pop();
        let source = source.filter(|source| self.discovery.manages(source)).ok_or_else(unmanaged)?;
        let group = self.basics(&source);
        match &group.refusal {
            Some(why) => Err(rejected(format!("{name} is left alone: {why}"))),
            None => Ok((source, group)),
        }
    }

    fn basics(&self, source: &AutoScalingGroup) -> CloudGroup {
        let group = basics(source, self.discovery.named(source));
        let foreign = lock(&self.owner).refusal(source);
        CloudGroup { refusal: foreign.or(group.refusal), ..group }
    }

    /// A throttled call has had no effect, so it may be sent again.
    async fn terminate(&self, instance: &InstanceId, patient_until: Instant) -> Result<(), CloudError> {
        let mut pause = Duration::from_millis(250);
        loop {
            match self.api.terminate(instance.short()).await {
                Err(CloudError { kind: CloudErrorKind::Throttled(wait), .. })
                    if Instant::now() + wait.unwrap_or(pause) < patient_until =>
                {
                    tokio::time::sleep(wait.unwrap_or_default().max(pause)).await;
                    pause *= 2;
                }
                result => return result,
            }
        }
    }

    async fn resize(&self, name: &Name, group: &CloudGroup, to: u32) -> Result<(), CloudError> {
        let result = self.api.set_target(&group.id, to).await;
        self.writes.resized(name, group.target, to, &result);
        result
    }
}

#[async_trait]
impl Provider for Aws {
    async fn list(&self) -> Result<Listing, CloudError> {
        let began = Instant::now();
        let found = self.discovery.find(&self.api).await?;
        *lock(&self.names) = found.keys().map(|id| (group_name(id), id.clone())).collect();
        *lock(&self.owner) = Owner::among(found.values().flatten(), &self.discovery);

        let deadline = tokio::time::Instant::now() + PATIENCE;
        let describe = async |name: &Name, source: Result<AutoScalingGroup, CloudError>| {
            let source = source?;
            let mut group = self.basics(&source);
            self.writes.correct(name, &mut group);
            if group.refusal.is_none() {
                self.protection.release(&self.api, &source, began);
            }
            self.describer.complete(&source, group, deadline).await
        };
        let groups = found.into_iter().map(|(id, source)| async move {
            let name = group_name(&id);
            let group = describe(&name, source).await;
            (name, group)
        });
        let mut listing = join_all(groups).await.into_iter().collect();
        self.notices.mark(&mut listing);
        Ok(listing)
    }

    async fn grow(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let (_, mut group) = self.read(name).await?;
        self.writes.check_resize(name, &mut group, from, to)?;
        if to <= from {
            return Err(rejected(format!("{name} cannot grow from {from} to {to}")));
        }
        self.describer.shortfalls.begin(&group.id);
        self.resize(name, &group, to).await
    }

    async fn delete(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let (_, mut group) = self.read(name).await?;
        let doomed = self.writes.deletable(name, &mut group, instances)?;
        let patient_until = Instant::now() + THROTTLED_FOR;
        for (done, instance) in (0..).zip(&doomed) {
            let result = self.terminate(instance, patient_until).await;
            self.writes.deleted(name, group.target.saturating_sub(done), std::slice::from_ref(instance), &result);
            match result {
                // Any other kind would tell the caller that nothing was deleted.
                Err(error) if done > 0 => {
                    let message = format!("only {done} of {} instances were deleted: {error}", doomed.len());
                    return Err(uncertain(message));
                }
                result => result?,
            }
        }
        Ok(())
    }

    async fn withdraw(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let (source, mut group) = self.read(name).await?;
        self.writes.check_resize(name, &mut group, from, to)?;
        let least = source.min_size.unwrap_or(0).unsigned_abs();
        let to = to.max(from.saturating_sub(unfilled(&group))).max(least);
        if to >= from {
            return Ok(());
        }
        self.protection.during(&self.api, &source, self.resize(name, &group, to)).await
    }

    async fn lead(&self) {
        tokio::join!(self.protection.lead(), self.notices.poll());
    }

    async fn urgent_news(&self) {
        self.notices.news().await;
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(&self.fleets)
    }
}
