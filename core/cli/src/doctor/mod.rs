//! `plimsoll doctor`: whether `run` would work with these flags, and each fix.

mod cluster;
#[cfg(feature = "clusterapi")]
mod cluster_api;
mod controls;
mod groups;
mod open_groups;
mod other_autoscalers;
mod pods;
mod rights;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use plimsoll_controller::{Api, Discovery};

use crate::flags::{Flags, hide_controller_flags};
use crate::output::{self, Safe, counted};

#[derive(Args)]
#[command(mut_args = hide_controller_flags)]
pub struct DoctorArgs {
    /// Check the rights of this service account, by default in --namespace, in place of your own
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    service_account: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

struct Finding {
    severity: Severity,
    fact: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Severity {
    Ok,
    /// Plimsoll runs, with something missing.
    Warning,
    /// Plimsoll cannot do its work, or cannot do it safely.
    Problem,
}

impl Finding {
    fn ok(fact: impl Into<String>) -> Self {
        Self { severity: Severity::Ok, fact: fact.into(), fix: None }
    }

    fn warning(fact: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, fact: fact.into(), fix: Some(fix.into()) }
    }

    /// For a fact that says all there is to say about its fix.
    fn remark(fact: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::ok(fact) }
    }

    fn unchecked(what: &str, why: impl std::fmt::Display) -> Self {
        Self::warning(format!("{what} could not be checked: {why}"), "run doctor as someone who may read them")
    }

    fn problem(fact: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Problem, ..Self::warning(fact, fix) }
    }
}

pub async fn doctor(args: DoctorArgs) -> Result<()> {
    let options = args.flags.options()?;
    let config = options.connection.config().await?;
    let api = Api::new(config.clone())?;
    let version = cluster::version(&api).await?;
    let discovery = Discovery::new(&api);
    let flags = options.warnings.iter().map(|warning| Finding::warning(warning, "remove the flag"));
    let suspect_values = options.suspect_values().into_iter().map(|(fact, fix)| Finding::problem(fact, fix));
    let sections = [
        ("Flags", flags.chain(suspect_values).collect()),
        ("Kubernetes", [version].into_iter().chain(cluster::apis(&api, &discovery, &options).await).collect()),
        ("Rights", rights::check(&api, &discovery, &options, args.service_account.as_deref()).await),
        #[cfg(feature = "clusterapi")]
        ("Management cluster", cluster_api::check(&api, &options, args.service_account.as_deref()).await),
        ("State and controls", controls::check(&api, &options.settings).await),
        ("Other autoscalers", other_autoscalers::check(&api, &options).await),
        ("Node groups", groups::check(&api, &config, &options).await),
        ("Pod scaling", pods::check(&api, &discovery, &options).await),
    ];

    let mut out = output::stdout();
    for (title, findings) in sections.iter().filter(|(_, findings)| !findings.is_empty()) {
        out.heading(title)?;
        for Finding { severity, fact, fix } in findings {
            let word = match severity {
                Severity::Ok => "ok",
                Severity::Warning => "warning",
                Severity::Problem => "PROBLEM",
            };
            writeln!(out, "  {word:8} {}", Safe(fact))?;
            if let Some(fix) = fix {
                writeln!(out, "  {:8} Fix: {}", "", Safe(fix))?;
            }
        }
    }
    out.flush()?;
    let problems =
        sections.iter().flat_map(|(_, findings)| findings).filter(|it| it.severity == Severity::Problem).count();
    ensure!(problems == 0, "found {}", counted(problems, "problem"));
    Ok(())
}
