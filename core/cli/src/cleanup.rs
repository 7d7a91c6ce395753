//! `plimsoll cleanup`: undoes every mark of Plimsoll's, so that leaving is safe even in mid-drain.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use clap::{Arg, Args};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::core::params::Patch;
use plimsoll_controller::names::{FORECASTS_MAP, WEBHOOK_CONFIGURATION, WEBHOOK_SECRET};
use plimsoll_controller::{Api, Collection, Discovery, Failure, MEMORY_KEY, ObjectRef, read_open_groups};
use plimsoll_model::autoscaling::{ScalingKind, Target};
use plimsoll_model::{Kind, Marks, Name, Object, ObjectKey, Stage, keys};
use plimsoll_objects::annotations::{DELETION_COST, OUR_DELETION_COST, OUR_NOMINATION, STAGE};
use plimsoll_objects::{NodeGroupStatus, apply_marks, apply_surge, translate};
use plimsoll_provider::staying;
use serde_json::{Value, json};

use crate::api::{items_at, key_of, select, text_at};
use crate::flags::{Flags, Options};
use crate::lease::lease_holder;
use crate::output::{self, Out, Safe, counted};

#[derive(Args)]
#[command(mut_args = hide_the_rest)]
pub struct CleanupArgs {
    #[command(flatten)]
    flags: Flags,
}

fn hide_the_rest(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "dry-run" => arg.help("Only list what would be undone").help_heading(None),
        "kubeconfig" | "context" | "namespace" | "cloud-provider" => arg,
        _ => arg.hide(true),
    }
}

struct Cleanup {
    api: Api,
    out: Out,
    dry_run: bool,
    done: usize,
    failed: usize,
}

pub async fn cleanup(args: CleanupArgs) -> Result<()> {
    let options = args.flags.options()?;
    let config = options.connection.config().await?;
    let api = Api::new(config.clone())?;
    api.check_access().await?;
    let holder = lease_holder(&api, &options).await;
    if let Ok(Some(holder)) = &holder {
        let holder = Safe(holder);
        output::warn(format_args!(
            "{holder} holds the Lease; if that is Plimsoll, stop it, or it will mark things again"
        ));
    }
    if let Err(error) = warn_of_open_groups(&api, &config, &options).await {
        output::warn(Safe(format_args!("the machines of open groups could not be counted: {error:#}")));
    }
    let mut cleanup = Cleanup { api, out: output::stdout(), dry_run: options.controller.dry_run, done: 0, failed: 0 };
    let own = cleanup.own_objects(&options.settings.general.namespace).await;
    let is_stopped = matches!(holder, Ok(None));
    let groups = cleanup.groups(&options.owner().config_map, is_stopped).await;
    let status = if is_stopped { cleanup.status(&options).await } else { Ok(()) };
    // A missing right for one kind must not leave the others marked.
    for outcome in [
        own,
        groups,
        status,
        cleanup.nodes().await,
        cleanup.surges().await,
        cleanup.pods().await,
        cleanup.scaled_to_zero().await,
    ] {
        if let Err(failure) = outcome {
            cleanup.fail(failure);
        }
    }
    let Cleanup { mut out, dry_run, done, failed, .. } = cleanup;
    let summary = match done {
        0 if failed == 0 => "There is nothing to undo.".into(),
        _ => format!("{} {} cleaned up.", counted(done, "object"), if dry_run { "would be" } else { "now" }),
    };
    let written = writeln!(out, "{summary}").and_then(|()| out.flush());
    ensure!(failed == 0, "{} failed, so marks may be left", counted(failed, "step"));
    Ok(written?)
}

/// No other autoscaler knows an open group's machines. The cloud also tells of those that have no Node or no NodeGroup.
async fn warn_of_open_groups(api: &Api, config: &kube::Config, options: &Options) -> Result<()> {
    let (open, mut sizes) = (read_open_groups(api).await?, BTreeMap::<Name, usize>::new());
    if let Some(cloud) = options.cloud {
        for (name, group) in cloud.router(options, config).await?.list(&open).await? {
            let group = group.ok().filter(|group| group.open.is_some());
            sizes.extend(group.map(|group| (name, staying(&group) as usize)));
        }
    } else if !open.is_empty() {
        let group_of = |node: &Value| node["metadata"]["labels"][keys::NODE_GROUP].as_str().map(Name::from);
        let is_open = |node: &Value| group_of(node).is_some_and(|name| open.contains_key(&name));
        let nodes = select(api, &Collection::of(Kind::Node, None), is_open).await?;
        nodes.iter().filter_map(group_of).for_each(|name| *sizes.entry(name).or_default() += 1);
    }
    for (name, size) in sizes.into_iter().filter(|(_, size)| *size > 0) {
        output::warn(Safe(format_args!(
            "the open group {name} has {}, which no other autoscaler will remove; drain and delete what is not needed",
            counted(size, "machine")
        )));
    }
    Ok(())
}

