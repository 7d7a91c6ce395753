//! Requests to the API server. Objects stay raw JSON, so that fields unknown here survive an update, and so that no full
//! object is built on the way to the model.

mod discovery;
mod failure;
mod resources;

use std::time::Duration;

pub use discovery::Discovery;
pub use failure::{Failure, ReadFailure, no_answer, within};
use futures::{AsyncBufRead, AsyncReadExt, TryStreamExt};
use kube::core::params::{DeleteParams, ListParams, Patch, PostParams};
use kube::core::subresource::EvictParams;
use plimsoll_engine::ApiErrorKind;
use plimsoll_model::{Kind, KubernetesVersion, ObjectKey};
use resources::Built;
pub(crate) use resources::in_served_version;
pub use resources::{Collection, ObjectRef, Page, Position};
use serde_json::Value;

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(30);
const UPDATE_ATTEMPTS: u32 = 5;
const READ_ATTEMPTS: u32 = 3;
/// The API server itself asks for 32 s at most. A proxy that asks for hours must not stop reads for that long.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    url: String,
}

impl Api {
    pub fn new(mut config: kube::Config) -> Result<Self, Error> {
        // A repeated write is the engine's decision, and a 429 on an eviction is an answer.
        config.default_retry = false;
        let url = without_credentials(&config.cluster_url);
        let client = config.try_into().map_err(|error: kube::Error| Error::Credentials(error.to_string()))?;
        Ok(Self { client, url })
    }

    /// Succeeds once the server answers and knows the caller's rights, which it does not while it starts.
    pub async fn check_access(&self) -> Result<(), Error> {
        let nodes = Collection::of(Kind::Node, None).request;
        self.read(|| nodes.list(&ListParams::default().limit(1)))
            .await
            .map(drop)
            .map_err(|failure| self.explain(failure))
    }

    /// It is `None` if the server does not say.
    pub async fn version(&self) -> Option<KubernetesVersion> {
        self.find_url("/version").await.ok()??["gitVersion"].as_str()?.parse().ok()
    }

    pub fn explain(&self, Failure { code, message }: Failure) -> Error {
        match code {
            Some(401) => Error::Credentials(message),
            Some(403) => Error::Forbidden(message),
            _ => Error::Unreachable { url: self.url.clone(), cause: message },
        }
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<String, Failure> {
        self.read(|| object.get()).await
    }

    /// Returns `None` if the object does not exist.
    pub async fn find(&self, object: &ObjectRef) -> Result<Option<Value>, Failure> {
        if_found(self.get(object).await)
    }

    /// Reads what is not a resource: the version, discovery and OpenAPI documents, and custom metrics.
    pub async fn get_url(&self, url: &str) -> Result<String, Failure> {
        self.read(|| http::Request::get(url).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest)).await
    }

    /// Returns `None` if nothing is served there.
    pub async fn find_url(&self, url: &str) -> Result<Option<Value>, Failure> {
        if_found(self.get_url(url).await)
    }

