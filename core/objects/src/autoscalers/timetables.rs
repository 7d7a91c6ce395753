//! CronJobs, and the cron triggers of KEDA's ScaledObjects.

use std::time::Duration;

use plimsoll_model::autoscaling::{
    Concurrency, Cron, CronJob, CronTrigger, Id, ScaledObject, ScalingObject, Target, Timetable,
};
use plimsoll_model::{Kind, Object, parse_duration};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{Reference, View, segment};
use crate::api::group_of;
use crate::json::{At, Problem, Result, Scalar, each, views};
use crate::translate::{self, Metadata, strip};

const RUN_TIME: &str = "plimsoll.dev/run-time";
/// Every annotation that pauses a ScaledObject begins with this.
pub(super) const KEDA_PAUSE: &str = "autoscaling.keda.sh/paused";
const KEDA_MAX: u32 = 100;
const KEDA_COOLDOWN_SECONDS: u32 = 300;

views! {
    pub(super) struct CronJobView<'a> {
        metadata: Metadata<'a>,
        spec: CronJobSpec<'a>,
    }

    struct CronJobSpec<'a> {
        schedule: Scalar<'a>,
        time_zone: Scalar<'a>,
        suspend: Scalar<'a>,
        concurrency_policy: Scalar<'a>,
        job_template: JobTemplate,
    }

    pub(super) struct ScaledObjectView<'a> {
        metadata: Metadata<'a>,
        spec: ScaledObjectSpec<'a>,
    }

    struct ScaledObjectSpec<'a> {
        scale_target_ref: Reference<'a>,
        min_replica_count: Scalar<'a>,
        max_replica_count: Scalar<'a>,
        cooldown_period: Scalar<'a>,
        triggers: Vec<Trigger<'a>>,
    }

    struct Trigger<'a> {
        r#type: Scalar<'a>,
        metadata: CronFields<'a>,
    }

    /// Other triggers' fields may hold credentials, so none is read.
    struct CronFields<'a> {
        timezone: Scalar<'a>,
        start: Scalar<'a>,
        end: Scalar<'a>,
        desired_replicas: Scalar<'a>,
    }
}

/// It is read and stripped as a Job is.
#[derive(Debug, Default, PartialEq, Deserialize)]
struct JobTemplate {
    #[serde(default)]
    spec: Value,
}

impl Serialize for JobTemplate {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        json!({"spec": strip(Kind::Job, &json!({"spec": self.spec}))["spec"]}).serialize(serializer)
    }
}

impl View for CronJobView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, id: Id) -> Result<ScalingObject> {
        let (spec, template) = (&self.spec, &self.spec.job_template.spec);
        let text = json!({"spec": template}).to_string();
        let job = translate::view(Kind::Job, &text).and_then(|job| job.translate(Kind::Job, id.key.clone()));
        let Object::Workload(job) = job.at("spec.jobTemplate")? else {
            return Err(Problem::new("spec.jobTemplate", "is not a Job"));
        };
        let policies = [
            ("", Concurrency::Allow),
            ("Allow", Concurrency::Allow),
            ("Forbid", Concurrency::Forbid),
            ("Replace", Concurrency::Replace),
        ];
        let run_time = self.metadata.annotations.get(RUN_TIME).map(|text| parse_duration(text)).transpose();
        let is_suspended = spec.suspend.flag("spec.suspend")?;
        let cron_job = CronJob {
            schedule: spec.schedule()?.filter(|_| !is_suspended),
            completions: template["completions"].as_u64().and_then(|own| own.try_into().ok()).unwrap_or(job.replicas),
            concurrency: spec.concurrency_policy.one_of("spec.concurrencyPolicy", &policies)?,
            run_time: run_time.map_err(|error| Problem::new(RUN_TIME, error))?,
            job,
        };
        Ok(ScalingObject::Timetable(id, Box::new(Timetable::CronJob(cron_job.into()))))
    }
}

impl CronJobSpec<'_> {
    /// With no zone, the controller's own counts, which is taken to be UTC. Old CronJobs have theirs in the schedule.
    fn schedule(&self) -> Result<Option<Cron>> {
        let text = self.schedule.required("spec.schedule")?;
        let prefixed = text.strip_prefix("CRON_TZ=").or(text.strip_prefix("TZ=")).and_then(|rest| rest.split_once(' '));
        let (zone, fields) = prefixed.unwrap_or((self.time_zone.stated().unwrap_or("UTC"), &text));
        if fields.trim_start().starts_with("@every") {
            return Ok(None);
        }
        let cron: Cron = fields.parse().map_err(|error| Problem::new("spec.schedule", error))?;
        cron.in_zone(zone).map(Some).map_err(|error| Problem::new("spec.timeZone", error))
    }
}

impl View for ScaledObjectView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, id: Id) -> Result<ScalingObject> {
        let (spec, reference) = (&self.spec, &self.spec.scale_target_ref);
        let target = Target {
            group: group_of(reference.api_version.stated().unwrap_or("apps/v1")).into(),
            kind: reference.kind.stated().unwrap_or("Deployment").into(),
            key: id.key.sibling(&segment("name", &reference.name).at("spec.scaleTargetRef")?),
        };
        let cron = |own: &Trigger<'_>| own.r#type.is("cron").then(|| own.metadata.trigger().at("metadata")).transpose();
        let triggers = each("spec.triggers", &spec.triggers, cron)?;
        let annotations = &self.metadata.annotations;
        let cooldown = spec.cooldown_period.count("spec.cooldownPeriod")?.unwrap_or(KEDA_COOLDOWN_SECONDS);
        let scaled = ScaledObject {
            target,
            min: spec.min_replica_count.count("spec.minReplicaCount")?.unwrap_or(0),
            max: spec.max_replica_count.count("spec.maxReplicaCount")?.unwrap_or(KEDA_MAX),
            cooldown: Duration::from_secs(cooldown.into()),
            has_other_triggers: triggers.contains(&None),
            triggers: triggers.into_iter().flatten().collect(),
            is_paused: annotations.get("autoscaling.keda.sh/paused-replicas").is_some()
                || annotations.says(KEDA_PAUSE, "true")
                || annotations.says("autoscaling.keda.sh/paused-scale-out", "true"),
        };
        Ok(ScalingObject::Timetable(id, Box::new(Timetable::ScaledObject(scaled))))
    }
}

impl CronFields<'_> {
    fn trigger(&self) -> Result<CronTrigger> {
        let zone = self.timezone.required("timezone")?;
        let cron = |field: &str, text: &Scalar<'_>| {
            let cron: Cron = text.required_parsed(field)?;
            cron.in_zone(&zone).map_err(|error| Problem::new("timezone", error))
        };
        let replicas =
            self.desired_replicas.count("desiredReplicas")?.ok_or_else(|| Problem::missing("desiredReplicas"))?;
        Ok(CronTrigger { start: cron("start", &self.start)?, end: cron("end", &self.end)?, replicas })
    }
}
