//! Reads what a [`Catalogue`] is made of, each part as often as it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use plimsoll_model::{CapacityType, CloudError, CloudErrorKind, InterruptionRate, Name, OfferingKey, Price};
use plimsoll_provider::{Lookup, Pending, lock, retry_once, uncertain};
use tokio::time::Instant;

use super::images::Images;
use super::{Catalogue, Market, Reserved};
use crate::api::{self, Reservation, has_prices};
use crate::open::members::Member;
use crate::open::source::{Finder, Source};
use crate::open::tags;

/// How long a caller waits for what has never been read. The region's types and prices take some dozens of calls.
const PATIENCE: Duration = Duration::from_secs(25);
/// Purchases can do without the rates of interruption, so an unreachable file holds a listing up only this long.
const PATIENCE_FOR_RATES: Duration = Duration::from_secs(5);
/// This is just under the time between listings, so that each listing renews the copied group.
const SOURCE_LIFETIME: Duration = Duration::from_secs(50);

type Regional<T> = Lookup<(), Arc<T>>;

pub struct Catalogues {
    finder: Arc<Finder>,
    /// A refusal is a value here, since it must replace the last reading where a passing failure must not.
    sources: Lookup<Name, Result<Arc<Source>, CloudError>>,
    images: Lookup<String, Arc<Images>>,
    types: Regional<Vec<api::InstanceType>>,
    zones: Regional<BTreeSet<(String, String)>>,
    on_demand: Regional<BTreeMap<String, Price>>,
    spot: Regional<BTreeMap<(String, String), Price>>,
    spot_advisor: Option<String>,
    rates: Lookup<String, Arc<BTreeMap<String, InterruptionRate>>>,
    reservations: Mutex<Vec<Reservation>>,
    listed: Mutex<BTreeMap<Name, Arc<Catalogue>>>,
}

impl Catalogues {
    pub fn new(finder: &Arc<Finder>, spot_advisor: Option<String>, lag: Duration) -> Self {
        let (api, hour) = (&finder.api, Duration::from_hours(1));
        let source = |finder: Arc<Finder>, like: Name| async move {
            match finder.read(&like).await {
                Err(error) if error.kind != CloudErrorKind::Rejected => Err(error),
                read => Ok(read.map(Arc::new)),
            }
        };
        Self {
            finder: finder.clone(),
            sources: Lookup::new(finder, SOURCE_LIFETIME.min(2 * lag), source),
            images: Lookup::new(
                api,
                hour,
                |api, id: String| async move { Images::read(&api, &id).await.map(Arc::new) },
            ),
            types: Lookup::new(api, 12 * hour, |api, ()| async move { api.instance_types().await.map(Arc::new) }),
            zones: Lookup::new(api, 12 * hour, |api, ()| async move { api.type_zones().await.map(Arc::new) }),
            on_demand: Lookup::new(api, 24 * hour, |api, ()| async move { api.on_demand_prices().await.map(Arc::new) }),
            spot: Lookup::new(api, hour, |api, ()| async move { api.spot_prices().await.map(Arc::new) }),
            spot_advisor,
            rates: Lookup::new(api, 24 * hour, |api, url: String| async move {
                api.interruption_rates(&url).await.map(Arc::new)
            }),
            reservations: Mutex::default(),
            listed: Mutex::default(),
        }
    }

    pub async fn source(&self, like: &Name) -> Result<Arc<Source>, CloudError> {
        known(self.sources.get(like.clone(), Instant::now() + PATIENCE).await)?
    }

    pub async fn types(&self) -> Result<Arc<Vec<api::InstanceType>>, CloudError> {
        known(self.types.get((), Instant::now() + PATIENCE).await)
    }

    pub async fn on_demand_prices(&self) -> Result<Arc<BTreeMap<String, Price>>, CloudError> {
        known(self.on_demand.get((), Instant::now() + PATIENCE).await)
    }

    /// Returns the catalogue as it was last listed.
    pub fn listed(&self, like: &Name) -> Option<Arc<Catalogue>> {
        lock(&self.listed).get(like).cloned()
    }

    /// Returns the catalogue for each of `likes`, with free addresses and reservations read afresh.
    pub async fn renew(
        &self,
        likes: BTreeSet<&Name>,
        members: &[Member],
    ) -> BTreeMap<Name, Result<Arc<Catalogue>, CloudError>> {
        if likes.is_empty() {
            return BTreeMap::new();
        }
        let (reserved, failure) = self.reserved(members).await;
        let renew = async |like: &Name| {
            let mut catalogue = self.read(like, reserved.clone()).await?;
            catalogue.unread.extend(failure.clone());
            if let Some(last) = self.listed(like).filter(|last| last.types == catalogue.types) {
                catalogue.types = last.types.clone();
            }
            Ok::<_, CloudError>(Arc::new(catalogue))
        };
        let renewed = futures::future::join_all(likes.iter().map(|like| renew(like))).await;
        let renewed: BTreeMap<_, _> = likes.into_iter().cloned().zip(renewed).collect();
        let mut listed = lock(&self.listed);
        for (like, catalogue) in &renewed {
            match catalogue {
                Ok(catalogue) => drop(listed.insert(like.clone(), catalogue.clone())),
                Err(error) if error.is_lasting() => drop(listed.remove(like)),
                Err(_) => {}
            }
        }
        renewed
    }

