//! Ports that refuse, hang up or fall silent, and what a login costs.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use sortie_fleet::{Fleet, Folder, Key, KeyType, Port};
use sortie_remote::{ConnectOptions, Connector, OpenError, Prompter, Stage, Target};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::support::{connector, eventually, host, options, refused, run, visit};

fn loopback(port: u16) -> Target {
    Target { port: Some(port), ..Target::named("127.0.0.1") }
}

#[tokio::test]
async fn a_closed_port_is_worth_retrying() {
    let (home, port) = (Folder::new("sortie-home"), Port::reserve());
    let connector = Connector::new(ConnectOptions::isolated(home.path())).unwrap();
    assert!(refused(&connector, &loopback(port.number()), Stage::Tcp, "refused").await.transient);
}

#[tokio::test]
async fn a_silent_port_times_out_and_is_let_go() {
    let (home, listener) =
        (Folder::new("sortie-home"), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let options = ConnectOptions {
        connect_timeout: Some(Duration::from_secs(1)),
        ..ConnectOptions::isolated(home.path())
    };
    let (connector, target) =
        (Connector::new(options).unwrap(), loopback(listener.local_addr().unwrap().port()));
    for greeting in ["", "SSH-2.0-then_nothing\r\n"] {
        let server = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.write_all(greeting.as_bytes()).await.unwrap();
            let _ = stream.read_to_end(&mut Vec::new()).await;
        };
        let (error, ()) =
            tokio::join!(refused(&connector, &target, Stage::Tcp, "within 1s"), server);
        assert!(error.transient);
    }
}

