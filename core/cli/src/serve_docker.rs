//! `plimsoll serve-docker`: the Docker provider as a plug-in.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use clap::Args;

use crate::flags::{Flags, hide_controller_flags};

#[derive(Args)]
#[command(mut_args = hide_controller_flags)]
pub struct ServeDockerArgs {
    /// Whoever can reach this address can add and remove the cluster's nodes
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8086")]
    listen: SocketAddr,
    #[command(flatten)]
    flags: Flags,
}

pub async fn serve(ServeDockerArgs { listen, flags }: ServeDockerArgs) -> Result<()> {
    let options = flags.options()?;
    options.logs.start();
    let provider = plimsoll_docker::connect(options.connection.config().await?).await?;
    let listener = tokio::net::TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    tracing::info!("serving the Docker provider on {listen}");
    // A container's first process gets no default handler for this signal.
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        ended = plimsoll_grpc::serve(provider, listener) => Ok(ended?),
        _ = terminate.recv() => Ok(()),
    }
}
