//! A webhook on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

/// The part of the URL that must reach no log.
pub const TOKEN: &str = "T0K3N-s3cr3t";

pub struct Receiver {
    pub url: String,
    bodies: Arc<Mutex<Vec<Value>>>,
}

impl Receiver {
    /// It answers with each of `statuses` in turn, and then with 200.
    pub fn start(statuses: &'static [u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hooks/{TOKEN}", listener.local_addr().unwrap());
        let bodies = Arc::<Mutex<Vec<Value>>>::default();
        let received = bodies.clone();
        std::thread::spawn(move || {
            let mut statuses = statuses.iter();
            for mut client in listener.incoming().flatten() {
                let Some(body) = read_post(&client) else { continue };
                received.lock().unwrap().push(body);
                let status = statuses.next().unwrap_or(&200);
                let _ = write!(
                    client,
                    "HTTP/1.1 {status} Status\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                );
            }
        });
        Self { url, bodies }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.bodies.lock().unwrap().clone()
    }

    /// The first body with this `status`.
    pub fn body(&self, status: &str) -> Option<Value> {
        self.bodies().into_iter().find(|body| body["status"] == status)
    }
}

/// None unless it is JSON, posted to our path.
fn read_post(client: &TcpStream) -> Option<Value> {
    let mut reader = BufReader::new(client);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().find_map(|line| line.to_lowercase().strip_prefix(name).map(str::to_owned))
    };
    let is_ours = head.first()?.starts_with(&format!("POST /hooks/{TOKEN} "))
        && header("content-type: ")? == "application/json";
    let mut body = vec![0; header("content-length: ")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok().filter(|_| is_ours)
}
