//! The engine's shell on a real cluster: watches, calls, leader election, HTTP and the webhook. It holds no decisions.

mod api;
mod calls;
mod driver;
mod error;
mod feed;
mod lease;
mod listen;
mod logging;
mod metrics;
pub mod names;
mod options;
mod ownership;
mod read;
mod report;
mod run;
mod status_map;
mod watch;
mod webhook;

pub use api::{Api, Collection, Discovery, Failure, ObjectRef};
pub use error::Error;
pub use metrics::{ClusterHistory, MetricsReader, PrometheusError, current_usage, probe_prometheus};
pub use options::{Election, Options, Owner, PodOptions};
pub use ownership::other_autoscalers::{OtherAutoscaler, find_other_autoscalers, other_autoscalers_by_group};
pub use read::{list_scaling_objects, read_cluster, read_open_groups};
pub use report::config_map::reported_doubt;
pub use run::run;
pub use status_map::MEMORY_KEY;
