//! Starts the site.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use sortie_daemon::{Handle, Level, LogLine};
use sortie_syntax::Diagnostic;
use tokio_rustls::TlsAcceptor;

use crate::access::{Access, Secret};
use crate::address::{Address, Listen};
use crate::site::Site;
use crate::{gate, listener};

const SWEEP: Duration = Duration::from_secs(10);

/// A site that has its port, and does not answer yet.
pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    address: Address,
}

impl Server {
    pub fn bind(listen: &Listen) -> Result<Self, Diagnostic> {
        listen.check()?;
        let tls = listen.tls.as_ref().map(|(chain, key)| listener::tls(chain, key)).transpose()?;
        let unusable = |error| {
            Diagnostic::error(
                "serve::listen",
                format!("cannot listen on {}: {error}", listen.address),
            )
            .help("`--listen` names another address and port")
        };
        let listener = TcpListener::bind(listen.address).map_err(unusable)?;
        listener.set_nonblocking(true).map_err(unusable)?;
        let address = Address::new(listen, listener.local_addr().map_err(unusable)?)?;
        Ok(Self { listener, tls, address })
    }

    /// Serves in the background. Unless a team signs in at a provider, it passes the sign-in link to `show_link`.
    pub fn start(
        self,
        daemon: Handle,
        show_link: impl FnOnce(&str) + Send + 'static,
    ) -> Result<(), Diagnostic> {
        let failed = |error| Diagnostic::error("serve::listen", format!("cannot listen: {error}"));
        let bound = self.listener.local_addr().map_err(failed)?;
        let (server, store, link) = (daemon.owner(), daemon.store().clone(), Secret::generate()?);
        let site =
            Arc::new(Site::new(daemon, Access { address: self.address, server, link, store }));
        site.read_snapshot()?;
        let origin = &site.access.address.origin;
        let own = Some(format!(" ({bound})")).filter(|_| !origin.ends_with(&bound.to_string()));
        let message = format!("listening on {origin}{}", own.unwrap_or_default());
        site.daemon.log(LogLine::new(Level::Info, "listening", message));

        let listener = tokio::net::TcpListener::from_std(self.listener).map_err(failed)?;
        tokio::spawn(listener::serve(listener, self.tls, gate::router(site.clone())));
        tokio::spawn(async move {
            // A commit may bring the team's settings with it.
            while site.daemon.in_force().is_none() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            if tokio::task::block_in_place(|| site.snapshot()).is_ok_and(|it| it.team.is_none()) {
                show_link(&format!(
                    "{}/login?token={}",
                    site.access.address.origin, site.access.link.0
                ));
            }
            loop {
                tokio::time::sleep(SWEEP).await;
                site.forget_idle();
            }
        });
        Ok(())
    }
}
