//! The bill over days, against two floors that owe nothing to the planner's own.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_model::{Cluster, Kind, ObjectKey, Scoring, Settings, parse_duration};
use plimsoll_world::{Totals, World};
use serde_json::Value;

use crate::bound::{Demand, Effort};
use crate::workload::Workload;

const BOOT: Duration = Duration::from_secs(90);
const MINUTE: Duration = Duration::from_mins(1);
const GRACE_MINUTES: usize = 10;
/// Packing is solved for the dearest minute of this many.
const MINUTES_PER_PACKING: usize = 5;
const EFFORT: Effort = Effort { rounds: 25, search_steps: 2_000 };

/// At this time, the Deployment of this name gets so many replicas.
pub type Step = (Duration, String, u32);

pub struct Days {
    cluster: Cluster,
    duration: Duration,
    /// They are in order of time.
    pub steps: Vec<Step>,
}

impl Days {
    /// It reads only a Scenario's `duration`, and the `steps` of its `load`.
    pub fn of(workload: &Workload) -> Result<Self> {
        let list: Value = serde_json::from_slice(&workload.text)?;
        let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let scenario = each(&list["items"]).into_iter().find(|item| item["kind"] == "Scenario");
        let spec = &scenario.context("the workload has no Scenario")?["spec"];
        let (time, mut steps) = (|text: &Value| parse_duration(text.as_str().unwrap_or_default()), Vec::new());
        for load in each(&spec["load"]) {
            for step in each(&load["steps"]) {
                let replicas = step["replicas"].as_u64().context("a step has no replicas")?.try_into()?;
                steps.push((time(&step["at"])?, load["workload"].as_str().unwrap_or_default().into(), replicas));
            }
        }
        steps.sort();
        Ok(Self { cluster: workload.cluster.clone(), duration: time(&spec["duration"])?, steps })
    }

    pub fn play(&self, consolidates: bool, scoring: Scoring) -> Totals {
        let mut settings = Settings::default();
        (settings.groups.consolidation, settings.general.scoring) = (consolidates, scoring);
        let mut world = World::new(settings).scored_by(scoring);
        world.load(&self.cluster, BOOT);
        for (at, app, replicas) in &self.steps {
            world.run(at.saturating_sub(world.elapsed()));
            world.scale(app, *replicas);
            world.take_journal();
        }
        world.run(self.duration.saturating_sub(world.elapsed()));
        world.totals()
    }

    /// The first floor buys fractions of nodes for the summed requests. The second also keeps each pod whole, and pays
    /// for the dearest moment of the last ten minutes, as an autoscaler with that unneeded time must. Both pay for a
    /// pod from its creation, and so for its node's boot. They look at the load once a minute.
    pub fn floors(&self) -> Result<[f64; 2]> {
        let mut replicas: BTreeMap<_, _> = self.steps.iter().map(|(_, app, _)| (app, 0.0)).collect();
        let replica = |app: &&String| {
            let deployment = self.cluster.workloads.get(&(Kind::Deployment, ObjectKey::new("default", app.as_str())));
            deployment.map(|own| self.cluster.replica_of(own, "")).with_context(|| format!("no Deployment {app}"))
        };
        let pods = replicas.keys().map(replica).collect::<Result<Vec<_>>>()?;
        let (all, mut steps, mut minutes) =
            (Demand::of(&self.cluster, &pods), self.steps.iter().peekable(), Vec::new());
        for minute in 0..(self.duration.as_secs() / MINUTE.as_secs()) as u32 {
            while let Some((_, app, count)) = steps.next_if(|(at, ..)| *at <= MINUTE * minute) {
                replicas.insert(app, f64::from(*count));
            }
            let demand = all.with_counts(replicas.values().copied());
            minutes.push((demand.volume_bound()?, demand));
        }
        let mut packed: Vec<_> = minutes.iter().map(|(volume, _)| *volume).collect();
        for (minutes, packed) in minutes.chunks(MINUTES_PER_PACKING).zip(packed.chunks_mut(MINUTES_PER_PACKING)) {
            let dearest = minutes.iter().zip(packed).rev().max_by(|a, b| a.0.0.total_cmp(&b.0.0));
            if let Some(((_, demand), bound)) = dearest {
                *bound = demand.packing_bound(EFFORT)?;
            }
        }
        let lately =
            |now: usize| packed[(now + 1).saturating_sub(GRACE_MINUTES)..=now].iter().copied().fold(0.0, f64::max);
        let sums: [f64; 2] = [minutes.iter().map(|(volume, _)| volume).sum(), (0..packed.len()).map(lately).sum()];
        Ok(sums.map(|sum| sum / 60.0))
    }
}
