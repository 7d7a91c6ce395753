//! VerticalPodAutoscalers and their checkpoints.

use std::time::Duration;

use plimsoll_model::autoscaling::{
    Boost, Checkpoint, ContainerPolicy, EVICTIONS_BACKED_OFF, EvictionRequirement, Id, Recommendation, SavedHistogram,
    ScalingObject, UPDATE_BLOCKED, UpdateMode, Vertical,
};
use plimsoll_model::{BadValue, Name, Quantity, format_amount, keys};

use super::{Reference, View, autoscaler};
use crate::json::{At, Map, Problem, Result, Scalar, each, views};
use crate::translate::{Condition, Metadata, condition, stated};

pub(super) const CHECKPOINT_VERSION: &str = "v3";
const OUR_RECOMMENDERS: [&str; 2] = ["default", "plimsoll"];
const MODES: [(&str, UpdateMode); 7] = [
    ("", UpdateMode::Auto),
    ("Auto", UpdateMode::Auto),
    ("InPlaceOrRecreate", UpdateMode::InPlaceOrRecreate),
    ("InPlace", UpdateMode::InPlace),
    ("Recreate", UpdateMode::Recreate),
    ("Initial", UpdateMode::Initial),
    ("Off", UpdateMode::Off),
];

views! {
    pub(super) struct VpaView<'a> {
        metadata: Metadata<'a>,
        spec: VerticalSpec<'a>,
        status: Status<'a>,
    }

    pub(super) struct VerticalSpec<'a> {
        target_ref: Reference<'a>,
        recommenders: Vec<Reference<'a>>,
        update_policy: UpdatePolicy<'a>,
        resource_policy: ResourcePolicy<'a>,
        startup_boost: StartupBoost<'a>,
        /// Only a PodScaler has these two.
        pub with_replicas: Scalar<'a>,
        pub follow_peaks: Scalar<'a>,
    }

    struct UpdatePolicy<'a> {
        update_mode: Scalar<'a>,
        min_replicas: Scalar<'a>,
        eviction_requirements: Vec<RequirementView<'a>>,
        #[serde(rename = "evictAfterOOMSeconds")]
        evict_after_oom_seconds: Scalar<'a>,
    }

    struct RequirementView<'a> {
        resources: Vec<Scalar<'a>>,
        change_requirement: Scalar<'a>,
    }

    struct ResourcePolicy<'a> {
        container_policies: Vec<PolicyView<'a>>,
    }

    struct PolicyView<'a> {
        container_name: Scalar<'a>,
        mode: Scalar<'a>,
        min_allowed: Map<'a>,
        max_allowed: Map<'a>,
        controlled_resources: Option<Vec<Scalar<'a>>>,
        controlled_values: Scalar<'a>,
        oom_bump_up_ratio: Scalar<'a>,
        oom_min_bump_up: Scalar<'a>,
        memory_aggregation_interval_seconds: Scalar<'a>,
        memory_aggregation_interval_count: Scalar<'a>,
        startup_boost: StartupBoost<'a>,
    }

    struct StartupBoost<'a> {
        cpu: Option<BoostView<'a>>,
    }

    struct BoostView<'a> {
        r#type: Scalar<'a>,
        factor: Scalar<'a>,
        quantity: Scalar<'a>,
        duration_seconds: Scalar<'a>,
    }

    struct Status<'a> {
        recommendation: Recommendations<'a>,
        conditions: Vec<Condition<'a>>,
    }

    pub(super) struct Recommendations<'a> {
        container_recommendations: Vec<RecommendationView<'a>>,
    }

    struct RecommendationView<'a> {
        container_name: Scalar<'a>,
        target: Map<'a>,
        lower_bound: Map<'a>,
        upper_bound: Map<'a>,
        uncapped_target: Map<'a>,
    }

    pub(super) struct CheckpointView<'a> {
        metadata: Metadata<'a>,
        spec: CheckpointSpec<'a>,
        status: Saved<'a>,
    }

    struct CheckpointSpec<'a> {
        vpa_object_name: Scalar<'a>,
        container_name: Scalar<'a>,
    }

    pub(super) struct Saved<'a> {
        /// Only a PodScaler's status has this field.
        container_name: Scalar<'a>,
        version: Scalar<'a>,
        last_update_time: Scalar<'a>,
        first_sample_start: Scalar<'a>,
        last_sample_start: Scalar<'a>,
        total_samples_count: Scalar<'a>,
        cpu_histogram: HistogramView<'a>,
        memory_histogram: HistogramView<'a>,
    }

    struct HistogramView<'a> {
        reference_timestamp: Scalar<'a>,
        total_weight: Scalar<'a>,
        bucket_weights: Map<'a>,
    }
}

