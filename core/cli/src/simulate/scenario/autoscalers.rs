//! Chooses the HPAs, VPAs, PodScalers, CronJobs and ScaledObjects that one run has.
//!
//! An autoscaler runs only if it has a schedule, or its target a load for it to read. So manifests and snapshots that happen to hold
//! autoscalers can still be simulated by replica counts.

use indexmap::IndexMap;
use plimsoll_model::autoscaling::{
    Autoscaler, ContainerPolicy, ScaledObject, ScalingKind, ScalingObject, Timetable, Vertical,
};
use plimsoll_model::{Cluster, Name, Warning};
use plimsoll_objects::{Document, InputError};
use plimsoll_world::workload_of;
use serde_json::Value;

use super::error::{FieldError, suggestion};
use super::load::Loads;
use super::spec::Override;
use crate::output::likewise;

const HPA_FIELDS: [&str; 5] = ["minReplicas", "maxReplicas", "metrics", "behavior", "targetCPUUtilizationPercentage"];

fn replaceable_fields(kind: Option<ScalingKind>) -> Vec<&'static str> {
    match kind {
        Some(ScalingKind::Hpa) => HPA_FIELDS.into(),
        Some(ScalingKind::PodScaler) => {
            [&HPA_FIELDS[..], &["forecast", "forecastReplicas", "schedules", "fallback", "vertical"]].concat()
        }
        Some(ScalingKind::Vpa) => vec!["updatePolicy", "resourcePolicy"],
        _ => Vec::new(),
    }
}

impl Override {
    pub fn apply(&self, documents: &mut [Document]) -> Result<(), FieldError> {
        let name = self.name.0.as_str();
        let hint = suggestion(name, documents.iter().map(|own| own.key.name.as_str()).filter(|own| *own != name));
        let is_meant = |own: &&mut Document| {
            (own.key.name == name || own.key.to_string() == name)
                && self.kind.as_ref().is_none_or(|kind| *kind == own.kind)
        };
        let mut found = documents.iter_mut().filter(is_meant);
        let kind = self.kind.as_deref().unwrap_or("autoscaler");
        let document =
            found.next().ok_or_else(|| FieldError::new("name", format!("no {kind} is named {name:?}{hint}")))?;
        if let Some(other) = found.next() {
            let both = format!("{} {} or {} {}", document.kind, document.key, other.kind, other.key);
            return Err(FieldError::new("name", format!("{name:?} may be {both}; give `kind`, or NAMESPACE/NAME")));
        }
        let known = replaceable_fields(document.scaling_kind());
        if let Some(field) = self.spec.keys().find(|field| !known.contains(&field.as_str())) {
            let problem = format!("a {} has no such field to replace{}", document.kind, suggestion(field, known));
            return Err(FieldError::new(field, problem).under("spec"));
        }
        let mut object: Value = serde_json::from_str(&document.json).map_err(|error| FieldError::new("name", error))?;
        if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
            spec.extend(self.spec.clone());
        }
        document.json = object.to_string();
        document.scaling_object().map(drop).map_err(|error| FieldError::new("spec", error))
    }
}

/// Returns the objects that run, and a warning for each cause that leaves some out.
pub fn choose(
    documents: &[Document],
    cluster: &Cluster,
    loads: &Loads,
) -> Result<(Vec<ScalingObject>, Vec<Warning>), InputError> {
    let (mut running, mut left_out) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
    for document in documents {
        let cause = match document.scaling_object() {
            Ok(Some(ScalingObject::Autoscaler(mut autoscaler))) => match why_left_out(&autoscaler, cluster, loads) {
                Some(cause) => cause,
                None => {
                    let loaded = loads.usage_of(&autoscaler.target.key).filter_map(|own| own.load.kind.resource());
                    let loaded: Vec<_> = loaded.map(Name::from).collect();
                    autoscaler.vertical.iter_mut().for_each(|spec| size_only(spec, &loaded));
                    running.push(ScalingObject::Autoscaler(autoscaler));
                    continue;
                }
            },
            Ok(Some(ScalingObject::Timetable(id, own))) => {
                let cause = match &*own {
                    Timetable::ScaledObject(scaled) => why_not_scaled(scaled, documents, cluster, loads),
                    Timetable::CronJob(_) => None,
                };
                let Some(cause) = cause else {
                    running.push(ScalingObject::Timetable(id, own));
                    continue;
                };
                cause
            }
            Ok(other) => {
                running.extend(other.filter(|_| !loads.usage.is_empty()));
                continue;
            }
            Err(_) if loads.usage.is_empty() && needs_load(document) => NO_LOAD,
            Err(error) => return Err(error),
        };
        left_out.entry(cause).or_default().push(document);
    }
    let warning = |(cause, documents): (&str, Vec<&Document>)| {
        let (first, rest) = documents.split_first()?;
        let more = likewise(rest.len());
        let message = format!("it is not simulated, because {cause}{more}");
        Some(Warning { object: format!("{}/{}", first.kind, first.key), message })
    };
    Ok((running, left_out.into_iter().filter_map(warning).collect()))
}

const NO_LOAD: &str = "the scenario gives its target no load with `resource` or `metric`";

const NO_TARGET: &str = "its target is not in the input";

fn needs_load(document: &Document) -> bool {
    let has_schedules = document.parse::<Value>().is_ok_and(|object| object["spec"]["schedules"].is_array());
    !has_schedules && !document.scaling_kind().is_some_and(ScalingKind::is_timetable)
}

fn why_not_scaled(
    scaled: &ScaledObject,
    documents: &[Document],
    cluster: &Cluster,
    loads: &Loads,
) -> Option<&'static str> {
    let mut others = documents.iter().filter_map(|own| match own.scaling_object() {
        Ok(Some(ScalingObject::Autoscaler(own))) if own.target.identity() == scaled.target.identity() => Some(own),
        _ => None,
    });
    if workload_of(&scaled.target, cluster).is_none() {
        Some(NO_TARGET)
    } else if scaled.has_other_triggers || scaled.triggers.is_empty() {
        Some("only cron triggers can be, and it has others")
    } else if loads.replicas_of(&scaled.target.key).is_some()
        || others.any(|own| own.horizontal.is_some() && why_left_out(&own, cluster, loads).is_none())
    {
        Some("a load or an autoscaler sets its target's replica count")
    } else {
        None
    }
}

fn why_left_out(autoscaler: &Autoscaler, cluster: &Cluster, loads: &Loads) -> Option<&'static str> {
    let Some(workload) = workload_of(&autoscaler.target, cluster) else {
        return Some(NO_TARGET);
    };
    if loads.usage_of(&workload.key).next().is_some() {
        None
    } else if autoscaler.horizontal.is_some() && loads.replicas_of(&workload.key).is_some() {
        Some("the scenario sets its target's replica count; give that load `resource` or `metric` instead")
    } else if autoscaler.horizontal.as_ref().is_some_and(|spec| !spec.schedules.is_empty()) {
        None
    } else {
        Some(NO_LOAD)
    }
}

/// Pods use none of a resource that has no load. Sizing it too would shrink it to the floor, and flatter the bill.
fn size_only(spec: &mut Vertical, loaded: &[Name]) {
    if spec.policies.iter().all(|policy| policy.container != "*") {
        spec.policies.push(ContainerPolicy { container: "*".into(), ..ContainerPolicy::default() });
    }
    for policy in &mut spec.policies {
        policy.resources.get_or_insert_with(|| loaded.to_vec()).retain(|resource| loaded.contains(resource));
    }
}
