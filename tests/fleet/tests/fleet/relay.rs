use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::{Duration, Instant};

use sortie_fleet::{Fleet, Relay, wait_until};

use crate::{failure, ssh};

fn relayed() -> (TcpListener, Relay) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Relay::start(server.local_addr().unwrap());
    (server, relay)
}

fn connect(server: &TcpListener, relay: &Relay) -> (TcpStream, TcpStream) {
    (TcpStream::connect(("127.0.0.1", relay.port())).unwrap(), server.accept().unwrap().0)
}

fn pass(mut from: &TcpStream, mut to: &TcpStream) {
    let mut received = [0; 4];
    from.write_all(b"ping").unwrap();
    to.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"ping");
}

#[test]
fn round_trips_are_delayed_and_counted() {
    let (server, relay) = relayed();
    let (near, far) = connect(&server, &relay);
    relay.set_delay(Duration::from_millis(40));
    let started = Instant::now();
    for _ in 0..3 {
        pass(&near, &far);
        pass(&far, &near);
    }
    assert!(started.elapsed() >= Duration::from_millis(120));
    pass(&far, &near);
    assert_eq!(relay.counts().round_trips, 3);
}

#[test]
fn connections_are_counted() {
    let (server, relay) = relayed();
    drop([connect(&server, &relay), connect(&server, &relay)]);
    wait_until("both to close", || relay.counts().open == 0);
    let _third = connect(&server, &relay);
    let counts = relay.counts();
    assert_eq!((counts.open, counts.peak, counts.total), (1, 2, 3));
}

#[test]
fn silence_holds_back_data_and_closes_until_it_heals() {
    let (server, relay) = relayed();
    let (mut near, mut far) = connect(&server, &relay);
    relay.drop_silently();
    near.write_all(b"late").unwrap();
    drop(near);
    far.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(far.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);

    relay.heal();
    far.set_read_timeout(None).unwrap();
    assert_eq!(std::io::read_to_string(far).unwrap(), "late");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn ssh_is_cut_and_refused_and_then_works_again() {
    let fleet = Fleet::builder().hosts(2).relay().start();
    let [mut one, mut two] = ["host1", "host2"].map(|name| {
        let mut session = fleet.ssh(name);
        session.arg("touch $FLEET_SHARED/$FLEET_HOST; cat").stdin(Stdio::piped());
        let child = session.stderr(Stdio::null()).spawn().unwrap();
        wait_until("the session", || fleet.shared().join(name).exists());
        child
    });
    let _open_inputs = [one.stdin.take(), two.stdin.take()];

    fleet.relay().refuse();
    assert!(failure(fleet.ssh("host1").arg("true")).contains("Connection refused"));
    fleet.relay().cut_host(fleet.host("host1").address());
    assert_eq!(one.wait().unwrap().code(), Some(255));
    assert_eq!(two.try_wait().unwrap(), None);
    fleet.relay().cut();
    assert_eq!(two.wait().unwrap().code(), Some(255));

    fleet.relay().heal();
    assert_eq!(ssh(&fleet, "host2", "echo $FLEET_HOST"), "host2");
}
