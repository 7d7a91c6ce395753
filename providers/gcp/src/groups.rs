//! Listing and changing managed instance groups, whoever has chosen them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use google_cloud_compute_v1::model::ManagedInstance;
use plimsoll_model::{CloudError, CloudGroup, Instance, InstanceId, InstanceState, Listing, Name, Order};
use plimsoll_provider::pools::order_mark;
use plimsoll_provider::{Members, RecentWrites, conflict, lock, partly, rejected, unfilled};
use tokio::time::Instant;

use crate::api::{Change, Compute};
use crate::describe::{Describer, instance, outdated, summary, template_of};
use crate::discovery::{Bounds, Found};
use crate::reference::GroupRef;
use crate::resize_requests;

/// How long a listing waits for facts that it has never read. The rest come in the background.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_PER_REQUEST: usize = 1000;

pub struct InstanceGroups {
    api: Arc<Compute>,
    describer: Arc<Describer>,
    members: Members,
    writes: RecentWrites,
    /// The groups of the last listing.
    places: Mutex<BTreeMap<Name, (GroupRef, Bounds)>>,
    /// The template that each group's instances were made from, as last listed.
    templates: Mutex<BTreeMap<Name, BTreeMap<InstanceId, Name>>>,
}

/// A group, read afresh for a write.
struct Fresh {
    found: Found,
    sources: Vec<ManagedInstance>,
    group: CloudGroup,
}

impl InstanceGroups {
    pub fn new(api: &Arc<Compute>, describer: &Arc<Describer>, lag: Duration) -> Self {
        let (api, describer, members) = (api.clone(), describer.clone(), Members::default());
        Self {
            api,
            describer,
            members,
            writes: RecentWrites::new(lag),
            places: Mutex::default(),
            templates: Mutex::default(),
        }
    }

    /// Refuses a group that is no longer Plimsoll's to change.
    async fn read(&self, name: &Name) -> Result<Fresh, CloudError> {
        let known = lock(&self.places).get(name).cloned();
        let unmanaged = || rejected(format!("{name} is not among the instance groups that Plimsoll manages"));
        let (place, bounds) = known.ok_or_else(unmanaged)?;
        let (source, sources) = tokio::try_join!(self.api.group(&place), self.api.instances(&place))?;
        let found = Found { place, bounds, source };
        let (mut group, _) = self.describer.describe(&found, Instant::now() + PATIENCE).await?;
        if let Some(why) = &group.refusal {
            return Err(rejected(format!("{name} is left alone: {why}")));
        }
        group.instances = sources.iter().filter_map(|source| instance(&found.place, source)).collect();
        Ok(Fresh { found, sources, group })
    }

    pub async fn list(&self, found: BTreeMap<Name, Result<Found, CloudError>>) -> Listing {
        let existing = || found.iter().filter_map(|(name, found)| Some((name.clone(), found.as_ref().ok()?)));
        let places: BTreeMap<_, _> =
            existing().map(|(name, found)| (name, (found.place.clone(), found.bounds))).collect();
        let summaries = existing().map(|(name, found)| (name, summary(&found.source))).collect();
        lock(&self.places).clone_from(&places);
        lock(&self.templates).retain(|name, _| places.contains_key(name));

        let read_instances = |name: Name| {
            let place = places.get(&name);
            async move {
                let Some((place, _)) = place else { return Ok(Vec::new()) };
                let sources = self.api.instances(place).await?;
                let templates = sources.iter().filter_map(|it| Some((instance(place, it)?.id, template_of(it)?)));
                lock(&self.templates).insert(name, templates.collect());
                Ok(sources.iter().filter_map(|source| instance(place, source)).collect())
            }
        };
        let deadline = Instant::now() + PATIENCE;
        let described = found
            .values()
            .map(|found| async move { self.describer.describe(found.as_ref().map_err(Clone::clone)?, deadline).await });
        let (described, mut instances) =
            tokio::join!(join_all(described), self.members.list(&summaries, read_instances));

        let mut complete = |name: &Name, (mut group, current): (CloudGroup, Vec<Name>)| {
            group.instances = instances.remove(name).transpose()?.unwrap_or_default();
            self.writes.correct(name, &mut group);
            group.outdated =
                lock(&self.templates).get(name).map(|it| outdated(&group, it, &current)).unwrap_or_default();
            Ok(group)
        };
        let groups = found.keys().zip(described);
        groups.map(|(name, group)| (name.clone(), group.and_then(|group| complete(name, group)))).collect()
    }

    pub async fn grow(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let Fresh { found, mut group, sources } = self.read(name).await?;
        self.writes.check_resize(name, &mut group, from, to)?;
        if to <= from {
            return Err(rejected(format!("{name} cannot grow from {from} to {to}")));
        }
        let names = new_names(&base_name(&found, 58), (to - from) as usize, &group);
        let is_whole = self.describer.takes_requests(&found.source, Instant::now() + PATIENCE).await?;
        if is_whole {
            let listed = sources.iter().filter_map(|source| source.name.as_deref()).collect();
            resize_requests::prepare(&self.api, &found.place, &listed).await?;
        }
        self.create(name, &found.place, from, &names, is_whole).await
    }

    /// An order decides its instances' names, and Compute Engine makes no name twice.
    pub async fn fill(&self, name: &Name, orders: &[Order]) -> Result<(), CloudError> {
        let Fresh { found, mut group, .. } = self.read(name).await?;
        self.writes.correct(name, &mut group);
        let (base, mut names) = (base_name(&found, 50), Vec::new());
        for order in orders.iter().filter(|order| !has_taken(&group, order)) {
            names.extend((0..order.count).map(|number| format!("{base}-{}{number}", order_mark(order))));
        }
        self.create(name, &found.place, group.target, &names, false).await
    }

