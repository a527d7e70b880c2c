//! A web site: servers behind HAProxy, a server of releases, and visitors.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use sortie_fleet::{Fleet, Host, Sudo, require};
use sortie_tests::{DEADLINE, Project, wait_until};

pub const SERVERS: [&str; 4] = ["web1", "web2", "web3", "web4"];
pub const BALANCERS: [&str; 2] = ["lb1", "lb2"];

/// Serves the site's `shared` folder. Nothing can leave the fleet's network, so any port is free.
pub const RELEASES: &str = "http://127.0.0.1:8000";

const GROUPS: &str = "
[web]
web1 rack=a
web2 rack=b
web3 rack=a
web4 rack=a
[lb]
lb[1:2]
[db]
lb2
lb1
";

/// Makes the releases `1`, `2` and `bad`, which starts but is not healthy. A request for
/// `/cgi-bin/slow` lasts until the file `finish` appears.
const BUILD: &str = r#"
cd /srv/shared
for version in 1 2 bad; do
    mkdir -p releases/$version/cgi-bin
    echo $version >releases/$version/version
    [ $version = bad ] || echo ok >releases/$version/health
    cat >releases/$version/cgi-bin/slow <<'END'
#!/bin/sh
: >/srv/shared/begun
until [ -e /srv/shared/finish ]; do sleep 0.05; done
printf 'Content-Type: text/plain\r\n\r\nfinished\n'
END
    chmod +x releases/$version/cgi-bin/slow
    tar -czf $version.tar.gz -C releases/$version .
done
install -m 666 /dev/null log
busybox httpd -p 127.0.0.1:8000 -h /srv/shared
"#;

/// HAProxy does nothing here to hide a failed request.
const HAPROXY: &str = "
global
    maxconn 100
    nbthread 1
    stats socket /run/haproxy/admin.sock level admin
defaults
    mode http
    retries 0
    timeout connect 2m
    timeout client 5m
    timeout server 5m
    timeout check 2m
listen web
    balance roundrobin
    default-server check inter 500ms rise 1 fall 2
";

pub struct Site {
    pub fleet: Fleet,
    pub project: Project,
}

impl Site {
    /// Starts with release `1` on every server.
    pub fn start() -> Self {
        for program in ["busybox", "curl", "haproxy", "socat"] {
            require(program, program);
        }
        let fleet = Fleet::builder()
            .names(SERVERS.into_iter().chain(BALANCERS))
            .own_files()
            .private_network()
            .sudo(Sudo::NoPassword)
            .setup(r#"ln -s "$FLEET_SHARED" /srv/shared"#)
            .start();
        fleet.host("lb1").sh(&format!("exec >/dev/null 2>&1\n{BUILD}"));
        for name in SERVERS {
            let server = fleet.host(name);
            server.write("/etc/init.d/app", include_str!("app.sh"));
            server.sh("mkdir -p /srv/app/releases; cp -r /srv/shared/releases/1 /srv/app/releases
                ln -s /srv/app/releases/1 /srv/app/current; service app start");
        }
        let project =
            Project::new().fleet(&fleet).file("inventory.ini", &(fleet.inventory() + GROUPS));
        let site = Self { fleet, project };
        for name in SERVERS {
            wait_until("a server to listen", || site.get(name, "/health").is_ok());
        }
        BALANCERS.into_iter().for_each(|name| site.start_haproxy(site.fleet.host(name)));
        site.take_log();
        site
    }

    fn start_haproxy(&self, balancer: &Host) {
        let mut config = format!("{HAPROXY}    bind {}:8080\n", balancer.address());
        for name in SERVERS {
            config += &format!("    server {name} {}:8080\n", self.fleet.host(name).address());
        }
        balancer.write("/etc/haproxy/haproxy.cfg", config);
        balancer.sh("mkdir /run/haproxy; haproxy -D -f /etc/haproxy/haproxy.cfg");
    }

    /// The body of a page, or else what went wrong.
    pub fn get(&self, host: &str, path: &str) -> Result<String, String> {
        let request = || {
            let mut stream = TcpStream::connect((self.fleet.host(host).address(), 8080))?;
            stream.set_read_timeout(Some(DEADLINE))?;
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
            let mut response = String::new();
            stream.read_to_string(&mut response).map(|_| response)
        };
        let response = self.fleet.enter(request).map_err(|error| error.to_string())?;
        match response.split_once("\r\n\r\n") {
            Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.trim().into()),
            _ => Err(response),
        }
    }

    /// The release that each server answers with.
    pub fn versions(&self) -> [String; 4] {
        SERVERS.map(|name| self.get(name, "/version").unwrap())
    }

    /// What a balancer says of each server, such as `UP` or `DRAIN`.
    pub fn states(&self, balancer: &str) -> Vec<String> {
        let ask = "echo show stat | socat -t 30 stdio /run/haproxy/admin.sock";
        let table = self.fleet.host(balancer).sh(ask);
        let rows = table.lines().filter(|row| row.starts_with("web,web"));
        rows.map(|row| row.split(',').nth(17).unwrap().to_owned()).collect()
    }

    /// The lines that the hosts have added to their common log since the last call.
    pub fn take_log(&self) -> Vec<String> {
        let path = self.fleet.shared().join("log");
        let log = fs::read_to_string(&path).unwrap();
        fs::write(path, "").unwrap();
        log.lines().map(String::from).collect()
    }

    /// Asks the balancers for `/version` up to 50 times a second, from before `work` until after
    /// it. Panics if a request fails, and gives the versions that were seen.
    pub fn visited_during(&self, work: impl FnOnce()) -> Vec<String> {
        let (done, count) = (AtomicBool::new(false), AtomicUsize::new(0));
        let visit = || {
            let (mut answers, began) = (Vec::new(), Instant::now());
            while !done.load(Ordering::Relaxed) && began.elapsed() < 3 * DEADLINE {
                answers.push(self.get(BALANCERS[answers.len() % 2], "/version"));
                count.fetch_add(1, Ordering::Relaxed);
                thread::sleep(Duration::from_millis(20));
            }
            answers
        };
        let one_round = || {
            let enough = count.load(Ordering::Relaxed) + SERVERS.len() * BALANCERS.len();
            wait_until("a round of requests", || count.load(Ordering::Relaxed) > enough);
        };
        let answers = thread::scope(|scope| {
            let visitor = scope.spawn(visit);
            let stop = SetOnDrop(&done);
            one_round();
            work();
            one_round();
            drop(stop);
            visitor.join().unwrap()
        });
        let mut seen =
            answers.into_iter().collect::<Result<Vec<_>, _>>().expect("a request failed");
        seen.sort();
        seen.dedup();
        seen
    }
}

/// Stops the visitors also when a check fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
