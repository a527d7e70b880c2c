//! Reaches a host over TCP.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tracing::debug;

use super::clock::Clock;
use super::config::Settings;
use super::wire::Stream;
use crate::error::out_of_descriptors;
use crate::{ConnectError, Stage};

/// The number of reads that are acknowledged at once: enough to log in and open a first channel.
const EAGER_READS: u8 = 16;

pub(super) async fn dial(
    settings: &Settings,
    clock: &Clock,
) -> Result<(Box<dyn Stream>, IpAddr), ConnectError> {
    let host = &settings.host;
    let too_slow = || ConnectError::transient(Stage::Name, format!("looking up {host} timed out"));
    let addresses = clock.limit(resolve(settings)).await.ok_or_else(too_slow)??;
    let mut failure = io::Error::from(io::ErrorKind::TimedOut);
    for attempt in 0..settings.connection_attempts.max(1) {
        if attempt > 0 && clock.limit(tokio::time::sleep(Duration::from_secs(1))).await.is_none() {
            break;
        }
        for (index, address) in addresses.iter().enumerate() {
            // A dead address must leave time for the others.
            let share =
                clock.remaining() / u32::try_from(addresses.len() - index).unwrap_or(u32::MAX);
            debug!(%address, limit = ?share, "opening a TCP connection");
            match tokio::time::timeout(share, connect(*address, settings.bind_address)).await {
                Ok(Ok(stream)) => {
                    let (reader, writer) = stream.into_split();
                    let reader = EagerReader { reader, reads_left: EAGER_READS };
                    return Ok((Box::new(tokio::io::join(reader, writer)), address.ip()));
                }
                Ok(Err(error)) => failure = error,
                Err(_) => failure = io::ErrorKind::TimedOut.into(),
            }
            debug!(%address, error = %failure, "the TCP connection failed");
        }
    }
    let error = ConnectError::from_io(
        Stage::Tcp,
        format_args!("can't connect to {host} port {}", settings.port),
        &failure,
    );
    if error.transient {
        return Err(error);
    }
    Err(ConnectError { transient: true, ..error }.with_help(match failure.kind() {
        io::ErrorKind::ConnectionRefused => "check the port, and that sshd is running",
        _ => "check the address, that the host is up, and whether it needs a jump host or a VPN",
    }))
}

async fn resolve(settings: &Settings) -> Result<Vec<SocketAddr>, ConnectError> {
    let host = settings.host.as_str();
    let what = format!("can't look up {host}");
    let found = lookup_host((host, settings.port)).await.map_err(|error| {
        debug!(%error, "the name lookup failed");
        // When it has no file descriptor, the resolver only says that the name is unknown.
        if let Some(cause) = std::fs::File::open("/dev/null").err().filter(out_of_descriptors) {
            return ConnectError::from_io(Stage::Name, &what, &cause);
        }
        let reason = error.to_string();
        let reason = reason.trim_start_matches("failed to lookup address information: ");
        let error = ConnectError::new(Stage::Name, format!("{what}: {reason}")).with_help(
            "check its spelling, or give its address as ansible_host or as HostName in ssh_config",
        );
        ConnectError {
            transient: reason.contains("Temporary") || reason.contains("Try again"),
            ..error
        }
    })?;
    let ipv6 = settings.ipv6.or(settings.bind_address.map(|address| address.is_ipv6()));
    let addresses: Vec<_> =
        found.filter(|address| ipv6.is_none_or(|ipv6| address.is_ipv6() == ipv6)).collect();
    if addresses.is_empty() {
        let message =
            format!("{host} has no address of the kind that AddressFamily or BindAddress asks for");
        return Err(ConnectError::new(Stage::Name, message));
    }
    Ok(addresses)
}

async fn connect(address: SocketAddr, source: Option<IpAddr>) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if let Some(source) = source {
        socket.bind(SocketAddr::new(source, 0))?;
    }
    socket.set_nodelay(true)?;
    socket.connect(address).await
}

/// Acknowledges the first packets at once. Until a command starts, sshd delays each small packet until the previous
/// packet is acknowledged, and Linux would wait 40 ms to do that.
struct EagerReader {
    reader: OwnedReadHalf,
    reads_left: u8,
}

impl AsyncRead for EagerReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        if self.reads_left > 0 {
            self.reads_left -= 1;
            #[cfg(target_os = "linux")]
            let _ = self.reader.as_ref().set_quickack(true);
        }
        Poll::Ready(Ok(()))
    }
}
