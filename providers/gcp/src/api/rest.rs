//! GKE, the price catalogue, resize requests and a few lists. Each takes a call or two, which is too little to justify an SDK.

use base64::prelude::{BASE64_STANDARD, Engine};
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use plimsoll_model::CloudError;
use plimsoll_provider::{rejected, root_cause};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::MOST_PAGES;
use super::errors::Call;
use crate::config::Endpoints;
use crate::reference::{GroupRef, Scope};

const COMPUTE_ENGINE_SERVICE: &str = "6F81-5844-456A";

pub struct Rest {
    client: reqwest::Client,
    credentials: Credentials,
    endpoints: Endpoints,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Clusters {
    pub clusters: Vec<Cluster>,
    /// These are the places that did not answer, where there may be more.
    pub missing_zones: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cluster {
    pub name: String,
    pub location: String,
    pub autopilot: Switch,
    pub status: String,
    pub current_master_version: String,
    node_pools: Vec<Value>,
    master_auth: MasterAuth,
    control_plane_endpoints_config: Value,
}

/// Its other fields are credentials, and are never kept.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MasterAuth {
    cluster_ca_certificate: String,
}

impl Cluster {
    /// Returns each pool with all that GKE says of it.
    pub fn pools(&self) -> impl Iterator<Item = (NodePool, &Value)> {
        self.node_pools.iter().filter_map(|source| Some((NodePool::deserialize(source).ok()?, source)))
    }

    /// The certificates, in DER, that sign its API server's.
    pub fn authorities(&self) -> Vec<Vec<u8>> {
        let text = BASE64_STANDARD.decode(&self.master_auth.cluster_ca_certificate).unwrap_or_default();
        pem::parse_many(text).unwrap_or_default().into_iter().map(pem::Pem::into_contents).collect()
    }

