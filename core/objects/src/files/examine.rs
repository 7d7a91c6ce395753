//! What one object of a file is, and whether the API server would take it.

use plimsoll_model::autoscaling::ScalingKind;
use plimsoll_model::{Kind, Malformed, Object, ObjectKey, Warning, keys, nearest_spelling};
use serde_json::Value;

use super::documents::Item;
use super::error::{first_few, printable};
use super::{Document, InputError, check, custom};
use crate::api::group_of;
use crate::json::{Present, Problem, Result, parse, unread_fields, views};
use crate::translate::{Classes, Identity, Metadata, key_of, view};
use crate::{api_of, kind_of, versions_of};

/// The result of examining one item.
#[derive(Default)]
pub(super) struct Found {
    pub object: Option<(Object, Option<Classes>)>,
    pub document: Option<Document>,
    pub warnings: Vec<Warning>,
    /// A Deployment, or a workload of a kind that is not built in.
    pub workload: Option<Box<Document>>,
}

views! {
    struct AnyObject<'a> {
        metadata: Option<Metadata<'a>>,
        spec: Option<Present>,
    }
}

/// Whether it has neither `metadata` nor a `spec`.
pub(super) fn is_blank(json: &str) -> bool {
    parse::<AnyObject>(json).is_ok_and(|object| object == AnyObject::default())
}

/// Returns `None` if it is no Kubernetes object. `serial` stands in for the random part of a generated name.
pub(super) fn examine(source: &str, item: &Item<'_>, keep: &[&str], serial: usize) -> Result<Option<Found>> {
    let mut found = Found::default();
    if item.kind.is_empty() {
        // Helm prints a few lines about the chart before the manifests, and a directory may hold its values.
        let is_stray = item.api_version.is_empty() && parse::<AnyObject>(item.json)? == AnyObject::default();
        return if is_stray { Ok(None) } else { Err(Problem::missing("kind")) };
    }
    // Unknown kinds are skipped, so a stray character would lose the object in silence.
    if let Some(stray) = item.kind.chars().find(|letter| !letter.is_ascii_alphanumeric() && *letter != '-') {
        return Err(Problem::new("kind", format!("{:?} is not a kind: it has the character {stray:?}", item.kind)));
    }
    let group = group_of(&item.api_version);
    let known = kind_of(&item.api_version, &item.kind);
    // Custom resources reuse names such as Node and Job, in groups of their own.
    let is_custom = group.contains('.') && !group.starts_with("plimsoll.");
    let is_foreign = |kind| is_custom && group != api_of(kind).group;
    let is_kept = keep.contains(&item.kind.as_str()) && !known.is_some_and(is_foreign);
    let known = known.filter(|kind| !is_foreign(*kind));
    let has_known_kinds = !is_custom || group == "karpenter.sh";
    let meant = known
        .map(Kind::as_str)
        .or(keep.iter().copied().find(|kind| has_known_kinds && kind.eq_ignore_ascii_case(&item.kind)));
    if let Some(kind) = meant.filter(|kind| *kind != item.kind) {
        return Err(Problem::new("kind", format!("{:?} is not a kind; did you mean {kind}?", item.kind)));
    }
    if let Some(kind) = known {
        (found.object, found.warnings) = translate(kind, item, serial)?;
    }
    let document = || {
        let key = match &found.object {
            Some((object, _)) => object.id().1,
            None => {
                let metadata = parse::<AnyObject>(item.json)?.metadata.unwrap_or_default();
                let name = metadata.name.stated().unwrap_or(&metadata.generate_name);
                ObjectKey::new(metadata.namespace.stated().unwrap_or("default"), name)
            }
        };
        let (source, api_version) = (source.into(), item.api_version.to_string());
        Ok(Document { source, api_version, kind: item.kind.clone(), key, json: item.json.into() })
    };
    let is_workload = match known {
        Some(kind) => kind == Kind::Deployment,
        None => !is_kept && (custom::is_rollout(group, &item.kind) || custom::has_pod_template(item.json)),
    };
    let workload = is_workload.then(document).transpose()?.map(Box::new);
    let is_skipped = known.is_none() && !is_kept && !is_workload;
    if let Some(likely) = (is_skipped && !is_custom).then(|| misspelt(&item.kind, keep)).flatten() {
        let object = printable(format_args!("{}/{}", item.kind, document()?.key));
        let message = format!("skipped, since there is no such kind; did you mean {likely}?");
        return Ok(Some(Found { warnings: vec![Warning { object, message }], ..found }));
    }
    let document = is_kept.then(document).transpose()?;
    if let Some(scaler) = document.as_ref().filter(|own| own.scaling_kind() == Some(ScalingKind::PodScaler)) {
        found.warnings.extend(unknown_fields(item, &scaler.key, scaler.stripped_scaling_object()));
    }
    Ok(Some(Found { document, workload, ..found }))
}

