//! Resource Manager, with Uniform and Flexible scale sets behind the same calls.
//!
//! Writes use the SDK's `send`. Awaiting one instead would repeat it until the operation ends.

use std::sync::Arc;
use std::time::Duration;

use azure_core_legacy::auth::TokenCredential;
use azure_core_legacy::headers::{AUTHORIZATION, CONTENT_TYPE, HeaderName, Headers};
use azure_core_legacy::{
    Continuable, HttpClient, Method, Pageable, Request, Response, RetryOptions, StatusCode, TransportOptions,
};
use azure_mgmt_compute::models::rolling_upgrade_running_status::Code;
use azure_mgmt_compute::models::{self, InstanceViewStatus, OrchestrationMode, ResourceSku, VirtualMachineScaleSet};
use futures::TryStreamExt;
use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::{retry_after, uncertain};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::MOST_PAGES;
use super::credential::Credential;
use super::errors::{Problem, carried, endless};
use super::scale_set::name;
use super::transport::Transport;
use crate::config::Config;

pub struct Arm {
    pub resource_group: String,
    pub(super) subscription: String,
    sdk: azure_mgmt_compute::Client,
    endpoint: Url,
    /// What a token is asked for.
    scope: String,
    transport: Arc<Transport>,
    credential: Arc<Credential>,
}

/// A machine of either kind of scale set.
pub struct Vm {
    /// Its resource ID, which ends in the name by which it is deleted.
    pub id: String,
    pub host_name: Option<String>,
    pub is_protected: bool,
    /// The scale set's model has changed since it was applied to this machine.
    pub has_old_model: bool,
    pub provisioning_state: String,
    pub statuses: Vec<InstanceViewStatus>,
    /// The creation time, in seconds since 1970.
    pub created: Option<i64>,
}

/// Work that Azure has accepted.
pub struct Operation {
    url: Url,
    /// Its URL answers 202 until it is done, and gives no status.
    is_location: bool,
    /// How long Azure asks to be left before the next look.
    pub wait: Option<Duration>,
}

pub enum Outcome {
    Done,
    /// A later operation took its place.
    Displaced,
    Failed(CloudError),
}

impl Arm {
    pub fn new(config: Config, token_transport: Option<azure_core::http::Transport>) -> Result<Self, CloudError> {
        let Config { subscription, resource_group, endpoint, authority, identity, .. } = config;
        let credential = Arc::new(Credential::new(identity, authority, token_transport)?);
        let transport = Arc::new(Transport::new(endpoint.clone())?);
        let scope = format!("{}/.default", endpoint.origin().ascii_serialization());
        let sdk = azure_mgmt_compute::Client::builder(credential.clone()).endpoint(endpoint.clone()).scopes(&[&scope]);
        let sdk = sdk.retry(RetryOptions::none()).transport(TransportOptions::new(transport.clone())).build();
        Ok(Self { resource_group, subscription, sdk: sdk.map_err(carried)?, endpoint, scope, transport, credential })
    }

    pub async fn scale_sets(&self) -> Result<Vec<VirtualMachineScaleSet>, CloudError> {
        let request = self.sdk.virtual_machine_scale_sets_client().list(&self.resource_group, &self.subscription);
        all_pages(request.into_stream(), |page| page.value).await
    }

    pub async fn scale_set(&self, name: &str) -> Result<VirtualMachineScaleSet, CloudError> {
        let request = self.sdk.virtual_machine_scale_sets_client().get(&self.resource_group, name, &self.subscription);
        request.send().await.map_err(carried)?.into_body().await.map_err(carried)
    }

