//! Connects and logs in to one hop, and retries where that may help.

use std::net::IpAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use russh::client::{self, Handle};
use russh::{AlgorithmKind, ChannelOpenFailure, Limits, SshId};
use tokio::sync::{Semaphore, watch};
use tracing::{Instrument, Span, debug, debug_span, trace};

use super::clock::Clock;
use super::config::{Proxy, Settings};
use super::handler::{Handler, HandshakeError, HostCheck, MAX_AGENT_CHANNELS};
use super::known_hosts::Expectation;
use super::link::Link;
use super::login::Login;
use super::penalty::{FAILED_LOGIN, NO_LOGIN, Server};
use super::proxy_command::ProxyCommand;
use super::route::Route;
use super::wire::{Stream, Wire, WireHandle};
use super::{Client, WINDOW, blocking, tcp};
use crate::text::printable;
use crate::{ConnectError, Stage};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
/// A penalty lasts at least 15 seconds, so frequent retries are useless.
const LONGEST_PENALTY_BACKOFF: Duration = Duration::from_secs(4);
/// How many times to retry a port that hangs up, if nothing suggests that it is only busy.
const UNEXPLAINED_RETRIES: u32 = 6;
const STALL_TIMEOUT: Duration = Duration::from_secs(20);

enum Failure {
    Final(ConnectError),
    /// The other end hung up before SSH began, as sshd does past `MaxStartups`. `busy` is true if it gave that reason.
    Dropped {
        error: ConnectError,
        busy: bool,
    },
    /// OpenSSH 9.8 and later send the same message under `PerSourcePenalties` as past `MaxStartups`.
    NotAllowed(Stage),
    HostKey(ConnectError),
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::Final(error)
    }
}

/// A byte stream that leads to the host's sshd.
struct Transport {
    stream: Box<dyn Stream>,
    peer: Option<IpAddr>,
    proxy: Option<ProxyCommand>,
}

