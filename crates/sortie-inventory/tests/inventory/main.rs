//! Tests of inventories and selectors, with the real Ansible and Consul.
#![allow(clippy::unwrap_used)]

mod ansible;
mod connection;
mod consul;
mod files;
mod folding;
mod lists;
mod programs;
mod selectors;
mod support;
mod variables;
