//! From an Auto Scaling group to all that the engine wants to know of it.

mod basics;
mod outdated;
mod price;
mod shape;
mod shortfall;
mod warm_pool;

use std::sync::{Arc, Once};
use std::time::Duration;

use aws_sdk_autoscaling::types::AutoScalingGroup;
pub use basics::basics;
use plimsoll_model::{CloudError, CloudErrorKind, CloudGroup, Name};
use plimsoll_provider::{Hints, Lookup, Pending, uncertain};
use tokio::time::Instant;

use self::price::Prices;
use self::shape::{Shapes, Unknown};
pub use self::shape::{disk, most_pods, with_network};
use self::shortfall::Shortfalls;
use self::warm_pool::WarmPools;
use crate::api::group::{launch_template, tag};
use crate::api::{AutoScaling, Nodegroup, Signed};

/// This is just under the time between listings, so that each listing renews a fact.
const LIFETIME: Duration = Duration::from_secs(50);

pub struct Describer {
    pub shortfalls: Shortfalls,
    shapes: Shapes,
    prices: Prices,
    warm_pools: WarmPools,
    /// These keys end in the launch template's version. An update of a node group changes it, and so do most
    /// instance refreshes, and a new key is read at once.
    nodegroups: Lookup<(String, String, String), Nodegroup>,
    refreshes: Lookup<(Name, String), bool>,
    refreshes_denied: Once,
}

impl Describer {
    pub fn new(scaling: &Arc<AutoScaling>, signed: &Arc<Signed>) -> Self {
        Self {
            shortfalls: Shortfalls::new(scaling),
            shapes: Shapes::new(scaling, signed),
            prices: Prices::new(signed, scaling.region()),
            warm_pools: WarmPools::new(scaling),
            nodegroups: Lookup::new(signed, LIFETIME, |api, (cluster, name, _): (String, String, String)| async move {
                api.nodegroup(&cluster, &name).await
            }),
            refreshes: Lookup::new(scaling, LIFETIME, |api, (group, _): (Name, String)| async move {
                api.is_refreshing(&group).await
            }),
            refreshes_denied: Once::new(),
        }
    }

    /// Completes the group's [`basics`] with whatever can be read by the deadline.
    pub async fn complete(
        &self,
        source: &AutoScalingGroup,
        mut group: CloudGroup,
        deadline: Instant,
    ) -> Result<CloudGroup, CloudError> {
        let version = launch_template(source).and_then(|template| template.version()).unwrap_or_default();
        let (id, has_instances) = (group.id.clone(), !group.instances.is_empty());
        let (nodegroup, refreshing, ()) = tokio::join!(
            self.nodegroup(source, version, deadline),
            async { has_instances && self.is_refreshing(id, version, deadline).await },
            self.shortfalls.explain(&mut group, deadline),
        );
        self.warm_pools.add(source, &mut group, deadline).await;
        let nodegroup = nodegroup.map_err(|Pending| uncertain("its EKS node group is still being read"))?;
        let nodegroup = nodegroup.unwrap_or_else(|error| {
            group.warnings.push(format!("the labels, taints and tags of its EKS node group are unknown: {error}"));
            if !error.is_lasting() {
                let why = "its EKS node group, which may be upgrading or forbid removals, cannot be read";
                group.no_removal.get_or_insert(format!("{why}: {error}"));
            }
            Nodegroup::default()
        });
        group.upgrading = refreshing || nodegroup.status.as_deref() == Some("UPDATING");

        let hints = hints(source, &nodegroup);
        let distribution = source.mixed_instances_policy().and_then(|policy| policy.instances_distribution());
        let on_demand = distribution.and_then(|mix| mix.on_demand_percentage_above_base_capacity).unwrap_or(100);
        let mut spot_percent = 100u32.saturating_sub(on_demand.unsigned_abs());
        if nodegroup.capacity_type.as_deref() == Some("SPOT") {
            spot_percent = 100;
        }
        match self.shapes.of(source, &nodegroup, deadline).await {
            Ok(shape) => {
                spot_percent = if shape.spot { 100 } else { spot_percent };
                group.price = self.prices.of(source, &shape, spot_percent);
                group.template = Some(hints.apply(shape.template));
            }
            Err(Unknown::Failed(error)) => group.warnings.push(format!("the group cannot grow from zero: {error}")),
            Err(Unknown::Pending) => {}
        }
        group.outdated = outdated::outdated(source, &self.shapes, deadline).await;
        group.spot = spot_percent > 0;
        group.settings = hints.settings;
        group.warnings.extend(hints.warnings);
        Ok(group)
    }

    /// The result is empty for a group that EKS does not manage.
    async fn nodegroup(
        &self,
        group: &AutoScalingGroup,
        version: &str,
        deadline: Instant,
    ) -> Result<Result<Nodegroup, CloudError>, Pending> {
        let Some((cluster, name)) = tag(group, "eks:cluster-name").zip(tag(group, "eks:nodegroup-name")) else {
            return Ok(Ok(Nodegroup::default()));
        };
        self.nodegroups.get((cluster.into(), name.into(), version.into()), deadline).await
    }

    async fn is_refreshing(&self, group: Name, version: &str, deadline: Instant) -> bool {
        match self.refreshes.get((group, version.into()), deadline).await {
            Ok(Ok(refreshing)) => refreshing,
            Ok(Err(error)) if error.kind == CloudErrorKind::Denied => {
                self.refreshes_denied.call_once(|| tracing::warn!("instance refreshes are not recognised: {error}"));
                false
            }
            // While it is unknown whether an upgrade is under way, no node is removed.
            Err(Pending) | Ok(Err(CloudError { kind: CloudErrorKind::Throttled(_), .. })) => true,
            // An imitation of AWS that lacks the call answers it with a server error, for ever.
            Ok(Err(_)) => false,
        }
    }
}

/// What the node group says overrides its Auto Scaling group's tags.
fn hints(group: &AutoScalingGroup, nodegroup: &Nodegroup) -> Hints {
    let mut hints = Hints::default();
    for tag in group.tags() {
        hints.tag(tag.key().unwrap_or_default(), tag.value().unwrap_or_default());
    }
    for (key, value) in nodegroup.tags.iter().flatten() {
        hints.tag(key, value);
    }
    let own = [
        ("eks.amazonaws.com/nodegroup", tag(group, "eks:nodegroup-name")),
        ("eks.amazonaws.com/capacityType", nodegroup.capacity_type.as_deref()),
    ];
    let labels = nodegroup.labels.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
    for (key, value) in own.into_iter().filter_map(|(key, value)| Some((key, value?))).chain(labels) {
        hints.label(key, value);
    }
    for taint in nodegroup.taints.iter().flatten() {
        let effect = match taint.effect.as_str() {
            "NO_EXECUTE" => "NoExecute",
            "PREFER_NO_SCHEDULE" => "PreferNoSchedule",
            _ => "NoSchedule",
        };
        hints.taint(&taint.key, &format!("{}:{effect}", taint.value.as_deref().unwrap_or_default()));
    }
    hints
}
