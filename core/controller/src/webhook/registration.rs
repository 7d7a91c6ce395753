//! Has the API server send new pods to the webhook, for as long as it is proven to reach it.
//!
//! A firewall may lie between the two, and every new pod would then wait for the time-out. So the configuration has a
//! second entry, which matches only a ConfigMap that the leader creates as a dry run. The webhook's mark on the reply
//! is the proof.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::core::params::Patch;
use plimsoll_engine::Event;
use plimsoll_model::autoscaling::VpaMode;
use plimsoll_model::{Kind, Selector, keys};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::patch::expression;
use super::{PROBE, Webhook, certificate};
use crate::Options;
use crate::api::{Api, Collection, Failure};
use crate::feed::Input;
use crate::logging::WarnOnce;
use crate::names::{POD_WEBHOOK, WEBHOOK_CONFIGURATION};

/// The chart makes this Service.
const SERVICE: &str = "plimsoll-webhook";
/// Managed control planes add to a namespace selector, so the one that was asked for is kept beside it.
const SELECTOR: &str = "plimsoll.dev/namespace-selector";
/// An API server before 1.28 drops a match condition, so that is kept beside it too.
const CONDITION: &str = "plimsoll.dev/match-condition";
/// Without it, AKS keeps kube-system from every entry, and so the probe of a Plimsoll that runs there.
const AKS_OPT_OUT: &str = "admissions.enforcer/disabled";
const INTERVAL: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// A replica may be restarting, or not have read a new certificate.
const LONGEST_OUTAGE: Duration = Duration::from_mins(1);

/// It writes, so only the leader runs it. The engine is told whenever the proof begins or ceases to hold.
pub async fn keep_registered(webhook: Arc<Webhook>, api: Api, options: Options, inputs: mpsc::Sender<Input>) {
    let (warning, reachable) = (WarnOnce::default(), &webhook.reachable);
    let _reset = Reset(&webhook);
    let (mut sound_at, mut takes_pods, mut was_live) = (Instant::now(), None, false);
    loop {
        let registered = register(&api, &options, takes_pods).await;
        let result = match &registered {
            Ok(_) => probe(&api, &options).await,
            Err(failure) => Err(failure.clone()),
        };
        if result.is_ok() {
            sound_at = Instant::now();
        }
        let is_lasting = sound_at.elapsed() >= LONGEST_OUTAGE;
        takes_pods = (result.is_ok() || is_lasting).then_some(result.is_ok());
        let is_live = result.is_ok() && registered == Ok(true);
        reachable.set(is_live.into());
        if std::mem::replace(&mut was_live, is_live) != is_live {
            inputs.send(Input::Event(Event::WebhookReachable(is_live))).await.ok();
            if is_live {
                info!("The API server reaches the webhook");
            }
        }
        if result.is_ok() || is_lasting || registered.is_err() {
            let describe = |failure: &Failure| {
                format!(
                    "The webhook does not work: {failure}. New pods are neither sized nor pinned, and none is evicted for a resize"
                )
            };
            warning.about(result, describe).ok();
        }
        sleep(if is_live || is_lasting { INTERVAL } else { RETRY }).await;
    }
}

/// Clears the gauge when the lead is lost, because the next leader must prove the path again.
struct Reset<'a>(&'a Webhook);

impl Drop for Reset<'_> {
    fn drop(&mut self) {
        self.0.reachable.set(0);
    }
}