    /// The machines of a standby pool are outside the capacity, and are left out so that none is removed.
    pub async fn machines(&self, set: &VirtualMachineScaleSet) -> Result<Vec<Vm>, CloudError> {
        macro_rules! vm {
            ($source:expr, $properties:expr, $is_protected:expr, $has_old_model:expr) => {
                Vm {
                    id: $source.resource.id?,
                    host_name: $properties.os_profile.and_then(|profile| profile.computer_name),
                    is_protected: $is_protected,
                    has_old_model: $has_old_model,
                    provisioning_state: $properties.provisioning_state.unwrap_or_default(),
                    statuses: $properties.instance_view.map(|view| view.statuses).unwrap_or_default(),
                    created: $properties.time_created.map(|time| time.unix_timestamp()),
                }
            };
        }
        let Self { sdk, resource_group, subscription, .. } = self;
        if set.properties.as_ref().is_some_and(|it| it.orchestration_mode == Some(OrchestrationMode::Flexible)) {
            let id = set.resource.id.as_deref().unwrap_or_default();
            let request = sdk.virtual_machines_client().list(resource_group, subscription).expand("instanceView");
            let request = request.filter(format!("'virtualMachineScaleSet/id' eq '{id}'"));
            let member = |source: models::VirtualMachine| {
                let properties = source.properties?;
                let is_ours = properties.virtual_machine_scale_set.as_ref()?.id.as_ref()?.eq_ignore_ascii_case(id);
                let is_standby = properties.instance_view.as_ref().and_then(|view| view.is_vm_in_standby_pool);
                (is_ours && is_standby != Some(true)).then_some(vm!(source, properties, false, false))
            };
            all_pages(request.into_stream(), |page| page.value.into_iter().filter_map(member).collect()).await
        } else {
            let request = sdk.virtual_machine_scale_set_v_ms_client().list(resource_group, name(set), subscription);
            let member = |source: models::VirtualMachineScaleSetVm| {
                let properties = source.properties.unwrap_or_default();
                let is_protected = properties.protection_policy.is_some_and(|policy| {
                    [policy.protect_from_scale_in, policy.protect_from_scale_set_actions].contains(&Some(true))
                });
                Some(vm!(source, properties, is_protected, properties.latest_model_applied == Some(false)))
            };
            let pages = request.expand("instanceView").into_stream();
            all_pages(pages, |page| page.value.into_iter().filter_map(member).collect()).await
        }
    }

    pub async fn sizes(&self, location: &str) -> Result<Vec<ResourceSku>, CloudError> {
        let request = self.sdk.resource_skus_client().list(&self.subscription);
        let is_size = |sku: &ResourceSku| sku.resource_type.as_deref() == Some("virtualMachines");
        let pages = request.filter(format!("location eq '{location}'")).into_stream();
        all_pages(pages, |page| page.value.into_iter().filter(is_size).collect()).await
    }

    pub async fn is_upgrading(&self, name: &str) -> Result<bool, CloudError> {
        let client = self.sdk.virtual_machine_scale_set_rolling_upgrades_client();
        let reply =
            match client.get_latest(&self.resource_group, name, &self.subscription).send().await.map_err(carried) {
                // A set that was never upgraded has no such resource.
                Err(error) if error.kind == CloudErrorKind::Rejected => return Ok(false),
                reply => reply?.into_body().await.map_err(carried)?,
            };
        Ok(reply.properties.and_then(|properties| properties.running_status?.code) == Some(Code::RollingForward))
    }

    /// Fails with a conflict if the set has changed since it was read.
    pub async fn resize(&self, set: &VirtualMachineScaleSet, capacity: u32) -> Result<Option<Operation>, CloudError> {
        let sku = Some(models::Sku { capacity: Some(capacity.into()), ..set.sku.clone().unwrap_or_default() });
        let update = models::VirtualMachineScaleSetUpdate { sku, ..Default::default() };
        let client = self.sdk.virtual_machine_scale_sets_client();
        let mut request = client.update(&self.resource_group, name(set), update, &self.subscription);
        if let Some(etag) = &set.etag {
            request = request.if_match(etag);
        }
        Ok(Operation::new(request.send().await.map_err(carried)?.as_raw_response().headers()))
    }

