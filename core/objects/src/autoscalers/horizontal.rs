//! HorizontalPodAutoscalers and PodScalers.

use std::time::Duration;

use plimsoll_model::autoscaling::{
    Behavior, Fallback, Goal, Horizontal, Id, Metric, Policy, Reported, Rules, SCALED_TO_ZERO, SCALING_ACTIVE,
    ScalingKind, ScalingObject, Schedule, Select, Series, Source, Step, UpdateMode, Vertical,
};
use plimsoll_model::{BadValue, ObjectKey, Quantity, keys};

use super::vertical::{Recommendations, Saved, VerticalSpec};
use super::{Reference, View, autoscaler, segment};
use crate::json::{At, Problem, Result, Scalar, each, views};
use crate::translate::{Condition, LabelSelector, Metadata, holds, selector};

const FORECAST: &str = "plimsoll.dev/forecast";
const DEFAULT_UTILIZATION: u32 = 80;
const DEFAULT_FALLBACK_SECONDS: u32 = 60;
const LARGEST: u32 = i32::MAX.unsigned_abs();

views! {
    pub(super) struct ScalerView<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }

    struct Spec<'a> {
        scale_target_ref: Reference<'a>,
        min_replicas: Scalar<'a>,
        max_replicas: Scalar<'a>,
        metrics: Vec<MetricView<'a>>,
        behavior: Option<BehaviorView<'a>>,
        /// This is the only metric that `autoscaling/v1` has.
        #[serde(rename = "targetCPUUtilizationPercentage")]
        cpu_percentage: Scalar<'a>,
        forecast: Scalar<'a>,
        forecast_replicas: Scalar<'a>,
        schedules: Vec<ScheduleView<'a>>,
        fallback: Option<FallbackView<'a>>,
        vertical: Option<VerticalSpec<'a>>,
    }

    struct ScheduleView<'a> {
        window: Scalar<'a>,
        min_replicas: Scalar<'a>,
    }

    struct FallbackView<'a> {
        replicas: Scalar<'a>,
        after_seconds: Scalar<'a>,
    }

    struct Status<'a> {
        current_replicas: Scalar<'a>,
        desired_replicas: Scalar<'a>,
        current_metrics: Vec<MetricView<'a>>,
        conditions: Vec<Condition<'a>>,
        recommendation: Recommendations<'a>,
        checkpoints: Vec<Saved<'a>>,
    }

    struct MetricView<'a> {
        r#type: Scalar<'a>,
        resource: SourceView<'a>,
        container_resource: SourceView<'a>,
        pods: SourceView<'a>,
        object: SourceView<'a>,
        external: SourceView<'a>,
        prometheus: SourceView<'a>,
    }

    struct SourceView<'a> {
        name: Scalar<'a>,
        container: Scalar<'a>,
        metric: SeriesView<'a>,
        described_object: Reference<'a>,
        query: Scalar<'a>,
        empty_is_zero: Scalar<'a>,
        activation_value: Scalar<'a>,
        target: Amount<'a>,
        current: Amount<'a>,
    }

    struct SeriesView<'a> {
        name: Scalar<'a>,
        selector: Option<LabelSelector<'a>>,
    }

    struct Amount<'a> {
        r#type: Scalar<'a>,
        value: Scalar<'a>,
        average_value: Scalar<'a>,
        average_utilization: Scalar<'a>,
    }

    struct BehaviorView<'a> {
        scale_up: RulesView<'a>,
        scale_down: RulesView<'a>,
    }

    struct RulesView<'a> {
        stabilization_window_seconds: Scalar<'a>,
        select_policy: Scalar<'a>,
        tolerance: Scalar<'a>,
        policies: Vec<PolicyView<'a>>,
    }

    struct PolicyView<'a> {
        r#type: Scalar<'a>,
        value: Scalar<'a>,
        period_seconds: Scalar<'a>,
    }
}

impl View for ScalerView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, id: Id) -> Result<ScalingObject> {
        let Self { metadata, spec, status } = self;
        let target = spec.scale_target_ref.target("spec.scaleTargetRef", &id.key)?;
        let vertical = spec.vertical.as_ref().filter(|_| id.kind == ScalingKind::PodScaler).map(|own| {
            let checkpoints = each("status.checkpoints", &status.checkpoints, |saved| saved.checkpoint(None))?;
            Ok(Vertical {
                with_replicas: own.with_replicas.flag("spec.vertical.withReplicas")?,
                follows_peaks: own.follow_peaks.flag("spec.vertical.followPeaks")?,
                ..own.vertical("spec.vertical", &status.recommendation, &status.conditions, checkpoints)?
            })
        });
        let only_sizes =
            vertical.is_some() && spec.max_replicas.is_empty() && spec.metrics.is_empty() && spec.schedules.is_empty();
        let horizontal = (!only_sizes).then(|| self.horizontal(&id)).transpose()?;
        let vertical = vertical.transpose()?;
        vertical.iter().try_for_each(|own| check_together(own, horizontal.as_ref())).at("spec.vertical")?;
        autoscaler(id, metadata, target, horizontal, vertical)
    }
}

