//! What a pipe does, on every transport.

use std::time::Duration;

use sortie_fleet::Fleet;
use sortie_remote::{ConnectOptions, Connector, OpenError, Target};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::support::{connector, eventually, exchange, host, options, run};

async fn carries_streams(target: &Target, fleet: &Fleet) {
    // Each command has its own connection, since Dropbear closes a new channel if another command ends just then.
    let connect = async || connector(fleet).connect(target).await.unwrap();
    let pipe = connect().await.open("cat; printf problem >&2", false).await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<u8> = (0..5 << 20).map(|_| random.u8(..)).collect();
    let (output, errors) = exchange(pipe, &input).await;
    assert!(output == input, "{} bytes of {} came back", output.len(), input.len());
    assert_eq!(errors, b"problem");

    let mut terminal =
        connect().await.open("test -t 0 && : </dev/tty && echo terminal", true).await.unwrap();
    let mut said = String::new();
    terminal.stdout.read_to_string(&mut said).await.unwrap();
    assert_eq!(said, "terminal\r\n");

    let last_words = fleet.shared().join("last-words");
    let command = format!("read words; cat; echo $words >{}", last_words.display());
    let connection = connect().await;
    let mut dropped = connection.open(&command, false).await.unwrap();
    dropped.stdin.write_all(b"goodbye\n").await.unwrap();
    drop(dropped);
    eventually("a dropped pipe's command has its input", || {
        std::fs::read(&last_words).is_ok_and(|text| text == b"goodbye\n")
    })
    .await;

    assert!(!connection.is_closed());
    connection.close().await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn openssh_carries_streams() {
    let fleet = Fleet::start(1);
    carries_streams(&Target::named("host1"), &fleet).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn dropbear_carries_streams() {
    let fleet = Fleet::builder().dropbear().start();
    carries_streams(&Target::named("host1"), &fleet).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_tunnel_carries_streams() {
    let fleet = Fleet::start(2);
    carries_streams(&host("host2", &["ProxyJump host1"]), &fleet).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn this_machine_carries_streams() {
    let fleet = Fleet::start(1);
    carries_streams(&Target::local("here"), &fleet).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn compression_and_new_keys_lose_nothing() {
    let fleet = Fleet::builder().sshd_config("LogLevel DEBUG1").start();
    let target = host("host1", &["Compression yes", "RekeyLimit 16K"]);
    let connection = connector(&fleet).connect(&target).await.unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let input: Vec<u8> = (0..300_000).map(|_| random.alphanumeric() as u8).collect();
    assert!(exchange(connection.open("cat", false).await.unwrap(), &input).await.0 == input);
    let log = fleet.host("host1").log();
    assert!(
        log.contains("compression: zlib@openssh.com")
            && log.matches("SSH2_MSG_KEXINIT received").count() > 1,
        "{log}"
    );
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_refused_channel_leaves_the_connection_sound() {
    let fleet = Fleet::builder().sshd_config("MaxSessions 1").start();
    let connection = connector(&fleet).connect(&Target::named("host1")).await.unwrap();
    let first = connection.open("cat", false).await.unwrap();
    assert_eq!(connection.open("true", false).await.err(), Some(OpenError::Refused));
    assert_eq!(exchange(first, b"still here").await.0, b"still here");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn an_unread_pipe_gives_way_to_the_others() {
    let fleet = Fleet::start(1);
    let options =
        ConnectOptions { stall_timeout: Some(Duration::from_millis(200)), ..options(&fleet) };
    let connection =
        Connector::new(options).unwrap().connect(&Target::named("host1")).await.unwrap();
    let ended = fleet.shared().join("ended");
    let mut unread = connection.open(&format!("yes; : >{}", ended.display()), false).await.unwrap();
    let wait = format!("until test -e {}; do sleep 0.05; done; echo through", ended.display());
    assert_eq!(run(&connection, &wait).await, "through");

    let mut kept = Vec::new();
    assert_eq!(
        unread.stdout.read_to_end(&mut kept).await.unwrap_err().kind(),
        std::io::ErrorKind::TimedOut
    );
    assert!((1..=1 << 20).contains(&kept.len()), "{} bytes were kept", kept.len());
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_slow_reader_that_holds_nobody_up_gets_everything() {
    let fleet = Fleet::start(1);
    let options =
        ConnectOptions { stall_timeout: Some(Duration::from_millis(1)), ..options(&fleet) };
    let connection =
        Connector::new(options).unwrap().connect(&Target::named("host1")).await.unwrap();
    let written = fleet.shared().join("written");
    let command = format!("head -c 1000000 /dev/zero; sleep 0.1; : >{}", written.display());
    let pipe = connection.open(&command, false).await.unwrap();
    eventually("the command has written it all", || written.exists()).await;
    assert_eq!(exchange(pipe, b"").await.0.len(), 1_000_000);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_pipe_outlives_a_dropped_connection_but_not_a_closed_one() {
    let fleet = Fleet::builder().relay().start();
    let connector = connector(&fleet);
    let pipe =
        connector.connect(&Target::named("host1")).await.unwrap().open("cat", false).await.unwrap();
    assert_eq!(exchange(pipe, b"alive").await.0, b"alive");
    eventually("the last pipe takes the connection with it", || fleet.relay().counts().open == 0)
        .await;

    let connection = connector.connect(&Target::named("host1")).await.unwrap();
    let mut pipe = connection.open("cat", false).await.unwrap();
    connection.close().await;
    assert_eq!(pipe.stdout.read(&mut [0]).await.unwrap(), 0);
    eventually("closing frees the socket", || fleet.relay().counts().open == 0).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn set_env_reaches_the_command() {
    let fleet = Fleet::builder().sshd_config("AcceptEnv COLOUR").start();
    let connection =
        connector(&fleet).connect(&host("host1", &["SetEnv COLOUR=\"dark red\""])).await.unwrap();
    assert_eq!(run(&connection, "echo $COLOUR").await, "dark red");
}
