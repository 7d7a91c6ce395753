//! What happened in a run and why, in words.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_engine::{Notice, Status};
use plimsoll_model::{AddReason, Condition, KeepReason, Name, ObjectKey, format_duration};
use plimsoll_world::{Entry, Fact, World};
use serde::Serialize;

use crate::output::counted;

/// The same thing happening to several nodes or pods within this time is one event.
const SAME_MOMENT: Duration = Duration::from_secs(5);
const NAMES_SHOWN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Topic {
    Load,
    Fault,
    Add,
    Placed,
    Wait,
    Keep,
    Drain,
    Remove,
    Problem,
    Ready,
    Scale,
    Resize,
    Overload,
}

impl Topic {
    pub fn label(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct Event {
    pub at: Duration,
    pub topic: Topic,
    /// These are the first few of the `count` objects that it happened to.
    names: Vec<String>,
    count: usize,
    reason: String,
}

impl Event {
    pub fn text(&self) -> String {
        let (names, reason) = (self.names.join(", "), self.reason_for_all());
        match self.count - self.names.len() {
            _ if self.count == 0 => reason,
            0 => format!("{names}: {reason}"),
            more => format!("{names} and {more} more: {reason}"),
        }
    }

    /// A reason speaks of one object, and must also read well after several names.
    fn reason_for_all(&self) -> String {
        let is_singular = self.reason.split([' ', ':', ';', ',']).any(|word| ["it", "its"].contains(&word));
        match self.reason.strip_prefix("it ") {
            _ if self.count < 2 || !is_singular => self.reason.clone(),
            Some(rest) => format!("each {rest}"),
            None => format!("for each, {}", self.reason),
        }
    }
}

#[derive(Default)]
pub struct Timeline {
    events: Vec<Event>,
    /// The revision of the engine's status that was last looked at.
    revision: u64,
    /// The code of the last reason given for each node that stays and each pod that waits.
    kept: BTreeMap<Name, &'static str>,
    waiting: BTreeMap<ObjectKey, &'static str>,
    /// Since when some pod has been unschedulable.
    short_since: Option<Duration>,
    /// The nodes that have been seen Ready, if that is to be shown.
    ready: Option<BTreeSet<Name>>,
}

impl Timeline {
    /// Also shows when each new node turns Ready, so that it can be set against the replicas that it was bought for.
    pub fn with_ready_nodes(world: &World) -> Self {
        Self { ready: Some(world.cluster().nodes.keys().cloned().collect()), ..Self::default() }
    }

    /// Notes what the engine gives no notice of: why nodes stay, and the end of a shortage.
    pub fn observe(&mut self, world: &World) {
        let now = world.elapsed();
        let is_short = || world.waiting().any(|pod| pod.is_unschedulable());
        match self.short_since {
            Some(since) if world.pending() == 0 => {
                self.short_since = None;
                self.add(
                    now,
                    Topic::Placed,
                    None,
                    format!("every pod has a node, after {}", format_duration(now - since)),
                );
            }
            None if is_short() => self.short_since = Some(now),
            _ => {}
        }
        if let Some(status) = world.engine().map(|engine| engine.status()).filter(|new| new.revision != self.revision) {
            self.revision = status.revision;
            self.note_reasons(now, status);
            self.note_ready_nodes(world);
        }
    }

    fn note_ready_nodes(&mut self, world: &World) {
        let Some(seen) = &mut self.ready else { return };
        let ready = world.cluster().nodes.values().filter(|node| node.condition == Condition::Ready);
        for node in ready.filter(|node| seen.insert(node.name.clone())).collect::<Vec<_>>() {
            let age = node.condition_since.map_or(Duration::ZERO, |since| world.now().since(since));
            self.add(
                world.elapsed().saturating_sub(age),
                Topic::Ready,
                Some(node.name.to_string()),
                "it can take pods".into(),
            );
        }
    }

    fn note_reasons(&mut self, now: Duration, status: &Status) {
        let kept = std::mem::take(&mut self.kept);
        for (node, reason) in status.kept.iter().filter(|(_, reason)| is_worth_telling(reason)) {
            self.kept.insert(node.clone(), reason.code());
            if kept.get(node) != Some(&reason.code()) {
                self.add(now, Topic::Keep, Some(node.to_string()), reason.to_string());
            }
        }
        let waiting = std::mem::take(&mut self.waiting);
        for (pod, reason) in &status.waiting {
            self.waiting.insert(pod.clone(), reason.code());
            if waiting.get(pod) != Some(&reason.code()) {
                self.add(now, Topic::Wait, Some(pod.to_string()), reason.to_string());
            }
        }
    }

    pub fn read(&mut self, journal: Vec<Entry>) {
        for Entry { at, fact } in journal {
            if let Fact::Noticed(notice) = fact
                && let Some((topic, name, reason)) = describe(notice)
            {
                self.add(at, topic, name, reason);
            }
        }
    }

    pub fn add(&mut self, at: Duration, topic: Topic, name: Option<String>, reason: String) {
        let recent = self.events.iter_mut().rev().take_while(|event| event.at.abs_diff(at) <= SAME_MOMENT);
        let twin = recent.take(20).find(|event| event.topic == topic && event.reason == reason && event.count > 0);
        match (twin, name) {
            (Some(twin), Some(name)) => {
                twin.count += 1;
                twin.names.extend((twin.count <= NAMES_SHOWN).then_some(name));
            }
            (_, name) => {
                let names = Vec::from_iter(name);
                self.events.push(Event { at, topic, count: names.len(), names, reason });
            }
        }
    }

    pub fn finish(mut self) -> Vec<Event> {
        self.events.sort_by_key(|event| event.at);
        self.events
    }
}

/// Most nodes stay because they are busy, which would fill the timeline.
fn is_worth_telling(reason: &KeepReason) -> bool {
    use KeepReason::*;
    matches!(reason, Waiting(_) | Cooldown { .. } | OutsideWindow(_) | Pod { .. } | Protected(_) | UnsizedPod(_))
}

fn describe(notice: Notice) -> Option<(Topic, Option<String>, String)> {
    let about = |topic, name: &dyn ToString, reason| Some((topic, Some(name.to_string()), reason));
    match notice {
        Notice::ScaledUp { group, from, to, reason, pods, autoscalers } => {
            let cause = match reason {
                AddReason::Pods if !autoscalers.is_empty() => {
                    let names: Vec<_> = autoscalers.iter().map(|(kind, key)| format!("{kind} {key}")).collect();
                    let waiting =
                        if pods.is_empty() { String::new() } else { format!("{} and ", counted(pods.len(), "pod")) };
                    format!(" for {waiting}the pods expected from {}", names.join(", "))
                }
                AddReason::Pods if !pods.is_empty() => format!(" for {}", counted(pods.len(), "pod")),
                AddReason::Gang => " for a gang".into(),
                AddReason::Replacement => " to replace other nodes".into(),
                _ => format!(", as {reason}"),
            };
            about(Topic::Add, &group, format!("from {from} to {}{cause}", counted(to as usize, "node")))
        }
        Notice::ScaleUpFailed { group, error, .. } => about(Topic::Problem, &group, format!("backed off: {error}")),
        Notice::ScaleUpTimedOut { group, .. } => {
            about(Topic::Problem, &group, "backed off: its new nodes did not come in time".into())
        }
        Notice::DrainBegan { node, reason, evictions: evictions @ 1.., .. } => {
            about(Topic::Drain, &node, format!("{reason}; {} to evict", counted(evictions as usize, "pod")))
        }
        Notice::Removed { node, reason, .. } => about(Topic::Remove, &node, reason.to_string()),
        Notice::PutBack { node, message, .. } => about(Topic::Keep, &node, format!("put back into use: {message}")),
        Notice::EvictionFailed { pod, message, .. } => about(Topic::Problem, &pod, format!("not evicted: {message}")),
        Notice::GivenBack { group, count } => about(
            Topic::Remove,
            &group,
            format!("{} given back, since the rest of a gang cannot be had", counted(count as usize, "new machine")),
        ),
        Notice::UnregisteredDeleted { instance, error: None, .. } => {
            about(Topic::Remove, &instance, "it never became a node".into())
        }
        Notice::Unsure(cause) => Some((Topic::Problem, None, format!("nothing is removed while {cause}"))),
        Notice::Warning(warning) => about(Topic::Problem, &warning.object, warning.message.clone()),
        _ => None,
    }
}
