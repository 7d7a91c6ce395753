//! One managed instance group. Its target is always the number of instances that are not going.

use plimsoll_provider::contract::FalseRead;
use serde_json::{Value, json};

use super::resize_requests::ResizeRequest;
use super::{BASE, PROJECT, REGION, ZONE};

#[derive(Clone)]
pub struct Group {
    pub regional: bool,
    /// Where its instances are.
    pub zone: &'static str,
    /// Fields that replace the manager's own.
    pub overrides: Value,
    /// The `properties` of its template, whose name ends in `template_version`.
    pub template: Value,
    pub template_version: u32,
    /// Fields of its node pool, if it is GKE's.
    pub pool: Option<Value>,
    /// The GKE cluster that lists that pool.
    pub cluster: &'static str,
    pub false_read: FalseRead,
    pub machines: Vec<Machine>,
    /// The code with which every attempt to make an instance fails.
    pub launch_failure: Option<&'static str>,
    pub requests: Vec<ResizeRequest>,
}

#[derive(Clone)]
pub struct Machine {
    pub name: String,
    pub action: &'static str,
    /// This is `None` until the machine exists.
    pub status: Option<&'static str>,
    pub error: Option<&'static str>,
    /// It has no URL yet.
    pub queued: bool,
    /// It is in the standby pool, outside the target.
    pub standby: bool,
    pub template_version: u32,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            regional: false,
            zone: ZONE,
            overrides: json!({}),
            template: json!({
                "machineType": "n2-standard-4",
                "disks": [{"boot": true, "initializeParams": {"diskSizeGb": "100"}}],
                "metadata": {"items": []},
            }),
            template_version: 1,
            pool: None,
            cluster: "demo",
            false_read: FalseRead::default(),
            machines: Vec::new(),
            launch_failure: None,
            requests: Vec::new(),
        }
    }
}

impl Group {
    pub fn running(mut self, count: u32) -> Self {
        self.resize(count);
        self.settle();
        self
    }

    pub fn with_metadata(mut self, key: &str, value: &str) -> Self {
        if let Some(items) = self.template["metadata"]["items"].as_array_mut() {
            items.push(json!({"key": key, "value": value}));
        }
        self
    }

    /// Adds instances, as an outsider would.
    pub fn resize(&mut self, target: u32) {
        for _ in self.target()..target {
            self.create(&format!("node-{}", &uuid::Uuid::new_v4().to_string()[..8]));
        }
    }

    pub fn create(&mut self, name: &str) {
        self.machines.push(Machine {
            name: name.into(),
            action: "CREATING",
            status: None,
            error: None,
            queued: false,
            standby: false,
            template_version: self.template_version,
        });
    }

    /// Lets time pass.
    pub fn settle(&mut self) {
        self.machines.retain(|machine| machine.action != "DELETING");
        for request in self.requests.iter_mut().filter(|own| own.state == "ACCEPTED" && self.launch_failure.is_none()) {
            request.state = "SUCCEEDED";
        }
        let awaited = Vec::from_iter(self.machines.iter().map(|machine| self.is_awaited(&machine.name)));
        for (machine, _) in
            self.machines.iter_mut().zip(awaited).filter(|(own, waits)| own.action == "CREATING" && !waits)
        {
            machine.error = self.launch_failure;
            if machine.error.is_none() {
                (machine.action, machine.status, machine.queued) = ("NONE", Some("RUNNING"), false);
            }
        }
    }

    pub fn target(&self) -> u32 {
        self.machines.iter().filter(|machine| machine.action != "DELETING" && !machine.standby).count() as u32
    }

    /// The providerIDs of the machines that exist and are not going, in order.
    pub fn members(&self) -> Vec<String> {
        let existing = self.machines.iter().filter(|machine| machine.status.is_some() && machine.action != "DELETING");
        let mut ids: Vec<_> =
            existing.map(|machine| format!("gce://{PROJECT}/{}/{}", self.zone, machine.name)).collect();
        ids.sort();
        ids
    }

    pub(super) fn scope(&self) -> String {
        if self.regional { format!("regions/{REGION}") } else { format!("zones/{}", self.zone) }
    }

    pub(super) fn url(&self, name: &str) -> String {
        format!("{BASE}/{}/instanceGroupManagers/{name}", self.scope())
    }

    pub(super) fn instance_url(&self, machine: &Machine) -> String {
        format!("{BASE}/zones/{}/instances/{}", self.zone, machine.name)
    }

    fn template_url(&self, name: &str, version: u32) -> String {
        let home = if self.regional { self.scope() } else { "global".into() };
        format!("{BASE}/{home}/instanceTemplates/{name}-{version}")
    }

    pub(super) fn manager(&self, name: &str) -> Value {
        let template = self.template_url(name, self.template_version);
        let doing = |action| self.machines.iter().filter(|machine| machine.action == action).count();
        let zones = json!({"zones": [{"zone": format!("{BASE}/zones/{}", self.zone)}]});
        let mut manager = json!({
            "name": name,
            "selfLink": self.url(name),
            "baseInstanceName": name,
            "targetSize": if self.false_read.zero_target { 0 } else { self.target() },
            "targetStoppedSize": self.machines.iter().filter(|machine| machine.standby).count(),
            "instanceTemplate": template,
            "versions": [{"instanceTemplate": template, "targetSize": {"calculated": self.target()}}],
            "currentActions": {
                "none": doing("NONE"),
                "creating": doing("CREATING"),
                "recreating": doing("RECREATING"),
                "deleting": doing("DELETING"),
            },
            "status": {"isStable": doing("NONE") == self.machines.len(), "versionTarget": {"isReached": true}},
            "listManagedInstancesResults": "PAGINATED",
            "distributionPolicy": self.regional.then_some(zones),
            "updatePolicy": {"type": "OPPORTUNISTIC", "instanceRedistributionType": self.regional.then_some("NONE")},
        });
        for (field, value) in self.overrides.as_object().into_iter().flatten() {
            manager[field] = value.clone();
        }
        manager
    }

    pub(super) fn instances(&self, name: &str) -> Vec<Value> {
        let instance = |machine: &Machine| {
            let attempt =
                |code| json!({"errors": {"errors": [{"code": code, "message": "Instance creation failed."}]}});
            json!({
                "name": machine.name,
                "instance": (!machine.queued).then(|| self.instance_url(machine)),
                "currentAction": machine.action,
                "instanceStatus": machine.status,
                "targetStatus": machine.standby.then_some("STOPPED"),
                "version": {"instanceTemplate": self.template_url(name, machine.template_version)},
                "lastAttempt": machine.error.map(attempt),
            })
        };
        self.machines.iter().filter(|_| !self.false_read.no_instances).map(instance).collect()
    }
}
