//! Reads a live cluster once, for commands that change nothing.

use std::cell::RefCell;
use std::collections::BTreeSet;

use plimsoll_model::autoscaling::{PodSettings, ScalingKind};
use plimsoll_model::{Change, CloudError, Cluster, GeneralSettings, Kind, Listing, OpenGroups, Warning};
use plimsoll_objects::{Document, scaling_api, translate, translate_scaling};
use plimsoll_provider::{Router, uncertain};

use crate::Error;
use crate::api::{Api, Collection, Failure, in_served_version};
use crate::feed::{Source, autoscalers, explain_absence};
use crate::metrics::{pod_metrics_in, run_all};

/// Needs only the right to list. A kind that is forbidden or not served is left out with a warning, unless
/// planning means nothing without it. `each` sees the JSON of every object, which may not state its kind.
pub async fn read_cluster(
    config: kube::Config,
    general: &GeneralSettings,
    mut each: impl FnMut(Kind, &str),
) -> Result<(Cluster, Vec<Warning>), Error> {
    let api = Api::new(config)?;
    let (mut cluster, mut warnings) = (Cluster::default(), Vec::new());
    for source in Source::all(general, true) {
        let kind = source.kind();
        let (api, put) = (
            &api,
            &RefCell::new(|json: &str| {
                each(kind, json);
                cluster.apply(Change::Put(translate(kind, json).object));
            }),
        );
        let list = |collection| async move { api.list(&collection, |json| put.borrow_mut()(json)).await };
        match in_served_version(source.versions(), list).await {
            Ok(()) if kind == Kind::ConfigMap => {}
            Ok(()) => drop(cluster.listed.insert(kind)),
            Err(failure) if failure.is_refusal() && !matches!(kind, Kind::Node | Kind::Pod) => {
                let warning = |message| Warning { object: kind.to_string(), message };
                warnings.extend(explain_absence(kind, &failure).map(warning));
            }
            Err(failure) => return Err(api.explain(failure)),
        }
    }
    warnings.dedup();
    Ok((cluster, warnings))
}

/// There are none without the CRD or the right to it.
pub async fn read_open_groups(api: &Api) -> Result<OpenGroups, Failure> {
    let mut cluster = Cluster::default();
    let put = |json: &str| _ = cluster.put(translate(Kind::NodeGroup, json).object);
    match api.list(&Collection::of(Kind::NodeGroup, None), put).await {
        Err(failure) if !failure.is_refusal() => Err(failure),
        _ => Ok(cluster.open_groups()),
    }
}

/// Lists the cloud for a caller that has no watch on the NodeGroups.
pub(crate) async fn list_groups(api: &Api, router: &Router) -> Result<Listing, CloudError> {
    let open = read_open_groups(api).await;
    router.list(&open.map_err(|failure| uncertain(format!("cannot read the NodeGroups: {failure}")))?).await
}

/// Lists the autoscalers, their checkpoints, the PodMetrics of their namespaces, and the timetables.
pub async fn list_scaling_objects(api: &Api, settings: &PodSettings) -> (Vec<Document>, Vec<Warning>) {
    let (mut documents, mut warnings, mut namespaces) = (Vec::new(), Vec::new(), BTreeSet::new());
    let mut add = |kind: ScalingKind, json: &str| {
        let (id, object) = translate_scaling(kind, json);
        let (source, api_version) = ("the cluster".into(), scaling_api(kind).api_version());
        match object {
            Ok(_) => documents.push(Document {
                source,
                api_version,
                kind: kind.as_str().into(),
                key: id.key.clone(),
                json: json.into(),
            }),
            Err(error) => warnings.push(Warning { object: id.to_string(), message: error.to_string() }),
        }
        id.key.namespace
    };
    let mut absences = Vec::new();
    for kind in settings.watched_kinds() {
        let is_autoscaler = kind.is_autoscaler();
        let each = |json: &str| namespaces.extend(Some(add(kind, json)).filter(|_| is_autoscaler));
        let failure = api.list(&Collection::of_scaling(kind, None), each).await.err();
        absences.extend(
            failure.and_then(|failure| Some((kind, autoscalers::explain_absence(kind, &failure, settings.hpa)?))),
        );
    }
    let reads = namespaces.iter().map(|name| pod_metrics_in(api, Some(name), |json| Ok(json.to_owned())));
    for answer in run_all(reads.collect()).await {
        match answer {
            Ok(all) => all.iter().for_each(|json| drop(add(ScalingKind::PodMetrics, json))),
            Err(error) => absences.push((ScalingKind::PodMetrics, error.to_string())),
        }
    }
    warnings.extend(absences.into_iter().map(|(kind, message)| Warning { object: kind.as_str().into(), message }));
    (documents, warnings)
}
