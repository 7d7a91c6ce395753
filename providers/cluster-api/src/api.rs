//! Requests to an API server, with failures as a cloud would report them.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GetParams, ListParams, PostParams};
use kube::core::{ListMeta, Request};
use kube::discovery::ApiGroup;
use kube::error::DiscoveryError;
use kube::{Error, Resource};
use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::{conflict, excerpt, rejected, root_cause, uncertain};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_SIZE: u32 = 250;
const UPDATE_ATTEMPTS: u32 = 5;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub struct Api {
    client: kube::Client,
    /// `management` or `workload`.
    role: &'static str,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

/// The objects of one kind, in one namespace or in all.
pub fn collection(resource: &ApiResource, namespace: Option<&str>) -> Request {
    Request::new(DynamicObject::url_path(resource, namespace))
}

impl Api {
    pub fn new(role: &'static str, mut config: kube::Config) -> Result<Self, CloudError> {
        // To repeat a write is the engine's decision.
        config.default_retry = false;
        let unusable = |error: Error| rejected(format!("no client for the {role} cluster: {}", root_cause(&error)));
        Ok(Self { client: config.try_into().map_err(unusable)?, role })
    }

    /// Returns `None` if the API group is not served.
    pub async fn discover(&self, group: &str) -> Result<Option<ApiGroup>, CloudError> {
        self.within_time(async {
            match kube::discovery::group(&self.client, group).await {
                Err(Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
                found => found.map(Some),
            }
        })
        .await
    }

    /// Returns `None` if the object does not exist.
    pub async fn find<T: DeserializeOwned>(&self, objects: &Request, name: &str) -> Result<Option<T>, CloudError> {
        self.if_found(objects.get(name, &GetParams::default())).await
    }

    /// The server answers from its store and not from a cache that lags, so the list shows every earlier write.
    pub async fn list<T: DeserializeOwned>(&self, objects: &Request, labels: &str) -> Result<Vec<T>, CloudError> {
        self.pages(|parameters| objects.list(&parameters.clone().labels(labels))).await
    }

    pub async fn list_metadata<T: DeserializeOwned>(&self, objects: &Request) -> Result<Vec<T>, CloudError> {
        self.pages(|parameters| objects.list_metadata(parameters)).await
    }

    /// Reads, edits and writes back an object, or a subresource of it. It starts over if someone else wrote in between,
    /// so the write rests on what `edit` saw. Cluster Autoscaler has no right to patch a Machine.
    pub async fn update(
        &self,
        objects: &Request,
        name: &str,
        subresource: Option<&str>,
        edit: impl Fn(&mut Value) -> Result<(), CloudError>,
    ) -> Result<(), CloudError> {
        for _ in 0..UPDATE_ATTEMPTS {
            let request = match subresource {
                Some(subresource) => objects.get_subresource(subresource, name),
                None => objects.get(name, &GetParams::default()),
            };
            let found = self.if_found(request).await.map_err(unwritten)?;
            let before = Value::Object(found.ok_or_else(|| conflict(format!("{name} no longer exists")))?);
            let mut after = before.clone();
            edit(&mut after)?;
            if after == before {
                return Ok(());
            }
            let (parameters, body) = (PostParams::default(), after.to_string().into());
            let request = match subresource {
                Some(subresource) => objects.replace_subresource(subresource, name, &parameters, body),
                None => objects.replace(name, &parameters, body),
            };
            match self.within_time(self.request::<IgnoredAny>(request)).await {
                Err(error) if error.kind == CloudErrorKind::Conflict => {}
                result => return result.map(drop),
            }
        }
        Err(conflict(format!("{name} keeps changing, so nothing was written")))
    }

    async fn if_found<T: DeserializeOwned>(&self, request: Built) -> Result<Option<T>, CloudError> {
        self.within_time(async {
            match self.request(request).await {
                Err(Error::Api(status)) if status.code == 404 => Ok(None),
                found => found.map(Some),
            }
        })
        .await
    }

    async fn pages<T: DeserializeOwned>(&self, request: impl Fn(&ListParams) -> Built) -> Result<Vec<T>, CloudError> {
        let (mut items, mut parameters) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let page: Page<T> = self.within_time(self.request(request(&parameters))).await?;
            items.extend(page.items.into_iter().flatten());
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    /// The client's own parsing logs a reply that it cannot read, and an infrastructure template may hold a secret.
    async fn request<T: DeserializeOwned>(&self, request: Built) -> kube::Result<T> {
        let text = self.client.request_text(request.map_err(Error::BuildRequest)?).await?;
        serde_json::from_str(&text).map_err(Error::SerdeError)
    }

    async fn within_time<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, CloudError> {
        let role = self.role;
        let status = match tokio::time::timeout(TIMEOUT, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(Error::Api(status))) => status,
            Ok(Err(error)) => {
                return Err(uncertain(format!("a call to the {role} cluster failed: {}", root_cause(&error))));
            }
            Err(_) => return Err(uncertain(format!("the {role} cluster gave no answer in {TIMEOUT:?}"))),
        };
        let kind = match status.code {
            401 | 403 => CloudErrorKind::Denied,
            409 => CloudErrorKind::Conflict,
            429 => CloudErrorKind::Throttled(None),
            408 | 500.. => CloudErrorKind::Uncertain,
            _ => CloudErrorKind::Rejected,
        };
        Err(CloudError::new(kind, format!("the {role} cluster refused: {}", excerpt(&status.message))))
    }
}

/// A read that fails before a write leaves no doubt about that write.
pub fn unwritten(error: CloudError) -> CloudError {
    if error.kind == CloudErrorKind::Uncertain { conflict(error.message) } else { error }
}
