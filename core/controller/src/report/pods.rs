//! Renders the notices of pod scaling as log lines, Events and the metric of troubles.

use std::time::Duration;

use plimsoll_engine::{Engine, Method, PodNotice};
use plimsoll_model::autoscaling::{INVALID_SPEC, Id};
use plimsoll_model::counted;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tracing::{info, warn};

use super::events::{About, Events, Topic, USUAL_QUIET};
use crate::logging::one_line;

type Labels = [(&'static str, String); 4];

#[derive(Default)]
pub struct TroubleGauges(Family<Labels, Gauge>);

impl TroubleGauges {
    pub fn register(&self, registry: &mut Registry) {
        let help = "1 while an HPA, PodScaler or VPA cannot do its work for this reason";
        registry.register("plimsoll_autoscaler_trouble", help, self.0.clone());
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}

pub fn report(notice: &PodNotice, engine: &Engine, events: &Events, gauges: &TroubleGauges) {
    let topic = |id: &Id, reason, is_warning| {
        let uid = engine.autoscaler_uid(id).cloned();
        Topic { kind: About::Scaling(id.kind), key: id.key.clone(), uid, reason, is_warning }
    };
    let record = |id, reason, message: String| {
        events.explain(topic(id, reason, false), &message, Duration::ZERO, || message.clone())
    };
    match notice {
        PodNotice::Rescaled { autoscaler, target, from, to, cause } => {
            info!("{autoscaler} scaled {target} from {from} to {to}: {}", one_line(cause));
            record(autoscaler, "SuccessfulRescale", format!("New size: {to}; reason: {cause}"));
        }
        PodNotice::Updated { autoscaler, pod, method, requests, cause } => {
            let (reason, verb) = match method {
                Method::Evict => ("EvictedPod", "evicted"),
                Method::Resize => ("ResizedPod", "resized"),
            };
            let message = format!("{verb} pod {} to give it {requests}: {cause}", pod.name);
            info!("{autoscaler} {message}");
            record(autoscaler, reason, message);
        }
        PodNotice::WouldRescale { autoscaler, target, from, to } => {
            info!("Dry run: {autoscaler} would scale {target} from {from} to {to}")
        }
        PodNotice::WouldUpdate { autoscaler, pods } => {
            info!("Dry run: {autoscaler} would give {} a new size", counted(*pods, "running pod"))
        }
        PodNotice::Warning { autoscaler, reason, message } => {
            events.explain(topic(autoscaler, reason, true), reason, USUAL_QUIET, || message.clone());
        }
        PodNotice::TroubleBegan { reason, autoscalers, message } => {
            // Each invalid object has had a line of its own.
            if *reason != INVALID_SPEC {
                warn!(reason, "{}: {}", summary(autoscalers), one_line(message));
            }
            autoscalers.iter().for_each(|id| _ = gauges.0.get_or_create(&labels(id, reason)).set(1));
        }
        PodNotice::TroubleEnded { reason, autoscalers } => {
            info!("{}: {reason} is over", summary(autoscalers));
            autoscalers.iter().for_each(|id| _ = gauges.0.remove(&labels(id, reason)));
        }
        PodNotice::Invalid { object, error } => {
            warn!(reason = INVALID_SPEC, "{object} is left out: {}", one_line(&error.to_string()))
        }
        PodNotice::NoHistory { autoscaler, error } => {
            warn!("{autoscaler} starts with no history: {}", one_line(&error.to_string()))
        }
        PodNotice::WriteFailed(error) => warn!("Pod scaling cannot write: {error}"),
    }
}

fn summary(autoscalers: &[Id]) -> String {
    match autoscalers {
        [] => String::new(),
        [only] => only.to_string(),
        [first, more @ ..] => format!("{first} and {} more", more.len()),
    }
}

fn labels(id: &Id, reason: &str) -> Labels {
    [
        ("kind", id.kind.as_str().into()),
        ("namespace", id.key.namespace.to_string()),
        ("name", id.key.name.to_string()),
        ("reason", reason.into()),
    ]
}
