//! Runs the scheduler against a fleet in virtual time: random plans under a checker, and an example for each rule.

#![allow(clippy::unwrap_used)]

mod checker;
mod example;
mod failure;
mod generate;
mod limits;
mod once;
mod order;
mod random;
mod resume;
mod stops;
mod world;
