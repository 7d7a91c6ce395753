//! Renders the engine's notices as log lines, Events and counts, under Cluster Autoscaler's reasons.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_engine::{Engine, Notice};
use plimsoll_model::autoscaling::ScalingKind;
use plimsoll_model::keys::PRIORITY_EXPANDER_MAP;
use plimsoll_model::{
    CloudErrorKind, Halt, KeepReason, Kind, Name, ObjectKey, Pause, Setting, WaitReason, Warning, counted,
};
use tracing::{debug, info, warn};

use super::counters::is_held_by;
use super::events::{About, Topic, USUAL_QUIET};
use super::{Reports, pods};

/// This is half the time for which the API server keeps an Event.
const BLOCKED_QUIET: Duration = Duration::from_mins(30);

pub fn report(reports: &Reports, engine: &Engine, notices: &[Notice]) {
    let renderer = Renderer { reports, engine };
    let mut waiting: BTreeMap<_, (u32, &ObjectKey, &WaitReason)> = BTreeMap::new();
    for notice in notices {
        reports.counters.count(notice, engine.inventory());
        renderer.render(notice);
        if let Notice::PodWaits { pod, reason } = notice {
            waiting.entry(reason.code()).or_insert((0, pod, reason)).0 += 1;
        }
    }
    for (code, (pods, pod, reason)) in waiting {
        info!(reason = code, pods, "No node for pod {pod}: {reason}");
    }
}

/// Says on each node why it stays, where its owner could change that.
pub fn report_blocked_nodes(reports: &Reports, engine: &Engine) {
    let renderer = Renderer { reports, engine };
    for (node, reason) in engine.status().kept.iter().filter(|(_, reason)| is_obstacle(reason)) {
        let message = || format!("the node stays, because {reason}. To change that: {}", reason.remedy());
        reports.events.explain(renderer.on_node(node, "ScaleDownBlocked"), reason.code(), BLOCKED_QUIET, message);
    }
}

/// Gives each group the reason of its first blocked node.
pub fn obstacles(engine: &Engine) -> BTreeMap<Name, String> {
    let mut by_group = BTreeMap::new();
    for (node, reason) in engine.status().kept.iter().filter(|(_, reason)| is_obstacle(reason)) {
        if let Some(group) = engine.inventory().nodes.get(node).and_then(|member| member.group.clone()) {
            by_group.entry(group).or_insert_with(|| format!("node {node} stays, because {reason}"));
        }
    }
    by_group
}

/// Whether the node is held by something other than its load or time.
fn is_obstacle(reason: &KeepReason) -> bool {
    matches!(
        reason,
        KeepReason::Pod { .. }
            | KeepReason::Protected(_)
            | KeepReason::BadSetting
            | KeepReason::OutsideWindow(_)
            | KeepReason::DriftHalted(_)
    )
}

struct Renderer<'a> {
    reports: &'a Reports,
    engine: &'a Engine,
}

