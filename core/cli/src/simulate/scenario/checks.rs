//! Finds the loads and autoscalers that do not fit together, since a run would otherwise only show nothing happening.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::autoscaling::{Autoscaler, Goal, Horizontal, ScalingKind, Source, VpaMode};
use plimsoll_model::{Kind, Name, Pod, Warning, Workload};
use plimsoll_world::{LoadKind, workload_of};

use super::Scenario;
use super::error::{FieldError, suggestion};
use super::load::{UsageLoad, scalable};
use crate::output::likewise;

const MOST_PODS: u64 = 2_000_000;

fn sources(autoscaler: &Autoscaler) -> impl Iterator<Item = &Source> {
    autoscaler.horizontal.iter().flat_map(|spec| &spec.metrics).map(|metric| &metric.source)
}

impl Scenario {
    /// Returns warnings for what can run all the same.
    pub(super) fn check(&self) -> Result<Vec<Warning>, FieldError> {
        let mut warnings = Vec::from_iter(self.check_owners());
        for load in &self.loads.usage {
            warnings.extend(self.check_load(load).map_err(|error| error.under(&load.field))?);
        }
        for autoscaler in self.autoscalers() {
            let Some(workload) = workload_of(&autoscaler.target, &self.cluster) else { continue };
            let mut messages = Vec::from_iter(self.why_never_sizing(autoscaler));
            if let Some(spec) = &autoscaler.horizontal {
                messages.extend(self.check_horizontal(autoscaler, spec, workload)?);
            }
            warnings.extend(messages.into_iter().map(|message| Warning { object: autoscaler.id.to_string(), message }));
        }
        self.check_shared_series()?;
        self.check_size()?;
        Ok(warnings)
    }

    /// A plan takes an owner that the files lack on trust, but a run needs it to make the evicted pods again.
    fn check_owners(&self) -> Option<Warning> {
        let missing_owner = |pod: &Pod| {
            let owner = pod.owner.as_ref()?;
            let kinds = [Kind::ReplicaSet, Kind::StatefulSet, Kind::Job, Kind::ReplicationController];
            let (kind, key) =
                (Kind::named(&owner.kind).filter(|kind| kinds.contains(kind))?, pod.key.sibling(&owner.name));
            let has = |kind: Kind| self.cluster.workloads.contains_key(&(kind, key.clone()));
            // A Deployment with no ReplicaSet gets one of its own name.
            let is_known = has(kind) || kind == Kind::ReplicaSet && has(Kind::Deployment);
            (!is_known).then_some((kind, key))
        };
        let pods = self.cluster.pods.values().filter(|pod| pod.is_active() && !pod.is_node_local());
        let missing: BTreeSet<_> = pods.filter_map(missing_owner).collect();
        let (kind, key) = missing.first()?;
        let message = format!(
            "it owns pods and is not in the input, so the run takes it for deleted: its pods cannot be made again, \
             and keep their nodes; add it to the input{}",
            likewise(missing.len() - 1)
        );
        Some(Warning::new(*kind, key, message))
    }

    /// An autoscaler comes once for each run.
    fn autoscalers(&self) -> impl Iterator<Item = &Autoscaler> + Clone {
        self.variants.iter().flat_map(|variant| variant.autoscalers())
    }

    fn check_load(&self, UsageLoad { field, workload, load, .. }: &UsageLoad) -> Result<Option<Warning>, FieldError> {
        let mut own = self.autoscalers().filter(|own| own.target.key == *workload);
        if let LoadKind::Metric(name) = &load.kind {
            let read: Vec<_> = own.flat_map(sources).collect();
            if read.iter().any(|source| load.kind.is_read_by(source)) {
                return Ok(None);
            }
            let names = read.iter().filter_map(|source| match source {
                Source::Pods(series) | Source::Object { series, .. } | Source::External { series, .. } => {
                    Some(&*series.name)
                }
                _ => None,
            });
            let hint = match (name.as_str(), suggestion(name, names), read.first()) {
                ("cpu" | "memory", ..) => format!("; did you mean `resource: {name}`?"),
                (_, hint, Some(source)) if hint.is_empty() => format!("; one reads {source}"),
                (_, hint, _) => hint,
            };
            return Err(FieldError::new("metric", format!("no autoscaler of {workload} reads {name:?}{hint}")));
        }
        let replica =
            scalable(&self.cluster).find(|own| own.key == *workload).map(|own| self.cluster.replica_of(own, ""));
        let request = replica.zip(load.kind.resource()).map_or(0, |(pod, resource)| pod.spec.requests.get(resource));
        if request == 0 && !own.clone().any(|own| own.vertical.is_some()) {
            let problem =
                format!("the pods of {workload} request no {}, so they would never have room for it", load.kind);
            return Err(FieldError::new("resource", problem));
        }
        let message =
            format!("no HPA, VPA or PodScaler targets {workload}, so its pods do not follow its {}", load.kind);
        let is_unscaled = own.next().is_none() && self.loads.replicas_of(workload).is_none();
        Ok(is_unscaled.then(|| Warning { object: field.clone(), message }))
    }

