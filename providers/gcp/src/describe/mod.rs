//! From a managed instance group to all that the engine wants to know of it.

mod gke;
mod hardware;
mod identity;
mod instance_template;
mod instances;
mod kube_env;
mod price;
mod shape;

use std::sync::Arc;
use std::time::Duration;

use google_cloud_compute_v1::model::InstanceGroupManager;
use google_cloud_compute_v1::model::instance_group_manager_instance_lifecycle_policy::DefaultActionOnFailure;
use google_cloud_compute_v1::model::instance_group_manager_update_policy::{InstanceRedistributionType, Type};
pub use identity::ClusterIdentity;
pub use instances::{instance, outdated, summary, template_of};
use plimsoll_model::{CloudError, CloudGroup, Name};
use plimsoll_provider::{Lookup, Pending, uncertain};
use tokio::time::Instant;

use self::gke::{Pool, Pools};
pub use self::hardware::Hardware;
pub use self::instance_template::formatted;
use self::instance_template::{InstanceTemplate, read_settings};
pub use self::price::{Prices, Rates};
use self::shape::Shapes;
use crate::api::{Compute, Rest};
use crate::discovery::Found;
use crate::reference::{Scope, last_segment};

pub struct Describer {
    /// The key is the template's URL. A template never changes, but a new one can take a deleted one's name.
    templates: Lookup<String, Arc<InstanceTemplate>>,
    pools: Pools,
    shapes: Shapes,
    pub prices: Prices,
}

impl Describer {
    pub fn new(compute: &Arc<Compute>, rest: &Arc<Rest>, identity: ClusterIdentity) -> Self {
        Self {
            templates: Lookup::new(compute, Duration::from_mins(30), |api, url: String| async move {
                Ok(Arc::new(InstanceTemplate::new(&api.template(&url).await?)))
            }),
            pools: Pools::new(rest, identity),
            shapes: Shapes::new(compute),
            prices: Prices::new(rest),
        }
    }

    async fn template(
        &self,
        source: &InstanceGroupManager,
        deadline: Instant,
    ) -> Result<Arc<InstanceTemplate>, CloudError> {
        let template = self.templates.get(template_url(source).into(), deadline).await;
        template.map_err(|Pending| uncertain("its instance template is still being read"))?
    }

    /// Returns whether the group is set up for resize requests, which need its repairs to be off.
    pub async fn takes_requests(&self, source: &InstanceGroupManager, deadline: Instant) -> Result<bool, CloudError> {
        let repair = source.instance_lifecycle_policy.as_ref().and_then(|it| it.default_action_on_failure.as_ref());
        Ok(repair == Some(&DefaultActionOnFailure::DoNothing)
            && self.template(source, deadline).await?.can_be_requested)
    }

    /// Returns the group without its instances, and the names of the templates that an instance should have.
    pub async fn describe(&self, found: &Found, deadline: Instant) -> Result<(CloudGroup, Vec<Name>), CloudError> {
        let Found { place, bounds, source } = found;
        // The template's settings may forbid removing nodes, so the group is not reported without them.
        let template = self.template(source, deadline).await?;
        let mut hints = template.hints.clone();
        if let Some(patch) = source.all_instances_config.as_ref().and_then(|config| config.properties.as_ref()) {
            read_settings(&mut hints, patch.labels.iter().chain(&patch.metadata));
        }
        let pool = if template.is_gke { self.pools.of(place, deadline).await? } else { Pool::default() };
        let mut group = CloudGroup {
            id: place.url().into(),
            min_size: bounds.min,
            max_size: bounds.max,
            target: instances::size(source.target_size),
            spot: template.spot,
            upgrading: is_rolling_out(source) || pool.upgrading,
            refusal: pool.refusal.or_else(|| refusal(found)),
            no_growth: pool.no_growth,
            ..Default::default()
        };
        match self.shapes.of(found, &template, pool.max_pods, deadline).await {
            Ok(Ok(shape)) => {
                group.price = self.prices.of(&shape.likeliest, &template);
                group.template = Some(hints.apply(shape.template));
            }
            Ok(Err(error)) => hints.warnings.push(format!("the group cannot grow from zero: {error}")),
            Err(Pending) => {}
        }
        // GKE replaces a pool's nodes itself, and also makes new templates for changes that need no new node.
        let versions = source.versions.iter().filter_map(|version| version.instance_template.as_deref());
        let current = versions.chain([template_url(source)]).filter(|_| !template.is_gke && !group.upgrading);
        let current = current.map(|url| last_segment(url).into()).collect();
        Ok((CloudGroup { settings: hints.settings, warnings: hints.warnings, ..group }, current))
    }
}

/// Beside a canary, the version without a size of its own takes the new instances.
fn template_url(source: &InstanceGroupManager) -> &str {
    let is_sized = |size: &google_cloud_compute_v1::model::FixedOrPercent| size.fixed.or(size.percent).is_some();
    let main = source.versions.iter().find(|version| !version.target_size.as_ref().is_some_and(is_sized));
    main.and_then(|version| version.instance_template.as_deref()).or(source.instance_template.as_deref()).unwrap_or("")
}

/// An opportunistic update replaces nothing by itself, and may never finish.
fn is_rolling_out(source: &InstanceGroupManager) -> bool {
    let is_reached = source.status.as_ref().and_then(|status| status.version_target.as_ref()?.is_reached);
    is_reached == Some(false) && source.update_policy.as_ref().is_some_and(|it| it.r#type == Some(Type::Proactive))
}

fn refusal(Found { place, source, .. }: &Found) -> Option<String> {
    let redistribution = source.update_policy.as_ref().and_then(|policy| policy.instance_redistribution_type.clone());
    let (name, scope) = (&place.name, place.scope.path().replace("s/", "="));
    if source.status.as_ref().and_then(|status| status.autoscaler.as_ref()).is_some_and(|url| !url.is_empty()) {
        Some(format!(
            "a Compute Engine autoscaler controls it; run `gcloud compute instance-groups managed stop-autoscaling \
             {name} --{scope}`"
        ))
    } else if matches!(place.scope, Scope::Region(_)) && redistribution != Some(InstanceRedistributionType::None) {
        Some(format!(
            "Compute Engine evens out its zones by deleting nodes that were not drained; run `gcloud compute \
             instance-groups managed update {name} --{scope} --instance-redistribution-type=none`"
        ))
    } else {
        None
    }
}
