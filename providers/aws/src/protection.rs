//! Lowering a target without losing a machine.
//!
//! A launch can succeed between the read of a group and the write of its lower target. The group is then over
//! its target, and AWS terminates an instance of its own choice, by default an old one. So every instance is
//! protected from scale-in first, and stays so until the group has been seen at rest.
//!
//! AWS does not say who protected an instance. Those that Plimsoll protects are therefore first written into tags
//! of the group, from which any later process can tell them from those that their owner protected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LifecycleState};
use plimsoll_model::CloudError;
use plimsoll_provider::{conflict, lock};

use crate::api::AutoScaling;

/// The tag's key is this prefix and a number.
const TAG_PREFIX: &str = "plimsoll-protected-";
/// A value holds 256 characters and a group 50 tags, so an instance is known by the end of its id.
const MARK_LENGTH: usize = 8;
const MARKS_PER_TAG: usize = 256 / (MARK_LENGTH + 1);

pub struct Protection {
    lag: Duration,
    /// A group's lock is held from protecting until the target is written, so no release comes between.
    holds: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Hold>>>>,
    leading: AtomicUsize,
}

struct Hold {
    /// What was last written to the tags, for the reads that do not show it yet or any more.
    marks: BTreeSet<String>,
    changed: Instant,
}

impl Protection {
    pub fn new(lag: Duration) -> Self {
        Self { lag, holds: Mutex::default(), leading: AtomicUsize::new(0) }
    }

    /// Protection is lifted only while this runs, so that a standby or a dry run writes nothing.
    pub async fn lead(&self) {
        struct Term<'a>(&'a AtomicUsize);
        impl Drop for Term<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.leading.fetch_add(1, Ordering::Relaxed);
        let _term = Term(&self.leading);
        std::future::pending().await
    }

    /// Runs `write` only if every instance of the group is protected.
    pub async fn during(
        &self,
        api: &AutoScaling,
        group: &AutoScalingGroup,
        write: impl Future<Output = Result<(), CloudError>>,
    ) -> Result<(), CloudError> {
        let name = group.auto_scaling_group_name().unwrap_or_default();
        if group.instances().iter().any(|instance| is(instance, "Pending")) {
            let message = format!("the target of {name} stays until its starting instances can be protected");
            return Err(conflict(message));
        }
        let hold = self.hold(name);
        let mut hold = hold.lock().await;
        let (recorded, is_recent) = (recorded(group), hold.changed.elapsed() < self.lag);
        let ours = in_service(group).filter(|instance| {
            let mark = mark(instance);
            !is_protected(instance) || recorded.contains(mark) || (is_recent && hold.marks.contains(mark))
        });
        let (ids, marks): (Vec<_>, Vec<_>) = ours.map(|instance| (id(instance).to_owned(), mark(instance))).unzip();
        hold.marks = marks.iter().map(|mark| (*mark).to_owned()).collect();

        let tags =
            (1..).zip(marks.chunks(MARKS_PER_TAG)).map(|(at, marks)| (format!("{TAG_PREFIX}{at}"), marks.join(" ")));
        let protect = async {
            api.tag(name, Vec::from_iter(tags)).await?;
            api.protect(name, &ids, true).await
        };
        let result = match protect.await {
            Ok(()) => write.await,
            Err(error) => {
                let message = format!("the target of {name} is left as it is, lest AWS remove a busy node: {error}");
                Err(CloudError::new(error.kind, message))
            }
        };
        hold.changed = Instant::now();
        result
    }

    /// Lifts the protection that [`Self::during`] gave in any process, in the background, if the group has no more
    /// instances than its target. `read` is when the reading of `group` began.
    pub fn release(&self, api: &Arc<AutoScaling>, group: &AutoScalingGroup, read: Instant) {
        let keys: Vec<_> = records(group).map(|(key, _)| key.to_owned()).collect();
        if keys.is_empty() || self.leading.load(Ordering::Relaxed) == 0 {
            return;
        }
        let name = group.auto_scaling_group_name.clone().unwrap_or_default();
        let Ok(mut hold) = self.hold(&name).try_lock_owned() else { return };
        let counted = group.instances().iter().filter(|instance| is(instance, "Pending") || is(instance, "InService"));
        let over_target = counted.count() > group.desired_capacity.unwrap_or(0).unsigned_abs() as usize;
        if over_target || read < hold.changed + 2 * self.lag {
            return;
        }
        let recorded = recorded(group);
        let ours = in_service(group).filter(|instance| is_protected(instance) && recorded.contains(mark(instance)));
        let (api, ours) = (api.clone(), ours.map(|instance| id(instance).to_owned()).collect::<Vec<_>>());
        hold.marks = recorded.into_iter().map(String::from).collect();
        tokio::spawn(async move {
            let lift = async {
                api.protect(&name, &ours, false).await?;
                api.untag(&name, keys).await
            };
            if let Err(error) = lift.await {
                tracing::warn!("Plimsoll's scale-in protection of {name} is not yet cleared away: {error}");
            }
            hold.changed = Instant::now();
        });
    }

    fn hold(&self, group: &str) -> Arc<tokio::sync::Mutex<Hold>> {
        let none = || Arc::new(Hold { marks: BTreeSet::new(), changed: Instant::now() }.into());
        lock(&self.holds).entry(group.into()).or_insert_with(none).clone()
    }
}

/// The instances that are protected from scale-in, and not by Plimsoll.
pub fn protected_by_owner(group: &AutoScalingGroup) -> impl Iterator<Item = &Instance> {
    let recorded = recorded(group);
    group.instances().iter().filter(move |instance| is_protected(instance) && !recorded.contains(mark(instance)))
}

fn records(group: &AutoScalingGroup) -> impl Iterator<Item = (&str, &str)> {
    let tags = group.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default())));
    tags.filter(|(key, _)| key.starts_with(TAG_PREFIX))
}

fn recorded(group: &AutoScalingGroup) -> BTreeSet<&str> {
    records(group).flat_map(|(_, marks)| marks.split_whitespace()).collect()
}

fn id(instance: &Instance) -> &str {
    instance.instance_id().unwrap_or_default()
}

fn mark(instance: &Instance) -> &str {
    let id = id(instance);
    id.get(id.len().saturating_sub(MARK_LENGTH)..).unwrap_or(id)
}

fn is_protected(instance: &Instance) -> bool {
    instance.protected_from_scale_in == Some(true)
}

fn is(instance: &Instance, state: &str) -> bool {
    instance.lifecycle_state().is_some_and(|own| own.as_str().starts_with(state))
}

fn in_service(group: &AutoScalingGroup) -> impl Iterator<Item = &Instance> {
    group.instances().iter().filter(|instance| instance.lifecycle_state == Some(LifecycleState::InService))
}
