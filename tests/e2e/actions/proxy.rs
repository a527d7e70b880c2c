//! `wait: {url}` on a host that has a proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use sortie_fleet::{Fleet, require};

use super::Site;

/// Answers every request with `status`.
fn serve(site: &Site, address: &str, status: u16) {
    let listener = site.fleet.enter(|| TcpListener::bind(address).unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            _ = write!(stream, "HTTP/1.0 {status} x\r\nContent-Length: 0\r\n\r\n");
        }
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn loopback_is_asked_directly_and_the_rest_through_the_proxy() {
    require("wget", "wget");
    let site = Site::with(Fleet::builder().private_network());
    serve(&site, "[::]:80", 200);
    serve(&site, "127.0.0.1:3128", 202);
    let steps = "
        - env: {http_proxy: 'http://127.0.0.1:3128'}
          timeout: 1m
          steps:
            - wait: {url: 'http://localhost/health'}
            - wait: {url: 'http://127.0.0.2/health'}
            - wait: {url: 'http://[::1]/health'}
            - wait: {url: 'http://app.test/health', status: 202}";
    for leave_only_the_next_client in [
        ":",
        "rm -f /usr/bin/curl /usr/local/bin/curl",
        "rm -f /usr/bin/python3 /usr/local/bin/python3",
        "ln -sf busybox /usr/bin/wget",
    ] {
        site.sh(leave_only_the_next_client);
        site.run(steps);
    }
}