impl Cleanup {
    async fn nodes(&mut self) -> Result<(), Failure> {
        for node in select(&self.api, &Collection::of(Kind::Node, None), |node| our_marks(node).is_some()).await? {
            let key = key_of(&node);
            let unmark = |node: &mut Value| {
                our_marks(node).inspect(|_| apply_marks(node, Marks::default()));
            };
            let what = our_marks(&node).map(describe).unwrap_or_default();
            self.edit(format!("node/{key}: remove {what}"), &ObjectRef::of(Kind::Node, &key), unmark).await;
        }
        Ok(())
    }

    /// Gives up the NodeGroups, so that a Plimsoll installed elsewhere need not wait for the record to lapse. The rest
    /// of their status goes too, once no autoscaler keeps it current.
    async fn groups(&mut self, config_map: &str, is_stopped: bool) -> Result<(), Failure> {
        let is_ours = |group: &Value| group["status"]["controller"]["configMap"] == config_map;
        let mut cleared = if is_stopped { json!(NodeGroupStatus::default()) } else { json!({}) };
        cleared.as_object_mut().into_iter().flatten().for_each(|(_, value)| *value = Value::Null);
        cleared["controller"] = Value::Null;
        for group in select(&self.api, &Collection::of(Kind::NodeGroup, None), is_ours).await? {
            let (key, patch) = (key_of(&group), json!({"status": cleared}));
            let target = ObjectRef::of(Kind::NodeGroup, &key).subresource("status");
            self.step(format!("nodegroup/{key}: give it up"), async |api| {
                api.patch(&target, Patch::Merge(&patch)).await
            })
            .await;
        }
        Ok(())
    }

    async fn surges(&mut self) -> Result<(), Failure> {
        let deployments = Collection::of(Kind::Deployment, None);
        for deployment in select(&self.api, &deployments, |deployment| unsurged(deployment).is_some()).await? {
            let (key, replicas) = (key_of(&deployment), unsurged(&deployment).unwrap_or_default());
            let restore = |deployment: &mut Value| {
                unsurged(deployment).inspect(|replicas| apply_surge(deployment, *replicas, None));
            };
            let step = format!("deployment/{key}: end the surge, at {}", counted(replicas as usize, "replica"));
            self.edit(step, &ObjectRef::of(Kind::Deployment, &key), restore).await;
        }
        Ok(())
    }

    /// A nomination itself is left to the scheduler, which binds the pod or erases it.
    async fn pods(&mut self) -> Result<(), Failure> {
        let has = |pod: &Value, key| pod["metadata"]["annotations"].get(key).is_some();
        let has_record = |pod: &Value| has(pod, OUR_DELETION_COST) || has(pod, OUR_NOMINATION);
        for pod in select(&self.api, &Collection::of(Kind::Pod, None), has_record).await? {
            let (key, annotations) = (key_of(&pod), &pod["metadata"]["annotations"]);
            let mut removed = json!({OUR_DELETION_COST: null, OUR_NOMINATION: null});
            // A cost that someone has changed since is theirs.
            if annotations[DELETION_COST] == annotations[OUR_DELETION_COST] {
                removed[DELETION_COST] = Value::Null;
            }
            let (target, patch) = (ObjectRef::of(Kind::Pod, &key), json!({"metadata": {"annotations": removed}}));
            let what = if has(&pod, OUR_DELETION_COST) { "the deletion cost" } else { "the record of its nomination" };
            self.step(format!("pod/{key}: remove {what}"), async |api| api.patch(&target, Patch::Merge(&patch)).await)
                .await;
        }
        Ok(())
    }

    /// Starts the workloads that a PodScaler left at zero, since nothing would once Plimsoll is gone.
    async fn scaled_to_zero(&mut self) -> Result<(), Failure> {
        let is_asleep = |scaler: &Value| {
            items_at(scaler, "/status/conditions").any(|it| it["type"] == "ScaledToZero" && it["status"] == "True")
        };
        for scaler in select(&self.api, &Collection::of_scaling(ScalingKind::PodScaler, None), is_asleep).await? {
            if let Err(failure) = self.wake(&scaler).await {
                self.fail(failure);
            }
        }
        Ok(())
    }

    async fn wake(&mut self, scaler: &Value) -> Result<(), Failure> {
        let [version, kind, name] = ["apiVersion", "kind", "name"]
            .map(|field| text_at(&scaler["spec"]["scaleTargetRef"], &format!("/{field}")));
        let group = version.split_once('/').map_or("", |(group, _)| group).into();
        let key = ObjectKey::new(key_of(scaler).namespace, name);
        let target =
            match Discovery::new(&self.api).scale_of(&Target { group, kind: kind.into(), key: key.clone() }).await {
                Err(failure) if failure.code == Some(404) => return Ok(()),
                found => found?,
            };

        let is_zero = |scale: &Value| scale["spec"]["replicas"].as_u64().unwrap_or(0) == 0;
        if self.api.find(&target).await?.as_ref().is_some_and(is_zero) {
            let replicas = scaler["spec"]["minReplicas"].as_u64().unwrap_or(1).max(1);
            let raise = |scale: &mut Value| {
                if is_zero(scale) {
                    scale["spec"] = json!({"replicas": replicas});
                }
            };
            self.edit(format!("{}/{key}: scale from zero to {replicas}", kind.to_lowercase()), &target, raise).await;
        }
        Ok(())
    }

