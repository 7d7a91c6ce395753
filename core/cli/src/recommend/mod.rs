//! `plimsoll recommend`: the requests that usage calls for, and what the nodes would then cost.

mod bill;
mod json;
mod manifests;
mod page;
mod table;
mod usage;
mod words;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use plimsoll_engine::NodeCapacity;
use plimsoll_model::autoscaling::{Autoscaler, ScalingKind, ScalingObject, VpaMode};
use plimsoll_model::{BadValue, Name, ObjectKey, Warning};
use plimsoll_pod_scaler::advice::{Advice, Survey};

use self::bill::Bill;
pub use self::usage::BadUsageFile;
use self::usage::{UsageArgs, UsageRead};
use crate::flags::{BadFlag, Flags, hide_controller_flags};
use crate::inputs::{Inputs, Source};
use crate::output::{self, Safe};

#[derive(Args)]
#[command(mut_args = hide_controller_flags)]
#[command(after_help = "Usage comes from --prometheus-url or --usage. With neither, the metrics API gives one sample.")]
pub struct RecommendArgs {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    usage: UsageArgs,
    /// Size only this namespace's workloads, or this one; may be repeated
    #[arg(long, value_name = "NAMESPACE[/NAME]")]
    only: Vec<Scope>,
    /// The form of the answer
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Also write the answer as a page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Show every workload in the table
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    /// Strategic merge patches that set the requests once
    Patches,
    /// PodScalers that keep them right
    Podscalers,
}

#[derive(Clone)]
struct Scope {
    namespace: Name,
    name: Option<Name>,
}

/// All that is printed, in any form.
struct Findings {
    advice: Vec<Advice>,
    /// It is `None` if no node group is known.
    bill: Option<Bill>,
    usage: UsageRead,
    warnings: Vec<Warning>,
}

pub async fn recommend(args: RecommendArgs) -> Result<()> {
    let mut options = args.flags.options()?;
    options.all_warnings().for_each(output::warn);
    // A VPA that exists is heeded, and no PodScaler's own query is needed.
    options.settings.pods.vpa = VpaMode::Recommend;
    let prometheus = options.controller.pods.clone();
    options.controller.pods.prometheus = None;
    options.settings.groups.consolidation = true;

    let mut inputs = args.source.read(&options).await?;
    let mut warnings = std::mem::take(&mut inputs.warnings);
    warnings.retain(|own| !is_about_absent_source(own));
    let autoscalers = autoscalers(&inputs)?;
    let mut survey = Survey::new(&inputs.cluster);
    let namespaces: Vec<_> = args.only.iter().map(|scope| scope.namespace.clone()).collect();
    let usage = args.usage.read(&mut survey, &inputs, &prometheus, &namespaces, &mut warnings).await?;

    let inventory = inputs.inventory(&options.settings);
    let mut advice = survey.advise(&autoscalers, &NodeCapacity::new(&inputs.cluster, &inventory));
    for scope in &args.only {
        let is_known = advice.iter().any(|own| scope.holds(&own.target.key));
        ensure!(is_known, BadFlag(format!("--only: {}", Safe(scope.why_empty(&advice)))));
    }
    advice.retain(|own| args.only.is_empty() || args.only.iter().any(|scope| scope.holds(&own.target.key)));
    drop(survey);
    warnings.extend(inventory.warnings.iter().cloned());
    let bill = Bill::of(inputs, inventory, &advice, &options.settings);
    warnings.extend(bill.iter().filter_map(Bill::warning));
    args.write(&Findings { advice, bill, usage, warnings })
}

impl RecommendArgs {
    fn write(&self, findings: &Findings) -> Result<()> {
        if let Some(path) = &self.report {
            let written = std::fs::write(path, page::page(findings));
            written.with_context(|| format!("cannot write the report to {}", path.display()))?;
        }
        if !matches!(self.output, Format::Json) {
            findings.warnings.iter().for_each(output::warn_about);
        }
        let mut out = output::stdout();
        match self.output {
            Format::Table => table::write(&mut out, findings, self.all)?,
            Format::Json => json::write(&mut out, findings)?,
            Format::Patches => manifests::write(&mut out, findings, manifests::patch)?,
            Format::Podscalers => manifests::write(&mut out, findings, manifests::pod_scaler)?,
        }
        Ok(out.flush()?)
    }
}

/// Most clusters have no VPAs, and the metrics API is reported on where it is needed.
fn is_about_absent_source(warning: &Warning) -> bool {
    let kind = ScalingKind::named(&warning.object);
    matches!(kind, Some(ScalingKind::Vpa | ScalingKind::Checkpoint | ScalingKind::PodMetrics))
}

fn autoscalers(inputs: &Inputs) -> Result<Vec<Autoscaler>> {
    let mut all = Vec::new();
    for document in inputs.documents.iter().filter(|own| own.scaling_kind() != Some(ScalingKind::PodMetrics)) {
        if let Some(ScalingObject::Autoscaler(autoscaler)) = document.scaling_object()? {
            all.push(*autoscaler);
        }
    }
    Ok(all)
}

impl Scope {
    fn holds(&self, workload: &ObjectKey) -> bool {
        self.namespace == workload.namespace && self.name.as_ref().is_none_or(|name| *name == workload.name)
    }

    fn why_empty(&self, advice: &[Advice]) -> String {
        // A lone word may be a workload's name, given without its namespace.
        let name = self.name.as_ref().unwrap_or(&self.namespace);
        let namesake = advice.iter().map(|own| &own.target.key).find(|key| key.name == *name);
        let hint = namesake.map(|key| format!("; did you mean {key}?")).unwrap_or_default();
        match self.name {
            Some(_) => format!("no workload with pods is named {self}{hint}"),
            None => format!("no workload with pods is in the namespace {self}{hint}"),
        }
    }
}

impl std::str::FromStr for Scope {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (namespace, name) = text.split_once('/').map_or((text, None), |(namespace, name)| (namespace, Some(name)));
        let is_sound = !namespace.is_empty() && namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let scope = Self { namespace: namespace.into(), name: name.map(Name::from) };
        is_sound.then_some(scope).ok_or_else(|| BadValue::new(text, "a namespace, or NAMESPACE/NAME"))
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.namespace)?;
        self.name.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}
