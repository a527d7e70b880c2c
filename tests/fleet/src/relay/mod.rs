//! A TCP relay that delays, cuts and counts connections.

mod link;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::network::{Network, Port, stop_listening};
use crate::process::lock;
use link::Link;

/// What a [`Relay`] has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Connections open now.
    pub open: usize,
    /// The most that were open at once.
    pub peak: usize,
    /// Connections accepted.
    pub total: usize,
    /// How often a server answered after its client had sent data, over all connections. A delay makes this count
    /// exact, since it keeps one side's burst from interleaving with the other's.
    pub round_trips: usize,
}

/// Forwards connections from clients to a server, like a network that can be slow or broken.
///
/// While the server is down, a client's connection is accepted and then closed.
pub struct Relay {
    port: Port,
    addresses: Vec<Ipv4Addr>,
    target: Destination,
    network: Network,
    listeners: Mutex<Vec<TcpListener>>,
    shared: Arc<Shared>,
}

#[derive(Clone, Copy)]
enum Destination {
    Fixed(SocketAddr),
    /// This port, at the address that the client dialled.
    SameAddress(u16),
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Signalled when the relay stops dropping data, or a connection is cut.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    round_trip: Duration,
    silent: bool,
    counts: Counts,
    links: HashMap<usize, Arc<Link>>,
}

impl Relay {
    /// Relays from a new port on 127.0.0.1 to a server on loopback.
    /// For a whole fleet, see [`Builder::relay`](crate::Builder::relay).
    #[track_caller]
    pub fn start(server: SocketAddr) -> Self {
        assert!(server.ip().is_loopback(), "a relay leads only to loopback, not to {server}");
        Self::new(vec![Ipv4Addr::LOCALHOST], Destination::Fixed(server), Network::default())
    }

    pub(crate) fn for_hosts(addresses: &[Ipv4Addr], port: u16, network: Network) -> Self {
        // A private network has only loopback, so one listener can serve any number of hosts.
        let addresses = if network.is_private() { &[Ipv4Addr::UNSPECIFIED] } else { addresses };
        Self::new(addresses.to_vec(), Destination::SameAddress(port), network)
    }

    fn new(addresses: Vec<Ipv4Addr>, target: Destination, network: Network) -> Self {
        raise_descriptor_limit();
        let (port, listeners, shared) = (Port::reserve(), Mutex::default(), Arc::default());
        let relay = Self { port, addresses, target, network, listeners, shared };
        relay.heal();
        relay
    }

    /// The port that the relay listens on.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Delays all data by half of `round_trip` each way, and a new connection by all of it.
    pub fn set_delay(&self, round_trip: Duration) {
        lock(&self.shared.state).round_trip = round_trip;
    }

    /// Closes every open connection at both ends, and loses the data in flight.
    pub fn cut(&self) {
        self.cut_where(|_| true);
    }

    /// Like [`Relay::cut`], for the connections to one host.
    pub fn cut_host(&self, address: IpAddr) {
        self.cut_where(|link| link.server_address().ip() == address);
    }

    /// Forwards nothing, not even a close, until [`Relay::heal`]. New connections are accepted, and receive nothing.
    pub fn drop_silently(&self) {
        lock(&self.shared.state).silent = true;
    }

    /// Refuses new connections until [`Relay::heal`]. Open connections keep working.
    pub fn refuse(&self) {
        lock(&self.listeners).drain(..).for_each(stop_listening);
    }

    /// Stops dropping data and refusing connections. The data that was held back arrives, since TCP would send it
    /// again.
    pub fn heal(&self) {
        lock(&self.shared.state).silent = false;
        self.shared.changed.notify_all();
        let mut listeners = lock(&self.listeners);
        if listeners.is_empty() {
            *listeners =
                self.network.enter(|| self.addresses.iter().map(|&a| self.listen(a)).collect());
        }
    }

    /// The counts so far.
    pub fn counts(&self) -> Counts {
        lock(&self.shared.state).counts
    }

    fn cut_where(&self, chosen: impl Fn(&Link) -> bool) {
        let state = lock(&self.shared.state);
        state.links.values().filter(|link| chosen(link)).for_each(|link| link.cut());
        self.shared.changed.notify_all();
    }

    fn listen(&self, address: Ipv4Addr) -> TcpListener {
        let listener = TcpListener::bind((address, self.port())).expect("the relay cannot listen");
        let accepting = listener.try_clone().expect("the relay is out of file descriptors");
        let (shared, target) = (self.shared.clone(), self.target);
        thread::spawn(move || {
            while let Ok((client, _)) = accepting.accept() {
                let server = match (target, client.local_addr()) {
                    (Destination::Fixed(server), _) => server,
                    (Destination::SameAddress(port), Ok(dialled)) => (dialled.ip(), port).into(),
                    (Destination::SameAddress(_), Err(_)) => continue,
                };
                shared.add_link(Link::new(client, server));
            }
        });
        listener
    }
}

/// A relay takes two descriptors for each host and each connection, and the usual limit is 1,024.
fn raise_descriptor_limit() {
    const AMPLE: u64 = 65_536;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(AMPLE).min(AMPLE);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.refuse();
        self.cut();
    }
}

impl Shared {
    /// Counts a new connection, and relays it on threads of its own.
    fn add_link(self: &Arc<Self>, link: Link) {
        let (shared, link) = (self.clone(), Arc::new(link));
        let mut state = lock(&self.state);
        let id = state.counts.total;
        state.links.insert(id, link.clone());
        state.counts.total += 1;
        state.counts.open += 1;
        state.counts.peak = state.counts.peak.max(state.counts.open);
        thread::spawn(move || {
            link.run(&shared);
            let mut state = lock(&shared.state);
            state.links.remove(&id);
            state.counts.open -= 1;
        });
    }
}
