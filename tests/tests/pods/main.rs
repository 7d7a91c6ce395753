//! Pod scaling: on files, against kube-controller-manager, and end to end on a real control plane.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod cluster;
mod differential;
mod files;
mod horizontal;
mod joint;
mod on_demand;
mod recommend;
mod schedules;
mod signals;
mod situations;
mod vertical;
