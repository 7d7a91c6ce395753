//! The rights that `run` uses with these flags, put to the API server one by one.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ServiceAccount;
use plimsoll_controller::names::{WEBHOOK_CONFIGURATION, WEBHOOK_SECRET};
use plimsoll_controller::{Api, Collection, Discovery, Failure};
use plimsoll_model::Kind;
use plimsoll_model::autoscaling::{HpaMode, ScalingKind, VpaMode};
use plimsoll_objects::api_of;
use serde_json::{Value, json};

use super::cluster::{has_open_groups, serves_scaling, unserved_kinds};
use super::{Finding, Severity};
use crate::api::select;
use crate::clouds::Cloud;
use crate::flags::Options;

/// Verbs on one resource, which is spelled as `kubectl auth can-i` has it: `pods/eviction`, `leases.coordination.k8s.io`.
#[derive(Clone, Default)]
pub struct Right {
    verbs: &'static str,
    resource: String,
    namespace: String,
    name: String,
}

pub fn right(verbs: &'static str, resource: impl Into<String>) -> Right {
    Right { verbs, resource: resource.into(), ..Right::default() }
}

impl Right {
    pub fn on(self, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..self }
    }

    fn attributes(&self, verb: &str) -> Value {
        let (whole, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        let (resource, group) = whole.split_once('.').unwrap_or((whole, ""));
        // RBAC cannot tie `create` to a name.
        let name = if verb == "create" { "" } else { &self.name };
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": self.namespace, "name": name})
    }
}

const SURGE: &str = "surge Deployments";
const POD_SCALERS: &str = "act on PodScalers";

