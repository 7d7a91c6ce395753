//! The client of Prometheus, and a PodScaler's queries.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use plimsoll_model::autoscaling::{ReadError, Sample};
use plimsoll_model::{Name, Time};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::promql::{Queries, QueryError};
use crate::PodOptions;
use crate::logging::one_line;

/// How long an answer may take, and how many MiB it may have.
#[derive(Clone, Copy)]
pub(super) struct Limits(pub Duration, pub usize);

/// A controller must not be held up, nor run out of memory.
pub(super) const CONTROLLER_LIMITS: Limits = Limits(Duration::from_secs(10), 32);

#[derive(Debug, thiserror::Error)]
pub enum PrometheusError {
    #[error("--prometheus-url is not set")]
    NotConfigured,
    #[error("--prometheus-token-file: {0}")]
    Token(std::io::Error),
    #[error("cannot reach Prometheus: {0}")]
    Unreachable(String),
    #[error("Prometheus: {0}")]
    Refused(String),
    #[error("Prometheus answered {0} in place of a result; check --prometheus-url")]
    NotNumbers(reqwest::StatusCode),
    #[error("the result is larger than {0} MiB")]
    TooLarge(usize),
    #[error("the result is a range; wrap the query in a function such as rate()")]
    IsRange,
    #[error("Prometheus did not answer with ranges")]
    NotRanges,
    #[error(transparent)]
    Query(#[from] QueryError),
}

/// The message leaves the URL out, because it may hold a password.
impl From<reqwest::Error> for PrometheusError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Unreachable(causes.last().unwrap_or(&error).to_string())
    }
}

impl From<PrometheusError> for ReadError {
    fn from(error: PrometheusError) -> Self {
        Self::Failed(error.to_string())
    }
}

pub struct Prometheus {
    client: reqwest::Client,
    url: Url,
    token: Option<PathBuf>,
    queries: Queries,
    trusted: Vec<Name>,
    most_mebibytes: usize,
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Scalar(Point),
    Vector(Vec<Instant>),
    Matrix(Vec<Range>),
}

/// A time in seconds, and a value.
#[derive(Deserialize)]
pub(super) struct Point(pub f64, #[serde(deserialize_with = "number")] pub f64);

/// Values come as text. One that is no number is taken as NaN.
fn number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(<&str>::deserialize(deserializer)?.parse().unwrap_or(f64::NAN))
}

#[derive(Deserialize)]
struct Instant {
    value: Point,
}

#[derive(Deserialize)]
pub(super) struct Range {
    pub metric: BTreeMap<String, Name>,
    pub values: Vec<Point>,
}

#[derive(Deserialize)]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
}

impl Prometheus {
    pub(super) fn connect(
        options: &PodOptions,
        Limits(timeout, most_mebibytes): Limits,
    ) -> Result<Option<Self>, PrometheusError> {
        let Some(url) = options.prometheus.clone() else { return Ok(None) };
        let client = reqwest::Client::builder().timeout(timeout).build()?;
        let (queries, trusted) = (Queries::new(options.namespace_label.clone()), options.trusted_namespaces.clone());
        Ok(Some(Self { client, url, token: options.prometheus_token.clone(), queries, trusted, most_mebibytes }))
    }

    /// The answer to a query of a PodScaler in this namespace.
    pub async fn samples_for(&self, namespace: &Name, query: &str) -> Result<Vec<Sample>, PrometheusError> {
        if self.trusted.iter().any(|own| own == namespace || own == "*") {
            return self.samples(query).await;
        }
        let confined = self.queries.confined(query, namespace)?;
        let samples = self.samples(&confined.query).await?;
        if let Some(misplaced) = confined.misplaced().filter(|_| samples.iter().all(|own| own.milli == 0.0))
            && !self.samples(&misplaced).await?.is_empty()
        {
            return Err(confined.misplaced_error().into());
        }
        Ok(samples)
    }

    pub async fn samples(&self, query: &str) -> Result<Vec<Sample>, PrometheusError> {
        let points = match self.ask("query", &json!({"query": query})).await? {
            Data::Scalar(point) => vec![point],
            Data::Vector(all) => all.into_iter().map(|own| own.value).collect(),
            Data::Matrix(_) => return Err(PrometheusError::IsRange),
        };
        let sample = |Point(_, value): Point| {
            let milli = value * 1000.0;
            // A tiny load is rounded up, because any load must wake a workload.
            Sample {
                object: Name::default(),
                milli: if milli > 0.0 { milli.round().max(1.0) } else { milli },
                at: Some(now()),
            }
        };
        Ok(points.into_iter().map(sample).collect())
    }

    /// The series of a range query. With `start` equal to `end` each has one point.
    pub(super) async fn ranges(
        &self,
        query: &str,
        (start, end): (Time, Time),
        step: Duration,
    ) -> Result<Vec<Range>, PrometheusError> {
        let form = json!({"query": query, "start": start.seconds(), "end": end.seconds(), "step": step.as_secs()});
        match self.ask("query_range", &form).await? {
            Data::Matrix(ranges) => Ok(ranges),
            _ => Err(PrometheusError::NotRanges),
        }
    }

    async fn ask(&self, endpoint: &str, form: &Value) -> Result<Data, PrometheusError> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/api/v1/{endpoint}", self.url.path().trim_end_matches('/')));
        let mut request = self.client.post(url).form(form);
        // The file is read each time, because a projected token is replaced as it ages.
        if let Some(file) = &self.token {
            let token = tokio::fs::read_to_string(file).await.map_err(PrometheusError::Token)?;
            request = request.bearer_auth(token.trim());
        }
        let (mut response, mut body) = (request.send().await?, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > self.most_mebibytes << 20 {
                return Err(PrometheusError::TooLarge(self.most_mebibytes));
            }
        }
        match serde_json::from_slice(&body) {
            Ok(Reply { error: Some(error), .. }) => Err(PrometheusError::Refused(one_line(&error))),
            Ok(Reply { data: Some(data), .. }) => Ok(data),
            _ => Err(PrometheusError::NotNumbers(response.status())),
        }
    }
}

pub(super) fn now() -> Time {
    jiff::Timestamp::now().into()
}
