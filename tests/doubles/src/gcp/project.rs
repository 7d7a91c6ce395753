//! The project's state, and its answer to each call.

use std::collections::{BTreeMap, BTreeSet};

use crate::server::{Lag, Reply, Request, Service};
use serde_json::{Value, json};

use super::{Group, PROJECT, ZONE, catalogue};

/// Everything that a test may set or inspect.
#[derive(Default)]
pub struct Project {
    pub groups: BTreeMap<String, Group>,
    /// The most items in one page, whatever is asked for.
    pub page_size: Option<usize>,
    pub lag: Lag<Group>,
    /// Operations that IAM refuses.
    pub denied: BTreeSet<&'static str>,
    /// Scopes, such as `zones/europe-west1-b`, that a listing leaves out.
    pub unreachable: BTreeSet<String>,
    /// The certificate, in PEM, that signs each GKE cluster's API server's.
    pub authorities: BTreeMap<&'static str, String>,
    /// GKE clusters that the list leaves out, as when their zone is down.
    pub missing_clusters: BTreeSet<&'static str>,
    /// The next write is accepted, has no effect, and ends with this status and code.
    pub failing_operation: Option<(u16, &'static str)>,
    /// The code with which each machine type's launches fail, once time passes for the whole project.
    pub failing_types: BTreeMap<String, &'static str>,
    /// The code with which the creation of a node pool ends.
    pub failing_pools: Option<&'static str>,
    /// GKE is upgrading the clusters, and creates and deletes no pool.
    pub is_upgrading: bool,
    /// The control plane's version, if it is ahead of the pool `general`. Its earlier patches are withdrawn.
    pub control_plane: Option<&'static str>,
    /// Those of the first zone.
    pub reservations: Vec<Value>,
    pub commitments: Vec<Value>,
    /// Tokens expire as they are issued.
    pub short_tokens: bool,
    /// How each ends, by its request ID.
    operations: BTreeMap<String, Value>,
    tokens: u32,
}

/// An error as Compute Engine writes it.
pub fn refusal(status: u16, reason: &str) -> Reply {
    let message = format!("The double says {reason}.");
    let errors = json!([{"message": message, "domain": "global", "reason": reason}]);
    Reply::new(status, json!({"error": {"code": status, "message": message, "errors": errors}}))
}

impl Service for Project {
    fn operation(request: &Request) -> &'static str {
        match request.path.split('/').collect::<Vec<_>>()[..] {
            [_, "token"] => "token",
            [_, "computeMetadata", ..] => "metadata",
            [.., "aggregated", "instanceGroupManagers"] => "aggregatedList",
            [.., "instanceGroupManagers", _] => "get",
            [.., "listManagedInstances"] => "listManagedInstances",
            [.., "createInstances"] => "createInstances",
            [.., "deleteInstances"] => "deleteInstances",
            [.., "resizeRequests"] if request.method == "POST" => "insertRequest",
            [.., "resizeRequests"] => "listRequests",
            [.., "resizeRequests", _, "cancel"] => "cancelRequest",
            [.., "resizeRequests", _] if request.method == "DELETE" => "deleteRequest",
            [.., "operations", _, "wait"] => "wait",
            [.., "instanceTemplates", _] => "instanceTemplates",
            [.., "machineTypes", _] => "machineTypes",
            [.., "machineTypes"] => "listMachineTypes",
            [.., "reservations"] => "reservations",
            [.., "commitments"] => "commitments",
            [.., "nodePools"] if request.method == "POST" => "createPool",
            [.., "nodePools", _] if request.method == "DELETE" => "deletePool",
            [.., "projects", call] if call == format!("{PROJECT}:testIamPermissions") => "testIamPermissions",
            [.., "clusters"] => "clusters",
            [.., "skus"] => "skus",
            _ => "unknown",
        }
    }

    fn serve(&mut self, operation: &'static str, request: &Request) -> Reply {
        if self.denied.contains(operation) {
            return refusal(403, "forbidden");
        }
        if !["token", "metadata"].contains(&operation) && !request.header("authorization").starts_with("Bearer secret-")
        {
            return refusal(401, "authError");
        }
        let project = request.id("projects").trim_end_matches(":testIamPermissions");
        if project == PROJECT && ["createPool", "deletePool"].contains(&operation) {
            return self.serve_pool(operation, request);
        }
        let body = if ["", PROJECT].contains(&project) { self.answer(operation, request) } else { None };
        body.map_or_else(|| refusal(404, "notFound"), |body| Reply::new(200, body))
    }
}

