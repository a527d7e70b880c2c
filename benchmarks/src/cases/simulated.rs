//! More hosts than one machine could run. A server speaks SSH and answers as a lane would, but starts no program.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use russh::keys::load_secret_key;
use russh::server::{self, Auth, ChannelOpenHandle, Msg, Server as _, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId};
use sortie_fleet::Fleet;
use tokio::net::TcpListener;
use tokio::runtime;

use super::expect;
use crate::Result;
use crate::bench::Bench;
use crate::measure::{Contestant, race, ratio};
use crate::table::{Table, Target};

const STEPS: usize = 10;
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 8, 0, 1);

/// One connection, with one lane.
#[derive(Clone, Default)]
struct Host {
    unread: Vec<u8>,
    marker: String,
    /// How many steps all the hosts have been sent.
    steps: Arc<AtomicUsize>,
}

impl Host {
    /// Returns the answer to the request that `line` ends, if it ends one.
    fn answer(&mut self, line: &str) -> Option<String> {
        let frames = if let Some((_, words)) = line.split_once("; _open ") {
            let mut words = words.split(' ');
            self.marker = words.next()?.to_owned();
            format!("@ ready boot 1 1 /var/tmp/{}\n", words.next()?)
        } else if line.ends_with("; _run; }\n") {
            let number = self.steps.fetch_add(1, Ordering::Relaxed);
            format!("@ start\n@ at o 0\nstep {number} is done\n@ exit 0 0 0 0 0 some none\n")
        } else {
            line.starts_with("{ _check_fence; _remove ").then(|| "@ idle\n".to_owned())?
        };
        Some(frames.replace('@', &self.marker))
    }
}

impl server::Server for Host {
    type Handler = Self;

    fn new_client(&mut self, _: Option<std::net::SocketAddr>) -> Self {
        self.clone()
    }
}

type Handled<T> = std::result::Result<T, russh::Error>;

impl server::Handler for Host {
    type Error = russh::Error;

    async fn auth_publickey(&mut self, _: &str, _: VerifiedPublicKey<'_>) -> Handled<Auth> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Handled<()> {
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(&mut self, id: ChannelId, _: &[u8], to: &mut Session) -> Handled<()> {
        to.channel_success(id)
    }

    async fn data(&mut self, id: ChannelId, data: &[u8], to: &mut Session) -> Handled<()> {
        self.unread.extend_from_slice(data);
        let whole = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines = String::from_utf8_lossy(self.unread.drain(..whole).as_slice()).into_owned();
        let answers: String =
            lines.split_inclusive('\n').filter_map(|it| self.answer(it)).collect();
        if answers.is_empty() { Ok(()) } else { to.data(id, answers.into_bytes()) }
    }
}

/// A server for any number of hosts, with `plan.yaml` and `ssh_config` for them.
pub struct Simulation {
    pub fleet: Fleet,
    sent: Arc<AtomicUsize>,
    _runtime: runtime::Runtime,
}

impl Simulation {
    pub fn start(bench: &Bench) -> Result<Self> {
        // The fleet lends its private network and its keys.
        let fleet = bench.fleet(1, false)?;
        let (host_key, client_key) = (&fleet.host_keys()[0], fleet.client_key().path.display());
        let listener = fleet.enter(|| std::net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        bench.write("known_hosts", &format!("[127.*]:{port} {}\n", host_key.public))?;
        let known_hosts = bench.path("known_hosts");
        let client =
            format!("Port {port}\nIdentityFile {client_key}\nUserKnownHostsFile {known_hosts:?}\n");
        bench.write("ssh_config", &client)?;
        let steps = (0..STEPS).map(|step| format!("  - run: ./step {step} {{{{ host.name }}}}\n"));
        bench
            .write("plan.yaml", &format!("targets: all\nsteps:\n{}", steps.collect::<String>()))?;

        let keys = vec![load_secret_key(&host_key.path, None)?];
        let config = Arc::new(server::Config { keys, nodelay: true, ..Default::default() });
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut server = Host::default();
        let sent = server.steps.clone();
        runtime.spawn(async move {
            server.run_on_socket(config, &TcpListener::from_std(listener)?).await
        });

        Ok(Self { fleet, sent, _runtime: runtime })
    }

    /// Writes `hosts.ini`.
    pub fn list_hosts(bench: &Bench, hosts: usize) -> Result<()> {
        let addresses = (FIRST_ADDRESS.to_bits()..).map(Ipv4Addr::from_bits).take(hosts);
        bench.write("hosts.ini", &addresses.map(|it| format!("{it}\n")).collect::<String>())
    }

    pub fn expect_one_run(&self, hosts: usize) -> Result<()> {
        expect("steps were sent", self.sent.swap(0, Ordering::Relaxed), hosts * STEPS)
    }
}

pub fn scale(bench: &Bench, table: &mut Table) -> Result<()> {
    let (settings, simulation) = (bench.settings, Simulation::start(bench)?);
    let (many, few) = (settings.size(100_000, 20), settings.size(10_000, 2));
    let run = |hosts: usize| {
        Simulation::list_hosts(bench, hosts)?;
        let mut run = bench.sortie("run plan.yaml -i hosts.ini -F ssh_config");
        let sample = bench.measure_on(&simulation.fleet, &mut run)?;
        bench.shell("rm -r state")?;
        simulation.expect_one_run(hosts).map(|()| sample)
    };
    let contestant =
        |hosts| Contestant::new(&format!("{hosts} hosts"), settings.slow_runs, move || run(hosts));
    let [small, large] = race(table, [few, many].map(contestant));
    table.figure(&format!("{many} ÷ {few} hosts"), ratio(large, small), "×", Target::AtMost(12.0));
    table.memory(large, 1000.0);
    Ok(())
}