    /// Hands over the JSON of each object, a page at a time.
    pub async fn list(&self, collection: &Collection, mut each: impl FnMut(&str)) -> Result<(), Failure> {
        let mut token = String::new();
        loop {
            let text = self.read(|| collection.list(Some(&token))).await?;
            let page: Page = serde_json::from_str(&text)?;
            page.items().for_each(&mut each);
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    /// Returns the text of one [`Page`] that holds the whole collection.
    pub(crate) async fn list_unpaged(&self, collection: &Collection) -> Result<String, Failure> {
        self.read(|| collection.list(None)).await
    }

    /// Returns the text of a [`Page`], and leaves it to the caller to try again.
    pub(crate) async fn page(&self, collection: &Collection, token: &str) -> Result<String, ReadFailure> {
        self.read_once(collection.list(Some(token))).await
    }

    pub(crate) async fn watch(
        &self,
        collection: &Collection,
        version: &str,
        seconds: u32,
    ) -> Result<impl AsyncBufRead + Unpin + use<>, ReadFailure> {
        self.stream(collection.watch(version, seconds)).await
    }

    pub async fn create(&self, collection: &Collection, object: &Value) -> Result<String, Failure> {
        self.send(collection.request.create(&PostParams::default(), object.to_string().into())).await
    }

    /// Returns the object as admission would have stored it.
    pub(crate) async fn create_as_dry_run(&self, collection: &Collection, object: &Value) -> Result<String, Failure> {
        let parameters = PostParams { dry_run: true, ..PostParams::default() };
        self.send(collection.request.create(&parameters, object.to_string().into())).await
    }

    pub(crate) async fn replace(&self, target: &ObjectRef, object: &Value) -> Result<String, Failure> {
        self.send(target.replace(object)).await
    }

    pub async fn patch(&self, target: &ObjectRef, patch: Patch<&Value>) -> Result<String, Failure> {
        self.send(target.patch(&patch)).await
    }

    pub async fn delete(&self, target: &ObjectRef) -> Result<String, Failure> {
        self.send(target.request.delete(&target.name, &DeleteParams::default())).await
    }

    pub(crate) async fn evict(&self, pod: &ObjectKey, options: DeleteParams) -> Result<String, Failure> {
        let parameters = EvictParams { delete_options: Some(options), ..EvictParams::default() };
        self.send(Collection::of(Kind::Pod, Some(&pod.namespace)).request.evict(&pod.name, &parameters)).await
    }

    /// Reads, edits and writes back an object, starting over if someone else wrote in between. It needs no
    /// right to patch. Returns the object as it then stands.
    pub async fn update(
        &self,
        target: &ObjectRef,
        edit: impl Fn(&mut Value) -> Result<(), Failure>,
    ) -> Result<String, Failure> {
        let mut attempts_left = UPDATE_ATTEMPTS;
        loop {
            let json = self.get(target).await?;
            let before = Value::Object(serde_json::from_str(&json)?);
            let mut after = before.clone();
            edit(&mut after)?;
            if after == before {
                return Ok(json);
            }
            attempts_left -= 1;
            match self.replace(target, &after).await {
                Err(failure) if failure.kind() == ApiErrorKind::Conflict && attempts_left > 0 => {}
                result => return result,
            }
        }
    }

    /// A server that is too busy is asked again, when it says.
    async fn read(&self, request: impl Fn() -> Built) -> Result<String, Failure> {
        for _ in 1..READ_ATTEMPTS {
            match self.read_once(request()).await {
                Err(failed) if failed.is_throttling() => tokio::time::sleep(failed.retry_after).await,
                read => return read.map_err(|failed| failed.failure),
            }
        }
        self.read_once(request()).await.map_err(|failed| failed.failure)
    }

    async fn read_once(&self, request: Built) -> Result<String, ReadFailure> {
        let read = async { Ok(text_of(self.stream(request).await?).await?) };
        tokio::time::timeout(TIMEOUT, read).await.map_err(|_| no_answer(TIMEOUT))?
    }

    /// The client's own readers drop the `Retry-After` header of a refusal.
    async fn stream(&self, request: Built) -> Result<impl AsyncBufRead + Unpin + use<>, ReadFailure> {
        let (head, body) = self.client.send(request?.map(Into::into)).await?.into_parts();
        let body = axum::body::Body::new(body).into_data_stream().map_err(std::io::Error::other).into_async_read();
        if head.status.is_success() {
            return Ok(body);
        }
        let text = text_of(body).await?;
        let message = serde_json::from_str(&text).map_or_else(|_| text.trim().to_owned(), |it: Failure| it.message);
        let seconds = head.headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
        Err(ReadFailure { failure: Failure::new(head.status.as_u16(), message), retry_after })
    }

    async fn send(&self, request: Built) -> Result<String, Failure> {
        within(TIMEOUT, async { Ok(self.client.request_text(request?).await?) }).await
    }
}

fn if_found(read: Result<String, Failure>) -> Result<Option<Value>, Failure> {
    match read {
        Ok(json) => Ok(Some(Value::Object(serde_json::from_str(&json)?))),
        Err(failure) if failure.kind() == ApiErrorKind::NotFound => Ok(None),
        Err(failure) => Err(failure),
    }
}

async fn text_of(mut body: impl AsyncBufRead + Unpin) -> Result<String, Failure> {
    let mut text = String::new();
    body.read_to_string(&mut text).await.map_err(Failure::unanswered)?;
    Ok(text)
}

/// A server's URL may hold a password, and errors show the URL.
fn without_credentials(url: &http::Uri) -> String {
    let (scheme, port) = (url.scheme_str().unwrap_or("https"), url.port().map(|port| format!(":{port}")));
    format!("{scheme}://{}{}{}", url.host().unwrap_or_default(), port.unwrap_or_default(), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_the_servers_url_is_not_shown() {
        let shown = |url: &str| without_credentials(&url.parse().unwrap());
        assert_eq!(shown("https://user:secret@127.0.0.1:6443/k8s?token=secret"), "https://127.0.0.1:6443/k8s");
        assert_eq!(shown("http://[::1]"), "http://[::1]/");
    }
}
