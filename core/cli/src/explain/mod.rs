//! `plimsoll explain`: why a pod waits or a node stays, and what would change that.

mod autoscaler;
mod gang;
mod node;
mod pod;

use std::io::Write;

use anyhow::{Result, anyhow};
use clap::{Arg, Args};
use k8s_openapi::api::core::v1::Event;
use plimsoll_controller::{Api, Collection};
use plimsoll_model::autoscaling::{Id, ScalingKind};
use plimsoll_model::{Kind, ObjectKey, Pause, Settings, nearest_spelling};

use crate::api::{select, text_at};
use crate::flags::{BadFlag, Flags, hide_controller_flags, settings_from};
use crate::inputs::Source;
use crate::output::{self, Safe};
use crate::plan::Evaluation;

#[derive(Args)]
#[command(mut_args = yield_namespace)]
pub struct ExplainArgs {
    /// pod/NAME, node/NAME, podgroup/NAME, provreq/NAME, capacitybuffer/NAME, hpa/NAME, podscaler/NAME or vpa/NAME
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    subject: Vec<String>,
    /// The object's namespace [default: the kubeconfig's, else default]
    #[arg(short = 'n', value_name = "NAME")]
    object_namespace: Option<String>,
    /// The same as -n. Beside -n it is the autoscaler's namespace, as in `run`
    #[arg(long = "namespace", value_name = "NAME")]
    either_namespace: Option<String>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    flags: Flags,
}

/// Here `--namespace` on its own means what it means to kubectl.
fn yield_namespace(arg: Arg) -> Arg {
    if arg.get_id() == "namespace" { arg.long("autoscaler-namespace") } else { hide_controller_flags(arg) }
}

pub async fn explain(args: ExplainArgs) -> Result<()> {
    let mut options = args.flags.options()?;
    options.all_warnings().for_each(output::warn);
    // A Deployment's arguments are pasted after `-n`, and their `--namespace` is the autoscaler's.
    if let (Some(_), Some(own)) = (&args.object_namespace, &args.either_namespace) {
        let base = settings_from(&[format!("--namespace={own}")], Settings::default())?;
        options.settings = args.flags.tuning_over(base)?;
    }
    let subject = args.subject.join("/");
    let unknown = || {
        BadFlag(format!(
            "cannot explain {subject:?}; name a pod/NAME, node/NAME, podgroup/NAME, provreq/NAME, capacitybuffer/NAME, hpa/NAME, podscaler/NAME or vpa/NAME"
        ))
    };
    let (kind, name) = subject.split_once('/').ok_or_else(unknown)?;
    let kind = match kind.to_lowercase().as_str() {
        "pod" | "pods" | "po" => "Pod",
        "node" | "nodes" | "no" => "Node",
        "podgroup" | "podgroups" | "pg" => "PodGroup",
        "provreq" | "provisioningrequest" | "provisioningrequests" => Kind::ProvisioningRequest.as_str(),
        "capacitybuffer" | "capacitybuffers" | "cb" => Kind::CapacityBuffer.as_str(),
        "hpa" | "horizontalpodautoscaler" | "horizontalpodautoscalers" => ScalingKind::Hpa.as_str(),
        "podscaler" | "podscalers" => ScalingKind::PodScaler.as_str(),
        "vpa" | "verticalpodautoscaler" | "verticalpodautoscalers" => ScalingKind::Vpa.as_str(),
        _ => return Err(unknown().into()),
    };
    let (scaling, general) = (ScalingKind::named(kind), &mut options.settings.general);
    general.provisioning_requests |= kind == Kind::ProvisioningRequest.as_str();
    general.capacity_buffers |= kind == Kind::CapacityBuffer.as_str();
    let note = scaling.and_then(|kind| autoscaler::turn_on(kind, &mut options.settings.pods));
    let inputs = args.source.read(&options).await?;
    let usual = inputs.config.as_ref().map_or("default", |config| &config.default_namespace);
    // A plan names pods as NAMESPACE/NAME, and that should paste.
    let named = args.object_namespace.as_deref().or(args.either_namespace.as_deref());
    let (namespace, name) = name.split_once('/').unwrap_or((named.unwrap_or(usual), name));
    let key = if kind == "Node" { ObjectKey::cluster_scoped(name) } else { ObjectKey::new(namespace, name) };

    let evaluation = Evaluation::new(&inputs, &options.settings);
    let mut out = output::stdout();
    match scaling {
        Some(kind) => autoscaler::explain(&mut out, &evaluation, &Id { kind, key: key.clone() })?,
        None if kind == "Pod" => pod::explain(&mut out, &evaluation, &key)?,
        None if kind == "Node" => node::explain(&mut out, &evaluation, &key.name)?,
        None => gang::explain(&mut out, &evaluation, kind, &key)?,
    }
    note.iter().try_for_each(|note| writeln!(out, "{note}"))?;
    if evaluation.pause() != Pause::Running {
        writeln!(out, "\nAt present {}.", evaluation.pause())?;
    }
    // Those about the object itself, and about the ConfigMaps that steer every answer.
    let (object, maps) = (format!("{kind}/{key}"), format!("{}/", Kind::ConfigMap));
    let warnings = inputs.warnings.iter().chain(&evaluation.inventory.warnings);
    for warning in warnings.filter(|warning| warning.object == object || warning.object.starts_with(&maps)) {
        writeln!(out, "\nWarning: {}: {}", Safe(&warning.object), Safe(&warning.message))?;
    }
    if let Some(config) = &inputs.config {
        if let Some(event) = last_event(&Api::new(config.clone())?, kind, &key).await {
            writeln!(out, "\nThe running autoscaler last said: {}", Safe(event))?;
        }
        writeln!(out, "\nThis goes by the flags given here. Pass the running autoscaler's for its own answer.")?;
    }
    Ok(out.flush()?)
}

/// It knows of failures and waits that the objects do not show. Without the right to read Events there is none.
async fn last_event(api: &Api, kind: &str, key: &ObjectKey) -> Option<String> {
    let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
    let about = format!("involvedObject.kind={kind},involvedObject.name={},source=cluster-autoscaler", key.name);
    let events = select(api, &Collection::typed::<Event>(Some(namespace)).with_fields(about), |_| true).await.ok()?;
    let last = events.iter().max_by_key(|event| text_at(event, "/lastTimestamp"))?;

    let [time, reason, message] = ["/lastTimestamp", "/reason", "/message"].map(|field| text_at(last, field));
    Some(format!("{message} ({reason}, {time})"))
}

fn not_found<'a>(noun: &str, wanted: &str, known: impl IntoIterator<Item = &'a str>) -> anyhow::Error {
    let hint = nearest_spelling(wanted, known).map(|near| format!("; did you mean {}?", Safe(near)));
    anyhow!("there is no {noun} {}{}", Safe(wanted), hint.unwrap_or_default())
}

/// Fails with the right `-n` if an object that was not found has a namesake in another namespace.
fn check_namesakes<'a>(noun: &str, key: &ObjectKey, known: impl IntoIterator<Item = &'a ObjectKey>) -> Result<()> {
    match known.into_iter().find(|other| other.name == key.name && other.namespace != key.namespace) {
        Some(other) => Err(anyhow!("there is no {noun} {}; did you mean -n {}?", Safe(key), Safe(&other.namespace))),
        None => Ok(()),
    }
}
