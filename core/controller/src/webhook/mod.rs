//! The admission webhook that sizes new pods, and pins some to on-demand nodes. Every replica serves it, and the leader
//! registers it.

mod certificate;
mod owners;
mod patch;
mod pinning;
mod registration;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use plimsoll_engine::Sizers;
use plimsoll_model::autoscaling::VpaMode;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
pub use registration::keep_registered;
pub use server::serve;
use tokio::sync::watch;

use crate::Options;

/// The label of the ConfigMap that proves that the webhook is reached, and the annotation that it is answered with.
const PROBE: &str = "plimsoll.dev/webhook-probe";

pub struct Webhook {
    /// The sizes outlive the engine that published them, until the next one has its own.
    sizers: watch::Sender<Option<Arc<Sizers>>>,
    /// Pods may be sent to this replica, which cannot answer yet.
    lacks_certificate: AtomicBool,
    /// It is 1 while the API server sends pods to the webhook, and is proven to reach it.
    reachable: Gauge,
}

impl Webhook {
    /// A dry run does not serve the webhook, and so waits for no certificate.
    pub fn new(options: &Options) -> Self {
        let sizers = watch::Sender::new((options.settings.pods.vpa != VpaMode::Apply).then(Arc::default));
        Self { sizers, lacks_certificate: (!options.dry_run).into(), reachable: Gauge::default() }
    }

    pub fn publish(&self, sizers: &Arc<Sizers>) {
        self.sizers.send_replace(Some(sizers.clone()));
    }

    /// Why the webhook's Service must not send pods to this replica yet.
    pub fn unreadiness(&self) -> Option<&'static str> {
        if self.sizers.borrow().is_none() {
            Some("the webhook does not know the sizes yet")
        } else {
            self.lacks_certificate.load(Ordering::Relaxed).then_some("the webhook has not loaded its certificate")
        }
    }

    pub fn register_metric(&self, registry: &mut Registry) {
        let help = "1 on the leader while the API server reaches the webhook";
        registry.register("plimsoll_webhook_reachable", help, self.reachable.clone());
    }
}
