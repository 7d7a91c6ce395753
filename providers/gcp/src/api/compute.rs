//! Compute Engine, with zonal and regional groups behind the same calls.

use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::Credentials;
use google_cloud_compute_v1::client;
use google_cloud_compute_v1::model::instance_group_managers_scoped_list::warning::Code;
use google_cloud_compute_v1::model::{self, InstanceGroupManager, ManagedInstance, Operation, operation};
use google_cloud_gax::retry_policy::NeverRetry;
use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::{rejected, root_cause, uncertain};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::errors::{Call, failure};
use super::{MOST_PAGES, Rest, TIMEOUT};
use crate::reference::{GroupRef, Scope, last_segment, segments};

const PAUSE: Duration = Duration::from_millis(500);

pub struct Compute {
    zonal: client::InstanceGroupManagers,
    regional: client::RegionInstanceGroupManagers,
    zone_operations: client::ZoneOperations,
    region_operations: client::RegionOperations,
    templates: client::InstanceTemplates,
    region_templates: client::RegionInstanceTemplates,
    machine_types: client::MachineTypes,
    rest: Arc<Rest>,
}

#[derive(Default)]
pub struct Groups {
    pub groups: Vec<(GroupRef, InstanceGroupManager)>,
    /// These are the places that did not answer, where there may be more.
    pub unreachable: Vec<Scope>,
}

