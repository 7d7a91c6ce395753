//! Reaching the API server, and reading its raw objects.

use anyhow::{Context, Result, anyhow, ensure};
use http::header::USER_AGENT;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use plimsoll_controller::{Api, Collection, Failure};
use plimsoll_model::ObjectKey;
use serde_json::Value;

use crate::flags::Connection;

const NO_CLUSTER: &str = "no cluster is configured; set KUBECONFIG or pass --kubeconfig. `plan`, `explain` and `recommend` also read files, with -f";

impl Connection {
    pub async fn config(&self) -> Result<Config> {
        let is_chosen = self.kubeconfig.is_some() || self.context.is_some();
        let mut config = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => self.choose_context(file).await?,
            Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)) if !is_chosen => {
                Config::incluster().map_err(|_| anyhow!(NO_CLUSTER))?
            }
            Err(error) => return Err(unusable(error)),
        };
        if let Some(server) = &self.server {
            config.cluster_url = server.parse().context("--kubernetes is not a URL")?;
        }
        let agent = self.user_agent.as_deref().unwrap_or(concat!("plimsoll/", env!("CARGO_PKG_VERSION")));
        config.headers.push((USER_AGENT, agent.parse().context("--user-agent cannot be sent as a header")?));
        Ok(config)
    }

    async fn choose_context(&self, file: Kubeconfig) -> Result<Config> {
        let known: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
        ensure!(!known.is_empty(), NO_CLUSTER);
        let wanted = self.context.as_deref().or(file.current_context.as_deref()).unwrap_or_default();
        ensure!(
            known.contains(&wanted),
            "there is no context {wanted:?}; pass --context with one of {}",
            known.join(", ")
        );
        let choice = KubeConfigOptions { context: Some(wanted.into()), ..Default::default() };
        Config::from_custom_kubeconfig(file, &choice).await.map_err(unusable)
    }
}

fn unusable(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's own message quotes the file, credentials and all.
        KubeconfigError::Parse(error) => {
            let place = error.location().map(|at| format!(" at line {}", at.line()));
            anyhow!("the kubeconfig cannot be parsed{}; `kubectl config view` says more", place.unwrap_or_default())
        }
        KubeconfigError::ReadConfig(cause, path) => anyhow!("cannot read the kubeconfig {}: {cause}", path.display()),
        error => anyhow!("cannot use the kubeconfig: {error}"),
    }
}

/// The items of a collection that `keep` picks. One that is not served is empty.
pub async fn select(api: &Api, collection: &Collection, keep: impl Fn(&Value) -> bool) -> Result<Vec<Value>, Failure> {
    let mut found = Vec::new();
    match api.list(collection, |json| found.extend(serde_json::from_str(json).ok().filter(&keep))).await {
        Err(failure) if failure.code != Some(404) => Err(failure),
        _ => Ok(found),
    }
}

pub fn key_of(object: &Value) -> ObjectKey {
    ObjectKey::new(text_at(object, "/metadata/namespace"), text_at(object, "/metadata/name"))
}

/// The string at a JSON pointer, or an empty one.
pub fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of the array at a JSON pointer, if there is one.
pub fn items_at<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

/// The images of a Deployment's containers. One that is scaled to zero runs none.
pub fn running_images(deployment: &Value) -> impl Iterator<Item = &str> {
    let containers = items_at(deployment, "/spec/template/spec/containers");
    containers.filter(move |_| deployment["spec"]["replicas"] != 0).map(|container| text_at(container, "/image"))
}

pub fn stop_command(deployment: &ObjectKey) -> String {
    format!("kubectl -n {} scale deployment/{} --replicas=0", deployment.namespace, deployment.name)
}