#[tokio::test]
async fn another_protocol_is_quoted() {
    let (home, listener) = (Folder::new("sortie-home"), TcpListener::bind("127.0.0.1:0").unwrap());
    let target = loopback(listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(b"220 mail \x1b[31mready\r\n").unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        std::io::copy(&mut stream, &mut std::io::sink())
    });
    let connector = Connector::new(ConnectOptions::isolated(home.path())).unwrap();
    assert!(
        !refused(&connector, &target, Stage::Tcp, "it said \"220 mail  [31mready\"")
            .await
            .transient
    );
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_handshake_waits_out_max_startups() {
    let fleet = Fleet::builder().relay().sshd_config("MaxStartups 1").start();
    let host = fleet.host("host1");
    let holder = sortie_fleet::wait_for("the only slot is ours", || {
        let mut stream = TcpStream::connect((host.address(), fleet.server_port())).unwrap();
        let mut greeting = [0; 4];
        (std::io::Read::read_exact(&mut stream, &mut greeting).is_ok() && greeting == *b"SSH-")
            .then_some(stream)
    });
    let release = async {
        eventually("sshd has turned us away twice", || fleet.relay().counts().total > 2).await;
        drop(holder);
        std::future::pending().await
    };
    let (connector, target) = (connector(&fleet), Target::named("host1"));
    tokio::select! {
        visited = visit(&connector, &target) => visited.unwrap(),
        () = release => {}
    }
    assert!(fleet.relay().counts().total > 2, "{}", host.log());
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn silent_loss_ends_reads_and_writes() {
    let fleet = Fleet::builder().relay().start();
    let target = host("host1", &["ServerAliveInterval 1", "ServerAliveCountMax 2"]);
    let connector = connector(&fleet);
    let (idle, busy) =
        (connector.connect(&target).await.unwrap(), connector.connect(&target).await.unwrap());
    let mut reading = idle.open("cat", false).await.unwrap();
    let mut writing = busy.open("cat >/dev/null", false).await.unwrap();
    fleet.relay().drop_silently();
    assert!(tokio::io::copy(&mut tokio::io::repeat(0), &mut writing.stdin).await.is_err());
    assert_eq!(reading.stdout.read(&mut [0]).await.unwrap(), 0);
    assert!(idle.is_closed() && busy.is_closed());
    assert_eq!(idle.open("true", false).await.err(), Some(OpenError::Lost));
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn time_at_a_prompt_is_not_counted() {
    const LIMIT: Duration = Duration::from_secs(5);
    struct SlowPrompter;
    impl Prompter for SlowPrompter {
        fn ask_secret(&self, _: &str) -> Option<String> {
            std::thread::sleep(LIMIT);
            Some("sesame".into())
        }
    }
    let fleet = Fleet::start(1);
    let key = Key::generate(&fleet.folder().join("locked"), KeyType::Ed25519, "sesame");
    std::fs::write(fleet.authorized_keys(), &key.public).unwrap();
    let prompter: Option<Arc<dyn Prompter>> = Some(Arc::new(SlowPrompter));
    let options = ConnectOptions {
        key: Some(key.path),
        connect_timeout: Some(LIMIT),
        prompter,
        ..options(&fleet)
    };
    visit(&Connector::new(options).unwrap(), &Target::named("host1")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_first_command_takes_at_most_seven_round_trips() {
    let fleet = Fleet::builder().relay().sshd_config("LogLevel DEBUG1").start();
    fleet.relay().set_delay(Duration::from_millis(100));
    let connection = connector(&fleet).connect(&Target::named("host1")).await.unwrap();
    let mut pipe = connection.open("echo", false).await.unwrap();
    pipe.stdout.read_exact(&mut [0]).await.unwrap();
    // Versions, algorithms, keys, the login service, the login, the channel and the command; the first two may overlap.
    let trips = fleet.relay().counts().round_trips;
    assert!(trips <= 7, "{trips} round trips");
    let log = fleet.host("host1").log();
    assert_eq!(log.matches("userauth-request for user").count(), 1, "{log}");
    assert!(
        ["algorithm: mlkem768x25519", "algorithm: curve25519"].iter().any(|kex| log.contains(kex))
            && log.contains("cipher: aes128-gcm@openssh.com"),
        "{log}"
    );
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn each_algorithm_that_can_be_asked_for_works() {
    let fleet = Fleet::builder()
        .sshd_config("Ciphers +aes256-cbc\nKexAlgorithms +diffie-hellman-group14-sha1")
        .start();
    let connector = connector(&fleet);
    for options in [
        ["KexAlgorithms ecdh-sha2-nistp256", "Ciphers chacha20-poly1305@openssh.com"],
        ["KexAlgorithms diffie-hellman-group14-sha1", "Ciphers aes256-cbc"],
        ["Ciphers aes192-ctr", "MACs hmac-sha2-512"],
    ] {
        visit(&connector, &host("host1", &options)).await.unwrap();
    }
    refused(
        &connector,
        &host("host1", &["Ciphers aes128-cbc"]),
        Stage::Config,
        "none of our Ciphers",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn the_source_address_and_family_are_honoured() {
    let fleet = Fleet::start(1);
    let connection =
        connector(&fleet).connect(&host("host1", &["BindAddress 127.9.9.9"])).await.unwrap();
    assert_eq!(run(&connection, "echo ${SSH_CONNECTION%% *}").await, "127.9.9.9");
    refused(
        &connector(&fleet),
        &host("host1", &["AddressFamily inet6"]),
        Stage::Name,
        "AddressFamily",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn running_out_of_descriptors_is_transient_at_every_point() {
    const HOME: &str = "SORTIE_TEST_STARVED_HOME";
    // The limit belongs to the whole process, so the test runs itself again in a new process.
    let Some(home) = std::env::var_os(HOME) else {
        let fleet = Fleet::start(1);
        let mut again = Command::new("sh");
        again
            .args(["-c", r#"ulimit -n 64; exec "$0" --ignored running_out_of_descriptors"#])
            .arg(std::env::current_exe().unwrap());
        let output = again.env(HOME, fleet.client_home()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("1 passed"), "{said}");
        return;
    };
    let connector = Connector::new(ConnectOptions::isolated(home)).unwrap();
    let mut hoard: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    let mut failures = 0;
    while let Err(error) = visit(&connector, &Target::named("host1")).await {
        assert!(
            error.transient && error.help.as_ref().is_some_and(|help| help.contains("ulimit -n")),
            "{error:?}"
        );
        failures += 1;
        hoard.pop().unwrap();
    }
    assert!(failures > 0);
    // A closed connection gives its descriptor back.
    for _ in 0..5 {
        visit(&connector, &Target::named("host1")).await.unwrap();
    }
}
