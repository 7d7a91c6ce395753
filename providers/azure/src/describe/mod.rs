//! From a scale set to all that the engine wants to know of it.

mod hints;
mod instances;
mod refusals;
mod shape;

use std::sync::Arc;
use std::time::Duration;

use azure_mgmt_compute::models::{VirtualMachineScaleSet, upgrade_policy};
pub use hints::{PRIORITY_LABEL, SPOT_LABEL, SYSTEM_LABEL};
pub use instances::{add_instances, instance, parked, summary};
use plimsoll_model::{CloudError, CloudGroup, Price};
use plimsoll_provider::{Lookup, Pending, PriceCache, rejected, uncertain};
pub use refusals::{ClusterIdentity, pool_refusal};
use tokio::time::Instant;

use self::refusals::set_refusal;
use self::shape::Shape;
pub use self::shape::{Shapes, Size, node};
use crate::api::scale_set::{POOL_TAG, is_spot, name, tag};
use crate::api::{Arm, Offer, Pool, PriceList, Retail};
use crate::discovery::{BadBounds, Bounds, is_of_open_group};

/// This is just under the time between listings, so that each listing renews a fact.
const LIFETIME: Duration = Duration::from_secs(50);

pub struct Describer {
    pub identity: ClusterIdentity,
    /// A pool that the common reading lacks may be newer than it, and gets a reading of its own, by name.
    pools: Lookup<Option<String>, Arc<Vec<Pool>>>,
    upgrades: Lookup<String, bool>,
    pub shapes: Shapes,
    /// The key is the location.
    pub prices: Option<PriceCache<String, Arc<PriceList>>>,
}

impl Describer {
    pub fn new(api: &Arc<Arm>, retail: Option<Retail>, identity: ClusterIdentity) -> Self {
        let prices = |retail: Arc<Retail>| {
            PriceCache::new(Duration::from_hours(6), move |location: String| {
                let retail = retail.clone();
                async move { Ok(Some(Arc::new(retail.prices(&location).await?))) }
            })
        };
        Self {
            identity,
            pools: Lookup::new(api, LIFETIME, |api, _| async move { api.pools().await.map(Arc::new) }),
            upgrades: Lookup::new(api, LIFETIME, |api, name: String| async move { api.is_upgrading(&name).await }),
            shapes: Shapes::new(api),
            prices: retail.map(Arc::new).map(prices),
        }
    }

    /// Returns the group without its instances, and the AKS node pool that the set belongs to.
    pub async fn describe(
        &self,
        set: &VirtualMachineScaleSet,
        bounds: Result<Bounds, BadBounds>,
        deadline: Instant,
    ) -> Result<(CloudGroup, Option<Pool>), CloudError> {
        let mut warnings = Vec::new();
        let (pool, refusal) = match self.pool(set, deadline).await {
            Ok(pool) => {
                // An open group's set has no tag that names its cluster, and is reached only through a cluster that is ours.
                let foreign = self.identity.refusal(set, pool.as_ref()).filter(|_| !is_of_open_group(set));
                let refusal = foreign.or_else(|| pool_refusal(pool.as_ref()?));
                (pool, refusal)
            }
            Err(error) if error.is_lasting() => {
                (None, Some(format!("only AKS may resize it, and its node pool cannot be read: {error}")))
            }
            Err(error) => return Err(error),
        };
        let is_rolling = self.is_rolling(set, deadline).await.unwrap_or_else(|error| {
            warnings.push(format!("rolling upgrades are not recognised: {error}"));
            false
        });
        let pool_state = pool.as_ref().and_then(|pool| pool.provisioning_state.as_deref()).unwrap_or_default();
        let hints = hints::read(set, pool.as_ref());
        let Bounds { min, max } = bounds.clone().unwrap_or_default();
        // AKS keeps a machine in every system pool.
        let is_system = pool.as_ref().is_some_and(|pool| pool.mode.as_deref() == Some("System"));
        let mut group = CloudGroup {
            id: name(set).into(),
            min_size: min.max((is_system && max != Some(0)).then_some(1)),
            max_size: max,
            target: summary(set).target,
            upgrading: is_rolling || pool_state.starts_with("Upgrading"),
            spot: is_spot(set),
            refusal: refusal.or_else(|| set_refusal(set)).or(bounds.err().map(|why| why.to_string())),
            ..Default::default()
        };
        match self.shapes.of(set, pool.as_ref().and_then(|pool| pool.max_pods), deadline).await {
            Ok(Ok(shape)) => {
                group.price = self.price(set, &shape);
                group.template = Some(hints.apply(shape.template));
            }
            Ok(Err(error)) => warnings.push(format!("the group cannot grow from zero: {error}")),
            Err(Pending) => {}
        }
        warnings.extend(hints.warnings);
        Ok((CloudGroup { settings: hints.settings, warnings, ..group }, pool))
    }

    /// Returns `None` for a set that is not AKS's.
    async fn pool(&self, set: &VirtualMachineScaleSet, deadline: Instant) -> Result<Option<Pool>, CloudError> {
        let Some(name) = tag(set, POOL_TAG) else { return Ok(None) };
        for newcomer in [None, Some(name.to_owned())] {
            let pools = self.pools.get(newcomer, deadline).await;
            let pools = pools.map_err(|Pending| uncertain("its AKS node pool is still being read"))??;
            if let Some(pool) = pools.iter().find(|pool| pool.name.eq_ignore_ascii_case(name)) {
                return Ok(Some(pool.clone()));
            }
            if pools.is_empty() {
                break;
            }
        }
        Err(rejected("no cluster that Plimsoll may see has it; allow Microsoft.ContainerService/managedClusters/read"))
    }

    async fn is_rolling(&self, set: &VirtualMachineScaleSet, deadline: Instant) -> Result<bool, CloudError> {
        let policy = set.properties.as_ref().and_then(|properties| properties.upgrade_policy.as_ref());
        let by_itself = policy.and_then(|it| it.automatic_os_upgrade_policy.as_ref()?.enable_automatic_os_upgrade);
        let may_roll =
            by_itself == Some(true) || policy.is_some_and(|it| it.mode == Some(upgrade_policy::Mode::Rolling));
        if !may_roll || summary(set).target == 0 {
            return Ok(false);
        }
        // While it is unknown whether an upgrade is under way, no node is removed.
        self.upgrades.get(name(set).into(), deadline).await.unwrap_or(Ok(true))
    }

    /// Azure may make any of a set's sizes, so they count alike. Above its base, a priority mix is part spot.
    fn price(&self, set: &VirtualMachineScaleSet, shape: &Shape) -> Option<Price> {
        let prices = self.prices.as_ref()?.get(&shape.location)?;
        let mean = |is_spot| {
            let offer = |size: &String| Offer { size: size.to_lowercase(), is_spot, is_windows: shape.is_windows };
            let known: Vec<_> = shape.sizes.iter().filter_map(|size| prices.get(&offer(size)).copied()).collect();
            known.iter().copied().sum::<Price>().0.checked_div(known.len() as i64).map(Price)
        };
        let mix = set.properties.as_ref().and_then(|properties| properties.priority_mix_policy.as_ref());
        let regular = mix.and_then(|mix| mix.regular_priority_percentage_above_base).unwrap_or(0).unsigned_abs();
        match if is_spot(set) { regular } else { 100 } {
            0 => mean(true),
            100.. => mean(false),
            percent => {
                let (regular, spot) = mean(false).zip(mean(true))?;
                Some(Price((regular * percent + spot * (100 - percent)).0 / 100))
            }
        }
    }
}
