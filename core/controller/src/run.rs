//! Wires the parts together, and runs one engine after another: each warms up as a standby, leads, and is dropped when
//! the lease is lost.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use plimsoll_engine::{Call, Event, Outcome, Ticket};
use plimsoll_provider::{Provider, Router};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tracing::info;

use crate::api::Api;
use crate::calls::{CloudCalls, LeaderCalls, ReadCalls};
use crate::driver::{self, Calls, Driver};
use crate::feed::{Input, Source, autoscalers};
use crate::lease::{Lease, LeaseDeadline};
use crate::listen::listen;
use crate::metrics::MetricsReader;
use crate::ownership::waiting::wait_for_turn;
use crate::report::step::after_step;
use crate::report::{Reports, config_map, http, node_groups};
use crate::status_map::StatusMap;
use crate::webhook::{self, Webhook};
use crate::{Error, Options};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// Scales the cluster until SIGTERM or SIGINT.
pub async fn run(config: kube::Config, provider: Arc<dyn Provider>, mut options: Options) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    options.settings.pods.reads_history = options.pods.prometheus.is_some();
    let listener = listen(&options.address).await?;
    let controller = Arc::new(Controller::new(Api::new(config)?, Arc::new(Router::new(provider)), options)?);
    let Controller { api, options, reports, webhook, .. } = &*controller;

    let mut tasks = JoinSet::new();
    tasks.spawn(controller.clone().run_engines());
    tasks.spawn(http::serve(listener, reports.clone(), webhook.clone()).map(Error::System));
    if let Some(webhook) = webhook.clone().filter(|_| !options.dry_run) {
        let (address, namespace) = (options.pods.webhook_address.clone(), options.settings.general.namespace.clone());
        tasks.spawn(webhook::serve(webhook, api.clone(), address, namespace));
    }
    let result = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        Some(ended) = tasks.join_next() => Err(ended.unwrap_or(Error::Crashed)),
    };
    tasks.shutdown().await;
    if let Some(lease) = &controller.lease {
        lease.release().await;
    }
    result.inspect(|()| info!("Stopped"))
}

/// What outlives an engine. Each part is handed only what it uses.
struct Controller {
    api: Api,
    router: Arc<Router>,
    options: Options,
    began: Instant,
    lease: Option<Lease>,
    status_map: Arc<StatusMap>,
    reads: Arc<ReadCalls>,
    reports: Arc<Reports>,
    webhook: Option<Arc<Webhook>>,
}

impl Controller {
    fn new(api: Api, router: Arc<Router>, options: Options) -> Result<Self, Error> {
        let general = &options.settings.general;
        let election = options.election.as_ref().filter(|_| !options.dry_run);
        let status_map = Arc::new(StatusMap::new(&api, general));
        let metrics = MetricsReader::new(api.clone(), &options.pods)?;
        Ok(Self {
            began: Instant::now(),
            lease: election.map(|election| Lease::new(&api, election, &general.namespace)).transpose()?,
            reads: Arc::new(ReadCalls::new(api.clone(), router.clone(), status_map.clone(), metrics)),
            status_map,
            reports: Arc::new(Reports::new(&options)),
            webhook: options.settings.pods.serves_webhook().then(|| Arc::new(Webhook::new(&options))),
            api,
            router,
            options,
        })
    }

    async fn run_engines(self: Arc<Self>) -> Error {
        if let Err(error) = self.api.check_access().await {
            return error;
        }
        loop {
            let ended = self.run_engine().await;
            self.reports.stand_by();
            if let Err(error) = ended {
                return error;
            }
            while self.api.check_access().await.is_err() {
                sleep(RECONNECT_PAUSE).await;
            }
        }
    }

    async fn run_engine(&self) -> Result<(), Error> {
        let mut settings = self.options.settings.clone();
        if settings.general.kubernetes.is_none() {
            settings.general.kubernetes = self.api.version().await;
        }
        let (settings, reports, webhook) = (&settings, self.reports.clone(), self.webhook.clone());
        let Driver { inputs, reads, writes } = driver::start(settings.clone(), self.began, move |step| {
            webhook.iter().zip(step.engine.sizers()).for_each(|(webhook, sizers)| webhook.publish(sizers));
            after_step(&reports, step);
        })?;
        let mut feeds = JoinSet::new();
        for source in Source::watched(settings) {
            feeds.spawn(source.feed(self.api.clone(), inputs.clone()));
        }
        for kind in settings.pods.watched_kinds() {
            feeds.spawn(autoscalers::feed(kind, settings.pods.hpa, self.api.clone(), inputs.clone()).map(Ok));
        }
        let read = |call| {
            let reads = self.reads.clone();
            async move { reads.make(call).await }
        };
        tokio::select! {
            ended = self.take_role(&inputs, writes) => ended,
            error = answer_all(reads, &inputs, Guarded::new(LeaseDeadline::until(None)), read) => Err(error),
            () = inputs.closed() => Err(Error::Crashed),
            Some(ended) = feeds.join_next() => Err(ended.ok().and_then(Result::err).unwrap_or(Error::Crashed)),
        }
    }