/// `None` leaves pods sent or not, as they are. Returns whether they were already being sent.
async fn register(api: &Api, options: &Options, takes_pods: Option<bool>) -> Result<bool, Failure> {
    let namespace = &options.settings.general.namespace;
    let (host, mut client) = match &options.pods.webhook_url {
        Some(url) => (url.host_str().unwrap_or_default().trim_matches(['[', ']']).into(), json!({"url": url.as_str()})),
        None => (
            format!("{SERVICE}.{namespace}.svc"),
            json!({"service": {"namespace": namespace, "name": SERVICE, "port": 443}}),
        ),
    };
    client["caBundle"] = json!(BASE64_STANDARD.encode(certificate::trusted(api, namespace, &host).await?));
    let entry = |name: &str, resource: &str, namespaces: Value, objects: Value| {
        json!({
            "name": name,
            "clientConfig": client,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}],
            "namespaceSelector": namespaces,
            "objectSelector": objects,
            "failurePolicy": "Ignore",
            "timeoutSeconds": 3,
            "sideEffects": "None",
            // A container that a later webhook injects is sized too.
            "reinvocationPolicy": "IfNeeded",
            "admissionReviewVersions": ["v1"],
        })
    };
    let configurations = Collection::typed::<MutatingWebhookConfiguration>(None);
    let found = api.find(&configurations.object(WEBHOOK_CONFIGURATION)).await?;
    let entries = |own: &Value| own["webhooks"].as_array().cloned().unwrap_or_default();
    let had_pods = found.iter().flat_map(entries).any(|own| own["name"] == POD_WEBHOOK);

    let selector = &options.settings.pods.webhook_selector();
    let mut for_pods = entry(POD_WEBHOOK, "pods", to_json(selector), json!({}));
    // With no pod to size, only those that may be pinned need to come.
    let condition = (options.settings.pods.vpa != VpaMode::Apply).then(|| {
        format!("has(object.metadata.annotations) && '{}' in object.metadata.annotations", keys::MIN_ON_DEMAND)
    });
    for_pods["matchConditions"] = condition.iter().map(|own| json!({"name": "annotated", "expression": own})).collect();
    let for_pods = takes_pods.unwrap_or(had_pods).then_some(for_pods);
    let [ours, labelled] =
        [json!({keys::NAMESPACE_NAME: namespace}), json!({PROBE: "true"})].map(|labels| json!({"matchLabels": labels}));
    let webhooks =
        Value::from_iter(for_pods.into_iter().chain([entry("probe.plimsoll.dev", "configmaps", ours, labelled)]));
    let annotations =
        json!({SELECTOR: selector.to_string(), CONDITION: condition.unwrap_or_default(), AKS_OPT_OUT: "true"});
    let metadata = json!({"name": WEBHOOK_CONFIGURATION, "annotations": annotations});
    let wanted = json!({"metadata": metadata, "webhooks": webhooks});
    let gist = |own: &Value| {
        let clients: Vec<_> = entries(own).iter().map(|own| json!([own["name"], own["clientConfig"]])).collect();
        (clients, [SELECTOR, CONDITION, AKS_OPT_OUT].map(|key| own["metadata"]["annotations"][key].clone()))
    };
    match found {
        Some(found) if gist(&found) == gist(&wanted) => Ok(had_pods),
        Some(_) => api.patch(&configurations.object(WEBHOOK_CONFIGURATION), Patch::Merge(&wanted)).await.map(|_| false),
        None => api.create(&configurations, &wanted).await.map(|_| false),
    }
}

async fn probe(api: &Api, options: &Options) -> Result<(), Failure> {
    let maps = Collection::of(Kind::ConfigMap, Some(&options.settings.general.namespace));
    let probe = json!({"metadata": {"name": "plimsoll-webhook-probe", "labels": {PROBE: "true"}}});
    let reply: Value = serde_json::from_str(&api.create_as_dry_run(&maps, &probe).await?)?;
    if reply["metadata"]["annotations"][PROBE].is_string() {
        return Ok(());
    }
    Err(Failure::unanswered(format!(
        "the API server does not reach it. Check that firewalls let the control plane in to --webhook-address={}",
        options.pods.webhook_address
    )))
}

fn to_json(selector: &Selector) -> Value {
    json!({"matchExpressions": Value::from_iter(selector.0.iter().map(expression))})
}