impl Renderer<'_> {
    fn render(&self, notice: &Notice) {
        let events = &self.reports.events;
        match notice {
            Notice::ScaledUp { group, from, to, reason, pods, autoscalers } => {
                let autoscalers: Vec<_> = autoscalers.iter().map(|(kind, key)| format!("{kind}/{key}")).collect();
                let cause = match autoscalers.join(", ") {
                    none if none.is_empty() => reason.to_string(),
                    names if pods.is_empty() => format!("more pods are expected from {names}"),
                    names => format!("{reason}, and more are expected from {names}"),
                };
                let message = format!("Scale-up: group {group} size set to {to} instead of {from}, because {cause}");
                self.announce(self.on_status("ScaledUpGroup"), &message);
                autoscalers.iter().for_each(|name| events.record(self.on_named(name, "TriggeredScaleUp"), &message));
                let max = self.engine.inventory().groups.get(group).map_or(*to, |group| group.max);
                let message = format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]");
                pods.iter().for_each(|pod| events.record(self.on_pod(pod, "TriggeredScaleUp"), &message));
            }
            Notice::ScaleUpFailed { group, error, until } => {
                let until = until.whole_seconds();
                let message = format!("Scale-up failed for group {group}, which is backed off until {until}: {error}");
                self.announce(warning(self.on_status("FailedToScaleUpGroup")), &message);
                // Cluster Autoscaler's reason for machines that the cloud could not make.
                if matches!(error.kind, CloudErrorKind::StockOut | CloudErrorKind::Quota) {
                    events.record(warning(self.on_status("ScaleUpFailed")), &message);
                }
            }
            Notice::ScaleUpTimedOut { group, until } => {
                let until = until.whole_seconds();
                let message = format!("Nodes added to group {group} failed to start in time; backed off until {until}");
                self.announce(warning(self.on_status("ScaleUpTimedOut")), &message);
            }
            Notice::PodWaits { pod, reason } => {
                let message = || format!("pod didn't trigger scale-up: {reason}. To change that: {}", reason.remedy());
                events.explain(self.on_pod(pod, "NotTriggerScaleUp"), reason.code(), USUAL_QUIET, message);
                if is_held_by(reason, Setting::MaxNodesTotal) {
                    events
                        .record(warning(self.on_status("MaxNodesTotalReached")), "Max total nodes in cluster reached");
                }
            }
            Notice::DrainBegan { node, group, reason, evictions } => {
                let moves =
                    if *evictions == 0 { String::new() } else { format!("; {} to move", counted(*evictions, "pod")) };
                let message = format!("Scale-down: removing node {node} of group {group}, because {reason}{moves}");
                self.announce(self.on_status(if *evictions == 0 { "ScaleDownEmpty" } else { "ScaleDown" }), &message);
                events.record(self.on_node(node, "ScaleDown"), &format!("marked for removal, because {reason}"));
            }
            Notice::Surged { deployment, from, to } => {
                let (reason, cause) = if to > from {
                    ("Surged", "so that it keeps serving while a node is drained")
                } else {
                    ("SurgeEnded", "since no drain needs its surge replica any more")
                };
                let message = format!("Scaled Deployment {deployment} from {from} to {to}, {cause}");
                self.announce(self.on_named(&format!("{}/{deployment}", Kind::Deployment), reason), &message);
            }
            Notice::Evicted { pod, node } => {
                debug!("Evicted pod {pod} from node {node}");
                events.record(self.on_pod(pod, "ScaleDown"), "deleting pod for node scale down");
            }
            Notice::EvictionFailed { pod, node, message } => {
                let message = format!("Cannot evict pod {pod} from node {node}: {message}");
                self.announce(warning(self.on_pod(pod, "ScaleDownFailed")), &message);
            }
            Notice::Removed { node, group, .. } => {
                self.announce(self.on_node(node, "ScaleDown"), &format!("Removed node {node} from group {group}"));
            }
            Notice::PutBack { node, failed, message } => {
                let topic = self.on_node(node, if *failed { "ScaleDownFailed" } else { "ScaleDownCancelled" });
                self.announce(
                    Topic { is_warning: *failed, ..topic },
                    &format!("Node {node} is back in use: {message}"),
                );
            }
            Notice::Interrupted { node, group } => {
                let message = format!("Node {node} of group {group} has a notice of interruption, so its pods move");
                self.announce(warning(self.on_node(node, "Interrupted")), &message);
            }
            Notice::DriftHalted { group, halt } => {
                let message =
                    format!("Group {group} replaces no more drifted nodes, since {halt}. To resume: {}", Halt::REMEDY);
                self.announce(warning(self.on_named(&format!("{}/{group}", Kind::NodeGroup), "DriftHalted")), &message);
            }
            Notice::CleanedUp { node } => {
                let message = format!("Lifted a leftover taint from node {node}");
                self.announce(self.on_node(node, "ClusterAutoscalerCleanup"), &message);
            }
            Notice::GivenBack { group, count } => {
                let message = format!(
                    "Giving back {count} of group {group}'s new machines, since the rest of their gang cannot be had"
                );
                self.announce(self.on_status("GangGivenBack"), &message);
            }
            Notice::UnregisteredDeleted { group, instance, error: None } => {
                let message = format!("Removed unregistered instance {instance} from group {group}");
                self.announce(self.on_status("DeleteUnregistered"), &message);
            }
            Notice::UnregisteredDeleted { group, instance, error: Some(error) } => {
                let message = format!("Cannot remove unregistered instance {instance} from group {group}: {error}");
                self.announce(warning(self.on_status("DeleteUnregisteredFailed")), &message);
            }
            Notice::Unsure(cause) => {
                self.announce(
                    warning(self.on_status("ClusterUnhealthy")),
                    &format!("Nothing is removed while {cause}"),
                );
            }
            Notice::Pods(notice) => pods::report(notice, self.engine, events, &self.reports.troubles),
            Notice::DryRun(line) => info!("Dry run: {line}"),
            Notice::Paused(Pause::Running) => {
                self.announce(self.on_status("Resumed"), "Scaling is resumed: it is no longer paused")
            }
            Notice::Paused(pause) => self.announce(warning(self.on_status("Paused")), &pause.to_string()),
            Notice::Warning(Warning { object, message }) => {
                let mut topic = self.on_named(object, "AutoscalerWarning");
                if topic.kind == About::Cluster(Kind::ConfigMap) && topic.key.name == PRIORITY_EXPANDER_MAP {
                    topic.reason = "PriorityConfigMapInvalid";
                }
                self.announce(warning(topic), &format!("{object}: {message}"));
            }
        }
    }

    /// Logs the message and records it as an Event.
    fn announce(&self, topic: Topic, message: &str) {
        let reason = topic.reason;
        if topic.is_warning {
            warn!(reason, "{message}");
        } else {
            info!(reason, "{message}");
        }
        self.reports.events.record(topic, message);
    }

    fn on_pod(&self, pod: &ObjectKey, reason: &'static str) -> Topic {
        let uid = self.engine.cluster().pods.get(pod).map(|pod| pod.uid.clone());
        Topic { kind: About::Cluster(Kind::Pod), key: pod.clone(), uid, reason, is_warning: false }
    }

    fn on_node(&self, node: &Name, reason: &'static str) -> Topic {
        let uid = self.engine.cluster().nodes.get(node).map(|node| node.uid.clone());
        Topic {
            kind: About::Cluster(Kind::Node),
            key: ObjectKey::cluster_scoped(node.clone()),
            uid,
            reason,
            is_warning: false,
        }
    }

    fn on_status(&self, reason: &'static str) -> Topic {
        let general = &self.reports.options.settings.general;
        let key = general.status_map();
        Topic { kind: About::Cluster(Kind::ConfigMap), key, uid: None, reason, is_warning: false }
    }

    /// The object is named as `Kind/name` or `Kind/namespace/name`. Anything else goes on the status ConfigMap.
    fn on_named(&self, object: &str, reason: &'static str) -> Topic {
        let named = object.split_once('/').and_then(|(kind, key)| {
            let (namespace, name) = key.split_once('/').unwrap_or(("", key));
            let kind = Kind::named(kind).map(About::Cluster).or(ScalingKind::named(kind).map(About::Scaling))?;
            Some((kind, ObjectKey::new(namespace, name)))
        });
        match named {
            Some((About::Cluster(Kind::Pod), key)) => self.on_pod(&key, reason),
            Some((About::Cluster(Kind::Node), key)) => self.on_node(&key.name, reason),
            Some((kind, key)) => Topic { kind, key, uid: None, reason, is_warning: false },
            None => self.on_status(reason),
        }
    }
}

fn warning(topic: Topic) -> Topic {
    Topic { is_warning: true, ..topic }
}