fn check_together(vertical: &Vertical, horizontal: Option<&Horizontal>) -> Result<()> {
    if vertical.with_replicas && horizontal.and_then(Horizontal::cpu_utilization).is_none() {
        Err(Problem::new("withReplicas", "needs one Resource metric on the utilization of cpu"))
    } else if vertical.follows_peaks && matches!(vertical.mode, UpdateMode::Recreate | UpdateMode::Initial) {
        Err(Problem::new(
            "followPeaks",
            "changes sizes many times a day, so it needs an updateMode that resizes in place",
        ))
    } else {
        Ok(())
    }
}

impl ScalerView<'_> {
    fn horizontal(&self, id: &Id) -> Result<Horizontal> {
        let Self { metadata, spec, status } = self;
        let min = spec.min_replicas.count("spec.minReplicas")?.unwrap_or(1);
        let max = spec.max_replicas.required_number("spec.maxReplicas", min.max(1)..=LARGEST)?;
        let mut metrics = each("spec.metrics", &spec.metrics, |metric| metric.metric(id, metadata.is_manifest()))?;
        let additions = if id.kind == ScalingKind::PodScaler { spec.additions(max)? } else { self.hpa_additions() };
        if metrics.is_empty() && additions.schedules.is_empty() {
            let percent = spec.cpu_percentage.number("spec.targetCPUUtilizationPercentage", 1..=LARGEST)?;
            let source = Source::Resource { resource: keys::CPU.into(), container: None };
            metrics.push(Metric::new(source, Goal::Utilization(percent.unwrap_or(DEFAULT_UTILIZATION).into())));
        }
        for (metric, current) in metrics.iter_mut().zip(&status.current_metrics) {
            if let Source::External { series, reported } = &mut metric.source
                && holds(&status.conditions, SCALING_ACTIVE)
                && series.name == *current.external.metric.name
            {
                *reported = current.external.current.reported(status);
            }
        }
        let behavior = spec.behavior.as_ref().map(|own| {
            Ok(Behavior { up: own.scale_up.rules().at("scaleUp")?, down: own.scale_down.rules().at("scaleDown")? })
        });
        let behavior = behavior.transpose().at("spec.behavior")?;
        let scaled_to_zero = holds(&status.conditions, SCALED_TO_ZERO);
        let horizontal = Horizontal { min, max, metrics, behavior, scaled_to_zero, ..additions };
        if min == 0 && !horizontal.can_wake() {
            let problem = "0 needs a metric that can be read while there are no pods, or a PodScaler's schedule";
            return Err(Problem::new("spec.minReplicas", problem));
        }
        Ok(horizontal)
    }

    fn hpa_additions(&self) -> Horizontal {
        Horizontal {
            forecast: self.metadata.annotations.get(FORECAST).map(|value| value.is("true")),
            ..Horizontal::default()
        }
    }
}