impl Client {
    /// `target` names the host at the end of the route. The future is boxed because it recurses for a jump host.
    pub(super) fn establish<'a>(
        &'a self,
        route: &'a Arc<Route>,
        target: &'a str,
    ) -> BoxFuture<'a, Result<Link, ConnectError>> {
        async move {
            let clock = Clock::start(route.settings.connect_timeout);
            let mut expected = self.expectation(route, false).await?;
            let mut thorough = false;
            let (mut backoff, mut unexplained_retries) = (FIRST_BACKOFF, 0);
            let server = self.servers.get(route);
            let mut logins_when_refused = None;
            loop {
                let logins = self.logins.load(Ordering::Relaxed);
                let turn = clock.paused(server.turn()).await;
                let attempt = self.attempt(route, target, &expected, &clock, &server).await;
                drop(turn);
                let (error, busy, longest) = match attempt {
                    Ok(link) => {
                        self.logins.fetch_add(1, Ordering::Relaxed);
                        server.count_login();
                        return Ok(link);
                    }
                    Err(Failure::Final(error)) => return Err(error),
                    // The quick search of known_hosts may have missed which type of key to ask for.
                    Err(Failure::HostKey(error)) => {
                        let better = self.expectation(route, true).await?;
                        if std::mem::replace(&mut thorough, true) || better == expected {
                            return Err(error);
                        }
                        expected = better;
                        continue;
                    }
                    Err(Failure::Dropped { error, busy }) => (error, busy, LONGEST_BACKOFF),
                    // A penalty blocks every login from our address, so a successful login shows that there is no
                    // penalty.
                    Err(Failure::NotAllowed(stage)) => {
                        if *logins_when_refused.get_or_insert(server.logins()) == server.logins() {
                            (penalised(stage, route), true, LONGEST_PENALTY_BACKOFF)
                        } else {
                            (past_max_startups(stage, &route.settings), true, LONGEST_BACKOFF)
                        }
                    }
                };
                let pause = backoff.min(longest).mul_f64(0.5 + fastrand::f64());
                let half_left = clock.remaining() / 2;
                if unexplained_retries == UNEXPLAINED_RETRIES
                    || pause.min(LONGEST_BACKOFF) > half_left
                {
                    return Err(error);
                }
                debug!(busy, ?pause, "the connection ended before SSH began; trying again");
                tokio::time::sleep(pause.min(half_left)).await;
                backoff = (backoff * 2).min(longest);
                let others_got_in = self.logins.load(Ordering::Relaxed) != logins;
                unexplained_retries =
                    if busy || others_got_in { 0 } else { unexplained_retries + 1 };
            }
        }
        .boxed()
    }

    async fn expectation(
        &self,
        route: &Arc<Route>,
        thorough: bool,
    ) -> Result<Expectation, ConnectError> {
        let (trust, route) = (Arc::clone(&self.trust), Arc::clone(route));
        blocking(move || trust.expectation(&route.settings, thorough)).await
    }

    async fn attempt(
        &self,
        route: &Arc<Route>,
        target: &str,
        expected: &Expectation,
        clock: &Clock,
        server: &Server,
    ) -> Result<Link, Failure> {
        let settings = &route.settings;
        debug!(
            address = settings.host,
            port = settings.port,
            user = settings.login.user,
            "connecting"
        );
        trace!(algorithms = ?settings.algorithms, "the algorithms that may be offered");
        let Transport { stream, peer, proxy } = self.reach(route, target, clock).await?;
        let write_limit = settings
            .alive_interval
            .map(|interval| interval.saturating_mul(settings.alive_count.saturating_add(1)));
        let (wire, wire_handle) = Wire::new(stream, write_limit);
        let binding = Arc::<OnceLock<_>>::default();
        let forward_agent = settings.forward_agent.clone().filter(|_| !route.is_jump);
        let host_key = Arc::<OnceLock<_>>::default();
        let check = HostCheck {
            presented: Arc::clone(&host_key),
            trust: Arc::clone(&self.trust),
            route: Arc::clone(route),
            peer,
            target: target.to_owned(),
        };
        let handler = Handler {
            span: Span::current(),
            check: Some(check),
            forward_agent: forward_agent.clone(),
            binding: Arc::clone(&binding),
            agent_channels: Arc::new(Semaphore::new(MAX_AGENT_CHANNELS)),
        };

        debug!("connected; waiting for the server's greeting and the key exchange");
        let exchange =
            client::connect_stream(Arc::new(protocol_config(settings, expected)), wire, handler);
        let exchanged = clock.limit(exchange).await;
        // Any other line may be the output of a ProxyCommand, which may hold a secret.
        let version = || Some(wire_handle.greeting()).filter(|line| line.starts_with("SSH-"));
        let succeeded = matches!(exchanged, Some(Ok(_)));
        debug!(version = version(), succeeded, "the handshake ended");
        if !succeeded {
            server.charge(&wire_handle.greeting(), NO_LOGIN);
        }
        let mut handle: Handle<Handler> = match exchanged {
            Some(Ok(handle)) => handle,
            Some(Err(HandshakeError::HostKey(error))) => return Err(Failure::HostKey(error)),
            Some(Err(HandshakeError::Protocol(error))) => {
                debug!(?error, "the key exchange failed");
                return Err(explain(Some(error), settings, &wire_handle, proxy).await);
            }
            None => return Err(explain(None, settings, &wire_handle, proxy).await),
        };
        if let (Some(session), Some(_)) = (handle.agent_session_binding(), &forward_agent) {
            let _ = binding.set(session.clone());
        }
        let login = clock.limit(Login::new(self, route, clock, &mut handle).run()).await;
        if !matches!(login, Some(Ok(()))) {
            server.charge(&wire_handle.greeting(), FAILED_LOGIN);
        }
        login.ok_or_else(|| timed_out(Stage::Login, "logging in did not finish", settings))??;
        Ok(Link {
            peer: super::Peer { address: endpoint(settings), key: host_key.get().cloned() },
            handle,
            wire_handle,
            _proxy: proxy,
            env: settings.env.clone(),
            forward_agent: forward_agent.is_some(),
            stall_timeout: self.options.stall_timeout.unwrap_or(STALL_TIMEOUT),
            waiting: Arc::default(),
            closing: watch::Sender::new(false),
        })
    }

    async fn reach(
        &self,
        route: &Route,
        target: &str,
        clock: &Clock,
    ) -> Result<Transport, Failure> {
        let settings = &route.settings;
        match (&route.via, &settings.proxy) {
            (Some(via), _) => {
                // The jump host has a clock of its own.
                let span = debug_span!("jump", address = %via.settings.host);
                let connect = self.establish(via, target).instrument(span);
                let jump = clock.paused(self.jumps.get(via, connect)).await?;
                let (from, to) = (&via.settings.host, endpoint(settings));
                debug!("asking the jump host {from} for a tunnel to {to}");
                let tunnel = clock.limit(jump.tunnel(&settings.host, settings.port)).await;
                match tunnel.ok_or_else(|| {
                    timed_out(Stage::Tcp, &format!("{from} did not reach {to}"), settings)
                })? {
                    Ok(stream) => Ok(Transport { stream, peer: None, proxy: None }),
                    Err(Some(ChannelOpenFailure::AdministrativelyProhibited)) => {
                        let error = ConnectError::new(
                            Stage::Jump,
                            format!("{from} will not forward to {to}"),
                        );
                        Err(error
                            .with_help("see AllowTcpForwarding and PermitOpen in its sshd_config")
                            .into())
                    }
                    Err(Some(_)) => {
                        let error = ConnectError::transient(
                            Stage::Tcp,
                            format!("the jump host {from} can't connect to {to}"),
                        );
                        Err(error.with_help("check that the jump host resolves the name, and that sshd is running").into())
                    }
                    Err(None) => {
                        let error = ConnectError::transient(
                            Stage::Jump,
                            format!("the connection to {from} was lost"),
                        );
                        Err(Failure::Dropped { error, busy: false })
                    }
                }
            }
            (None, Proxy::Command(command)) => {
                debug!("starting the ProxyCommand");
                let (stream, proxy) = ProxyCommand::start(command)?;
                Ok(Transport { stream, peer: None, proxy: Some(proxy) })
            }
            (None, _) => {
                let (stream, peer) = tcp::dial(settings, clock).await?;
                Ok(Transport { stream, peer: Some(peer), proxy: None })
            }
        }
    }
}

