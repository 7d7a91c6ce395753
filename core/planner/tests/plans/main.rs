//! What plans say, on small clusters.

mod cheapest;
mod consolidation;
mod expanders;
mod growing;
mod scene;
mod shrinking;
mod waves;