impl Project {
    fn answer(&mut self, operation: &str, request: &Request) -> Option<Value> {
        let size = self.page_size.unwrap_or(500);
        let page = |all: Vec<Value>| {
            let (items, next) = request.page("pageToken", all, size);
            Some(json!({"items": (!items.is_empty()).then_some(items), "nextPageToken": next}))
        };
        match operation {
            "token" => {
                self.tokens += 1;
                let (token, lifetime) = (format!("secret-{}", self.tokens), if self.short_tokens { 1 } else { 3600 });
                Some(json!({"access_token": token, "token_type": "Bearer", "expires_in": lifetime}))
            }
            "metadata" if request.header("metadata-flavor") != "Google" => None,
            "metadata" if request.path.ends_with("/project/project-id") => Some(PROJECT.into()),
            "metadata" if request.path.ends_with("/instance/zone") => Some(format!("projects/123/zones/{ZONE}").into()),
            "aggregatedList" => Some(self.aggregated_list(request, size)),
            "get" => Some(self.read(request)?.manager(request.id("instanceGroupManagers"))),
            "listManagedInstances" => {
                let instances = self.read(request)?.instances(request.id("instanceGroupManagers"));
                let (instances, next) = request.page("pageToken", instances, size);
                Some(json!({"managedInstances": instances, "nextPageToken": next}))
            }
            "listRequests" => page(self.groups.get(request.id("instanceGroupManagers"))?.list_requests()),
            "createInstances" | "deleteInstances" | "insertRequest" | "cancelRequest" | "deleteRequest" => {
                self.write(operation, request)
            }
            "wait" => self.operations.get(request.id("operations").strip_prefix("operation-")?).cloned(),
            "instanceTemplates" => {
                let name = request.id("instanceTemplates");
                Some(json!({"name": name, "properties": self.groups.get(name.rsplit_once('-')?.0)?.template}))
            }
            "machineTypes" => catalogue::machine_type(request.id("machineTypes")),
            "listMachineTypes" => page(catalogue::machine_types(request.id("zones"))),
            "reservations" => page(if request.id("zones") == ZONE { self.reservations.clone() } else { Vec::new() }),
            "commitments" => page(self.commitments.clone()),
            "testIamPermissions" => {
                let is_held = |it: &&Value| **it != "container.clusters.update" || !self.denied.contains("createPool");
                Some(
                    json!({"permissions": Vec::from_iter(request.body["permissions"].as_array()?.iter().filter(is_held))}),
                )
            }
            "clusters" => Some(self.clusters()),
            "skus" => {
                let (skus, next) = request.page("pageToken", catalogue::skus(), size.min(8));
                Some(json!({"skus": skus, "nextPageToken": next.unwrap_or_default()}))
            }
            _ => None,
        }
    }

    fn aggregated_list(&mut self, request: &Request, size: usize) -> Value {
        let reachable = self.groups.iter().filter(|(_, group)| !self.unreachable.contains(&group.scope()));
        let (page, next) = request.page("pageToken", reachable.collect(), size);
        let mut managers = BTreeMap::<String, Vec<Value>>::new();
        for (name, group) in page {
            managers.entry(group.scope()).or_default().push(self.lag.read(name, group).manager(name));
        }
        let mut items = json!({"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}});
        for (scope, managers) in managers {
            items[scope] = json!({"instanceGroupManagers": managers});
        }
        for scope in &self.unreachable {
            items[scope] = json!({"warning": {"code": "UNREACHABLE"}});
        }
        json!({"items": items, "nextPageToken": next})
    }

    fn read(&mut self, request: &Request) -> Option<Group> {
        let name = request.id("instanceGroupManagers");
        let group = self.groups.get(name).filter(|group| request.path.contains(&group.scope()))?;
        Some(self.lag.read(name, group))
    }

    fn write(&mut self, operation: &str, request: &Request) -> Option<Value> {
        let (name, id) = (request.id("instanceGroupManagers"), request.parameter("requestId"));
        let running = json!({"name": format!("operation-{id}"), "status": "RUNNING"});
        if self.operations.contains_key(id) {
            return Some(running);
        }
        let group = self.groups.get_mut(name).filter(|group| request.path.contains(&group.scope()))?;
        let instances = request.body["instances"].as_array().map_or(&[][..], Vec::as_slice);
        let mut done = json!({"name": running["name"], "status": "DONE"});
        let too_many = (instances.len() > 1000).then_some((400, "INVALID_FIELD_VALUE"));
        let exists = |config: &Value| group.machines.iter().any(|machine| config["name"] == machine.name);
        let repeated = instances.iter().any(exists).then_some((409, "RESOURCE_ALREADY_EXISTS"));
        let mut fail = |status: u16, code: &str| {
            done["httpErrorStatusCode"] = status.into();
            done["error"] = json!({"errors": [{"code": code, "message": "The operation failed."}]});
        };
        if let Some((status, code)) = self.failing_operation.take().or(too_many).or(repeated) {
            fail(status, code);
        } else if operation.ends_with("Request") {
            if operation != "deleteRequest" {
                self.lag.before_write(name, group);
            }
            group.write_request(operation, request).unwrap_or_else(|| fail(400, "INVALID_USAGE"));
        } else if operation == "createInstances" {
            self.lag.before_write(name, group);
            instances.iter().filter_map(|config| config["name"].as_str()).for_each(|name| group.create(name));
        } else {
            let before = group.clone();
            self.lag.before_write(name, &before);
            for machine in &mut group.machines {
                let handle = if machine.queued { machine.name.clone() } else { before.instance_url(machine) };
                if instances.contains(&handle.into()) && !before.is_awaited(&machine.name) {
                    machine.action = "DELETING";
                }
            }
        }
        self.operations.insert(id.into(), done);
        Some(running)
    }
}
