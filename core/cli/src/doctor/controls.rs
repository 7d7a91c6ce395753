//! The namespace that `run` keeps its state in, and what the ConfigMaps there say.

use plimsoll_controller::{Api, Failure, ObjectRef, reported_doubt};
use plimsoll_model::keys::PRIORITY_EXPANDER_MAP;
use plimsoll_model::{Change, Cluster, Expander, KeepReason, Kind, ObjectKey, Pause, Settings};
use plimsoll_objects::translate;

use super::Finding;
use crate::inputs::present;

pub async fn check(api: &Api, settings: &Settings) -> Vec<Finding> {
    let (namespace, mut findings) = (&settings.general.namespace, Vec::new());
    if let Ok(None) = api.find(&ObjectRef::of(Kind::Namespace, &ObjectKey::cluster_scoped(namespace.clone()))).await {
        let fact = format!("namespace {namespace} does not exist, so neither the Lease nor any state can be stored");
        findings.push(Finding::problem(fact, format!("correct --namespace, or kubectl create namespace {namespace}")));
    }
    for outcome in [priorities(api, settings).await, status(api, settings).await] {
        findings.extend(outcome.unwrap_or_else(|failure| vec![Finding::unchecked("ConfigMaps", failure)]));
    }
    findings
}

async fn priorities(api: &Api, settings: &Settings) -> Result<Vec<Finding>, Failure> {
    let key = ObjectKey::new(settings.general.namespace.clone(), PRIORITY_EXPANDER_MAP);
    let is_missing = settings.scale_up.expanders.contains(&Expander::Priority)
        && api.find(&ObjectRef::of(Kind::ConfigMap, &key)).await?.is_none();
    let fact = format!("--expander=priority has no effect, because ConfigMap {key} does not exist");
    Ok(Vec::from_iter(is_missing.then(|| Finding::problem(fact, "create it, or take `priority` out of --expander"))))
}

async fn status(api: &Api, settings: &Settings) -> Result<Vec<Finding>, Failure> {
    let key = settings.general.status_map();
    let (map, mut cluster) = (api.find(&ObjectRef::of(Kind::ConfigMap, &key)).await?, Cluster::default());
    if let Some(map) = &map {
        cluster.apply(Change::Put(translate(Kind::ConfigMap, &map.to_string()).object));
    }
    let pause = match cluster.pause(&settings.general).0 {
        Pause::Running => Finding::ok("the pause switch is off"),
        _ if !cluster.malformed.is_empty() => Finding::warning(
            format!("scale-down is paused, because of a mistake in ConfigMap {key}"),
            cluster.malformed.values().map(|own| own.message.as_str()).collect::<String>(),
        ),
        pause => Finding::warning(format!("{pause} on ConfigMap {key}"), KeepReason::Paused.remedy()),
    };
    let doubt = map.and_then(|map| reported_doubt(&key, &map, present())).map(|cause| {
        Finding::warning(format!("the running Plimsoll removes nothing while {cause}"), "see its log for the cause")
    });
    Ok([pause].into_iter().chain(doubt).collect())
}