/// One that names instances moves the target by as many, which is a thousand at most.
pub enum Change<'a> {
    /// Creates instances with these names.
    Create(&'a [String]),
    /// Deletes these instances, which are either all URLs or all names.
    Delete(&'a [String]),
    /// Makes a resize request of this name, for instances with these names.
    Request(&'a str, &'a [String]),
    /// The target falls by the request's instances.
    CancelRequest(&'a str),
    DeleteRequest(&'a str),
}

impl Compute {
    pub async fn new(endpoint: &str, credentials: &Credentials, rest: &Arc<Rest>) -> Result<Self, CloudError> {
        macro_rules! build {
            ($client:ident) => {
                (client::$client::builder().with_endpoint(endpoint).with_credentials(credentials.clone()))
                    .with_retry_policy(NeverRetry)
                    .with_attempt_timeout(TIMEOUT)
                    .build()
                    .await
                    .map_err(|error| rejected(format!("no client for {endpoint}: {}", root_cause(&error))))?
            };
        }
        Ok(Self {
            zonal: build!(InstanceGroupManagers),
            regional: build!(RegionInstanceGroupManagers),
            zone_operations: build!(ZoneOperations),
            region_operations: build!(RegionOperations),
            templates: build!(InstanceTemplates),
            region_templates: build!(RegionInstanceTemplates),
            machine_types: build!(MachineTypes),
            rest: rest.clone(),
        })
    }

    pub async fn groups(&self, project: &str) -> Result<Groups, CloudError> {
        let call = Call { permission: "compute.instanceGroupManagers.list", subject: project };
        let (mut all, mut token) = (Groups::default(), None);
        for _ in 0..MOST_PAGES {
            let request = self.zonal.aggregated_list().set_project(project).set_max_results(500u32);
            let page = call.send(request.set_or_clear_page_token(token).send()).await?;
            all.unreachable.extend(page.unreachables.iter().map(|place| Scope::named(last_segment(place))));
            for (scope, list) in page.items {
                let Some(scope) = Scope::parse(&scope) else { continue };
                if list.warning.is_some_and(|warning| warning.code == Some(Code::Unreachable)) {
                    all.unreachable.push(scope.clone());
                }
                for group in list.instance_group_managers {
                    let name = group.name.clone().unwrap_or_default();
                    all.groups.push((GroupRef { project: project.into(), scope: scope.clone(), name }, group));
                }
            }
            token = page.next_page_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(call.endless())
    }

    pub async fn group(&self, place: &GroupRef) -> Result<InstanceGroupManager, CloudError> {
        let GroupRef { project, scope, name } = place;
        let call = Call { permission: "compute.instanceGroupManagers.get", subject: name };
        match scope {
            Scope::Zone(zone) => {
                let request = self.zonal.get().set_project(project).set_zone(zone);
                call.send(request.set_instance_group_manager(name).send()).await
            }
            Scope::Region(region) => {
                let request = self.regional.get().set_project(project).set_region(region);
                call.send(request.set_instance_group_manager(name).send()).await
            }
        }
    }

    pub async fn instances(&self, place: &GroupRef) -> Result<Vec<ManagedInstance>, CloudError> {
        let GroupRef { project, scope, name } = place;
        let call = Call { permission: "compute.instanceGroupManagers.list", subject: name };
        let (mut all, mut token) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let (instances, next) = match scope {
                Scope::Zone(zone) => {
                    let request = self.zonal.list_managed_instances().set_project(project).set_zone(zone);
                    let request = request.set_instance_group_manager(name).set_or_clear_page_token(token);
                    let page = call.send(request.send()).await?;
                    (page.managed_instances, page.next_page_token)
                }
                Scope::Region(region) => {
                    let request = self.regional.list_managed_instances().set_project(project).set_region(region);
                    let request = request.set_instance_group_manager(name).set_or_clear_page_token(token);
                    let page = call.send(request.send()).await?;
                    (page.managed_instances, page.next_page_token)
                }
            };
            all.extend(instances);
            token = next.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(call.endless())
    }

    pub async fn resize_requests<T: DeserializeOwned>(&self, place: &GroupRef) -> Result<Vec<T>, CloudError> {
        self.rest.resize_requests(place).await
    }

    pub async fn template(&self, url: &str) -> Result<model::InstanceProperties, CloudError> {
        let call = |subject| Call { permission: "compute.instanceTemplates.get", subject };
        let template = match segments(url)[..] {
            ["projects", project, "global", "instanceTemplates", name] => {
                call(name).send(self.templates.get().set_project(project).set_instance_template(name).send()).await?
            }
            ["projects", project, "regions", region, "instanceTemplates", name] => {
                let request = self.region_templates.get().set_project(project).set_region(region);
                call(name).send(request.set_instance_template(name).send()).await?
            }
            _ => return Err(rejected(format!("{url:?} is not the URL of an instance template"))),
        };
        Ok(template.properties.unwrap_or_default())
    }

    pub async fn machine_type(&self, project: &str, zone: &str, name: &str) -> Result<model::MachineType, CloudError> {
        let request = self.machine_types.get().set_project(project).set_zone(zone).set_machine_type(name);
        Call { permission: "compute.machineTypes.get", subject: name }.send(request.send()).await
    }

    pub async fn machine_types(&self, project: &str, zone: &str) -> Result<Vec<model::MachineType>, CloudError> {
        let call = Call { permission: "compute.machineTypes.list", subject: zone };
        let (mut all, mut token) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let request = self.machine_types.list().set_project(project).set_zone(zone);
            let page = call.send(request.set_or_clear_page_token(token).send()).await?;
            all.extend(page.items);
            token = page.next_page_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(call.endless())
    }

    /// Returns when the group has taken the change on, which is before any instance is made or gone.
    pub async fn change(&self, place: &GroupRef, change: Change<'_>) -> Result<(), CloudError> {
        // Compute Engine answers a repeat of a request ID with the first request's operation.
        let request_id = uuid::Uuid::new_v4().to_string();
        let started = match self.start(place, &change, &request_id).await {
            Err(doubt) if doubt.kind == CloudErrorKind::Uncertain => {
                sleep(PAUSE).await;
                self.start(place, &change, &request_id).await.map_err(|_| doubt)?
            }
            result => result?,
        };
        let done = timeout(TIMEOUT, self.wait(place, started)).await;
        let done = done.map_err(|_| uncertain(format!("an operation on {} is still running", place.name)))?;
        let done = done.map_err(|error| uncertain(format!("an operation's outcome is unknown: {error}")))?;
        let Some(errors) = done.error else { return Ok(()) };
        let first = errors.errors.into_iter().next().unwrap_or_default();
        let is_definite = done.http_error_status_code.is_some_and(|status| (400..500).contains(&status));
        let otherwise = if is_definite { CloudErrorKind::Rejected } else { CloudErrorKind::Uncertain };
        let error = failure(first.code.as_deref(), first.message.as_deref(), otherwise);
        Err(CloudError::new(error.kind, format!("an operation on {} failed with {error}", place.name)))
    }

    async fn start(&self, place: &GroupRef, change: &Change<'_>, id: &str) -> Result<Operation, CloudError> {
        let GroupRef { project, scope, name } = place;
        let call = Call { permission: "compute.instanceGroupManagers.update", subject: name };
        let config = |name: &String| model::PerInstanceConfig::new().set_name(name);
        macro_rules! send {
            ($request:expr) => {
                call.send($request.set_project(project).set_instance_group_manager(name).set_request_id(id).send())
                    .await
            };
        }
        let on_request = async |method, path: String, body| {
            call.send(self.rest.write_resize_request(place, (method, &path), id, body)).await
        };
        match (change, scope) {
            (Change::Request(request, names), _) => {
                let instances = Value::from_iter(names.iter().map(|name| json!({"name": name})));
                on_request(Method::POST, String::new(), json!({"name": request, "instances": instances})).await
            }
            (Change::CancelRequest(request), _) => {
                on_request(Method::POST, format!("/{request}/cancel"), Value::Null).await
            }
            (Change::DeleteRequest(request), _) => on_request(Method::DELETE, format!("/{request}"), Value::Null).await,
            (Change::Create(names), Scope::Zone(zone)) => {
                let body = model::InstanceGroupManagersCreateInstancesRequest::new();
                let body = body.set_instances(names.iter().map(config));
                send!(self.zonal.create_instances().set_zone(zone).set_body(body))
            }
            (Change::Create(names), Scope::Region(region)) => {
                let body = model::RegionInstanceGroupManagersCreateInstancesRequest::new();
                let body = body.set_instances(names.iter().map(config));
                send!(self.regional.create_instances().set_region(region).set_body(body))
            }
            (Change::Delete(instances), Scope::Zone(zone)) => {
                let body = model::InstanceGroupManagersDeleteInstancesRequest::new().set_instances(*instances);
                let body = body.set_skip_instances_on_validation_error(true);
                send!(self.zonal.delete_instances().set_zone(zone).set_body(body))
            }
            (Change::Delete(instances), Scope::Region(region)) => {
                let body = model::RegionInstanceGroupManagersDeleteInstancesRequest::new().set_instances(*instances);
                let body = body.set_skip_instances_on_validation_error(true);
                send!(self.regional.delete_instances().set_region(region).set_body(body))
            }
        }
    }

    /// The server may answer before the operation is done.
    async fn wait(&self, place: &GroupRef, mut operation: Operation) -> Result<Operation, CloudError> {
        let (project, name) = (&place.project, operation.name.clone().unwrap_or_default());
        let call = |permission| Call { permission, subject: &place.name };
        let mut pause = Duration::ZERO;
        while operation.status != Some(operation::Status::Done) {
            sleep(std::mem::replace(&mut pause, PAUSE)).await;
            let result = match &place.scope {
                Scope::Zone(zone) => {
                    let request = self.zone_operations.wait().set_project(project).set_zone(zone);
                    call("compute.zoneOperations.get").send(request.set_operation(&name).send()).await
                }
                Scope::Region(region) => {
                    let request = self.region_operations.wait().set_project(project).set_region(region);
                    call("compute.regionOperations.get").send(request.set_operation(&name).send()).await
                }
            };
            match result {
                Ok(latest) => operation = latest,
                Err(CloudError { kind: CloudErrorKind::Throttled(wait), .. }) => pause += wait.unwrap_or(PAUSE),
                Err(CloudError { kind: CloudErrorKind::Uncertain, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(operation)
    }
}