fn protocol_config(settings: &Settings, expected: &Expectation) -> client::Config {
    let most = Limits::default();
    let bytes =
        settings.rekey_bytes.and_then(|bytes| usize::try_from(bytes).ok()).unwrap_or(usize::MAX);
    client::Config {
        client_id: SshId::Standard(concat!("SSH-2.0-sortie_", env!("CARGO_PKG_VERSION")).into()),
        limits: Limits::new(
            bytes.min(most.rekey_write_limit),
            bytes.min(most.rekey_read_limit),
            settings.rekey_time.unwrap_or(most.rekey_time_limit),
        ),
        window_size: WINDOW,
        channel_buffer_size: 4,
        preferred: settings.algorithms.offer(expected, settings.compression),
        keepalive_interval: settings.alive_interval,
        keepalive_max: settings.alive_count as usize,
        ..client::Config::default()
    }
}

fn endpoint(settings: &Settings) -> String {
    format!("{} port {}", settings.host, settings.port)
}

fn timed_out(stage: Stage, what: &str, settings: &Settings) -> ConnectError {
    ConnectError::transient(stage, format!("{what} within {:?}", settings.connect_timeout))
        .with_help("if the host is only slow, raise --connect-timeout")
}

fn past_max_startups(stage: Stage, settings: &Settings) -> ConnectError {
    ConnectError::transient(stage, format!("{} is turning connections away", endpoint(settings)))
        .with_help("raise its MaxStartups, or lower -c")
}