impl View for VpaView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, id: Id) -> Result<ScalingObject> {
        let Self { metadata, spec, status } = self;
        let target = spec.target_ref.target("spec.targetRef", &id.key)?;
        let mut vertical = spec.vertical("spec", &status.recommendation, &status.conditions, Vec::new())?;
        // That is what the VPA's own updater takes it for.
        if vertical.mode == UpdateMode::Auto {
            vertical.mode = UpdateMode::Recreate;
        }
        autoscaler(id, metadata, target, None, Some(vertical))
    }
}

impl VerticalSpec<'_> {
    pub fn vertical(
        &self,
        field: &str,
        status: &Recommendations<'_>,
        conditions: &[Condition<'_>],
        checkpoints: Vec<Checkpoint>,
    ) -> Result<Vertical> {
        let requirement = |own: &RequirementView<'_>| {
            let changes = [("TargetHigherThanRequests", true), ("TargetLowerThanRequests", false)];
            let target_is_higher = own.change_requirement.one_of("changeRequirement", &changes)?;
            Ok(EvictionRequirement { resources: own.resources.iter().map(Scalar::name).collect(), target_is_higher })
        };
        let recommendation = |own: &RecommendationView<'_>| {
            Ok(Recommendation {
                container: own.container_name.name(),
                target: stated("target", &own.target)?,
                lower: stated("lowerBound", &own.lower_bound)?,
                upper: stated("upperBound", &own.upper_bound)?,
                uncapped: stated("uncappedTarget", &own.uncapped_target)?,
            })
        };
        let (update, policies) = (&self.update_policy, &self.resource_policy.container_policies);
        Ok(Vertical {
            mode: update.update_mode.one_of("updatePolicy.updateMode", &MODES).at(field)?,
            min_replicas: update.min_replicas.count("updatePolicy.minReplicas").at(field)?,
            eviction_requirements: each(
                "updatePolicy.evictionRequirements",
                &update.eviction_requirements,
                requirement,
            )
            .at(field)?,
            quick_oom: seconds(&update.evict_after_oom_seconds, "updatePolicy.evictAfterOOMSeconds").at(field)?,
            policies: each("resourcePolicy.containerPolicies", policies, PolicyView::policy).at(field)?,
            boost: self.startup_boost.boost().at("startupBoost.cpu").at(field)?,
            is_recommended_elsewhere: self.recommenders.iter().any(|own| !OUR_RECOMMENDERS.contains(&&*own.name)),
            recommended: each(
                "status.recommendation.containerRecommendations",
                &status.container_recommendations,
                recommendation,
            )?,
            backed_off: condition(conditions, UPDATE_BLOCKED).is_some_and(|own| own.reason.is(EVICTIONS_BACKED_OFF)),
            checkpoints,
            ..Vertical::default()
        })
    }
}

fn seconds(text: &Scalar<'_>, field: &str) -> Result<Option<Duration>> {
    Ok(text.number(field, 1..=u32::MAX)?.map(|seconds| Duration::from_secs(seconds.into())))
}

impl StartupBoost<'_> {
    fn boost(&self) -> Result<Option<Boost>> {
        let Some(cpu) = &self.cpu else { return Ok(None) };
        let duration = Duration::from_secs(cpu.duration_seconds.count("durationSeconds")?.unwrap_or(0).into());
        let (factor, millicores) = if cpu.r#type.one_of("type", &[("Factor", true), ("Quantity", false)])? {
            (cpu.factor.required_number("factor", 1..=u32::MAX)?, 0)
        } else {
            let added = cpu.quantity.parsed("quantity")?.map(Quantity::milli).filter(|added| *added >= 0);
            (1, added.ok_or_else(|| Problem::new("quantity", "is required, and must be zero or more"))?)
        };
        Ok(Some(Boost { factor, millicores, duration }))
    }
}