    async fn read(&self, like: &Name, reserved: Reserved) -> Result<Catalogue, CloudError> {
        let (api, deadline) = (&self.finder.api, Instant::now() + PATIENCE);
        let source = self.source(like).await?;
        let is_priced = has_prices(api.region());
        let (images, subnets, types, zones, on_demand, spot, rates) = tokio::join!(
            self.images.get(source.image.clone(), deadline),
            retry_once(|| api.subnets(&source.subnets)),
            self.types.get((), deadline),
            self.zones.get((), deadline),
            async { if is_priced { self.on_demand.get((), deadline).await } else { Ok(Ok(Arc::default())) } },
            async { if is_priced { self.spot.get((), deadline).await } else { Ok(Ok(Arc::default())) } },
            self.rates(),
        );
        let (images, types, zones) = (known(images)?, known(types)?, known(zones)?);
        // Nothing is bought by an estimate while the real prices are on their way.
        let (on_demand, spot) = (known(on_demand.map(Ok))?, known(spot.map(Ok))?);
        let failures = [on_demand.as_ref().err(), spot.as_ref().err()].into_iter().flatten();
        let unread = failures.map(|error| error_in("some prices are estimated from the shape", error));
        let unread = unread.chain(rates.as_ref().err().cloned()).collect();
        let (on_demand, spot, rates) =
            (on_demand.unwrap_or_default(), spot.unwrap_or_default(), rates.unwrap_or_default());
        let market = Market {
            region: api.region(),
            types: &types,
            zones: &zones,
            on_demand: &on_demand,
            spot: &spot,
            rates: &rates,
        };
        Ok(Catalogue { unread, ..Catalogue::new(source, &images, subnets?, reserved, &market) })
    }

    async fn rates(&self) -> Result<Arc<BTreeMap<String, InterruptionRate>>, CloudError> {
        let Some(url) = self.spot_advisor.clone() else { return Ok(Arc::default()) };
        let read = self.rates.get(url, Instant::now() + PATIENCE_FOR_RATES).await;
        let read = read.unwrap_or_else(|Pending| Err(uncertain("it has not answered yet")));
        read.map_err(|error| error_in("interruption rates are assumed, since --aws-spot-advisor-url gave none", &error))
    }

    /// After a failure the last reading stays.
    async fn reserved(&self, members: &[Member]) -> (Reserved, Option<CloudError>) {
        let cluster = self.finder.cluster().unwrap_or_default();
        let read = self.finder.api.reservations().await;
        let mut known = lock(&self.reservations);
        let failure = read.map(|read| *known = read).err().map(|it| error_in("capacity reservations are unknown", &it));
        let mut reserved = Reserved::new();
        for it in known.iter() {
            let id = &it.capacity_reservation_id;
            let is_in =
                |member: &&Member| member.reservation.as_ref() == Some(id) && member.instance.state.is_counted();
            let used = members.iter().filter(is_in).count() as u32;
            // A targeted reservation is held for some purpose, so it is taken only if it has been given to this cluster.
            let is_offered = it.instance_match_criteria == "open" || it.tag_set.get(tags::CLUSTER) == Some(cluster);
            if is_offered || used > 0 {
                let (instance_type, zone) = (it.instance_type.as_str().into(), it.availability_zone.as_str().into());
                let key = OfferingKey { instance_type, zone, capacity_type: CapacityType::Reserved };
                let (ids, available) = reserved.entry(key).or_default();
                let free = if is_offered { it.available_instance_count } else { 0 };
                ids.extend(is_offered.then(|| id.clone()));
                *available = available.saturating_add(free.saturating_add(used).min(it.total_instance_count));
            }
        }
        // Where a reservation cannot be read, its nodes must still find their offering, lest they be replaced.
        let is_unknown = |id: &String| known.iter().all(|it| it.capacity_reservation_id != *id);
        for member in
            members.iter().filter(|it| it.instance.state.is_counted() && it.reservation.iter().any(is_unknown))
        {
            reserved.entry(member.offering.clone()).or_default().1 += 1;
        }
        (reserved, failure)
    }
}

fn error_in(effect: &str, error: &CloudError) -> CloudError {
    CloudError::new(error.kind, format!("{effect}: {error}"))
}

fn known<T>(reading: Result<Result<T, CloudError>, Pending>) -> Result<T, CloudError> {
    reading.unwrap_or_else(|Pending| Err(uncertain("the instance types and their prices are still being read")))
}
