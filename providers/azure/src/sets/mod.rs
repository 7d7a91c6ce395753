//! Listing and changing the scale sets that one discovery chooses.

mod count;
mod operations;
mod orders;
mod shortfalls;
mod writer;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use futures::future::{OptionFuture, join_all};
use plimsoll_model::{CloudError, CloudGroup, InstanceId, Listing, Name};
use plimsoll_provider::{Members, RecentWrites, conflict, lock, rejected, unfilled};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use self::count::Deallocated;
use self::operations::Operations;
pub use self::orders::has_taken;
use self::shortfalls::Shortfalls;
use self::writer::Fresh;
use crate::api::scale_set::{self, provisioning_state, restores_spot};
use crate::api::{Arm, Pool, Vm};
use crate::describe::{Describer, add_instances, instance, pool_refusal, summary};
use crate::discovery::Discovery;

/// How long a listing waits for facts that it has never read. The rest come in the background.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct ScaleSets {
    api: Arc<Arm>,
    pub discovery: Discovery,
    describer: Arc<Describer>,
    members: Members,
    writes: Arc<RecentWrites>,
    operations: Operations,
    shortfalls: Shortfalls,
    /// Azure's name for each set of the last listing.
    names: Mutex<BTreeMap<Name, String>>,
    marked: Mutex<BTreeMap<Name, Marked>>,
    /// The AKS pools whose count was below their machines in the last listing.
    undercounted: watch::Sender<Vec<Name>>,
}

/// What the last list of a set's machines said beyond their states.
#[derive(Clone, Default)]
struct Marked {
    protected: Vec<InstanceId>,
    outdated: Vec<InstanceId>,
}

impl ScaleSets {
    pub fn new(api: &Arc<Arm>, describer: &Arc<Describer>, discovery: Discovery, lag: Duration) -> Self {
        let writes = Arc::new(RecentWrites::new(lag));
        Self {
            api: api.clone(),
            discovery,
            describer: describer.clone(),
            members: Members::default(),
            operations: Operations::new(api, &writes),
            shortfalls: Shortfalls::new(lag),
            names: Mutex::default(),
            marked: Mutex::default(),
            undercounted: watch::Sender::default(),
            writes,
        }
    }

    /// Refuses a set that is no longer Plimsoll's to change.
    async fn read(&self, name: &Name) -> Result<Fresh, CloudError> {
        let unmanaged = || rejected(format!("{name} is not among the scale sets that Plimsoll manages"));
        let id = lock(&self.names).get(name).cloned().ok_or_else(unmanaged)?;
        let set =
            Some(self.api.scale_set(&id).await?).filter(|set| self.discovery.manages(set)).ok_or_else(unmanaged)?;
        let (mut group, listed) =
            self.describer.describe(&set, self.discovery.bounds(&set), Instant::now() + PATIENCE).await?;
        let unless = |refusal: Option<String>| {
            refusal.map_or(Ok(()), |why| Err(rejected(format!("{name} is left alone: {why}"))))
        };
        unless(group.refusal.take())?;
        // The pool is read before the machines, so that its eTag guards against any change that they do not show.
        let pool = OptionFuture::from(listed.as_ref().map(|pool| self.api.agent_pool(pool))).await.transpose()?;
        unless(pool.as_ref().and_then(|read| pool_refusal(&read.pool)))?;
        let machines = self.machines(name, &set).await?;
        let instances: Vec<_> = machines.iter().map(instance).collect();
        let deallocated = Deallocated::among(&instances);
        add_instances(&set, pool.as_ref().map(|read| &read.pool), &mut group, instances);
        group.protected = self.marked(name).protected;
        Ok(Fresh { set, pool, machines, deallocated, group })
    }

    async fn machines(&self, name: &Name, set: &VirtualMachineScaleSet) -> Result<Vec<Vm>, CloudError> {
        let machines = self.api.machines(set).await?;
        let those =
            |holds: fn(&&Vm) -> bool| machines.iter().filter(holds).map(|machine| instance(machine).id).collect();
        let marked = Marked { protected: those(|it| it.is_protected), outdated: those(|it| it.has_old_model) };
        lock(&self.marked).insert(name.clone(), marked);
        Ok(machines)
    }

    fn marked(&self, name: &Name) -> Marked {
        lock(&self.marked).get(name).cloned().unwrap_or_default()
    }

    async fn resize(&self, name: &Name, fresh: &Fresh, to: u32) -> Result<(), CloudError> {
        let (from, accepted) = (fresh.group.target, fresh.resize(&self.api, to).await);
        self.writes.resized(name, from, to, &accepted.as_ref().map(drop).map_err(Clone::clone));
        accepted.map(|operation| self.operations.follow_resize(name, operation, (to > from).then_some(to)))
    }

    /// The listed pool may be older than the last write, so it is read again before it is doubted.
    async fn undercount(&self, listed: &Pool, deallocated: &Deallocated, group: &CloudGroup) -> Option<String> {
        let suspected = deallocated.undercount(listed, group).filter(|_| group.refusal.is_none())?;
        match timeout(PATIENCE, self.api.agent_pool(listed)).await {
            Ok(Ok(read)) => deallocated.undercount(&read.pool, group),
            _ => Some(suspected),
        }
    }

    async fn raise_count(&self, name: &Name) -> Result<Option<String>, CloudError> {
        let mut fresh = self.read(name).await?;
        self.writes.correct(name, &mut fresh.group);
        fresh.raise_count(&self.api).await
    }

