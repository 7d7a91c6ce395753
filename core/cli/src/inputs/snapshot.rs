//! `plimsoll snapshot`: a cluster as a file that gives the same plan.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use plimsoll_model::autoscaling::ScalingKind;
use plimsoll_model::{Kind, KubernetesVersion, Listing, ObjectKey, Warning};
use plimsoll_objects::karpenter::{KINDS, strip as strip_karpenters};
use plimsoll_objects::{Document, Input, add_manifest_pods, kind_of, strip};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Inputs;
use super::karpenter::{self, Like};
use crate::flags::{Flags, hide_controller_flags};
use crate::output;

pub const API_VERSION: &str = "plimsoll.dev/v1alpha1";
pub const KIND: &str = "Snapshot";

#[derive(Args)]
#[command(mut_args = hide_controller_flags)]
pub struct SnapshotArgs {
    /// Strip a file, a directory with its subdirectories, or - for standard input, in place of the live cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    like: Like,
    #[command(flatten)]
    flags: Flags,
}

/// What a live cluster tells that its objects do not. It is the snapshot's last item.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotRecord {
    taken_at: jiff::Timestamp,
    /// The kinds that were read in full.
    listed: Vec<String>,
    /// The live workloads, as `Kind/namespace/name`. Unlike manifests, these stand for no pods beyond those that
    /// exist.
    workloads: BTreeSet<String>,
    listing: Option<Listing>,
    #[serde(default)]
    kubernetes: KubernetesVersion,
    /// The running controller's record.
    memory: Option<String>,
    /// Each warning is an object and a message.
    warnings: Vec<(String, String)>,
}

fn workload_name((kind, key): &(Kind, ObjectKey)) -> String {
    format!("{kind}/{key}")
}

impl SnapshotRecord {
    fn of(inputs: Inputs) -> Self {
        Self {
            taken_at: inputs.now.timestamp(),
            kubernetes: inputs.cluster.version,
            listed: inputs.cluster.listed.iter().map(Kind::to_string).collect(),
            workloads: inputs.cluster.workloads.keys().map(workload_name).collect(),
            listing: inputs.listing,
            memory: inputs.memory.map(|(record, _)| record),
            warnings: inputs.warnings.into_iter().map(|warning| (warning.object, warning.message)).collect(),
        }
    }

    pub(super) fn restore(self, inputs: &mut Inputs) -> Result<()> {
        let cluster = &mut inputs.cluster;
        let was_live = |id: &(Kind, ObjectKey), _: &mut _| self.workloads.contains(&workload_name(id));
        let live: Vec<_> = cluster.workloads.extract_if(.., was_live).collect();
        add_manifest_pods(cluster)?;
        cluster.workloads.extend(live);
        cluster.listed.extend(self.listed.iter().filter_map(|kind| Kind::named(kind)));
        inputs.warnings.extend(self.warnings.into_iter().map(|(object, message)| Warning { object, message }));
        (inputs.listing, inputs.cluster.version) = (self.listing, self.kubernetes);
        inputs.recall(self.memory);
        inputs.now = self.taken_at.into();
        inputs.is_real = true;
        Ok(())
    }
}

fn stripped(documents: &[Document]) -> impl Iterator<Item = String> {
    let strip = |document: &Document| document.stripped_scaling_object().or_else(|| strip_karpenters(document));
    documents.iter().filter_map(strip).map(|object| object.to_string())
}

pub async fn snapshot(args: SnapshotArgs) -> Result<()> {
    let options = args.flags.options()?;
    let mut items = Vec::new();
    let mut keep = |kind, json: &str| {
        items.extend(serde_json::from_str(json).map(|object: Value| strip(kind, &object).to_string()));
    };
    if args.files.is_empty() {
        let inputs = Inputs::live(&options, &args.like, keep).await?;
        items.extend(stripped(&inputs.documents));
        let mut record = serde_json::to_value(SnapshotRecord::of(inputs))?;
        record["apiVersion"] = json!(API_VERSION);
        record["kind"] = json!(KIND);
        record["metadata"] = json!({"name": concat!("plimsoll-", env!("CARGO_PKG_VERSION"))});
        items.push(record.to_string());
    } else {
        let kinds = [&Kind::ALL.map(Kind::as_str)[..], &ScalingKind::ALL.map(ScalingKind::as_str), &KINDS].concat();
        let Input { documents, warnings, .. } = Input::read(&args.files, &kinds)?;
        warnings.iter().for_each(output::warn_about);
        karpenter::translate(&documents, false)?;
        for document in &documents {
            kind_of(&document.api_version, &document.kind).inspect(|kind| keep(*kind, &document.json));
        }
        items.extend(stripped(&documents));
    }
    let mut out = output::stdout();
    writeln!(out, "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}\n]}}", items.join(",\n"))?;
    Ok(out.flush()?)
}
