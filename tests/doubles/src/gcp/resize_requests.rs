//! A group's resize requests. Their instances are listed while they wait, and are made all at once.

use serde_json::{Value, json};

use super::Group;
use crate::server::Request;

#[derive(Clone)]
pub struct ResizeRequest {
    pub name: String,
    pub instances: Vec<String>,
    pub state: &'static str,
    pub error: Option<&'static str>,
}

impl Group {
    /// Sets it up as Google's guide to resize requests says.
    pub fn flex_start(mut self) -> Self {
        self.template["scheduling"] = json!({"provisioningModel": "FLEX_START", "maxRunDuration": {"seconds": "3600"}});
        self.overrides["instanceLifecyclePolicy"] = json!({"defaultActionOnFailure": "DO_NOTHING"});
        self
    }

    pub(super) fn is_awaited(&self, machine: &str) -> bool {
        self.requests.iter().any(|own| own.state == "ACCEPTED" && own.instances.iter().any(|name| name == machine))
    }

    /// Ends the requests that wait, and takes their instances away.
    pub fn fail_requests(&mut self, code: &'static str) {
        for request in self.requests.iter_mut().filter(|own| own.state == "ACCEPTED") {
            (request.state, request.error) = ("FAILED", Some(code));
            self.machines.retain(|machine| !request.instances.contains(&machine.name));
        }
    }

    pub(super) fn list_requests(&self) -> Vec<Value> {
        let describe = |own: &ResizeRequest| {
            let instances = Value::from_iter(own.instances.iter().map(|name| json!({"name": name})));
            let status = own.error.map(|code| json!({"error": {"errors": [{"code": code, "message": "It failed."}]}}));
            json!({"name": own.name, "state": own.state, "instances": instances, "status": status})
        };
        self.requests.iter().map(describe).collect()
    }

    /// Returns `None` if the group or the request's state does not allow the call.
    pub(super) fn write_request(&mut self, operation: &str, call: &Request) -> Option<()> {
        if operation == "insertRequest" {
            let has_no_repairs = self.overrides["instanceLifecyclePolicy"]["defaultActionOnFailure"] == "DO_NOTHING";
            let configs = call.body["instances"].as_array().filter(|_| has_no_repairs)?;
            let instances: Vec<String> =
                configs.iter().filter_map(|own| own["name"].as_str()).map(Into::into).collect();
            instances.iter().for_each(|name| self.create(name));
            let name = call.body["name"].as_str().filter(|name| name.len() <= 63)?.into();
            self.requests.push(ResizeRequest { name, instances, state: "ACCEPTED", error: None });
            return Some(());
        }
        let at = self.requests.iter().position(|own| own.name == call.id("resizeRequests"))?;
        let request = &mut self.requests[at];
        match (operation, request.state) {
            ("cancelRequest", "ACCEPTED") => {
                request.state = "CANCELLED";
                self.machines.retain(|machine| !request.instances.contains(&machine.name));
            }
            ("deleteRequest", "SUCCEEDED" | "FAILED" | "CANCELLED") => drop(self.requests.remove(at)),
            _ => return None,
        }
        Some(())
    }
}
