//! Names collections and objects. `kube` makes their paths and queries.

use kube::core::params::{GetParams, ListParams, Patch, PatchParams, PostParams, WatchParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request, Resource};
use plimsoll_model::autoscaling::{Id, ScalingKind};
use plimsoll_model::{Kind, ObjectKey};
use plimsoll_objects::{api_of, scaling_api, versions_of};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Failure;

/// Each kind has a page in memory at once, and the allocator keeps what the largest pages took, so pages are small.
const PAGE_SIZE: u32 = 100;

pub(super) type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// The objects of one kind, in one namespace or in all, or those among them that selectors pick.
#[derive(Clone, Debug)]
pub struct Collection {
    pub(super) request: Request,
    fields: Option<String>,
    labels: Option<String>,
}

impl Collection {
    /// A kind that is known only at run time. With no namespace, the collection spans them all.
    pub fn dynamic(group: &str, version: &str, plural: &str, namespace: Option<&str>) -> Self {
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
        Self { request: Request::new(DynamicObject::url_path(&resource, namespace)), fields: None, labels: None }
    }

    /// A built-in kind that the model does not hold.
    pub fn typed<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Self {
        Self { request: Request::new(K::url_path(&(), namespace)), fields: None, labels: None }
    }

    pub fn of(kind: Kind, namespace: Option<&str>) -> Self {
        Self::served_at(api_of(kind), namespace)
    }

    /// Returns the collection in each version that a cluster may serve the kind in, the newest first.
    pub fn versions_of(kind: Kind, namespace: Option<&str>) -> Vec<Self> {
        let api = |version: &&'static str| plimsoll_objects::Api { version, ..api_of(kind) };
        versions_of(kind).iter().map(|version| Self::served_at(api(version), namespace)).collect()
    }

    pub fn of_scaling(kind: ScalingKind, namespace: Option<&str>) -> Self {
        Self::served_at(scaling_api(kind), namespace)
    }

    pub fn served_at(api: plimsoll_objects::Api, namespace: Option<&str>) -> Self {
        Self::dynamic(api.group, api.version, api.plural, namespace.filter(|_| api.namespaced))
    }

    pub fn with_fields(self, selector: String) -> Self {
        Self { fields: Some(selector), ..self }
    }

    pub fn with_labels(self, selector: String) -> Self {
        Self { labels: Some(selector), ..self }
    }

    pub fn object(&self, name: &str) -> ObjectRef {
        ObjectRef { request: self.request.clone(), name: name.into(), subresource: None }
    }

    /// The token of the first page is empty. With no token, the list is not paged.
    pub(super) fn list(&self, token: Option<&str>) -> Built {
        let (limit, continue_token) = (token.map(|_| PAGE_SIZE), token.map(str::to_owned));
        self.request.list(&ListParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            limit,
            continue_token,
            ..ListParams::default()
        })
    }

    pub(super) fn watch(&self, version: &str, seconds: u32) -> Built {
        let parameters = WatchParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            ..WatchParams::default()
        };
        self.request.watch(&parameters.timeout(seconds), version)
    }
}

/// Makes the call on each version of a collection in turn, until one is served.
pub(crate) async fn in_served_version<F: Future<Output = Result<(), Failure>>>(
    versions: Vec<Collection>,
    mut call: impl FnMut(Collection) -> F,
) -> Result<(), Failure> {
    let mut result = Ok(());
    for collection in versions {
        result = call(collection).await;
        if !result.as_ref().is_err_and(|failure| failure.code == Some(404)) {
            break;
        }
    }
    result
}

/// One object, or one of its subresources.
#[derive(Clone, Debug)]
pub struct ObjectRef {
    pub(super) request: Request,
    pub(super) name: String,
    subresource: Option<&'static str>,
}

impl ObjectRef {
    pub fn of(kind: Kind, key: &ObjectKey) -> Self {
        Collection::of(kind, Some(&key.namespace)).object(&key.name)
    }

    pub fn of_scaling(id: &Id) -> Self {
        Collection::of_scaling(id.kind, Some(&id.key.namespace)).object(&id.key.name)
    }

    pub fn subresource(self, name: &'static str) -> Self {
        Self { subresource: Some(name), ..self }
    }

    pub(super) fn get(&self) -> Built {
        match self.subresource {
            Some(subresource) => self.request.get_subresource(subresource, &self.name),
            None => self.request.get(&self.name, &GetParams::default()),
        }
    }

    pub(super) fn replace(&self, object: &Value) -> Built {
        let (parameters, body) = (PostParams::default(), object.to_string().into());
        match self.subresource {
            Some(subresource) => self.request.replace_subresource(subresource, &self.name, &parameters, body),
            None => self.request.replace(&self.name, &parameters, body),
        }
    }

    pub(super) fn patch(&self, patch: &Patch<&Value>) -> Built {
        match self.subresource {
            Some(subresource) => {
                self.request.patch_subresource(subresource, &self.name, &PatchParams::default(), patch)
            }
            None => self.request.patch(&self.name, &PatchParams::default(), patch),
        }
    }
}

/// One page of a listing.
#[derive(Deserialize)]
pub struct Page<'a> {
    pub metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub resource_version: String,
    /// It is empty on the last page.
    pub r#continue: String,
}

impl<'a> Page<'a> {
    pub fn items(&self) -> impl Iterator<Item = &'a str> {
        self.items.iter().flatten().map(|item| item.get())
    }
}
