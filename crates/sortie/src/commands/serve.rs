//! `sortie serve`

use std::net::SocketAddr;
use std::path::PathBuf;

use sortie_web::{Listen, Server};

use crate::console::Console;
use crate::daemon::{DaemonFlags, address, block_on};
use crate::exit::ExitResult;

const EXAMPLES: &str = "\
Examples:
  sortie serve plans/                      Prints a link to open
  sortie serve --git git@example.com:ops/fleet.git plans/ --behind-proxy --url https://sortie.example.com";

/// Serve a site and an API for the plans, and run their schedules, until stopped
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Where to listen; off loopback it needs TLS or --behind-proxy
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8420", value_parser = address)]
    listen: SocketAddr,
    /// The URL at which people open the site [default: from --listen]
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A proxy provides TLS at --url, and sets X-Forwarded-For
    #[arg(long, requires = "url")]
    behind_proxy: bool,
    #[command(flatten)]
    daemon: DaemonFlags,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let Self { listen: address, url, tls_cert, tls_key, behind_proxy, daemon } = self;
        let settings = daemon.settings(console)?;
        let server =
            Server::bind(&Listen { address, url, tls: tls_cert.zip(tls_key), behind_proxy })?;
        let console = console.clone();
        let show_link = move |link: &str| console.result(&format!("Sign in at {link}"));
        block_on(sortie_daemon::run(
            settings,
            Some(Box::new(|daemon| server.start(daemon, show_link))),
        ))
    }
}
