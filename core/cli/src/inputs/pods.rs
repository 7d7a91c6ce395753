//! Pod scaling in one-off commands: one sync with no history to hold it back.

use anyhow::Result;
use plimsoll_controller::{Api, MetricsReader};
use plimsoll_engine::NodeCapacity;
use plimsoll_inventory::Inventory;
use plimsoll_model::autoscaling::{Id, PodSettings, Query, ScalingObject};
use plimsoll_model::{Cluster, Pause, Pod, Time, Warning};
use plimsoll_pod_scaler::{Decisions, Readings, Scaler, View};

use super::Inputs;
use crate::flags::Options;
use crate::output::likewise;

#[derive(Default)]
pub struct PodInput {
    settings: PodSettings,
    pub objects: Vec<ScalingObject>,
    readings: Readings,
    pause: Pause,
    now: Time,
}

impl PodInput {
    /// Reads the autoscalers and the PodMetrics among the documents. With `is_undated`, metrics are judged at the
    /// time of the newest.
    pub async fn read(inputs: &mut Inputs, options: &Options, is_undated: bool) -> Result<Self> {
        let settings = options.settings.pods.clone();
        let (mut input, mut newest) = (Self { settings, ..Self::default() }, None);
        (input.pause, _) = inputs.cluster.pause(&options.settings.general);
        let mut untimed = Vec::new();
        for document in &inputs.documents {
            match document.scaling_object()? {
                Some(ScalingObject::Usage(usage)) => {
                    newest = newest.max(usage.at);
                    input.readings.add_usage(usage);
                }
                // The plan of a manifest should not depend on the minute in which it is asked for.
                Some(ScalingObject::Timetable(id, own)) if is_undated => untimed.extend(own.has_times().then_some(id)),
                object => input.objects.extend(object),
            }
        }
        inputs.warnings.extend(untimed.split_first().map(|(first, rest)| {
            let more = likewise(rest.len());
            let message =
                format!("its scheduled pods are not counted; pass --now with a time just before they come{more}");
            Warning { object: first.to_string(), message }
        }));
        input.now = newest.filter(|_| is_undated).unwrap_or(inputs.now);
        match &inputs.config {
            Some(config) => {
                let reader = MetricsReader::new(Api::new(config.clone())?, &options.controller.pods)?;
                input.read_live(&reader, &inputs.cluster, inputs.now).await;
            }
            None => presume_started(&mut inputs.cluster),
        }
        Ok(input)
    }

    /// Adds the scales and the metrics that no object holds.
    async fn read_live(&mut self, reader: &MetricsReader, cluster: &Cluster, now: Time) {
        let scaler = self.scaler();
        self.readings.scales = reader.scales(scaler.unknown_scales(cluster)).await;
        let mut queries = scaler.queries(cluster, &self.readings, now);
        queries.retain(|query| !matches!(query, Query::Usage(_)));
        self.readings.add_metrics(reader.metrics(queries).await);
    }

    fn scaler(&self) -> Scaler {
        let mut scaler = Scaler::new(self.settings.clone());
        self.objects.iter().for_each(|object| scaler.put(object.clone()));
        scaler
    }

    pub fn decide(&self, cluster: &Cluster, inventory: &Inventory, traced: Option<&Id>) -> Decisions {
        let capacity = NodeCapacity::new(cluster, inventory);
        let view = View { cluster, capacity: &capacity, readings: &self.readings, pause: self.pause, now: self.now };
        self.scaler().evaluate(&view, traced)
    }
}

/// An HPA takes a pod with no start time for one that is warming up. Files written by hand state none at all.
fn presume_started(cluster: &mut Cluster) {
    let states_no_start = cluster.pods.values().all(|pod| pod.started.is_none());
    let lacks_times = |pod: &&Pod| pod.ready && (pod.started.is_none() || pod.ready_since.is_none());
    let completed = cluster.pods.values().filter(lacks_times).map(|pod| {
        let started = pod.started.or(states_no_start.then(Time::default));
        Pod { started, ready_since: pod.ready_since.or(started), ..pod.clone() }
    });
    let completed: Vec<_> = completed.collect();
    cluster.pods.extend(completed);
}

pub fn warnings(decisions: &Decisions) -> Vec<Warning> {
    let counts = decisions.verdicts.iter().map(|own| (&own.id, &own.conditions));
    let all = counts.chain(decisions.sizings.iter().map(|own| (&own.id, &own.conditions)));
    all.flat_map(|(id, own)| own.troubles().map(|own| Warning { object: id.to_string(), message: own.message.clone() }))
        .collect()
}
