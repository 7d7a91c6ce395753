//! The statuses of autoscalers, and checkpoints.

use plimsoll_model::autoscaling::{
    AutoscalerStatus, Checkpoint, Goal, Recommendation, SIZED, SavedHistogram, ScalingKind, Source,
};
use plimsoll_model::{ContainerKind, ObjectKey, PodResources, Stated, StatusCondition, Time, format_amount};
use serde_json::{Map, Value, json};

use super::scaling_api;
use super::vertical::CHECKPOINT_VERSION;

/// The `status` of a merge patch.
pub fn autoscaler_status(status: &AutoscalerStatus) -> Value {
    let named = |own: &Checkpoint| {
        let mut saved = checkpoint_status(own);
        saved["containerName"] = json!(own.container);
        saved
    };
    let recommendations = |all: &Vec<Recommendation>| json!({"containerRecommendations": Value::from_iter(all.iter().map(recommendation))});
    let replicas = status.replicas.as_ref();
    let fields = [
        ("observedGeneration", status.observed_generation.map(Value::from)),
        ("currentReplicas", replicas.map(|own| own.current.into())),
        ("desiredReplicas", replicas.map(|own| own.desired.into())),
        (
            "currentMetrics",
            replicas.map(|own| own.metrics.iter().map(|(source, value)| metric(source, *value)).collect()),
        ),
        ("lastScaleTime", status.last_scale_time.map(stamp)),
        ("recommendation", status.recommended.as_ref().map(recommendations)),
        ("checkpoints", status.checkpoints.as_ref().map(|all| all.iter().map(named).collect())),
        ("conditions", Some(status.conditions.iter().map(condition).collect())),
    ];
    Map::from_iter(fields.into_iter().filter_map(|(field, value)| Some((field.to_owned(), value?)))).into()
}

fn condition(own: &StatusCondition) -> Value {
    json!({
        "type": own.kind,
        "status": if own.holds { "True" } else { "False" },
        "reason": own.reason,
        "message": own.message,
        "lastTransitionTime": stamp(own.since),
    })
}

fn stamp(time: Time) -> Value {
    Time::from_seconds(time.seconds()).to_string().into()
}

fn metric(source: &Source, observed: Option<Goal>) -> Value {
    let quantity = |milli: i64| if milli % 1000 == 0 { (milli / 1000).to_string() } else { format!("{milli}m") };
    let current = match observed {
        Some(Goal::Utilization(percent)) => json!({"averageUtilization": percent.min(i32::MAX.into())}),
        Some(Goal::AverageValue(milli)) => json!({"averageValue": quantity(milli)}),
        Some(Goal::Value(milli)) => json!({"value": quantity(milli)}),
        None => return json!({"type": ""}),
    };
    match source {
        Source::Resource { resource, container: None } => {
            json!({"type": "Resource", "resource": {"name": resource, "current": current}})
        }
        Source::Resource { resource, container } => {
            json!({"type": "ContainerResource", "containerResource": {"name": resource, "container": container, "current": current}})
        }
        Source::Pods(series) => json!({"type": "Pods", "pods": {"metric": {"name": series.name}, "current": current}}),
        Source::Object { object, series } => {
            let described = json!({"kind": object.kind, "name": object.key.name});
            json!({"type": "Object", "object": {"describedObject": described, "metric": {"name": series.name}, "current": current}})
        }
        Source::External { series, .. } => {
            json!({"type": "External", "external": {"metric": {"name": series.name}, "current": current}})
        }
        Source::Prometheus { .. } => json!({"type": "Prometheus", "prometheus": {"current": current}}),
        Source::Unknown(_) => json!({"type": ""}),
    }
}

fn recommendation(own: &Recommendation) -> Value {
    let amounts =
        |all: &Stated| Value::from_iter(all.iter().map(|(name, amount)| (name.as_str(), format_amount(name, *amount))));
    json!({
        "containerName": own.container,
        "target": amounts(&own.target),
        "lowerBound": amounts(&own.lower),
        "upperBound": amounts(&own.upper),
        "uncappedTarget": amounts(&own.uncapped),
    })
}

/// Writes a container's requests or limits as quantities, but only those of the resources that are sized.
pub fn sized_quantities(amounts: &Stated) -> Map<String, Value> {
    let sized = amounts.iter().filter(|(name, _)| SIZED.contains(&name.as_str()));
    sized.map(|(name, amount)| (name.to_string(), format_amount(name, *amount).into())).collect()
}

/// The part of a pod's spec that sets these amounts, in a strategic merge patch or a server-side apply.
pub fn sizes_patch(sizes: &PodResources) -> Value {
    let requirements = |requests: &Stated, limits: &Stated| {
        let parts = [("requests", requests), ("limits", limits)].map(|(field, own)| (field, sized_quantities(own)));
        Value::from_iter(parts.into_iter().filter(|(_, own)| !own.is_empty()))
    };
    let mut spec = json!({});
    for (list, kind) in [("initContainers", ContainerKind::Sidecar), ("containers", ContainerKind::Main)] {
        let own = sizes.containers.iter().filter(|own| own.kind == kind);
        let own: Vec<_> =
            own.map(|own| json!({"name": own.name, "resources": requirements(&own.requests, &own.limits)})).collect();
        if !own.is_empty() {
            spec[list] = own.into();
        }
    }
    if sizes.has_pod_level() {
        spec["resources"] = requirements(&sizes.pod_requests, &sizes.pod_limits);
    }
    spec
}

/// The VerticalPodAutoscalerCheckpoint of one container of this VPA.
pub fn checkpoint_object(vpa: &ObjectKey, checkpoint: &Checkpoint) -> Value {
    json!({
        "apiVersion": scaling_api(ScalingKind::Checkpoint).api_version(),
        "kind": ScalingKind::Checkpoint.as_str(),
        "metadata": {"namespace": vpa.namespace, "name": format!("{}-{}", vpa.name, checkpoint.container)},
        "spec": {"vpaObjectName": vpa.name, "containerName": checkpoint.container},
        "status": checkpoint_status(checkpoint),
    })
}

fn checkpoint_status(own: &Checkpoint) -> Value {
    let histogram = |saved: &SavedHistogram| json!({"referenceTimestamp": stamp(saved.reference), "totalWeight": saved.total_weight, "bucketWeights": saved.weights});
    json!({
        "version": CHECKPOINT_VERSION,
        "lastUpdateTime": own.updated.map(stamp),
        "firstSampleStart": own.first_sample.map(stamp),
        "lastSampleStart": own.last_sample.map(stamp),
        "totalSamplesCount": own.samples,
        "cpuHistogram": histogram(&own.cpu),
        "memoryHistogram": histogram(&own.memory),
    })
}