    async fn take_role(&self, inputs: &mpsc::Sender<Input>, writes: Calls) -> Result<(), Error> {
        if self.options.dry_run {
            info!("Dry run: nothing is written to the cluster or the cloud");
            // A dry run has no webhook to prove, and shows the evictions that a working one would allow.
            for event in [Event::WebhookReachable(true), Event::DryRun] {
                inputs.send(Input::Event(event)).await.ok();
            }
            let tasks = Guarded::new(LeaseDeadline::until(None));
            Err(answer_all(writes, inputs, tasks, |_| async { Outcome::Skipped }).await)
        } else if let Some(lease) = &self.lease {
            let end = lease.win().await?;
            let deadline = LeaseDeadline::until(Some(end));
            tokio::select! {
                () = lease.keep(&deadline, end) => Ok(()),
                ended = self.lead(deadline.clone(), inputs, writes) => ended,
            }
        } else {
            self.lead(LeaseDeadline::until(None), inputs, writes).await
        }
    }

    /// Runs everything that writes. It returns if a task has crashed, or if this Plimsoll must give way to another.
    async fn lead(&self, deadline: LeaseDeadline, inputs: &mpsc::Sender<Input>, writes: Calls) -> Result<(), Error> {
        let Self { api, router, options, reports, status_map, .. } = self;
        let may_share = wait_for_turn(api, router, options, &reports.others).await;
        info!("Leading");
        let memory = status_map.read_memory().await;
        reports.lead();
        inputs.send(Input::Event(Event::Leading { memory })).await.ok();

        let mut tasks = Guarded::new(deadline);
        tasks.spawn(keep_reporting(api.clone(), router.clone(), options.clone(), reports.clone(), status_map.clone()));
        if let Some(webhook) = &self.webhook {
            tasks.spawn(webhook::keep_registered(webhook.clone(), api.clone(), options.clone(), inputs.clone()));
        }
        let leading = router.clone();
        tasks.spawn(async move { leading.provider().lead().await });
        tasks.spawn(pass_on_news(router.clone(), inputs.clone()));

        let cloud = CloudCalls::new(api.clone(), router.clone(), options.clone(), reports.clone(), may_share);
        let calls = Arc::new(LeaderCalls::new(api.clone(), cloud, status_map.clone(), reports.clone()));
        let make = |call| {
            let calls = calls.clone();
            async move { calls.make(call).await }
        };
        tokio::select! {
            error = answer_all(writes, inputs, tasks, make) => Err(error),
            () = calls.cloud.displaced.notified() => Ok(()),
        }
    }
}

async fn pass_on_news(router: Arc<Router>, inputs: mpsc::Sender<Input>) {
    while !inputs.is_closed() {
        router.provider().urgent_news().await;
        inputs.send(Input::Event(Event::CloudNews)).await.ok();
    }
}

async fn keep_reporting(
    api: Api,
    router: Arc<Router>,
    options: Options,
    reports: Arc<Reports>,
    status_map: Arc<StatusMap>,
) {
    tokio::join!(
        reports.events.send_all(&api),
        node_groups::keep_current(&api, &reports, |group| options.creates_node_group(&router, group)),
        OptionFuture::from(options.write_status.then(|| config_map::keep_current(&status_map, &reports))),
    );
}

/// Makes each call in a task of its own. It returns only if the engine or one of the tasks has crashed.
async fn answer_all<F: Future<Output = Outcome> + Send + 'static>(
    mut calls: Calls,
    inputs: &mpsc::Sender<Input>,
    mut tasks: Guarded,
    make: impl Fn(Call) -> F,
) -> Error {
    let answer = |ticket: Ticket, outcome: F, inputs: mpsc::Sender<Input>| async move {
        inputs.send(Input::Event(Event::Done(ticket, outcome.await))).await.ok();
    };
    loop {
        tokio::select! {
            asked = calls.recv() => match asked {
                Some((ticket, call)) => tasks.spawn(answer(ticket, make(call), inputs.clone())),
                None => return Error::Crashed,
            },
            Some(ended) = tasks.tasks.join_next() => if ended.is_err() { return Error::Crashed },
        }
    }
}

/// Tasks that run only until the deadline, and are cancelled on drop.
struct Guarded {
    tasks: JoinSet<()>,
    deadline: LeaseDeadline,
}

impl Guarded {
    fn new(deadline: LeaseDeadline) -> Self {
        Self { tasks: JoinSet::new(), deadline }
    }

    fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        let deadline = self.deadline.clone();
        self.tasks.spawn(async move { deadline.guard(work).await });
    }
}