fn penalised(stage: Stage, route: &Route) -> ConnectError {
    let endpoint = endpoint(&route.settings);
    let source = route.via.as_ref().map_or("this address", |via| &via.settings.host);
    let message = format!(
        "{endpoint} refuses every connection from {source}, as sshd's PerSourcePenalties does after failed logins"
    );
    ConnectError::transient(stage, message).with_help(
        "stop the logins that fail and wait, 10 minutes at most by default, or add the address to \
         PerSourcePenaltyExemptList; sshd's log says if it is only full of unfinished logins",
    )
}

/// Says why the key exchange failed. Without an `error`, it timed out.
async fn explain(
    error: Option<russh::Error>,
    settings: &Settings,
    wire_handle: &WireHandle,
    proxy: Option<ProxyCommand>,
) -> Failure {
    let (endpoint, greeting) = (endpoint(settings), printable(&wire_handle.greeting()));
    let speaks_ssh = greeting.starts_with("SSH-");
    let stderr_tail = match &proxy {
        Some(proxy) if !speaks_ssh => proxy.stderr_tail().await,
        _ => String::new(),
    };
    let stage = if proxy.is_some() && !speaks_ssh { Stage::Jump } else { Stage::Tcp };
    let says = |sign: &str| greeting.contains(sign) || stderr_tail.contains(sign);
    let busy = says("MaxStartups") || says("exchange_identification");
    let error = match error {
        Some(russh::Error::NoCommonAlgo { kind, theirs, .. }) => {
            no_common_algorithm(&kind, &theirs, &endpoint)
        }
        Some(russh::Error::WrongServerSig | russh::Error::UnknownKey) => ConnectError::new(
            Stage::HostKey,
            format!("{endpoint} could not prove that it holds its key"),
        ),
        _ if says("Not allowed at this time") => return Failure::NotAllowed(stage),
        _ if busy => return Failure::Dropped { error: past_max_startups(stage, settings), busy },
        _ if !stderr_tail.is_empty() => {
            ConnectError::transient(stage, format!("the ProxyCommand failed: {stderr_tail}"))
        }
        None if speaks_ssh => {
            timed_out(stage, &format!("{endpoint} did not finish the key exchange"), settings)
        }
        None if greeting.is_empty() => {
            timed_out(stage, &format!("{endpoint} took the connection but said nothing"), settings)
        }
        Some(error) if speaks_ssh => ConnectError::transient(
            stage,
            format!("the key exchange with {endpoint} failed: {error}"),
        ),
        Some(_) if greeting.is_empty() => {
            let who =
                if proxy.is_some() { format!("the ProxyCommand for {endpoint}") } else { endpoint };
            let error = ConnectError::transient(
                stage,
                format!("{who} closed the connection before SSH began"),
            )
            .with_help("sshd may be restarting, past its MaxStartups, or blocking this address");
            return Failure::Dropped { error, busy };
        }
        _ => {
            ConnectError::new(stage, format!("{endpoint} does not speak SSH: it said {greeting:?}"))
                .with_help("check the port")
        }
    };
    Failure::Final(error)
}

fn no_common_algorithm(kind: &AlgorithmKind, theirs: &[String], endpoint: &str) -> ConnectError {
    let (stage, keyword) = match kind {
        AlgorithmKind::Key => (Stage::HostKey, "HostKeyAlgorithms"),
        AlgorithmKind::Kex => (Stage::Config, "KexAlgorithms"),
        AlgorithmKind::Cipher => (Stage::Config, "Ciphers"),
        AlgorithmKind::Mac => (Stage::Config, "MACs"),
        AlgorithmKind::Compression => (Stage::Config, "Compression"),
    };
    ConnectError::new(
        stage,
        format!(
            "{endpoint} has none of our {keyword}; it offers {}",
            printable(&theirs.join(", "))
        ),
    )
    .with_help(format!("allow one of those in ssh_config, as in `{keyword} +NAME`"))
}