    fn check_horizontal(
        &self,
        own: &Autoscaler,
        spec: &Horizontal,
        workload: &Workload,
    ) -> Result<Vec<String>, FieldError> {
        let (id, key) = (&own.id, &workload.key);
        if let Some(load) = self.loads.replicas_of(key) {
            let problem = format!("this load and {id} both set the replica count of {key}; remove one of them");
            return Err(FieldError::new("workload", problem).under(&load.field));
        }
        let mut messages = Vec::new();
        for metric in &spec.metrics {
            let load = self.loads.usage_of(key).find(|own| own.load.kind.is_read_by(&metric.source));
            match (&metric.source, load) {
                (Source::Resource { resource, container }, Some(load))
                    if matches!(metric.goal, Goal::Utilization(_)) =>
                {
                    if let Some(container) = self.lacking_request(workload, resource, container.as_ref()) {
                        let problem = format!("{id} needs a {resource} request on container {container} of {key}");
                        return Err(FieldError::new("resource", problem).under(&load.field));
                    }
                }
                (_, Some(_)) => {}
                (source @ Source::Resource { .. }, None) => {
                    messages.push(format!("it reads {source}, which has no load, so the pods use none"));
                }
                (source, None) => {
                    messages.push(format!("it reads {source}, which has no load, so the count never falls"))
                }
            }
        }
        if workload.replicas == 0 && !spec.scaled_to_zero && (spec.min > 0 || id.kind == ScalingKind::PodScaler) {
            messages.push(format!("{key} starts with no replica, and a zero that was set by hand stays zero"));
        }
        Ok(messages)
    }

    /// Returns a container whose request a utilization needs and does not have.
    fn lacking_request(&self, workload: &Workload, resource: &Name, only: Option<&Name>) -> Option<Name> {
        let resources = self.cluster.replica_of(workload, "").resources;
        let mut lacking = resources.running().filter(|own| !own.requests.contains_key(resource)).map(|own| &own.name);
        match only {
            Some(only) => {
                (lacking.any(|own| own == only) || resources.running().all(|own| own.name != *only)).then_some(only)
            }
            None => lacking.next().filter(|_| !resources.pod_requests.contains_key(resource)),
        }
        .cloned()
    }

    fn why_never_sizing(&self, autoscaler: &Autoscaler) -> Option<String> {
        autoscaler.vertical.as_ref()?;
        let applies = self.variants.iter().any(|variant| variant.settings.pods.vpa == VpaMode::Apply);
        if self.loads.usage_of(&autoscaler.target.key).all(|own| own.load.kind.resource().is_none()) {
            Some("it sizes nothing, because its target has no load of cpu or memory".into())
        } else {
            (autoscaler.id.kind == ScalingKind::Vpa && !applies).then(|| "it sizes nothing without --vpa=apply".into())
        }
    }

    /// A metrics API has one answer to a query, so two workloads cannot each have their own.
    fn check_shared_series(&self) -> Result<(), FieldError> {
        let mut readers = BTreeMap::new();
        for (own, source) in self.autoscalers().flat_map(|own| sources(own).map(move |source| (own, source))) {
            let query = source.query(&own.id.key.namespace, &Default::default()).filter(|_| source.is_workload_wide());
            let load = self.loads.usage_of(&own.target.key).find(|own| own.load.kind.is_read_by(source));
            let Some((query, load)) = query.zip(load) else { continue };
            let (first, first_load) = *readers.entry(query).or_insert((own, load));
            if first_load.changes != load.changes {
                let problem = format!("{} and {} read one series, so their loads must be the same", first.id, own.id);
                return Err(FieldError::new("metric", problem).under(&load.field));
            }
        }
        Ok(())
    }

    fn check_size(&self) -> Result<(), FieldError> {
        let peak = |workload: &Workload| {
            let counts = self.loads.replicas_of(&workload.key).into_iter().flat_map(|load| &load.changes);
            let autoscalers = self.autoscalers().filter(|own| own.target.key == workload.key);
            let bounds = autoscalers.filter_map(|own| Some(own.horizontal.as_ref()?.max));
            u64::from(counts.map(|(_, replicas)| *replicas).chain(bounds).fold(workload.replicas, u32::max))
        };
        match scalable(&self.cluster).max_by_key(|workload| peak(workload)) {
            Some(largest) if scalable(&self.cluster).map(peak).sum::<u64>() > MOST_PODS => {
                let (kind, key, peak) = (largest.kind, &largest.key, peak(largest));
                let problem = format!(
                    "{kind} {key} peaks at {peak} replicas, and the limit for all workloads is {MOST_PODS}; \
                     raise a series' `perReplica`, or lower `maxReplicas`"
                );
                Err(FieldError::new("spec.load", problem))
            }
            _ => Ok(()),
        }
    }
}
