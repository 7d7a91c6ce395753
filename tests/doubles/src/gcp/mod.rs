//! A double on loopback for Compute Engine, GKE, the price catalogue, the token service and the metadata server.

mod catalogue;
mod gke;
mod group;
mod project;
mod resize_requests;

use crate::server::Server;
pub use gke::gke_refusal;
pub use group::{Group, Machine};
pub use project::{Project, refusal};
use serde_json::{Value, json};

pub const PROJECT: &str = "demo-project";
pub const REGION: &str = "europe-west1";
pub const ZONE: &str = "europe-west1-b";
pub const OTHER_ZONE: &str = "europe-west1-c";
const BASE: &str = "https://www.googleapis.com/compute/v1/projects/demo-project";

pub type Double = Server<Project>;

/// A file for `--cloud-config` that points every call at the double.
pub fn config(double: &Double) -> String {
    let url = &double.url;
    format!(
        "[global]\nproject-id = {PROJECT}\nlocal-zone = {ZONE}\napi-endpoint = {url}/compute/v1/\n\
         container-api-endpoint = {url}\nbilling-api-endpoint = {url}\nresource-manager-api-endpoint = {url}\n"
    )
}

/// A file for `GOOGLE_APPLICATION_CREDENTIALS`. This is the one kind for which the SDK calls nothing but `token_uri`.
pub fn credentials(double: &Double) -> Value {
    json!({
        "type": "authorized_user",
        "client_id": "double",
        "client_secret": "double-secret",
        "refresh_token": "double-refresh",
        "token_uri": format!("{}/token", double.url),
    })
}

/// The value for `GCE_METADATA_HOST`.
pub fn host(double: &Double) -> &str {
    double.url.trim_start_matches("http://")
}