    fn launch_failure(&self, name: &Name, set: &VirtualMachineScaleSet) -> Option<CloudError> {
        let unexplained = || rejected("the scale set's last operation failed; see its activity log");
        self.operations.failed_growth(name).or_else(|| (provisioning_state(set) == "Failed").then(unexplained))
    }

    pub async fn list(&self, found: BTreeMap<Name, Result<VirtualMachineScaleSet, CloudError>>) -> Listing {
        let existing = || found.iter().filter_map(|(name, set)| Some((name.clone(), set.as_ref().ok()?)));
        *lock(&self.names) = existing().map(|(name, set)| (name, scale_set::name(set).into())).collect();
        lock(&self.marked).retain(|name, _| found.contains_key(name));
        let summaries = existing().map(|(name, set)| (name, summary(set))).collect();

        let read_instances = |name: Name| {
            let set = found.get(&name);
            async move {
                let Some(Ok(set)) = set else { return Ok(Vec::new()) };
                Ok(self.machines(&name, set).await?.iter().map(instance).collect())
            }
        };
        let deadline = Instant::now() + PATIENCE;
        let described = found.values().map(|set| async move {
            let set = set.as_ref().map_err(Clone::clone)?;
            Ok((set, self.describer.describe(set, self.discovery.bounds(set), deadline).await?))
        });
        let (described, mut instances) =
            tokio::join!(join_all(described), self.members.list(&summaries, read_instances));

        let mut pools = Vec::new();
        let mut complete = |name: &Name, described: Result<(_, (CloudGroup, Option<Pool>)), CloudError>| {
            let (set, (mut group, pool)) = described?;
            let instances = instances.remove(name).transpose()?.unwrap_or_default();
            let deallocated = Deallocated::among(&instances);
            add_instances(set, pool.as_ref(), &mut group, instances);
            let Marked { protected, outdated } = self.marked(name);
            // AKS upgrades a pool's machines itself, and also changes the model in ways that need no new machine.
            if pool.is_none() && !group.upgrading {
                group.outdated = outdated;
            }
            group.protected = protected;
            pools.extend(pool.map(|pool| (name.clone(), pool, deallocated)));
            self.writes.correct(name, &mut group);
            if self.shortfalls.is_lasting(name, set, &group) {
                group.launch_failure = self.launch_failure(name, set);
            }
            Ok(group)
        };
        let mut listing: Listing =
            found.keys().zip(described).map(|(name, described)| (name.clone(), complete(name, described))).collect();

        let listed = &listing;
        let undercounts = pools.iter().map(|(name, pool, deallocated)| async move {
            Some((name, self.undercount(pool, deallocated, listed.get(name)?.as_ref().ok()?).await?))
        });
        let undercounts: Vec<_> = join_all(undercounts).await.into_iter().flatten().collect();
        self.undercounted.send_replace(undercounts.iter().map(|(name, _)| (*name).clone()).collect());
        for (name, undercount) in undercounts {
            if let Some(Ok(group)) = listing.get_mut(name) {
                group.warnings.push(format!(
                    "{undercount}, and would remove the rest in any update of the cluster; a leading Plimsoll \
                     corrects the count, or run `az aks nodepool scale`"
                ));
            }
        }
        listing
    }

    /// Raises the count of each pool that a listing finds too low.
    pub async fn correct_counts(&self) {
        let mut undercounted = self.undercounted.subscribe();
        loop {
            let names = undercounted.borrow_and_update().clone();
            for group in names {
                match self.raise_count(&group).await {
                    Ok(Some(undercount)) => tracing::info!(%group, "{undercount}, and has been told of the rest"),
                    Ok(None) => {}
                    Err(error) => tracing::warn!(%group, "AKS's count of the pool is not corrected: {error}"),
                }
            }
            if undercounted.changed().await.is_err() {
                return;
            }
        }
    }

    pub async fn grow(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let mut fresh = self.read(name).await?;
        self.writes.check_resize(name, &mut fresh.group, from, to)?;
        if to <= from {
            return Err(rejected(format!("{name} cannot grow from {from} to {to}")));
        }
        match self.operations.take_undone_growth(name, from) {
            Some(failure) => Err(failure),
            None => self.resize(name, &fresh, to).await,
        }
    }

    pub async fn delete(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let mut fresh = self.read(name).await?;
        let doomed = self.writes.deletable(name, &mut fresh.group, instances)?;
        if doomed.is_empty() {
            return Ok(());
        }
        let machines: Vec<_> = fresh.machines.iter().filter(|machine| doomed.contains(&instance(machine).id)).collect();
        let accepted = fresh.delete(&self.api, &machines).await;
        self.writes.deleted(name, fresh.group.target, &doomed, &accepted.as_ref().map(drop).map_err(Clone::clone));
        accepted.map(|operation| self.operations.follow_deletion(name, operation, doomed))
    }

    pub async fn withdraw(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let mut fresh = self.read(name).await?;
        self.writes.check_resize(name, &mut fresh.group, from, to)?;
        let to = to.max(from.saturating_sub(unfilled(&fresh.group)));
        if to >= from {
            return Ok(());
        }
        if restores_spot(&fresh.set) {
            return Err(rejected(format!(
                "{name} may restore a spot machine at any moment, so its capacity is not lowered; turn its spot \
                 restore policy off"
            )));
        }
        if !self.shortfalls.is_lasting(name, &fresh.set, &fresh.group) {
            let message = format!("{name} may still be making machines, so its capacity is not lowered yet");
            return Err(conflict(message));
        }
        self.resize(name, &fresh, to).await
    }
}
