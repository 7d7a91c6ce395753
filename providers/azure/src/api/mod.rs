//! The calls: Compute's through its SDK, and a few to AKS and to the price list.

mod aks;
mod arm;
mod credential;
mod errors;
mod permissions;
mod reservations;
mod retail;
pub mod scale_set;
mod transport;

pub use aks::{AgentPool, Pool, PowerState};
pub use arm::{Arm, Operation, Outcome, Vm};
pub use errors::{AKS_IS_BUSY_FOR, Problem};
pub use reservations::Reservation;
pub use retail::{Offer, PriceList, Retail};

/// A server that never stops paging must not hang a listing.
const MOST_PAGES: usize = 2000;
