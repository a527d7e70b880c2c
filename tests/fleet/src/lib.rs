//! Real SSH servers for sortie's tests, benchmarks and first tries. Its API is internal to sortie.
//!
//! ```no_run
//! use sortie_fleet::Fleet;
//!
//! let fleet = Fleet::start(2);
//! let output = fleet.ssh("host2").arg("echo $FLEET_HOST").output().unwrap();
//! assert_eq!(output.stdout, b"host2\n");
//! ```
//!
//! | To get | Write |
//! |---|---|
//! | Some hosts, which are local unless `tests/run` started the test | `Fleet::any(3)` |
//! | Many hosts on one sshd | `Fleet::start(20)` |
//! | Other server settings | `Fleet::builder().sshd_config("MaxSessions 1").start()` |
//! | Dropbear | `Fleet::builder().dropbear().start()` |
//! | Hosts with their own files, name and sudo | `Fleet::builder().hosts(3).own_files().sudo(Sudo::NoPassword).start()` |
//! | Hosts that run systemd | `Fleet::builder().systemd().start()` |
//! | Delay and faults | `Fleet::builder().relay().start()`, then [`Fleet::relay`] |
//! | A database for a shared journal | [`Postgres::start`] |
//! | 10,000 hosts | `Fleet::builder().hosts(10_000).private_network().start()` |
//!
//! As root, every server runs in its own namespaces on an overlay of `/`. Nothing done on a host
//! reaches this machine's files, and a host doesn't see the test's temporary folders: they meet in
//! [`Fleet::shared`]. For any other user only the plain OpenSSH fleet works. It logs in as that
//! user, on the real files, with a home folder of its own.
//!
//! Everything ends when the [`Fleet`] is dropped, or when the process that holds it dies, however
//! it dies. This is test support, so a failure is a panic that says what went wrong.

mod builder;
mod client;
mod fleet;
mod folder;
mod host;
mod keys;
mod machine;
mod network;
mod postgres;
mod process;
mod relay;
mod server;
mod tools;
mod wait;

pub use builder::Builder;
pub use fleet::Fleet;
pub use folder::Folder;
pub use host::{Host, Mount, Sh, Sudo};
pub use keys::{Key, KeyType};
pub use network::Port;
pub use postgres::Postgres;
pub use relay::{Counts, Relay};
pub use tools::{is_root, require, require_root};
pub use wait::{DEADLINE, wait_for, wait_until};
