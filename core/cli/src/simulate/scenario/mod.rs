//! A scenario: ordinary manifests, and one `Scenario` object that says what happens to them.

mod autoscalers;
mod checks;
mod curve;
mod devices;
mod error;
mod faults;
mod load;
mod spec;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use plimsoll_model::autoscaling::{Autoscaler, ScalingObject};
use plimsoll_model::{Cluster, ObjectKey, Scoring, Settings, Time, Warning, format_duration};
use plimsoll_objects::{Document, Input, InputError};
use plimsoll_world::World;

use self::error::FieldError;
pub use self::faults::Fault;
use self::load::WrittenLoad;
pub use self::load::{Loads, ReplicaLoad, UsageLoad};
use self::spec::{Override, Spec, Text};
use crate::flags::{BadFlag, Flags, settings_from};
use crate::inputs::{infer_groups, karpenter};

const KIND: &str = "Scenario";
const API_VERSION: &str = "plimsoll.dev/v1alpha1";
/// These kinds are kept as documents, because a `Cluster` has no place for them.
pub const KINDS: [&str; 7] = [
    KIND,
    "HorizontalPodAutoscaler",
    "VerticalPodAutoscaler",
    "VerticalPodAutoscalerCheckpoint",
    "PodScaler",
    "CronJob",
    "ScaledObject",
];

const DEFAULT_BOOT_TIME: Duration = Duration::from_secs(90);
/// How long a scenario with no `duration` runs on after its last change.
const AFTERMATH: Duration = Duration::from_hours(1);
const DURATIONS: std::ops::RangeInclusive<Duration> = Duration::from_mins(1)..=Duration::from_hours(366 * 24);

const MOST_VARIANTS: usize = 6;

pub struct Scenario {
    pub name: String,
    pub description: String,
    pub cluster: Cluster,
    pub start: Time,
    pub duration: Duration,
    pub boot_time: Duration,
    pub seed: u64,
    /// How the simulated scheduler scores nodes, whatever the flags tell Plimsoll.
    pub scoring: Scoring,
    pub loads: Loads,
    pub faults: Vec<Fault>,
    /// There is at least one. The others are measured against the first.
    pub variants: Vec<Variant>,
    pub warnings: Vec<Warning>,
}

pub struct Variant {
    pub name: String,
    pub flags: Vec<String>,
    pub settings: Settings,
    /// The autoscalers that run, and the checkpoints of VPAs.
    pub scaling_objects: Vec<ScalingObject>,
    overrides: Vec<Override>,
}

impl Variant {
    fn autoscalers(&self) -> impl Iterator<Item = &Autoscaler> + Clone {
        self.scaling_objects.iter().filter_map(|object| match object {
            ScalingObject::Autoscaler(autoscaler) => Some(&**autoscaler),
            _ => None,
        })
    }
}

impl Scenario {
    /// `flags` apply over the scenario's own. Each of `compared` is a variant in place of the scenario's.
    pub fn new(input: Input, flags: &Flags, compared: &[String]) -> Result<Self> {
        let Input { mut cluster, mut warnings, mut documents } = input;
        let pools = karpenter::translate(&karpenter::take(&mut documents), false)?;
        warnings.extend(karpenter::add_to(&mut cluster, None, pools));
        let (scenarios, autoscalers): (Vec<_>, Vec<_>) = documents.into_iter().partition(|found| found.kind == KIND);
        let document = only_one(scenarios)?;
        let spec = document.parse::<spec::Object>()?.spec.unwrap_or_default();
        if cluster.node_groups.values().all(|group| group.template.is_none() && group.open.is_none()) {
            warnings.extend(infer_groups(&mut cluster));
        }
        if cluster.node_groups.is_empty() {
            return Err(document.error("there is no node group to scale; add a NodeGroup with a template").into());
        }
        for key in std::mem::take(&mut cluster.volcano_jobs).into_keys() {
            let message = "it is left out, since Volcano's controller is not simulated; use a Job with a PodGroup";
            warnings.push(Warning::new(plimsoll_model::Kind::VolcanoJob, key, message));
        }
        devices::give_machines_devices(&mut cluster);
        let variants = variants(&document, &spec, flags, compared)?;
        let scenario = Self::from_spec(&document, spec, cluster, variants, warnings);
        let mut scenario = scenario.map_err(|problem| document.error(problem))?;
        scenario.add_autoscalers(&document, &autoscalers)?;
        Ok(scenario)
    }

    /// Whether any load is of CPU, memory or a metric. Only then do the results speak of pod scaling.
    pub fn has_pod_scaling(&self) -> bool {
        !self.loads.usage.is_empty()
    }

    fn add_autoscalers(&mut self, document: &Document, manifests: &[Document]) -> Result<(), InputError> {
        let mut warnings = Vec::new();
        for (run, variant) in self.variants.iter_mut().enumerate() {
            let mut manifests = manifests.to_vec();
            for (at, change) in variant.overrides.iter().enumerate() {
                let in_field = |error: FieldError| error.under(format_args!("spec.compare[{run}].autoscalers[{at}]"));
                change.apply(&mut manifests).map_err(|error| document.error(in_field(error)))?;
            }
            let (running, left_out) = autoscalers::choose(&manifests, &self.cluster, &self.loads)?;
            variant.scaling_objects = running;
            warnings.extend(left_out);
        }
        warnings.extend(self.check().map_err(|problem| document.error(problem))?);
        for warning in warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        Ok(())
    }

