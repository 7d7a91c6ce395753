//! The objects that pod scaling reads, and the statuses that it writes.

mod horizontal;
mod metrics;
#[cfg(test)]
mod samples;
mod status;
#[cfg(test)]
mod tests;
mod timetables;
mod vertical;
mod watched;

pub use metrics::{parse_samples, parse_scale};
use plimsoll_model::autoscaling::{
    Autoscaler, Horizontal, Id, InvalidObject, ScalingKind, ScalingObject, Target, Vertical,
};
use plimsoll_model::{BadValue, Name, ObjectKey};
use serde::Deserialize;
use serde_json::{Value, json};
pub use status::{autoscaler_status, checkpoint_object, sized_quantities, sizes_patch};
pub use watched::translate_watched;

use crate::api::group_of;
use crate::json::{At, Problem, Result, Scalar, parse, views};
use crate::translate::{Identity, Metadata, ToValue, annotations};
use crate::{Api, Document, InputError};

pub fn scaling_api(kind: ScalingKind) -> Api {
    let (group, version, plural) = match kind {
        ScalingKind::Hpa => ("autoscaling", "v2", "horizontalpodautoscalers"),
        ScalingKind::PodScaler => ("plimsoll.dev", "v1alpha1", "podscalers"),
        ScalingKind::Vpa => ("autoscaling.k8s.io", "v1", "verticalpodautoscalers"),
        ScalingKind::Checkpoint => ("autoscaling.k8s.io", "v1", "verticalpodautoscalercheckpoints"),
        ScalingKind::PodMetrics => ("metrics.k8s.io", "v1beta1", "pods"),
        ScalingKind::CronJob => ("batch", "v1", "cronjobs"),
        ScalingKind::ScaledObject => ("keda.sh", "v1alpha1", "scaledobjects"),
    };
    Api { group, version, plural, namespaced: true }
}

/// The object's identity, and the object or what is wrong with it.
pub fn translate_scaling(kind: ScalingKind, json: &str) -> (Id, std::result::Result<ScalingObject, InvalidObject>) {
    let id = |namespace: &str, name: &str| Id {
        kind,
        key: ObjectKey::new(if namespace.is_empty() { "default" } else { namespace }, name),
    };
    let translated = view(kind, json).and_then(|view| {
        let metadata = view.metadata();
        let id = id(&metadata.namespace, &metadata.name.required("metadata.name")?);
        Ok((id.clone(), Ok(view.translate(id)?)))
    });
    translated.unwrap_or_else(|problem| {
        let Identity { namespace, name, .. } = Identity::of(json);
        (id(&namespace, &name), Err(InvalidObject(problem.to_string())))
    })
}

impl Document {
    /// Returns `None` for a kind that pod scaling does not read, or a namesake of one in another API group.
    pub fn scaling_kind(&self) -> Option<ScalingKind> {
        let group = group_of(&self.api_version);
        ScalingKind::named(&self.kind).filter(|kind| !group.contains('.') || group == scaling_api(*kind).group)
    }

    pub fn scaling_object(&self) -> std::result::Result<Option<ScalingObject>, InputError> {
        let object = self.scaling_kind().map(|kind| translate_scaling(kind, &self.json).1);
        object.transpose().map_err(|problem| self.error(problem.to_string()))
    }

    /// Keeps only the fields that pod scaling reads.
    pub fn stripped_scaling_object(&self) -> Option<Value> {
        let kind = self.scaling_kind()?;
        let mut object = view(kind, &self.json).ok()?.to_value()?;
        if let Some(all) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            all.retain(|key, _| annotations::is_read(key) || key.starts_with(timetables::KEDA_PAUSE));
        }
        let header = [("apiVersion", json!(scaling_api(kind).api_version())), ("kind", json!(self.kind))];
        object.as_object_mut()?.extend(header.map(|(key, value)| (key.to_owned(), value)));
        Some(object)
    }
}

trait View: ToValue {
    fn metadata(&self) -> &Metadata<'_>;

    fn translate(&self, id: Id) -> Result<ScalingObject>;
}

fn view(kind: ScalingKind, json: &str) -> Result<Box<dyn View + '_>> {
    fn boxed<'a, T: View + Deserialize<'a> + 'a>(json: &'a str) -> Result<Box<dyn View + 'a>> {
        Ok(Box::new(parse::<T>(json)?))
    }
    match kind {
        ScalingKind::Hpa | ScalingKind::PodScaler => boxed::<horizontal::ScalerView>(json),
        ScalingKind::Vpa => boxed::<vertical::VpaView>(json),
        ScalingKind::Checkpoint => boxed::<vertical::CheckpointView>(json),
        ScalingKind::PodMetrics => boxed::<metrics::UsageView>(json),
        ScalingKind::CronJob => boxed::<timetables::CronJobView>(json),
        ScalingKind::ScaledObject => boxed::<timetables::ScaledObjectView>(json),
    }
}

views! {
    struct Reference<'a> {
        api_version: Scalar<'a>,
        kind: Scalar<'a>,
        name: Scalar<'a>,
    }
}

impl Reference<'_> {
    fn target(&self, field: &str, from: &ObjectKey) -> Result<Target> {
        let group = group_of(&self.api_version).into();
        let kind = segment("kind", &self.kind).at(field)?;
        Ok(Target { group, kind, key: from.sibling(&segment("name", &self.name).at(field)?) })
    }
}

/// A name that becomes one part of a URL's path.
fn segment(field: &str, text: &Scalar<'_>) -> Result<Name> {
    let name = text.required(field)?;
    let is_sound = !matches!(name.as_str(), "." | "..") && !name.contains(['/', '%']);
    is_sound.then_some(name).ok_or_else(|| Problem::new(field, BadValue::new(text, "a name without '/' or '%'")))
}

fn autoscaler(
    id: Id,
    metadata: &Metadata<'_>,
    target: Target,
    horizontal: Option<Horizontal>,
    vertical: Option<Vertical>,
) -> Result<ScalingObject> {
    let (uid, created) = (metadata.uid.name(), metadata.created()?.unwrap_or_default());
    Ok(ScalingObject::Autoscaler(Box::new(Autoscaler { id, uid, created, target, horizontal, vertical })))
}