/// Every field of Plimsoll's own kinds is read, so one that is not in `read` is a mistake, which kubectl would refuse.
fn unknown_fields(item: &Item<'_>, key: &ObjectKey, read: Option<Value>) -> Option<Warning> {
    let paths = unread_fields(&read?, item.json);
    (!paths.is_empty()).then(|| Warning {
        object: printable(format_args!("{}/{key}", item.kind)),
        message: format!("skipped what is not in the kind's schema: {}", first_few(paths.iter())),
    })
}

/// The kind, among those built in and `others`, that this one is a misspelling of. Many real kinds are loosely alike.
pub(super) fn misspelt<'k>(kind: &str, others: &[&'k str]) -> Option<&'k str> {
    let is_close =
        |likely: &&str| *likely != kind && likely.len().abs_diff(kind.len()) <= 1 && likely.get(..2) == kind.get(..2);
    nearest_spelling(kind, others.iter().copied().chain(Kind::ALL.map(Kind::as_str)).filter(is_close))
}

type Translation = (Option<(Object, Option<Classes>)>, Vec<Warning>);

fn translate(kind: Kind, item: &Item<'_>, serial: usize) -> Result<Translation> {
    let view = view(kind, item.json)?;
    let metadata = view.metadata();
    let key = match (metadata.name.stated(), metadata.generate_name.stated()) {
        (Some(name), _) => key_of(kind, &metadata.namespace, name),
        (None, Some(prefix)) => key_of(kind, &metadata.namespace, &format!("{prefix}{serial}")),
        (None, None) => return Err(Problem::missing("metadata.name")),
    };
    let object = match view.translate(kind, key.clone()) {
        // The API server does not look inside a ConfigMap.
        Err(problem) if kind == Kind::ConfigMap && key.name == keys::PRIORITY_EXPANDER_MAP => {
            return Ok((None, vec![Warning::new(kind, printable(key), printable(problem))]));
        }
        // It may be the status ConfigMap, which then pauses scale-down as it does in a live cluster.
        Err(problem) if kind == Kind::ConfigMap => {
            let malformed = Malformed { kind, key, node: None, message: printable(problem) };
            return Ok((Some((Object::Malformed(malformed), None)), Vec::new()));
        }
        object => object?,
    };
    check::check(&object)?;
    let served = api_of(kind).api_version();
    let is_served = |stated: &str| {
        versions_of(kind).iter().any(|version| crate::Api { version, ..api_of(kind) }.api_version() == stated)
    };
    let warning = item.api_version.stated().filter(|stated| !is_served(stated)).map(|stated| {
        Warning::new(kind, &key, format!("the API server has no {} for it: read as {served}", printable(stated)))
    });
    let mut warnings = Vec::from_iter(warning);
    if matches!(kind, Kind::NodeGroup | Kind::InstanceType | Kind::Commitment) {
        warnings.extend(unknown_fields(item, &key, view.to_value()));
    }
    Ok((Some((object, view.awaits_admission())), warnings))
}

pub(super) fn refusal(source: &str, item: &Item<'_>, problem: Problem) -> InputError {
    let Identity { namespace, name, .. } = Identity::of(item.json);
    let key = match kind_of(&item.api_version, &item.kind) {
        Some(kind) => key_of(kind, &namespace, &name),
        None => ObjectKey::new(namespace, name),
    };
    let kind = if item.kind.is_empty() { "object" } else { &item.kind };
    InputError::new(format_args!("{source}: {kind}/{key}"), problem)
}
