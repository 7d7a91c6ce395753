//! Reads scales, metrics and past usage.

mod history;
mod prometheus;
mod promql;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use plimsoll_model::Name;
use plimsoll_model::autoscaling::{
    Metrics, PastUsage, PodUsage, Query, ReadError, Sample, Scales, ScalingKind, ScalingObject, Target,
};
use plimsoll_objects::{parse_samples, parse_scale, translate_scaling};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

pub use self::history::ClusterHistory;
pub use self::prometheus::PrometheusError;
use self::prometheus::{CONTROLLER_LIMITS, Prometheus};
use crate::api::{Api, Collection, Discovery, Failure};
use crate::{Error, PodOptions};

const CUSTOM_METRICS: &str = "custom.metrics.k8s.io";
const CALLS_AT_ONCE: usize = 16;
/// All the requests of one call share this time, so that a source that hangs delays other autoscalers no longer.
const PATIENCE: Duration = Duration::from_secs(12);

pub struct MetricsReader {
    api: Api,
    prometheus: Option<Prometheus>,
}

/// Whether Prometheus answers a query. Returns `None` if none is configured.
pub async fn probe_prometheus(options: &PodOptions) -> Option<Result<(), PrometheusError>> {
    let prometheus = Prometheus::connect(options, CONTROLLER_LIMITS).transpose()?;
    Some(async { prometheus?.samples("vector(1)").await.map(drop) }.await)
}

impl MetricsReader {
    pub fn new(api: Api, options: &PodOptions) -> Result<Self, Error> {
        Ok(Self { api, prometheus: Prometheus::connect(options, CONTROLLER_LIMITS).map_err(std::io::Error::other)? })
    }

    pub async fn scales(&self, targets: BTreeSet<Target>) -> Scales {
        let (deadline, discovery) = (Instant::now() + PATIENCE, &Discovery::new(&self.api));
        let read = |target: Target| async move {
            let scale =
                before(deadline, async { parse_scale(&self.api.get(&discovery.scale_of(&target).await?).await?) })
                    .await;
            (target, scale)
        };
        run_all(targets.into_iter().map(read).collect()).await.into_iter().collect()
    }

    /// Each source has a lane of its own.
    pub async fn metrics(&self, queries: BTreeSet<Query>) -> Metrics {
        let (deadline, discovery) = (Instant::now() + PATIENCE, &Discovery::new(&self.api));
        let (mut usage, mut lanes) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for query in in_turns(queries) {
            match query {
                Query::Usage(namespace) => usage.push(async move {
                    (namespace.clone(), before(deadline, current_usage(&self.api, Some(&namespace))).await)
                }),
                query => {
                    let lane = lanes.entry(std::mem::discriminant(&query)).or_default();
                    lane.push(async move { (query.clone(), before(deadline, self.samples(&query, discovery)).await) });
                }
            }
        }
        let lanes: Vec<_> = lanes.into_values().map(run_all).collect();
        let (usage, samples) = tokio::join!(run_all(usage), futures::future::join_all(lanes));
        Metrics { usage: usage.into_iter().collect(), samples: samples.into_iter().flatten().collect() }
    }

    pub(crate) async fn history(&self, target: &Target) -> Result<Vec<PastUsage>, ReadError> {
        Ok(self.prometheus()?.past_usage(target).await?)
    }

    fn prometheus(&self) -> Result<&Prometheus, PrometheusError> {
        self.prometheus.as_ref().ok_or(PrometheusError::NotConfigured)
    }

