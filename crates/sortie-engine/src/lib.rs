//! Run sortie plans on fleets of servers from Rust.