/// What some rights are for, and how bad it is to lack them.
pub struct Purpose(pub &'static str, pub Severity, pub Vec<Right>);

fn reading(kind: Kind) -> Right {
    let api = api_of(kind);
    right("list,watch", format!("{}.{}", api.plural, api.group).trim_end_matches('.'))
}

/// The right to read one of the `unserved` kinds is of no use.
fn purposes(options: &Options, has_open_groups: bool, unserved: &[Kind]) -> Vec<Purpose> {
    use Severity::{Problem, Warning};
    let general = &options.settings.general;
    let essential = [Kind::Node, Kind::Pod, Kind::PodDisruptionBudget];
    let is_read = |kind: &Kind| match kind {
        Kind::ConfigMap => false,
        Kind::InstanceType => has_open_groups && options.cloud.is_some_and(Cloud::is_local),
        Kind::Commitment => has_open_groups,
        _ => general.reads(*kind) && !essential.contains(kind) && !unserved.contains(kind),
    };
    let others = Kind::ALL.into_iter().filter(is_read);
    let status = |verbs| right(verbs, "configmaps").on(&general.namespace, &general.status_config_map);
    let mut all = vec![
        Purpose("read nodes, pods and budgets", Problem, essential.map(reading).into()),
        Purpose("read the rest that plans take into account", Warning, others.map(reading).collect()),
    ];
    if options.controller.dry_run {
        return all;
    }
    all.extend([
        Purpose("drain nodes", Problem, vec![right("get,update", "nodes"), right("create", "pods/eviction")]),
        Purpose("keep state across restarts", Problem, vec![status("create,get,update")]),
        Purpose("write Events", Warning, vec![right("create", "events")]),
        Purpose(
            "report on NodeGroups and keep a second Plimsoll off them",
            Warning,
            vec![right("patch", "nodegroups.plimsoll.dev/status")],
        ),
    ]);
    if !options.skips_election {
        let (key, _) = options.lease();
        let lease = right("create,get,update", "leases.coordination.k8s.io").on(&key.namespace, &key.name);
        all.push(Purpose("elect a leader", Problem, vec![lease]));
    }
    for (kind, severity) in
        [(Kind::ProvisioningRequest, Problem), (Kind::CapacityBuffer, Warning), (Kind::CapacityQuota, Warning)]
    {
        let Right { resource, .. } = reading(kind);
        let rights = vec![reading(kind), right("patch", format!("{resource}/status"))];
        all.extend(general.reads(kind).then_some(Purpose("answer requests for capacity", severity, rights)));
    }
    if options.settings.drain.surge {
        all.push(Purpose(SURGE, Warning, vec![right("get,update", "deployments.apps")]));
    }
    if options.settings.scale_up.defers_nodes {
        all.push(Purpose(
            "steer pods to new nodes",
            Warning,
            vec![right("get", "pods"), right("update", "pods/status")],
        ));
    }
    if options.settings.scale_down.attrition && !options.settings.pods.deletion_cost {
        all.push(Purpose("empty nodes by deletion costs", Warning, vec![right("patch", "pods")]));
    }
    all.extend(pod_scaling(options));
    all.push(if options.cloud == Some(Cloud::Fake) {
        let heartbeats = right("create,patch", "leases.coordination.k8s.io").on("kube-node-lease", "");
        let kubelet =
            [("create,patch,delete", "nodes"), ("patch", "nodes/status"), ("patch", "pods/status"), ("delete", "pods")];
        let rights = kubelet.map(|(verbs, resource)| right(verbs, resource)).into_iter().chain([heartbeats]);
        Purpose("play the fake nodes' kubelet", Problem, rights.collect())
    } else if options.cloud.is_some_and(Cloud::is_local) {
        Purpose(
            "serve notices and delete the Nodes of removed containers",
            Problem,
            vec![right("patch,delete", "nodes")],
        )
    } else {
        Purpose("show the cloud's groups as NodeGroups", Warning, vec![right("create", "nodegroups.plimsoll.dev")])
    });
    all
}

fn pod_scaling(options: &Options) -> Vec<Purpose> {
    use Severity::{Problem, Warning};
    let (settings, namespace) = (&options.settings.pods, &options.settings.general.namespace);
    let (hpas, vpas) = ("horizontalpodautoscalers.autoscaling", "verticalpodautoscalers.autoscaling.k8s.io");
    let webhooks = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
    let watching = vec![right("list,watch", hpas), right("list", "pods.metrics.k8s.io")];
    let owning = vec![right("get,update", "deployments.apps/scale"), right("patch", format!("{hpas}/status"))];
    let recommending = vec![
        right("list,watch", vpas),
        right("patch", format!("{vpas}/status")),
        right("list,watch,create,patch,delete", "verticalpodautoscalercheckpoints.autoscaling.k8s.io"),
    ];
    let serving = vec![
        right("create,get,patch", webhooks).on("", WEBHOOK_CONFIGURATION),
        right("create,get,update", "secrets").on(namespace, WEBHOOK_SECRET),
    ];
    let all = [
        (settings.hpa != HpaMode::Off, Purpose("predict HPAs' pods", Warning, watching)),
        (settings.timetables, Purpose("buy ahead of CronJobs", Warning, vec![right("list,watch", "cronjobs.batch")])),
        (settings.hpa == HpaMode::Own, Purpose("act on HPAs", Problem, owning)),
        (settings.deletion_cost, Purpose("set deletion costs", Problem, vec![right("patch", "pods")])),
        (settings.vpa != VpaMode::Off, Purpose("recommend sizes", Problem, recommending)),
        (settings.vpa == VpaMode::Apply, Purpose("apply sizes", Problem, vec![right("patch", "pods/resize")])),
        (settings.serves_webhook(), Purpose("serve the webhook", Problem, serving)),
    ];
    all.into_iter().filter_map(|(is_on, purpose)| is_on.then_some(purpose)).collect()
}

/// No flag turns PodScalers on, so their rights go by those that exist.
async fn pod_scalers(api: &Api) -> Option<Purpose> {
    let all = select(api, &Collection::of_scaling(ScalingKind::PodScaler, None), |_| true).await.ok()?;
    let any_has = |field: &str| all.iter().any(|own| own["spec"].get(field).is_some());
    let mut rights = vec![right("patch", "podscalers.plimsoll.dev/status")];
    rights.extend(any_has("maxReplicas").then(|| right("get,update", "deployments.apps/scale")));
    // A start-up boost is taken back in place in every mode.
    let boosts = |own: &Value| own.get("startupBoost").is_some();
    let resizes = |vertical: &Value| {
        !matches!(vertical["updatePolicy"]["updateMode"].as_str(), Some("Off" | "Initial"))
            || boosts(vertical)
            || vertical["resourcePolicy"]["containerPolicies"].as_array().is_some_and(|all| all.iter().any(boosts))
    };
    rights.extend(
        all.iter().filter_map(|own| own["spec"].get("vertical")).any(resizes).then(|| right("patch", "pods/resize")),
    );
    (!all.is_empty()).then_some(Purpose(POD_SCALERS, Severity::Problem, rights))
}

pub async fn check(
    api: &Api,
    discovery: &Discovery<'_>,
    options: &Options,
    service_account: Option<&str>,
) -> Vec<Finding> {
    let mut purposes = purposes(options, has_open_groups(discovery).await, &unserved_kinds(discovery).await);
    if options.settings.pods.timetables && serves_scaling(discovery, ScalingKind::ScaledObject).await {
        let rights = vec![right("list,watch", "scaledobjects.keda.sh")];
        purposes.push(Purpose("buy ahead of KEDA's cron triggers", Severity::Warning, rights));
    }
    if !options.controller.dry_run {
        purposes.extend(pod_scalers(api).await);
    }
    review(api, options, service_account, "you", purposes).await
}

/// Without a service account, it asks about the credentials of `api`, and calls them `caller`.
pub async fn review(
    api: &Api,
    options: &Options,
    service_account: Option<&str>,
    caller: &str,
    purposes: Vec<Purpose>,
) -> Vec<Finding> {
    let usual = options.settings.general.namespace.as_str();
    let account = service_account.map(|text| text.split_once('/').unwrap_or((usual, text)));
    let who = account.map_or(caller.into(), |(namespace, name)| format!("service account {namespace}/{name}"));
    let (kind, subject) = match account {
        None => ("SelfSubjectAccessReview", json!({})),
        Some((namespace, name)) => {
            let object = Collection::typed::<ServiceAccount>(Some(namespace)).object(name);
            if let Ok(None) = api.find(&object).await {
                let fix = "create it, or pass --service-account NAMESPACE/NAME with one that `kubectl get serviceaccounts -A` lists";
                return vec![Finding::problem(format!("{who} does not exist"), fix)];
            }
            let groups =
                ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
            (
                "SubjectAccessReview",
                json!({"user": format!("system:serviceaccount:{namespace}:{name}"), "groups": groups}),
            )
        }
    };
    let reviews = Collection::dynamic("authorization.k8s.io", "v1", &format!("{}s", kind.to_lowercase()), None);
    let lacking = async |right: &Right| {
        let mut verbs = Vec::new();
        for verb in right.verbs.split(',') {
            let mut review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": subject});
            review["spec"]["resourceAttributes"] = right.attributes(verb);
            let reply: Value = serde_json::from_str(&api.create(&reviews, &review).await?)?;
            verbs.extend((reply["status"]["allowed"] != true).then_some(verb));
        }
        let scope = if right.namespace.is_empty() { String::new() } else { format!(" in {}", right.namespace) };
        Ok::<_, Failure>((!verbs.is_empty()).then(|| format!("{} on {}{scope}", verbs.join(","), right.resource)))
    };

    let mut findings = Vec::new();
    for Purpose(purpose, severity, rights) in purposes {
        let missing: Vec<_> = match try_join_all(rights.iter().map(&lacking)).await {
            Ok(answers) => answers.into_iter().flatten().collect(),
            Err(failure) => {
                let fix = "run doctor as an administrator, or with that account's own kubeconfig";
                return vec![Finding::problem(format!("rights could not be checked: {failure}"), fix)];
            }
        };
        findings.push(if missing.is_empty() {
            Finding::ok(format!("{who} may {purpose}"))
        } else {
            let loss = if purpose == SURGE {
                ", so surge replicas are off and a lone replica is evicted without one"
            } else {
                ""
            };
            let chart = if purpose == POD_SCALERS { ". The chart does with `podScalers: true`" } else { "" };
            Finding {
                severity,
                fact: format!("{who} may not {purpose}{loss}"),
                fix: Some(format!("grant {}{chart}", missing.join("; "))),
            }
        });
    }
    findings
}
