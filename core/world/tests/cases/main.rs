//! The shipping engine in small clusters whose right outcome is known, in virtual time.
#![allow(clippy::unwrap_used, clippy::panic)]

mod buying;
mod consolidation;
mod control;
mod drains;
mod failing_clouds;
mod headroom;
mod idle;
mod loading;
mod others;
mod pace;
mod predictions;
mod restarts;
mod support;
mod templates;