impl PolicyView<'_> {
    fn policy(&self) -> Result<ContainerPolicy> {
        let (min, max) = (stated("minAllowed", &self.min_allowed)?, stated("maxAllowed", &self.max_allowed)?);
        if let Some((name, least)) = min.iter().find(|(name, least)| max.get(*name).is_some_and(|most| most < least)) {
            return Err(Problem::new(
                format!("minAllowed.{name}"),
                format!("{} is above maxAllowed", format_amount(name, *least)),
            ));
        }
        let resource =
            |text: &Scalar<'_>| text.one_of("", &[keys::CPU, keys::MEMORY].map(|name| (name, Name::from(name))));
        let values = [("", false), ("RequestsAndLimits", false), ("RequestsOnly", true)];
        Ok(ContainerPolicy {
            container: self.container_name.required("containerName")?,
            off: self.mode.one_of("mode", &[("", false), ("Auto", false), ("Off", true)])?,
            min,
            max,
            resources: self
                .controlled_resources
                .as_ref()
                .map(|all| each("controlledResources", all, resource))
                .transpose()?,
            keeps_limits: self.controlled_values.one_of("controlledValues", &values)?,
            oom_bump_ratio: self
                .oom_bump_up_ratio
                .parsed("oomBumpUpRatio")?
                .map(|ratio: Quantity| ratio.milli() as f64 / 1000.0),
            oom_min_bump: self.oom_min_bump_up.parsed("oomMinBumpUp")?.map(Quantity::value),
            boost: self.startup_boost.boost().at("startupBoost.cpu")?,
            memory_interval: seconds(&self.memory_aggregation_interval_seconds, "memoryAggregationIntervalSeconds")?,
            memory_intervals: self
                .memory_aggregation_interval_count
                .number("memoryAggregationIntervalCount", 1..=u32::MAX)?,
        })
    }
}

impl View for CheckpointView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, id: Id) -> Result<ScalingObject> {
        let checkpoint = self.status.checkpoint(Some(self.spec.container_name.required("spec.containerName")?));
        Ok(ScalingObject::Checkpoint(id.key, self.spec.vpa_object_name.name(), checkpoint.at("status")?))
    }
}

impl Saved<'_> {
    pub fn checkpoint(&self, container: Option<Name>) -> Result<Checkpoint> {
        self.version.one_of("version", &[(CHECKPOINT_VERSION, ()), ("", ())])?;
        Ok(Checkpoint {
            container: container.unwrap_or_else(|| self.container_name.name()),
            updated: self.last_update_time.parsed("lastUpdateTime")?,
            first_sample: self.first_sample_start.parsed("firstSampleStart")?,
            last_sample: self.last_sample_start.parsed("lastSampleStart")?,
            samples: self.total_samples_count.number("totalSamplesCount", 0..=u64::MAX)?.unwrap_or(0),
            cpu: self.cpu_histogram.histogram().at("cpuHistogram")?,
            memory: self.memory_histogram.histogram().at("memoryHistogram")?,
        })
    }
}

impl HistogramView<'_> {
    fn histogram(&self) -> Result<SavedHistogram> {
        let weight = |(bucket, weight): (&str, &Scalar<'_>)| {
            let index = bucket.parse().map_err(|_| Problem::new("", BadValue::new(bucket, "a bucket's number")))?;
            Ok((index, weight.number(bucket, 0..=u32::MAX)?.unwrap_or(0)))
        };
        let total = self.total_weight.stated().map_or(Ok(0.0), str::parse);
        Ok(SavedHistogram {
            reference: self.reference_timestamp.parsed("referenceTimestamp")?.unwrap_or_default(),
            total_weight: total
                .map_err(|_| Problem::new("totalWeight", BadValue::new(&self.total_weight, "a number")))?,
            weights: self.bucket_weights.iter().map(weight).collect::<Result<_>>().at("bucketWeights")?,
        })
    }
}
