//! Everything that tells people what the engine did and why: logs, Events, metrics and status objects.

pub mod config_map;
mod counters;
pub mod events;
mod gauges;
pub mod http;
pub mod node_groups;
mod notices;
mod pods;
mod restraints;
mod status_text;
pub mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use plimsoll_engine::{DryRunStatus, Restraint, Status};
use plimsoll_model::{Name, Time};
use tokio::sync::watch;

use self::counters::Counters;
use self::events::Events;
use self::pods::TroubleGauges;
use crate::Options;
use crate::ownership::other_autoscalers::OtherAutoscaler;

pub struct Reports {
    options: Options,
    pub counters: Counters,
    pub events: Events,
    /// The leader replaces it when the status changes, and at least once a scan interval.
    pub view: watch::Sender<Arc<View>>,
    pub leading: watch::Sender<bool>,
    dry_run: watch::Sender<Option<DryRunStatus>>,
    troubles: TroubleGauges,
    /// The groups that other autoscalers control.
    pub others: watch::Sender<BTreeMap<Name, OtherAutoscaler>>,
    activity: watch::Sender<Activity>,
}

#[derive(Debug, Default)]
pub struct View {
    pub status: Status,
    /// The NodeGroup objects that exist. `None` without the CRD or the right to it.
    pub node_groups: Option<BTreeSet<Name>>,
    /// Maps each group to what blocks the removal of one of its nodes.
    pub obstacles: BTreeMap<Name, String>,
    pub restraints: Vec<Restraint>,
}

#[derive(Clone, Copy)]
struct Activity {
    stepped: Instant,
    /// The last full loop, or when the lead was taken.
    succeeded: Instant,
    /// The engine's own time of that loop.
    evaluated: Option<Time>,
    /// The longest step since the view was replaced.
    longest_step: Duration,
    watching: bool,
    /// This process has had the whole cluster in view.
    has_listed: bool,
}

impl Reports {
    pub fn new(options: &Options) -> Self {
        let now = Instant::now();
        Self {
            options: options.clone(),
            counters: Counters::default(),
            events: if options.dry_run { Events::off() } else { Events::new(options.record_duplicated_events) },
            view: watch::Sender::default(),
            leading: watch::Sender::new(false),
            dry_run: watch::Sender::new(None),
            troubles: TroubleGauges::default(),
            others: watch::Sender::default(),
            activity: watch::Sender::new(Activity {
                stepped: now,
                succeeded: now,
                evaluated: None,
                longest_step: Duration::ZERO,
                watching: false,
                has_listed: false,
            }),
        }
    }

    pub fn lead(&self) {
        self.activity.send_modify(|activity| activity.succeeded = Instant::now());
        self.leading.send_replace(true);
    }

    pub fn stand_by(&self) {
        self.leading.send_replace(false);
        self.view.send_replace(Arc::default());
        self.troubles.clear();
        self.activity.send_modify(|activity| activity.watching = false);
    }

    /// Why the process could not take over yet. An outage later on does not count, since every replica would share it.
    fn unreadiness(&self) -> Option<&'static str> {
        (!self.activity.borrow().has_listed).then_some("the cluster has not been listed yet")
    }

    /// Why the process should be restarted. A standby is always healthy.
    fn health_problem(&self) -> Option<String> {
        let activity = *self.activity.borrow();
        let (idle, failing) = (activity.stepped.elapsed(), activity.succeeded.elapsed());
        let is_unhealthy = idle > self.options.max_inactivity || failing > self.options.max_failing_time;
        (is_unhealthy && *self.leading.borrow())
            .then(|| format!("Error: last activity was {idle:.0?} ago, and the last successful loop {failing:.0?} ago"))
    }
}
