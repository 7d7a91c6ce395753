//! Finds whether and where the API server serves a kind.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use plimsoll_model::Kind;
use plimsoll_model::autoscaling::Target;
use plimsoll_objects::api_of;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Api, Collection, Failure, ObjectRef};

type Document = Arc<OnceCell<Result<Arc<Value>, Failure>>>;

/// It keeps each document that it has read, so it should last for one batch of calls. A new CRD is then noticed.
pub struct Discovery<'a> {
    api: &'a Api,
    by_url: Mutex<HashMap<String, Document>>,
}

/// Every part is safe to put into a URL.
pub struct Served {
    pub group: String,
    pub version: String,
    pub plural: String,
}

impl<'a> Discovery<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api, by_url: Mutex::default() }
    }

    /// A version whose document cannot be read serves nothing.
    pub async fn serves(&self, group: &str, version: &str, kind: &str) -> bool {
        matches!(self.plural(group, version, kind).await, Ok(Some(_)))
    }

    pub async fn scale_of(&self, target: &Target) -> Result<ObjectRef, Failure> {
        let Served { group, version, plural } = self.resource(target).await?;
        let collection = Collection::dynamic(&group, &version, &plural, Some(&target.key.namespace));
        Ok(collection.object(&target.key.name).subresource("scale"))
    }

    pub(crate) async fn resource(&self, target: &Target) -> Result<Served, Failure> {
        let is_own = |api: &plimsoll_objects::Api| api.group == "apps" && matches!(target.group.as_str(), "" | "apps");
        if let Some(api) = Kind::named(&target.kind).map(api_of).filter(is_own) {
            return Ok(Served { group: api.group.into(), version: api.version.into(), plural: api.plural.into() });
        }
        let group = Self::segment(&target.group);
        for version in self.versions(&target.group).await? {
            if let Some(plural) = self.plural(&group, &version, &target.kind).await? {
                return Ok(Served { group, version, plural });
            }
        }
        Err(Failure::new(404, format!("the API group {:?} has no kind {}", target.group, target.kind)))
    }

    /// The preferred version comes first.
    pub(crate) async fn versions(&self, group: &str) -> Result<Vec<String>, Failure> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let document = self.read(format!("/apis/{}", Self::segment(group))).await?;
        let versions = document["versions"].as_array().into_iter().flatten();
        Ok(versions.filter_map(|own| own["version"].as_str()).map(Self::segment).collect())
    }

    /// Escapes text as one part of a URL's path.
    pub(crate) fn segment(text: &str) -> String {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
    }

    async fn plural(&self, group: &str, version: &str, kind: &str) -> Result<Option<String>, Failure> {
        let url = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        let document = self.read(url).await?;
        let of_kind = document["resources"].as_array().into_iter().flatten().filter(|own| own["kind"] == *kind);
        Ok(of_kind.filter_map(|own| own["name"].as_str()).find(|name| !name.contains('/')).map(Self::segment))
    }

    async fn read(&self, url: String) -> Result<Arc<Value>, Failure> {
        let cell = self.by_url.lock().unwrap_or_else(PoisonError::into_inner).entry(url.clone()).or_default().clone();
        cell.get_or_init(|| async { Ok(Arc::new(serde_json::from_str(&self.api.get_url(&url).await?)?)) }).await.clone()
    }
}