    /// Deletes the machines, which lowers the capacity by as many.
    pub async fn delete(&self, name: &str, machines: Vec<String>) -> Result<Option<Operation>, CloudError> {
        let machines = models::VirtualMachineScaleSetVmInstanceRequiredIDs::new(machines);
        let client = self.sdk.virtual_machine_scale_sets_client();
        let request = client.delete_instances(&self.resource_group, name, machines, &self.subscription);
        Ok(Operation::new(request.send().await.map_err(carried)?.as_raw_response().headers()))
    }

    /// Returns `None` while it runs.
    pub async fn outcome(&self, operation: &mut Operation) -> Result<Option<Outcome>, CloudError> {
        #[derive(Deserialize)]
        struct State {
            status: String,
            error: Option<Problem>,
        }
        let reply = self.get(operation.url.clone()).await?;
        operation.wait = wait(reply.headers());
        if operation.is_location {
            return Ok((reply.status() != StatusCode::Accepted).then_some(Outcome::Done));
        }
        let State { status, error } = json(reply).await?;
        let problem = error.unwrap_or_default();
        Ok(match status.as_str() {
            "Succeeded" => Some(Outcome::Done),
            "Canceled" => Some(Outcome::Displaced),
            "Failed" if problem.code.ends_with("OperationPreempted") => Some(Outcome::Displaced),
            "Failed" => Some(Outcome::Failed(problem.failure())),
            _ => None,
        })
    }

    pub(super) async fn get(&self, url: Url) -> Result<Response, CloudError> {
        self.send(Method::Get, url, None, None).await
    }

    /// Reads a whole list, for which the SDK has no call.
    pub(super) async fn list<T: DeserializeOwned>(&self, link: &str) -> Result<Vec<T>, CloudError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            value: Vec<T>,
            next_link: Option<String>,
        }
        let (mut all, mut url) = (Vec::new(), self.url(link)?);
        for _ in 0..MOST_PAGES {
            let page: Page<T> = json(self.get(url).await?).await?;
            all.extend(page.value);
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else { return Ok(all) };
            url = self.url(&link)?;
        }
        Err(endless())
    }

    pub(super) fn url(&self, link: &str) -> Result<Url, CloudError> {
        self.endpoint.join(link).map_err(|_| uncertain("Azure gave a link that is no URL"))
    }

    pub(super) async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<serde_json::Value>,
        condition: Option<(&'static str, &str)>,
    ) -> Result<Response, CloudError> {
        let token = self.credential.get_token(&[&self.scope]).await.map_err(carried)?.token;
        let mut request = Request::new(url, method);
        request.insert_header(AUTHORIZATION, format!("Bearer {}", token.secret()));
        if let Some((header, etag)) = condition {
            request.insert_header(header, etag.to_owned());
        }
        if let Some(body) = body {
            request.insert_header(CONTENT_TYPE, "application/json");
            request.set_body(body.to_string());
        }
        self.transport.execute_request(&request).await.map_err(carried)
    }
}

impl Operation {
    /// Returns `None` if the work was done at once.
    pub(super) fn new(headers: &Headers) -> Option<Self> {
        let header = |name| headers.get_optional_str(&HeaderName::from_static(name));
        let status = header("azure-asyncoperation");
        Some(Self {
            url: status.or(header("location"))?.parse().ok()?,
            is_location: status.is_none(),
            wait: wait(headers),
        })
    }
}

fn wait(headers: &Headers) -> Option<Duration> {
    retry_after(headers.get_optional_str(&HeaderName::from_static("retry-after")))
}

pub(super) async fn json<T: DeserializeOwned>(reply: Response) -> Result<T, CloudError> {
    reply.json().await.map_err(carried)
}

async fn all_pages<P: Continuable, T>(
    mut pages: Pageable<P, azure_core_legacy::Error>,
    items: impl Fn(P) -> Vec<T>,
) -> Result<Vec<T>, CloudError> {
    let mut all = Vec::new();
    for _ in 0..MOST_PAGES {
        let Some(page) = pages.try_next().await.map_err(carried)? else { return Ok(all) };
        all.extend(items(page));
    }
    Err(endless())
}
