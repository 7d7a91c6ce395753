//! The provider, through its real SDK, against the double.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

mod contract;
mod errors;
mod gke;
mod listing;
mod models;
mod open;
mod resize_requests;
mod rig;
mod templates;
mod writes;
