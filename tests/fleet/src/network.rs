//! Ports, loopback addresses and private networks.

use std::fs::File;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::{panic, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::process::{ScopedChild, clean_command};
use crate::tools::{require, require_root};

/// A TCP port that refuses connections until a server listens on it. No other test is given the port, even while that
/// server is down. The server must set `SO_REUSEADDR`, as most do.
pub struct Port {
    number: u16,
    /// An open connection keeps the kernel from handing the port out, yet allows a new listener.
    _connection: [TcpStream; 2],
}

impl Port {
    /// Reserves a free port until the value is dropped.
    pub fn reserve() -> Self {
        let reserve = || -> std::io::Result<Self> {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = listener.local_addr()?;
            let connection = [TcpStream::connect(address)?, listener.accept()?.0];
            stop_listening(listener);
            Ok(Self { number: address.port(), _connection: connection })
        };
        reserve().expect("cannot reserve a port on loopback")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// Returns addresses for `count` hosts. For up to 254 hosts, the addresses contain the port number and so are
    /// unique on this machine. Services on the hosts of parallel tests can then use fixed ports.
    pub(crate) fn host_addresses(&self, count: usize) -> Vec<Ipv4Addr> {
        let [high, low] = self.number.to_be_bytes();
        let first = if count <= 254 { [127, high, low, 1] } else { [127, 1, 0, 1] };
        (u32::from_be_bytes(first)..)
            .map(Ipv4Addr::from)
            .filter(|address| !matches!(address.octets(), [.., 0 | 255]))
            .take(count)
            .collect()
    }
}

/// Unlike closing, this takes effect while a thread or a forked child still holds the socket.
pub(crate) fn stop_listening(listener: TcpListener) {
    let _ = TcpStream::from(OwnedFd::from(listener)).shutdown(Shutdown::Both);
}

/// This machine's network, or a namespace with nothing but loopback.
#[derive(Clone, Default)]
pub(crate) struct Network(Option<Arc<File>>);

impl Network {
    pub(crate) fn private() -> Self {
        require_root("a private network");
        let (holder, mut status) = ScopedChild::spawn(
            clean_command(require("unshare", "util-linux"))
                .args(["--net", "sh", "-c", r#""$0" link set lo up && echo ready && read -r _"#])
                .arg(require("ip", "iproute2")),
        );
        status.next().expect("cannot make a network namespace");
        let namespace = File::open(format!("/proc/{}/ns/net", holder.id()));
        Self(Some(Arc::new(namespace.expect("cannot open the network namespace"))))
    }

    pub(crate) fn is_private(&self) -> bool {
        self.0.is_some()
    }

    /// The name by which another process can enter a private network.
    pub(crate) fn path(&self) -> Option<String> {
        self.0.as_ref().map(|file| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()))
    }

    /// Runs `work` in this network. Sockets, threads and processes that it makes stay there.
    pub(crate) fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let Some(namespace) = &self.0 else { return work() };
        let inside = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
                .expect("cannot enter the network namespace");
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join())
            .unwrap_or_else(|p| panic::resume_unwind(p))
    }
}