    async fn own_objects(&mut self, namespace: &str) -> Result<(), Failure> {
        let webhook = Collection::typed::<MutatingWebhookConfiguration>(None).object(WEBHOOK_CONFIGURATION);
        let secret = Collection::typed::<Secret>(Some(namespace)).object(WEBHOOK_SECRET);
        let forecasts = ObjectRef::of(Kind::ConfigMap, &ObjectKey::new(namespace, FORECASTS_MAP));

        let objects = [
            (format!("mutatingwebhookconfiguration/{WEBHOOK_CONFIGURATION}"), &webhook),
            (format!("secret/{namespace}/{WEBHOOK_SECRET}"), &secret),
            (format!("configmap/{namespace}/{FORECASTS_MAP}"), &forecasts),
        ];
        self.delete_all(objects).await
    }

    /// Cluster Autoscaler uses the same two names, so they count only beside a record of Plimsoll's. A pause is the
    /// user's, and must still hold if Plimsoll is started again.
    async fn status(&mut self, options: &Options) -> Result<(), Failure> {
        let general = &options.settings.general;
        let key = general.status_map();
        let (target, (lease_key, lease)) = (ObjectRef::of(Kind::ConfigMap, &key), options.lease());
        let Some(map) = self.api.find(&target).await?.filter(|map| map["data"].get(MEMORY_KEY).is_some()) else {
            return Ok(());
        };
        let controls = translate(Kind::ConfigMap, &map.to_string()).object;
        let is_unpaused = matches!(controls, Object::Controls(own) if own.paused.is_none());
        let unpaused = is_unpaused.then(|| (format!("configmap/{key}"), &target));
        self.delete_all([(format!("lease/{lease_key}"), &lease)].into_iter().chain(unpaused)).await
    }

    async fn delete_all(&mut self, objects: impl IntoIterator<Item = (String, &ObjectRef)>) -> Result<(), Failure> {
        for (name, target) in objects {
            if self.api.find(target).await?.is_some() {
                self.step(format!("{name}: delete"), async |api| api.delete(target).await).await;
            }
        }
        Ok(())
    }

    /// `change` sees the object afresh, and again if someone else writes in between.
    async fn edit(&mut self, step: String, target: &ObjectRef, change: impl Fn(&mut Value)) {
        let change = |object: &mut Value| {
            change(object);
            Ok(())
        };
        self.step(step, async |api| api.update(target, change).await).await;
    }

    async fn step(&mut self, step: String, write: impl AsyncFnOnce(&Api) -> Result<String, Failure>) {
        let outcome = if self.dry_run { Ok(String::new()) } else { write(&self.api).await };
        match outcome {
            Err(failure) if failure.code == Some(404) => {}
            Err(failure) => self.fail(format_args!("{step}: {failure}")),
            Ok(_) => {
                self.done += 1;
                // A closed pipe must not end the work halfway.
                let _ = writeln!(self.out, "{}", Safe(step)).and_then(|()| self.out.flush());
            }
        }
    }

    fn fail(&mut self, why: impl std::fmt::Display) {
        self.failed += 1;
        output::report("error", Safe(why));
    }
}

/// Cluster Autoscaler uses the same taints, so only a node with a record of Plimsoll's counts.
fn our_marks(node: &Value) -> Option<Marks> {
    let has_record = node["metadata"]["annotations"].get(STAGE).is_some();
    let marks = match translate(Kind::Node, &node.to_string()).object {
        Object::Node(node) => node.marks,
        _ => Marks::default(),
    };
    (marks.stage != Stage::Abandoned && (has_record || marks.cordon || marks.lb_excluded || marks.fill_order > 0))
        .then_some(marks)
}

fn describe(marks: Marks) -> String {
    let parts = [
        (matches!(marks.stage, Stage::Draining(_)), "the drain taint"),
        (marks.soft_taint || marks.fill_order > 0, "the soft taint"),
        (marks.cordon, "the cordon"),
        (marks.lb_excluded, "the load-balancer exclusion"),
        (marks.stage != Stage::InUse || marks == Marks::default(), "the timer"),
    ];
    parts.iter().filter(|(present, _)| *present).map(|(_, part)| *part).collect::<Vec<_>>().join(", ")
}

/// The replicas to go back to, if a surge is recorded. A count that someone has changed since is theirs.
fn unsurged(deployment: &Value) -> Option<u32> {
    let Object::Workload(workload) = translate(Kind::Deployment, &deployment.to_string()).object else { return None };
    let before = workload.surged_from?;
    Some(if workload.replicas == before.saturating_add(1) { before } else { workload.replicas })
}
