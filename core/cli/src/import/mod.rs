//! `plimsoll import karpenter`: NodePools as NodeGroups, and the adoption of their nodes.

mod adopt;
mod stopped;
mod survey;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Arg, Args, Subcommand};
use plimsoll_controller::Api;
use plimsoll_objects::karpenter::KINDS;
use plimsoll_objects::{Input, commitment_object, open_group_object, yaml_document};

use crate::flags::{BadFlag, Flags};
use crate::inputs::karpenter;
use crate::output;

#[derive(Subcommand)]
pub enum Import {
    /// Print NodeGroups for Karpenter's NodePools and list what has no equivalent, or adopt its running nodes
    Karpenter(KarpenterArgs),
}

#[derive(Args)]
#[command(mut_args = hide_the_rest)]
pub struct KarpenterArgs {
    /// Read a file, a directory with its subdirectories, or - for standard input, in place of the live cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The existing group whose image, network and identity new nodes copy
    #[arg(long, value_name = "GROUP", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    like: Option<String>,
    /// Give Karpenter's running nodes to the NodeGroups that were applied; takes `run`'s flags for the cloud
    #[arg(long, conflicts_with_all = ["files", "like"])]
    adopt: bool,
    #[command(flatten)]
    flags: Flags,
}

fn hide_the_rest(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "dry-run" => arg.help("With --adopt, only check and list the steps").help_heading(None),
        "files" | "like" | "adopt" | "kubeconfig" | "context" | "cloud-provider" | "cluster-name" => arg,
        _ => arg.hide(true),
    }
}

pub async fn import(Import::Karpenter(args): Import) -> Result<()> {
    let options = args.flags.options()?;
    if args.adopt {
        let cloud = options.cloud.ok_or_else(|| BadFlag("--adopt needs --cloud-provider".into()))?;
        return adopt::adopt(cloud, &options).await;
    }
    let Input { documents, warnings, .. } = if args.files.is_empty() {
        let api = Api::new(options.connection.config().await?)?;
        let documents = karpenter::list(&api).await.map_err(|failure| api.explain(failure))?;
        Input { documents, ..Input::default() }
    } else {
        Input::read(&args.files, &KINDS)?
    };
    let mut translation = karpenter::translate(&documents, false)?;
    let mut notes: Vec<_> = [warnings, translation.differences, translation.replaced].concat();
    notes.sort();
    notes.dedup();
    notes.iter().for_each(output::warn_about);
    ensure!(
        !translation.groups.is_empty() || !translation.commitments.is_empty(),
        "there is no NodePool of karpenter.sh/v1 in {}",
        if args.files.is_empty() { "the cluster" } else { "the input" }
    );
    if args.like.is_none() && !translation.groups.is_empty() {
        output::warn("on a cloud each group needs spec.like; pass --like with the existing group that new nodes copy");
    }
    for spec in translation.groups.iter_mut().filter_map(|group| group.open.as_mut()) {
        spec.like = args.like.as_deref().map(Into::into);
    }
    let mut out = output::stdout();
    let groups = translation.groups.iter().map(open_group_object);
    for object in groups.chain(translation.commitments.iter().map(|it| commitment_object(&it.name, it))) {
        out.write_all(yaml_document(&object).as_bytes())?;
    }
    Ok(out.flush()?)
}
