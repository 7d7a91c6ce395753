//! Where usage comes from: Prometheus and files, or failing both the metrics API's one sample.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use plimsoll_controller::{Api, ClusterHistory, PodOptions, current_usage};
use plimsoll_model::autoscaling::{PastUsage, PodUsage, ScalingObject};
use plimsoll_model::{Name, Time, Warning};
use plimsoll_pod_scaler::advice::Survey;

use crate::inputs::Inputs;
use crate::output::counted;
use crate::series::usage::{UsageError, UsageFile};
use crate::series::{DateOrder, DecimalMark, Hints};

const ADVICE: &str = "pass --prometheus-url or --usage";

#[derive(Args)]
pub struct UsageArgs {
    /// Read usage from CSV with the columns time, namespace, pod or workload, container, cpu and memory; may be repeated
    #[arg(long = "usage", value_name = "FILE.csv")]
    usage_files: Vec<PathBuf>,
    /// How many days of history to read from Prometheus
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=31))]
    days: u8,
    /// How to read a date such as 01/02/2026 in --usage
    #[arg(long, value_enum, value_name = "ORDER", hide_short_help = true)]
    date_order: Option<DateOrder>,
    /// How to read a number such as 1.234 in --usage
    #[arg(long, value_enum, value_name = "MARK", hide_short_help = true)]
    decimal_mark: Option<DecimalMark>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct BadUsageFile {
    path: PathBuf,
    problem: UsageError,
}

/// What was read.
#[derive(Default)]
pub struct UsageRead {
    pub sources: Vec<String>,
    pub period: Option<(Time, Time)>,
    pub prometheus_queries: usize,
}

impl UsageArgs {
    pub async fn read(
        &self,
        survey: &mut Survey<'_>,
        inputs: &Inputs,
        options: &PodOptions,
        namespaces: &[Name],
        warnings: &mut Vec<Warning>,
    ) -> Result<UsageRead> {
        let mut read = UsageRead::default();
        self.read_files(survey, warnings)?;
        read.sources.extend(self.usage_files.iter().map(|path| path.display().to_string()));
        let length = Duration::from_hours(24 * u64::from(self.days));
        if let Some(history) = ClusterHistory::new(options, namespaces, length, inputs.now)? {
            read.prometheus_queries = read_prometheus(&history, survey, inputs, namespaces, warnings).await?;
            read.sources.push("Prometheus".into());
        }
        if read.sources.is_empty() {
            for sample in samples(inputs).await? {
                add_sample(survey, sample, inputs.now);
            }
            read.sources.push("the metrics API".into());
        }
        read.period = survey.period();
        Ok(read)
    }

    fn read_files(&self, survey: &mut Survey<'_>, warnings: &mut Vec<Warning>) -> Result<(), BadUsageFile> {
        let hints = Hints { date_order: self.date_order, decimal_mark: self.decimal_mark, ..Hints::default() };
        let mut all = Vec::new();
        for path in &self.usage_files {
            let file = UsageFile::read(path, hints).map_err(|problem| BadUsageFile { path: path.clone(), problem })?;
            let warning = |message| Warning { object: path.display().to_string(), message };
            warnings.extend(file.warnings.into_iter().map(warning));
            all.extend(file.series);
        }
        // Files of one day each may be given in any order.
        all.sort_by_key(|own| own.cpu.first().or(own.memory.first()).map(|(at, _)| *at));
        let name = |own: &PastUsage| format!("{} {}", own.pod, own.container).trim_end().to_owned();
        let unmatched: BTreeSet<_> = all.iter().filter(|own| !survey.add(own)).map(name).collect();
        warnings.extend(unmatched.first().map(|first| {
            let count = counted(unmatched.len(), "container");
            let message = format!("the usage of {count} matches no container of a workload, such as {first}");
            Warning { object: "--usage".into(), message }
        }));
        Ok(())
    }
}

/// Returns how many queries it made.
async fn read_prometheus(
    history: &ClusterHistory,
    survey: &mut Survey<'_>,
    inputs: &Inputs,
    namespaces: &[Name],
    warnings: &mut Vec<Warning>,
) -> Result<usize> {
    let pods =
        inputs.cluster.pods.values().filter(|pod| namespaces.is_empty() || namespaces.contains(&pod.key.namespace));
    let slices = history.slices(pods.map(|pod| pod.resources.containers.len()).sum());
    // It shows only where standard error is a terminal.
    let bar = ProgressBar::new(slices.len() as u64);
    bar.set_style(ProgressStyle::with_template("reading usage {bar:40} {percent:>3}%, {eta} left")?);
    let mut has_any = false;
    let read = history.usage(&slices, |usage| {
        usage.iter().for_each(|own| has_any |= survey.add(own));
        bar.inc(1);
    });
    let read = read.await;
    bar.finish_and_clear();
    read.context("cannot read past usage")?;
    for (pod, container) in history.oom_kills().await.context("cannot read past OOM kills")? {
        survey.add_oom_kill(&pod, &container);
    }
    if !has_any {
        let message = "it has no container_cpu_usage_seconds_total or container_memory_working_set_bytes whose labels \
                       namespace, pod and container name this cluster's pods; have it scrape the kubelets' cAdvisor";
        warnings.push(Warning { object: "Prometheus".into(), message: message.into() });
    }
    Ok(2 * slices.len() + 1)
}

/// The PodMetrics of the live cluster, or those in the files.
async fn samples(inputs: &Inputs) -> Result<Vec<PodUsage>> {
    if let Some(config) = &inputs.config {
        let samples = current_usage(&Api::new(config.clone())?, None).await;
        return samples.map_err(|error| anyhow!("there is no usage to go by: {error}; {ADVICE}"));
    }
    let mut samples = Vec::new();
    for document in &inputs.documents {
        if let Some(ScalingObject::Usage(usage)) = document.scaling_object()? {
            samples.push(usage);
        }
    }
    samples.sort_by_key(|own| own.at);
    let none = || anyhow!("there is no usage to go by: the files have no PodMetrics; {ADVICE}");
    Some(samples).filter(|all| !all.is_empty()).ok_or_else(none)
}

fn add_sample(survey: &mut Survey<'_>, sample: PodUsage, now: Time) {
    for container in sample.containers {
        let [cpu, memory] =
            [container.cpu, container.memory].map(|own| Vec::from_iter(own.map(|own| (sample.at.unwrap_or(now), own))));
        survey.add(&PastUsage { pod: sample.key.clone(), container: container.name, minutes: 1, cpu, memory });
    }
}
