//! The project, the zone and the endpoints: from the `gce.conf` of `--cloud-config`, or else the metadata server.

use std::time::Duration;

use ini::{Ini, ParseOption};
use plimsoll_model::CloudError;
use plimsoll_provider::{CloudOptions, rejected, root_cause};
use reqwest::Url;

use crate::describe::ClusterIdentity;
use crate::discovery::{Discovery, Home};
use crate::reference::{Scope, is_name, is_project, last_segment};

pub struct Config {
    pub(crate) discovery: Discovery,
    pub endpoints: Endpoints,
    pub(crate) identity: ClusterIdentity,
}

/// Each endpoint is a scheme and a host, with no path.
pub struct Endpoints {
    pub compute: String,
    pub container: String,
    pub billing: String,
    pub resource_manager: String,
}

impl Config {
    pub async fn read(options: &CloudOptions, metadata_host: &str) -> Result<Self, CloudError> {
        let discovery = Discovery::new(options)?;
        let text = options.config_text()?.unwrap_or_default();
        let file = Ini::load_from_str_opt(&text, ParseOption { enabled_escape: false, ..Default::default() });
        let file = file.map_err(|error| options.bad_config(format!("line {} is not INI", error.line)))?;
        let global = || file.iter().filter(|(name, _)| name.is_some_and(|name| name.eq_ignore_ascii_case("global")));
        if !text.trim().is_empty() && global().next().is_none() {
            return Err(options.bad_config("it has no [global] section"));
        }
        let setting = |key: &str| {
            let mut values = global().flat_map(|(_, section)| section.iter());
            let value = values.rfind(|(name, _)| name.eq_ignore_ascii_case(key))?.1;
            // No value has either character, so each starts a comment.
            let value = value.split([';', '#']).next().unwrap_or_default().trim();
            (!value.is_empty()).then(|| value.to_owned())
        };
        if setting("token-url").is_some_and(|url| url != "nil") {
            tracing::warn!("token-url in --cloud-config has no effect: Application Default Credentials are used");
        }
        let endpoint = |key: &str, default: &str| {
            let url = Url::parse(&setting(key).unwrap_or_else(|| default.into())).ok();
            let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
            let url = url.ok_or_else(|| options.bad_config(format!("{key} is not a URL such as {default}")))?;
            Ok::<_, CloudError>(url.origin().ascii_serialization())
        };
        let endpoints = Endpoints {
            compute: endpoint("api-endpoint", "https://compute.googleapis.com")?,
            container: endpoint("container-api-endpoint", "https://container.googleapis.com")?,
            billing: endpoint("billing-api-endpoint", "https://cloudbilling.googleapis.com")?,
            resource_manager: endpoint("resource-manager-api-endpoint", "https://cloudresourcemanager.googleapis.com")?,
        };
        let identity = ClusterIdentity { name: options.cluster_name.clone(), api_server: options.api_server.clone() };
        if options.discovery.is_empty() {
            return Ok(Self { discovery, endpoints, identity });
        }

        let locate = async |key: &str, path: &str, is_valid: fn(&str) -> bool| {
            let value = match setting(key) {
                Some(value) => value,
                None => ask_metadata(metadata_host, path).await.map_err(|error| {
                    rejected(format!(
                        "the metadata server did not give the {key} ({}); set {key} under [global] in the file of \
                         --cloud-config, or name the groups with --nodes",
                        root_cause(&error)
                    ))
                })?,
            };
            let invalid = || rejected(format!("{value:?} is not a valid {key}; set it in the file of --cloud-config"));
            is_valid(&value).then(|| value.clone()).ok_or_else(invalid)
        };
        let is_zone = |zone: &str| is_name(zone) && matches!(Scope::named(zone), Scope::Zone(_));
        let project = locate("project-id", "project/project-id", is_project).await?;
        let zone = Scope::Zone(locate("local-zone", "instance/zone", is_zone).await?);
        let scope = if options.regional { Scope::Region(zone.region().into()) } else { zone };
        Ok(Self { discovery: discovery.within(Home { project, scope }), endpoints, identity })
    }
}

async fn ask_metadata(host: &str, path: &str) -> reqwest::Result<String> {
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(20)).build()?;
    let request = client.get(format!("http://{host}/computeMetadata/v1/{path}")).header("metadata-flavor", "Google");
    Ok(last_segment(request.send().await?.error_for_status()?.text().await?.trim()).into())
}
