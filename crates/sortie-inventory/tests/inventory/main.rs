//! Tests of inventories and selectors, with the real Ansible and Consul.
#![allow(clippy::unwrap_used)]

mod ansible;
mod connection;
mod consul;
mod files;
mod lists;
mod programs;
mod random;
mod selectors;
mod support;
mod variables;