    pub fn dns_endpoint(&self) -> Option<&str> {
        self.control_plane_endpoints_config["dnsEndpointConfig"]["endpoint"].as_str().filter(|host| !host.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePool {
    pub name: String,
    pub status: String,
    pub autoscaling: Switch,
    instance_group_urls: Vec<String>,
    pub max_pods_constraint: MaxPods,
    pub update_info: UpdateInfo,
}

impl NodePool {
    pub fn groups(&self) -> impl Iterator<Item = GroupRef> {
        self.instance_group_urls.iter().filter_map(|url| GroupRef::parse(url))
    }

    pub fn is_in_blue_green_upgrade(&self) -> bool {
        !self.update_info.blue_green_info.blue_instance_group_urls.is_empty()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateInfo {
    pub blue_green_info: BlueGreen,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BlueGreen {
    pub phase: String,
    pub blue_instance_group_urls: Vec<String>,
    pub green_instance_group_urls: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Switch {
    pub enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MaxPods {
    pub max_pods_per_node: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sku {
    pub description: String,
    pub service_regions: Vec<String>,
    pricing_info: Vec<Value>,
}

impl Sku {
    /// US dollars for an hour of one core, one GiB or one GPU.
    pub fn hourly_rate(&self) -> Option<f64> {
        let expression = &self.pricing_info.last()?["pricingExpression"];
        let scale = match expression["usageUnit"].as_str()? {
            "h" | "GiBy.h" => 1.0,
            "GBy.h" => f64::from(1 << 30) / 1e9,
            _ => return None,
        };
        let price = &expression["tieredRates"].as_array()?.last()?["unitPrice"];
        let units: f64 = price["units"].as_str().unwrap_or("0").parse().ok()?;
        Some((units + price["nanos"].as_f64().unwrap_or(0.0) / 1e9) * scale)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(alias = "skus", default = "Vec::new")]
    items: Vec<T>,
    #[serde(default)]
    next_page_token: String,
}

impl Rest {
    pub fn new(endpoints: Endpoints, credentials: Credentials) -> Result<Self, CloudError> {
        let client = reqwest::Client::builder().build();
        let client = client.map_err(|error| rejected(format!("no HTTP client: {}", root_cause(&error))))?;
        Ok(Self { client, credentials, endpoints })
    }

    pub async fn clusters(&self, project: &str) -> Result<Clusters, CloudError> {
        let url = format!("{}/v1/projects/{project}/locations/-/clusters", self.endpoints.container);
        let call = Call { permission: "container.clusters.list", subject: project };
        call.send(self.send(self.client.get(url))).await
    }

    /// `cluster` is a path from `projects/` on. It returns when GKE has taken the work on.
    pub async fn create_pool(&self, cluster: &str, name: &str, pool: Value) -> Result<(), CloudError> {
        let request = self.client.post(format!("{}/v1/{cluster}/nodePools", self.endpoints.container));
        let call = Call { permission: "container.clusters.update", subject: name };
        call.send(self.send::<Value>(request.json(&json!({"nodePool": pool})))).await.map(drop)
    }

    pub async fn delete_pool(&self, cluster: &str, name: &str) -> Result<(), CloudError> {
        let request = self.client.delete(format!("{}/v1/{cluster}/nodePools/{name}", self.endpoints.container));
        Call { permission: "container.clusters.update", subject: name }
            .send(self.send::<Value>(request))
            .await
            .map(drop)
    }

    /// Returns those of the permissions that the caller lacks on the project.
    pub async fn lacking<'a>(&self, project: &str, permissions: &[&'a str]) -> Result<Vec<&'a str>, CloudError> {
        let url = format!("{}/v1/projects/{project}:testIamPermissions", self.endpoints.resource_manager);
        let request = self.client.post(url).json(&json!({"permissions": permissions}));
        let call = Call { permission: "resourcemanager.projects.testIamPermissions", subject: project };
        let reply: Value = call.send(self.send(request)).await?;
        let is_held =
            |permission: &str| reply["permissions"].as_array().is_some_and(|it| it.contains(&permission.into()));
        Ok(permissions.iter().copied().filter(|permission| !is_held(permission)).collect())
    }

    /// Lists one of Compute Engine's collections, such as `reservations`, in a zone or a region.
    pub async fn list(&self, project: &str, scope: &Scope, collection: &str) -> Result<Vec<Value>, CloudError> {
        let url = format!("{}/compute/v1/projects/{project}/{}/{collection}", self.endpoints.compute, scope.path());
        let call = Call { permission: &format!("compute.{collection}.list"), subject: scope.name() };
        let mut all = Vec::new();
        self.pages(call, &url, &[], |item| all.push(item)).await.map(|()| all)
    }

    pub async fn resize_requests<T: DeserializeOwned>(&self, group: &GroupRef) -> Result<Vec<T>, CloudError> {
        let (call, mut all) =
            (Call { permission: "compute.instanceGroupManagers.get", subject: &group.name }, Vec::new());
        self.pages(call, &self.resize_requests_url(group), &[], |item| all.push(item)).await.map(|()| all)
    }

    /// `path` is below the group's requests. It returns an operation.
    pub async fn write_resize_request<T: DeserializeOwned>(
        &self,
        group: &GroupRef,
        (method, path): (Method, &str),
        request_id: &str,
        body: Value,
    ) -> Result<T, Error> {
        let request = self.client.request(method, format!("{}{path}", self.resize_requests_url(group)));
        let request = request.query(&[("requestId", request_id)]);
        // Google refuses a POST that states no length.
        self.send(if body.is_null() { request.header("content-length", 0) } else { request.json(&body) }).await
    }

    fn resize_requests_url(&self, GroupRef { project, scope, name }: &GroupRef) -> String {
        let (host, scope) = (&self.endpoints.compute, scope.path());
        format!("{host}/compute/v1/projects/{project}/{scope}/instanceGroupManagers/{name}/resizeRequests")
    }

    /// There are tens of thousands, so they are handed over as they come.
    pub async fn skus(&self, each: impl FnMut(Sku)) -> Result<(), CloudError> {
        let url = format!("{}/v1/services/{COMPUTE_ENGINE_SERVICE}/skus", self.endpoints.billing);
        let call = Call { permission: "cloudbilling.services.skus.list", subject: "Compute Engine" };
        self.pages(call, &url, &[("pageSize", "2000")], each).await
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        call: Call<'_>,
        url: &str,
        query: &[(&str, &str)],
        mut each: impl FnMut(T),
    ) -> Result<(), CloudError> {
        let mut token = None;
        for _ in 0..MOST_PAGES {
            let request = self.client.get(url).query(query).query(&[("pageToken", token)]);
            let page: Page<T> = call.send(self.send(request)).await?;
            page.items.into_iter().for_each(&mut each);
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            token = Some(page.next_page_token);
        }
        Err(call.endless())
    }

    async fn send<T: DeserializeOwned>(&self, mut request: RequestBuilder) -> Result<T, Error> {
        let authorization = self.credentials.headers(Default::default()).await.map_err(Error::authentication)?;
        if let CacheableResource::New { data, .. } = authorization {
            request = request.headers(data);
        }
        let reply = request.send().await.map_err(Error::io)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = reply.bytes().await.map_err(Error::io)?;
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(Error::deser);
        }
        Err(match Status::try_from(&body) {
            Ok(details) => Error::service_with_http_metadata(details, Some(status.as_u16()), Some(headers)),
            Err(_) => Error::http(status.as_u16(), headers, body),
        })
    }
}