    /// The custom metrics API has paths and parameters that no resource has, so `kube` cannot make these URLs.
    async fn samples(&self, query: &Query, discovery: &Discovery<'_>) -> Result<Vec<Sample>, ReadError> {
        let segment = Discovery::segment;
        let namespace = segment(query.namespace());
        let custom = async |subject: &str, metric: &Name| {
            let versions =
                discovery.versions(CUSTOM_METRICS).await.map_err(|failure| in_group(CUSTOM_METRICS, failure))?;
            let version = versions.first().ok_or_else(|| in_group(CUSTOM_METRICS, Failure::new(404, "")))?;
            Ok::<_, Failure>(format!(
                "/apis/{CUSTOM_METRICS}/{version}/namespaces/{namespace}/{subject}/{}",
                segment(metric)
            ))
        };
        let (path, selectors) = match query {
            Query::Pods { pods, series, .. } => (
                custom("pods/*", &series.name).await?,
                vec![("labelSelector", pods), ("metricLabelSelector", &series.selector)],
            ),
            Query::Object { object, series } => {
                let subject = if object.kind == "Namespace" {
                    "metrics".to_owned()
                } else {
                    let (plural, dot) =
                        (discovery.resource(object).await?.plural, if object.group.is_empty() { "" } else { "." });
                    format!("{plural}{dot}{}/{}", segment(&object.group), segment(&object.key.name))
                };
                (custom(&subject, &series.name).await?, vec![("metricLabelSelector", &series.selector)])
            }
            Query::External { series, .. } => {
                let path =
                    format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{}", segment(&series.name));
                (path, vec![("labelSelector", &series.selector)])
            }
            Query::Prometheus { namespace, query } => {
                return Ok(self.prometheus()?.samples_for(namespace, query).await?);
            }
            Query::Usage(_) => return Ok(Vec::new()),
        };
        let parameters = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(selectors).finish();
        parse_samples(&self.api.get_url(&format!("{path}?{parameters}")).await?)
    }
}

/// What the metrics API says that the pods of one namespace, or of all, are using.
pub async fn current_usage(api: &Api, namespace: Option<&Name>) -> Result<Vec<PodUsage>, ReadError> {
    let translate = |json: &str| match translate_scaling(ScalingKind::PodMetrics, json) {
        (_, Ok(ScalingObject::Usage(usage))) => Ok(usage),
        (id, Ok(_)) => Err(ReadError::Failed(format!("{id} is of another kind"))),
        (id, Err(error)) => Err(ReadError::Failed(format!("{id}: {error}"))),
    };
    pod_metrics_in(api, namespace, translate).await
}

/// Hands over the JSON of each PodMetrics object of one namespace, or of all.
pub async fn pod_metrics_in<T>(
    api: &Api,
    namespace: Option<&Name>,
    each: impl Fn(&str) -> Result<T, ReadError>,
) -> Result<Vec<T>, ReadError> {
    #[derive(Deserialize)]
    struct Items<'a> {
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let collection = Collection::of_scaling(ScalingKind::PodMetrics, namespace.map(Name::as_str));
    let text = api.list_unpaged(&collection).await.map_err(|failure| in_group("metrics.k8s.io", failure))?;
    let list: Items = serde_json::from_str(&text).map_err(Failure::from)?;
    list.items.iter().flatten().map(|item| each(item.get())).collect()
}

pub async fn run_all<T>(calls: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(calls).buffer_unordered(CALLS_AT_ONCE).collect().await
}

async fn before<T>(deadline: Instant, call: impl Future<Output = Result<T, ReadError>>) -> Result<T, ReadError> {
    let timely = if Instant::now() < deadline { timeout_at(deadline, call).await.ok() } else { None };
    timely.ok_or(ReadError::TimedOut(PATIENCE))?
}

/// Every namespace's first call comes before any's second, so that one's slow queries cannot use up the others' time.
fn in_turns(queries: BTreeSet<Query>) -> Vec<Query> {
    let mut turns = HashMap::<_, usize>::new();
    let with_turn = |query: Query| {
        let turn = turns.entry(query.namespace().clone()).or_default();
        *turn += 1;
        (*turn, query)
    };
    let ordered: BTreeSet<_> = queries.into_iter().map(with_turn).collect();
    ordered.into_iter().map(|(_, query)| query).collect()
}

/// Says which API group failed.
fn in_group(group: &str, failure: Failure) -> Failure {
    match failure.code {
        Some(404) => Failure::new(404, format!("the cluster does not serve {group}")),
        code => Failure { code, message: format!("{group}: {failure}") },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_with_many_queries_does_not_go_before_all_others() {
        let query =
            |namespace: &str, index: u32| Query::Prometheus { namespace: namespace.into(), query: index.to_string() };
        let queries = (0..100).map(|index| query("a", index)).chain([query("b", 0)]);
        assert_eq!(in_turns(queries.collect())[..2], [query("a", 0), query("b", 0)]);
    }
}
