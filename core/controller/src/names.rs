//! The names of the objects that the controller makes for itself, which `doctor` and `cleanup` must find again.

/// The ConfigMap that holds what forecasting has learned.
pub const FORECASTS_MAP: &str = "plimsoll-forecasts";
/// The MutatingWebhookConfiguration.
pub const WEBHOOK_CONFIGURATION: &str = "plimsoll";
/// Its entry that has new pods sent to the webhook.
pub const POD_WEBHOOK: &str = "pods.plimsoll.dev";
/// The Secret that holds the webhook's certificate.
pub const WEBHOOK_SECRET: &str = "plimsoll-webhook";
