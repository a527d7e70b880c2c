//! Servers and proxies that never stop, or that ask for what no client should give.

use std::sync::Arc;
use std::time::Duration;

use russh::keys::load_secret_key;
use russh::server::{self, Auth, ChannelOpenHandle, Msg};
use russh::{Channel, ChannelOpenFailure};
use sortie_fleet::{Fleet, Folder, KeyType};
use sortie_remote::{ConnectOptions, Connector, HostSession, SessionOptions, Stage, Target};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::support::{Agent, connector, host, new_key, refused, run};

async fn listen() -> (TcpListener, Target) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = Some(listener.local_addr().unwrap().port());
    (listener, Target { port, accept_new: true, ..Target::named("127.0.0.1") })
}

fn with_short_timeout(home: &Folder) -> Arc<Connector> {
    let connect_timeout = Some(Duration::from_secs(3));
    Connector::new(ConnectOptions { connect_timeout, ..ConnectOptions::isolated(home.path()) })
        .unwrap()
}

#[tokio::test]
async fn a_port_that_never_stops_is_given_up_and_let_go() {
    let home = Folder::new("sortie-home");
    let (connector, (listener, target)) = (with_short_timeout(&home), listen().await);
    let version = "SSH-2.0-endless\r\n";
    // A whole packet of the kind that SSH says to ignore.
    let ignored = b"\0\0\0\x0c\x06\x02\0\0\0\0\0\0\0\0\0\0";
    for (first, again, words) in [
        ("", &b"x"[..], "does not speak SSH"),
        ("", b"welcome\r\n", "does not speak SSH"),
        (version, b"\xff", "key exchange"),
        (version, ignored, "key exchange"),
    ] {
        let server = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.write_all(first.as_bytes()).await.unwrap();
            while stream.write_all(&again.repeat(4096)).await.is_ok() {}
        };
        tokio::join!(refused(&connector, &target, Stage::Tcp, words), server);
    }
}

#[tokio::test]
async fn a_proxy_command_that_never_stops_is_given_up() {
    let home = Folder::new("sortie-home");
    for (command, words) in [("yes", "does not speak SSH"), ("yes oh no >&2", "failed: ")] {
        let target = host("nowhere.invalid", &[&format!("ProxyCommand sh -c '{command}; :'")]);
        let error = refused(&with_short_timeout(&home), &target, Stage::Jump, words).await;
        assert!(error.message.len() < 2000, "{} bytes", error.message.len());
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_login_that_never_ends_is_given_up() {
    let fleet = Fleet::builder()
        .own_files()
        .password("sesame")
        .sshd_config("UsePAM yes\nKbdInteractiveAuthentication yes\nPasswordAuthentication no")
        .start();
    fleet.host("host1").write("/etc/pam.d/sshd", "auth required pam_exec.so /bin/sleep 600\n");
    let password = Some(sortie_remote::Password::new("sesame".into()));
    let connect_timeout = Some(Duration::from_secs(5));
    let options = ConnectOptions { password, connect_timeout, ..super::support::options(&fleet) };
    let target = host("host1", &["PubkeyAuthentication no"]);
    refused(&Connector::new(options).unwrap(), &target, Stage::Login, "did not finish").await;
}

/// Lets anyone in, and never answers a request for a channel. OpenSSH can't be made to do that.
#[derive(Default)]
struct SilentServer(Vec<ChannelOpenHandle>);

impl server::Handler for SilentServer {
    type Error = russh::Error;

    async fn auth_none(&mut self, _: &str) -> Result<Auth, Self::Error> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut server::Session,
    ) -> Result<(), Self::Error> {
        self.0.push(reply);
        Ok(())
    }
}

async fn serve_silently(listener: &TcpListener, home: &Folder) -> server::Handle {
    let key = load_secret_key(new_key(home.path(), "host", KeyType::Ed25519).path, None).unwrap();
    let config = Arc::new(server::Config { keys: vec![key], ..server::Config::default() });
    let (stream, _) = listener.accept().await.unwrap();
    server::run_stream(config, stream, SilentServer::default()).await.unwrap().handle()
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_host_that_never_opens_a_channel_is_given_up() {
    let (home, (listener, target)) = (Folder::new("sortie-home"), listen().await);
    let connector = Connector::new(ConnectOptions::isolated(home.path())).unwrap();
    let options =
        SessionOptions { silence_limit: Duration::from_millis(100), ..Default::default() };
    let session = HostSession::new(connector, target, options);
    let (lane, _server) = tokio::join!(session.lane(None), serve_silently(&listener, &home));
    let error = lane.err().unwrap();
    assert!(error.stage == Stage::Shell && error.message.contains("did not answer"), "{error}");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_host_may_open_no_channel_of_its_own() {
    let (home, (listener, target)) = (Folder::new("sortie-home"), listen().await);
    let connector = Connector::new(ConnectOptions::isolated(home.path())).unwrap();
    let (connection, server) =
        tokio::join!(connector.connect(&target), serve_silently(&listener, &home));
    let (_connection, nowhere) = (connection.unwrap(), "nowhere.invalid");
    for opened in [
        server.channel_open_session().await,
        server.channel_open_agent().await,
        server.channel_open_x11(nowhere, 1).await,
        server.channel_open_direct_tcpip(nowhere, 1, nowhere, 1).await,
        server.channel_open_forwarded_tcpip(nowhere, 1, nowhere, 1).await,
        server.channel_open_direct_streamlocal(nowhere).await,
        server.channel_open_forwarded_streamlocal(nowhere).await,
    ] {
        let prohibited = ChannelOpenFailure::AdministrativelyProhibited;
        assert!(matches!(opened, Err(russh::Error::ChannelOpenFailure(why)) if why == prohibited));
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_host_gets_only_so_many_connections_to_the_agent() {
    let fleet = Fleet::start(1);
    let agent = Agent::holding(&fleet, &[new_key(fleet.folder(), "key", KeyType::Ed25519)]);
    let connection =
        agent.connector(&fleet).connect(&host("host1", &["ForwardAgent yes"])).await.unwrap();
    // Each connection asks for the list of keys, and is kept open.
    let count = r#"perl -MIO::Socket::UNIX -e '$SIG{PIPE} = "IGNORE"; for (1..40) {
        push @kept, $agent = IO::Socket::UNIX->new($ENV{SSH_AUTH_SOCK});
        syswrite $agent, "\0\0\0\1\13"; $answered++ if sysread $agent, $_, 999 } print $answered'"#;
    assert_eq!(run(&connection, count).await, "32");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_shell_that_floods_stderr_is_given_up() {
    let fleet = Fleet::builder().sshd_config("ForceCommand yes oh no >&2").start();
    let session = HostSession::new(connector(&fleet), Target::named("host1"), Default::default());
    let error = session.lane(None).await.err().unwrap();
    assert!(
        error.message.contains("prints without end") && error.message.contains("oh no"),
        "{error}"
    );
}