    fn from_spec(
        document: &Document,
        spec: Spec,
        cluster: Cluster,
        variants: Vec<Variant>,
        mut warnings: Vec<Warning>,
    ) -> Result<Self, FieldError> {
        let directory = Path::new(&document.source).parent().unwrap_or(Path::new(""));
        let mut written = Vec::<WrittenLoad>::new();
        for (at, load) in spec.load.into_iter().flatten().enumerate() {
            let field = format!("spec.load[{at}]");
            let load = WrittenLoad::read(load, &cluster, directory).map_err(|error| error.under(&field))?;
            if written.iter().any(|other| other.workload == load.workload && other.kind == load.kind) {
                let kind = load.kind.map(|kind| format!(" of {kind}")).unwrap_or_default();
                let problem = format!("{} has a load{kind} already", load.workload);
                return Err(FieldError::new("workload", problem).under(field));
            }
            let warning = |message: &String| Warning { object: format!("{field}.csv"), message: message.clone() };
            warnings.extend(load.curve.series.warnings.iter().map(warning));
            written.push(load);
        }

        let faults = spec.faults.unwrap_or_default();
        for (at, fault) in faults.iter().enumerate() {
            fault.check(&cluster).map_err(|error| error.under(format_args!("spec.faults[{at}]")))?;
        }

        // A dump of a real cluster goes on from when it was taken, so that its nodes and pods keep their ages.
        let newest_pod = cluster.pods.values().map(|pod| pod.created).max().filter(|created| *created > Time(0));
        let stated_start = spec.start.map(|Text(start)| start);
        let start = stated_start.or(written.iter().filter_map(|load| load.curve.first_date()).min()).or(newest_pod);
        let start = start.unwrap_or(World::DEFAULT_START);
        let last_change = written.iter().map(|load| load.curve.end(start)).chain(faults.iter().map(Fault::end)).max();
        let duration = spec.duration.map_or(last_change.unwrap_or_default().saturating_add(AFTERMATH), Text::get);
        if !DURATIONS.contains(&duration) {
            let problem = format!("the scenario lasts {}, not from 1m to 366d", format_duration(duration));
            return Err(FieldError::new("spec.duration", problem));
        }
        let mut loads = Loads::default();
        for (at, load) in written.into_iter().enumerate() {
            loads.add(load, format!("spec.load[{at}]"), start, duration)?;
        }

        let scoring = spec.scheduler_scoring.map_or(Scoring::LeastAllocated, |Text(scoring)| scoring);
        if spec.scheduler_scoring.is_none() && variants.iter().any(|run| run.settings.general.scoring != scoring) {
            warnings.push(Warning {
                object: "spec.schedulerScoring".into(),
                message:
                    "it is not set, so the simulated scheduler spreads pods; --scheduler-scoring only tells Plimsoll \
                          what to expect"
                        .into(),
            });
        }
        Ok(Self {
            name: document.key.name.to_string(),
            description: spec.description.unwrap_or_default().trim().into(),
            boot_time: spec.boot_time.map_or(DEFAULT_BOOT_TIME, Text::get),
            seed: spec.seed.map_or(0, |Text(seed)| seed),
            scoring,
            cluster,
            start,
            duration,
            loads,
            faults,
            variants,
            warnings,
        })
    }
}

/// Manifests with no `Scenario` get one in which nothing changes.
fn only_one(mut scenarios: Vec<Document>) -> Result<Document, InputError> {
    match &scenarios[..] {
        [first, second, ..] => {
            Err(second.error(format_args!("only one scenario can run, and {} has another", first.source)))
        }
        [only] if only.api_version != API_VERSION => Err(only.error(format_args!("apiVersion: must be {API_VERSION}"))),
        _ => Ok(scenarios.pop().unwrap_or_else(|| Document {
            source: "the input".into(),
            api_version: API_VERSION.into(),
            kind: KIND.into(),
            key: ObjectKey::cluster_scoped("steady load"),
            json: "{}".into(),
        })),
    }
}

fn variants(document: &Document, spec: &Spec, flags: &Flags, compared: &[String]) -> Result<Vec<Variant>> {
    let own = settings_from(spec.flags.as_deref().unwrap_or_default(), Settings::default());
    let base = flags.tuning_over(own.map_err(|error| document.error(format_args!("spec.flags: {error}")))?)?;
    let variant = |name: Option<String>, flags: Vec<String>| {
        let name = name.unwrap_or_else(|| if flags.is_empty() { "as given".into() } else { flags.join(" ") });
        settings_from(&flags, base.clone()).map(|settings| Variant {
            name,
            flags,
            settings,
            scaling_objects: Vec::new(),
            overrides: Vec::new(),
        })
    };
    let mut variants = Vec::new();
    for (at, written) in spec.compare.iter().flatten().enumerate().filter(|_| compared.is_empty()) {
        let overrides = written.autoscalers.clone().unwrap_or_default();
        let name = written
            .name
            .clone()
            .map(|Text(name)| name)
            .or_else(|| overrides.first().map(|_| format!("run {}", at + 1)));
        let made = variant(name, written.flags.clone().unwrap_or_default());
        let made = made.map_err(|error| document.error(format_args!("spec.compare[{at}].flags: {error}")))?;
        variants.push(Variant { overrides, ..made });
    }

    if variants.is_empty() {
        variants.push(variant(None, Vec::new())?);
    }
    for flags in compared {
        variants.push(variant(None, flags.split_whitespace().map(Into::into).collect())?);
    }
    if variants.len() > MOST_VARIANTS {
        return Err(BadFlag(format!("at most {MOST_VARIANTS} sets of flags can be compared at once")).into());
    }
    Ok(variants)
}