    /// Adds instances by name and never sets a size, so no stale figure can shrink the group. With `is_whole`, they
    /// come all at once or not at all.
    async fn create(
        &self,
        name: &Name,
        place: &GroupRef,
        from: u32,
        names: &[String],
        is_whole: bool,
    ) -> Result<(), CloudError> {
        self.writes.check_relative_resize(name, from)?;
        let mut reached = from;
        for batch in names.chunks(MOST_PER_REQUEST) {
            let request = resize_requests::new_name();
            let change = if is_whole { Change::Request(&request, batch) } else { Change::Create(batch) };
            let result = self.api.change(place, change).await;
            let next = reached + batch.len() as u32;
            self.writes.resized(name, reached, next, &result);
            result.map_err(|error| partly(reached > from, error))?;
            reached = next;
        }
        Ok(())
    }

    pub async fn delete(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let Fresh { found, sources, mut group } = self.read(name).await?;
        let mut doomed: BTreeSet<_> = self.writes.deletable(name, &mut group, instances)?.into_iter().collect();
        let mut deleted = 0;
        let is_unmade = |it: &Instance| doomed.contains(&it.id) && it.state != InstanceState::Running;
        if group.instances.iter().any(is_unmade)
            && self.describer.takes_requests(&found.source, Instant::now() + PATIENCE).await?
        {
            for request in resize_requests::waiting(&self.api, &found.place).await? {
                let is_its = |it: &&Instance| request.instances().any(|own| own == it.id.short());
                let ids: Vec<_> = group.instances.iter().filter(is_its).map(|it| it.id.clone()).collect();
                // The request's other instances go too. None of them exists.
                if ids.iter().filter(|id| doomed.remove(*id)).count() > 0 {
                    let result = self.api.change(&found.place, request.cancellation()).await;
                    self.writes.deleted(name, group.target.saturating_sub(deleted), &ids, &result);
                    result.map_err(|error| partly(deleted > 0, error))?;
                    deleted += ids.len() as u32;
                }
            }
        }
        // An instance that waits in a queue has no URL yet, and a request may not mix names with URLs.
        let (mut by_url, mut by_name) = (Vec::new(), Vec::new());
        for source in sources {
            let Some(instance) = instance(&found.place, &source).filter(|it| doomed.contains(&it.id)) else { continue };
            match source.instance.filter(|url| !url.is_empty()) {
                Some(url) => by_url.push((instance.id, url)),
                None => by_name.push((instance.id, source.name.unwrap_or_default())),
            }
        }
        for batch in by_url.chunks(MOST_PER_REQUEST).chain(by_name.chunks(MOST_PER_REQUEST)) {
            let (ids, handles): (Vec<_>, Vec<_>) = batch.iter().cloned().unzip();
            let result = self.api.change(&found.place, Change::Delete(&handles)).await;
            self.writes.deleted(name, group.target.saturating_sub(deleted), &ids, &result);
            result.map_err(|error| partly(deleted > 0, error))?;
            deleted += ids.len() as u32;
        }
        Ok(())
    }

    /// A group lists an instance for every unit of its target, made or not, and those are deleted by name.
    /// Lowering the target would let Compute Engine choose which go.
    pub async fn withdraw(&self, name: &Name, sizes: Option<(u32, u32)>) -> Result<(), CloudError> {
        let Fresh { mut group, .. } = self.read(name).await?;
        match sizes {
            Some((from, to)) => self.writes.check_resize(name, &mut group, from, to)?,
            None => self.writes.correct(name, &mut group),
        }
        if unfilled(&group) == 0 {
            return Ok(());
        }
        let message = format!("{name} does not list all of its instances yet, and only a named one can be given up");
        Err(conflict(message))
    }

    pub async fn is_empty(&self, name: &Name) -> Result<bool, CloudError> {
        let Fresh { found, mut group, sources } = self.read(name).await?;
        self.writes.correct(name, &mut group);
        Ok(group.target == 0 && sources.is_empty() && summary(&found.source).target == 0)
    }
}

pub fn has_taken(group: &CloudGroup, order: &Order) -> bool {
    let mark = order_mark(order);
    group.instances.iter().any(|it| it.id.short().rsplit('-').next().is_some_and(|suffix| suffix.starts_with(&mark)))
}

/// A base name may end in a pattern for serial numbers, such as `-###[1]`.
fn base_name(found: &Found, longest: usize) -> String {
    let base = found.source.base_instance_name.as_deref().unwrap_or(&found.place.name);
    base.split("-#").next().unwrap_or(base).chars().take(longest).collect()
}

/// Names in the group's own style: its base name and four random characters.
fn new_names(base: &str, count: usize, group: &CloudGroup) -> Vec<String> {
    const ALPHABET: &[u8; 32] = b"0123456789bcdfghjklmnpqrstvwxyza";
    let taken: BTreeSet<_> = group.instances.iter().map(|instance| instance.id.short()).collect();
    let random = || {
        let bytes = uuid::Uuid::new_v4().into_bytes();
        let suffix: String = bytes[..4].iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect();
        format!("{base}-{suffix}")
    };
    let mut names = BTreeSet::new();
    // There are only a million names.
    for name in std::iter::repeat_with(random).take(count.saturating_mul(20).saturating_add(100)) {
        if names.len() < count && !taken.contains(name.as_str()) {
            names.insert(name);
        }
    }
    names.into_iter().collect()
}