impl Spec<'_> {
    /// What a PodScaler has beyond an HPA's spec.
    fn additions(&self, max: u32) -> Result<Horizontal> {
        let schedule = |own: &ScheduleView<'_>| {
            let window = own.window.required_parsed("window")?;
            Ok(Schedule { window, min: own.min_replicas.required_number("minReplicas", 1..=max)? })
        };
        let fallback = |own: &FallbackView<'_>| {
            let seconds = own.after_seconds.count("afterSeconds")?.unwrap_or(DEFAULT_FALLBACK_SECONDS);
            Ok(Fallback {
                replicas: own.replicas.required_number("replicas", 1..=max)?,
                after: Duration::from_secs(seconds.into()),
            })
        };
        let forecasts_replicas = self.forecast_replicas.flag("spec.forecastReplicas")?;
        let forecast = self.forecast.stated().map(|_| self.forecast.flag("spec.forecast")).transpose()?;
        if forecasts_replicas && forecast == Some(false) {
            return Err(Problem::new("spec.forecastReplicas", "needs the forecast that `forecast: false` turns off"));
        }
        Ok(Horizontal {
            forecast: forecast.or(forecasts_replicas.then_some(true)),
            forecasts_replicas,
            schedules: each("spec.schedules", &self.schedules, schedule)?,
            fallback: self.fallback.as_ref().map(fallback).transpose().at("spec.fallback")?,
            ..Horizontal::default()
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Resource,
    ContainerResource,
    Pods,
    Object,
    External,
    Prometheus,
}

impl MetricView<'_> {
    fn metric(&self, id: &Id, is_manifest: bool) -> Result<Metric> {
        let types = [
            ("Resource", (Type::Resource, "resource", &self.resource)),
            ("ContainerResource", (Type::ContainerResource, "containerResource", &self.container_resource)),
            ("Pods", (Type::Pods, "pods", &self.pods)),
            ("Object", (Type::Object, "object", &self.object)),
            ("External", (Type::External, "external", &self.external)),
            ("Prometheus", (Type::Prometheus, "prometheus", &self.prometheus)),
        ];
        let known = &types[..types.len() - usize::from(id.kind == ScalingKind::Hpa)];
        match self.r#type.one_of("type", known) {
            Ok((kind, field, view)) => view.metric(kind, &id.key).at(field),
            Err(problem) if is_manifest => Err(problem),
            Err(_) => Ok(Metric::new(Source::Unknown(self.r#type.name()), Goal::Value(1))),
        }
    }
}

impl SourceView<'_> {
    fn metric(&self, kind: Type, key: &ObjectKey) -> Result<Metric> {
        let series = || {
            let selector = selector("metric.selector", &self.metric.selector)?.unwrap_or_default().to_string();
            Ok(Series { name: segment("metric.name", &self.metric.name)?, selector })
        };
        let source = match kind {
            Type::Resource | Type::ContainerResource => Source::Resource {
                resource: self.name.required("name")?,
                container: (kind != Type::Resource).then(|| self.container.required("container")).transpose()?,
            },
            Type::Pods => Source::Pods(series()?),
            Type::Object => {
                Source::Object { object: self.described_object.target("describedObject", key)?, series: series()? }
            }
            Type::External => Source::External { series: series()?, reported: None },
            Type::Prometheus => Source::Prometheus {
                query: self.query.required("query")?.to_string(),
                empty_is_zero: self.empty_is_zero.flag("emptyIsZero")?,
            },
        };
        let activation = self.activation_value.parsed::<Quantity>("activationValue")?.map_or(0, Quantity::milli);
        if activation < 0 {
            return Err(Problem::new("activationValue", BadValue::new(&self.activation_value, "zero or more")));
        }
        Ok(Metric { source, goal: self.target.goal(kind).at("target")?, activation })
    }
}

impl Amount<'_> {
    /// Kubernetes goes by which field is set, and by `type` only for an Object metric that has both.
    fn goal(&self, kind: Type) -> Result<Goal> {
        let positive = |field: &str, text: &Scalar<'_>| match text.parsed::<Quantity>(field)?.map(Quantity::milli) {
            Some(..=0) => Err(Problem::new(field, BadValue::new(text, "an amount above zero"))),
            amount => Ok(amount),
        };
        self.r#type.one_of("type", &[("Utilization", ()), ("AverageValue", ()), ("Value", ())])?;
        let average = positive("averageValue", &self.average_value)?.map(Goal::AverageValue);
        let value = positive("value", &self.value)?.map(Goal::Value);
        let percent = self.average_utilization.number("averageUtilization", 1..=LARGEST)?;
        let (goal, fields) = match kind {
            Type::Resource | Type::ContainerResource => (
                average.or(percent.map(|percent| Goal::Utilization(percent.into()))),
                "averageUtilization or averageValue",
            ),
            Type::Pods => (average, "averageValue"),
            Type::Object if self.r#type.is("Value") => (value.or(average), "value"),
            _ => (average.or(value), "value or averageValue"),
        };
        goal.ok_or_else(|| Problem::new("", format!("needs {fields}")))
    }

    fn reported(&self, status: &Status<'_>) -> Option<Reported> {
        let milli = |text: &Scalar<'_>| text.parse().ok().map(Quantity::milli);
        let [current, desired] =
            [&status.current_replicas, &status.desired_replicas].map(|own| own.parse::<u32>().ok());
        let raised_from = current.filter(|_| desired > current);
        let average = milli(&self.average_value).map(|milli| Reported::Average { milli, raised_from });
        average.or_else(|| milli(&self.value).map(Reported::Total))
    }
}

impl RulesView<'_> {
    fn rules(&self) -> Result<Rules> {
        let selects = [("", Select::Max), ("Max", Select::Max), ("Min", Select::Min), ("Disabled", Select::Disabled)];
        let tolerance = self.tolerance.parsed::<Quantity>("tolerance")?;
        if tolerance.is_some_and(Quantity::is_negative) {
            return Err(Problem::new("tolerance", BadValue::new(&self.tolerance, "zero or more")));
        }
        let policy = |policy: &PolicyView<'_>| {
            let value = policy.value.required_number("value", 1..=LARGEST)?;
            let step =
                policy.r#type.one_of("type", &[("Pods", Step::Pods(value)), ("Percent", Step::Percent(value))])?;
            Ok(Policy {
                step,
                period: Duration::from_secs(policy.period_seconds.required_number("periodSeconds", 1..=1800)?),
            })
        };
        Ok(Rules {
            window: self
                .stabilization_window_seconds
                .number("stabilizationWindowSeconds", 0..=3600)?
                .map(Duration::from_secs),
            select: self.select_policy.one_of("selectPolicy", &selects)?,
            tolerance: tolerance.map(|tolerance| tolerance.milli() as f64 / 1000.0),
            policies: each("policies", &self.policies, policy)?,
        })
    }
}
