//! The harness of the end-to-end tests: a real control plane on loopback, and the `plimsoll` binary.
//!
//! Everything that it starts ends when its handle is dropped.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a harness fails its test by panicking")]

mod api;
mod control_plane;
pub mod objects;
pub mod paths;
mod plimsoll;
mod process;
mod prometheus;
mod wait;

pub use api::Admin;
pub use control_plane::{ControlPlane, PlaneOptions};
pub use plimsoll::{Plimsoll, plimsoll_command};
pub use process::{Process, assert_says, free_port};
pub use prometheus::{backfill, start_prometheus};
pub use wait::{holds_for, wait_for, wait_until, wait_up_to};
