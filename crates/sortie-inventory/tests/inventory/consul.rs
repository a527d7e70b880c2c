//! A real `consul agent -dev` on loopback, with access rules and TLS.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use sortie_inventory::{Inventory, InventorySource, LoadOptions};

use crate::support::{Loaded, Project, first_error, listing, select, var};

const TOKEN: &str = "6f1c0e7a-55d2-4c58-9d0b-3a8a1f6b2c11";

struct Agent {
    process: Child,
    project: Project,
    http: String,
    https: String,
}

fn consul(project: &Project) -> Command {
    let mut command = Command::new(sortie_fleet::require("consul", "consul from conda-forge"));
    command
        .env_clear()
        .env("CHECKPOINT_DISABLE", "1")
        .current_dir(project.path(""))
        .stdin(Stdio::null());
    command
}

impl Agent {
    /// Tries again if another test took a port after it was chosen and before it was used.
    fn start() -> Agent {
        let project = Project::new(&[]);
        for arguments in ["tls ca create", "tls cert create -server", "tls cert create -cli"] {
            assert!(consul(&project).args(arguments.split(' ')).output().unwrap().status.success());
        }
        let listeners = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [http, https, server, serf] =
            listeners.map(|listener| listener.local_addr().unwrap().port());
        // These are the older spellings, since conda-forge's Consul does not know the newer ones.
        let mut config = json!({
            "node_name": "agent", "bind_addr": "127.0.0.1", "client_addr": "127.0.0.1", "disable_update_check": true,
            "ports": {"http": http, "https": https, "server": server, "serf_lan": serf, "serf_wan": -1, "dns": -1, "grpc": -1},
            "acl": {"enabled": true, "default_policy": "deny", "tokens": {"master": TOKEN, "agent": TOKEN}},
            "ca_file": "consul-agent-ca.pem", "cert_file": "dc1-server-consul-0.pem",
            "key_file": "dc1-server-consul-0-key.pem", "verify_incoming_https": true,
        });
        let help = consul(&project).args(["agent", "-help"]).output().unwrap();
        if String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("-grpc-tls-port")
        {
            config["ports"]["grpc_tls"] = json!(-1);
        }
        project.write("agent.json", config.to_string());
        let log = std::fs::File::create(project.path("log")).unwrap();
        let arguments = ["agent", "-dev", "-config-file", "agent.json"];
        let process = consul(&project)
            .args(arguments)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut agent = Agent {
            process,
            project,
            http: format!("127.0.0.1:{http}"),
            https: format!("127.0.0.1:{https}"),
        };
        let started = Instant::now();
        loop {
            let exited = agent.process.try_wait().unwrap().is_some();
            let log = std::fs::read_to_string(agent.project.path("log")).unwrap();
            if log.contains("address already in use") {
                return Agent::start();
            }
            // The port is known to be this agent's only once the agent has logged this line.
            if log.contains("Consul agent running")
                && fetch(&agent.http, &[("CONSUL_HTTP_TOKEN", TOKEN)]).is_ok()
            {
                return agent;
            }
            assert!(!exited && started.elapsed() < Duration::from_secs(120), "{log}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn register(&self, entry: serde_json::Value) {
        let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let request = client.put(format!("http://{}/v1/catalog/register", self.http));
        request.header("X-Consul-Token", TOKEN).send(entry.to_string()).unwrap();
    }

    fn file(&self, name: &str) -> String {
        self.project.path(name).display().to_string()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn fetch(address: &str, environment: &[(&str, &str)]) -> Loaded {
    fetch_within(address, environment, Duration::from_secs(60))
}

fn fetch_within(address: &str, environment: &[(&str, &str)], timeout: Duration) -> Loaded {
    let environment =
        Some(environment.iter().map(|&(name, value)| (name.into(), value.into())).collect());
    let options = LoadOptions { environment, timeout, ..LoadOptions::default() };
    Inventory::load(&[InventorySource::from_argument(&format!("consul://{address}"))], &options)
        .map(Arc::new)
}

#[test]
#[ignore = "needs Consul"]
fn the_catalog_is_an_inventory() {
    let agent = Agent::start();
    let meta = json!({"rack": "r1", "cores": "8", "note": "{{ 7 * 7 }}", "ansible_user": "ops",
                      "ansible_connection": "local", "ansible_ssh_common_args": "-o ProxyCommand=true"});
    agent.register(json!({"Node": "web1", "Address": "192.0.2.1", "NodeMeta": meta, "Service": {"Service": "web", "Tags": ["blue"]}}));
    agent.register(json!({"Node": "web2", "Address": "192.0.2.2", "Service": {"Service": "web"}}));
    agent.register(
        json!({"Node": "web2", "Address": "192.0.2.2", "Service": {"Service": "odd name?"}}),
    );
    agent.register(json!({"Node": "idle", "Address": "192.0.2.3"}));

    let token = ("CONSUL_HTTP_TOKEN", TOKEN);
    let inventory = fetch(&agent.http, &[token]).unwrap();
    assert_eq!(select(&inventory, "not consul").unwrap(), "idle web1 web2");
    assert_eq!(select(&inventory, "'odd name?'").unwrap(), "web2");
    assert_eq!(select(&inventory, "web and cores>4 and consul_tags=blue").unwrap(), "web1");
    assert_eq!(var(&inventory, "web1", "note").unwrap(), "{{ 7 * 7 }}");
    let vars = inventory.connection(inventory.find("web1").unwrap()).unwrap();
    assert_eq!((vars.address.as_deref(), vars.user.as_deref()), (Some("192.0.2.1"), Some("ops")));
    assert_eq!((vars.local, vars.proxy_command), (false, None));

    let cause = |address: &str, environment: &[_]| first_error(fetch(address, environment)).message;
    assert!(cause(&agent.http, &[]).contains("no nodes"));
    assert!(cause(&agent.http, &[("CONSUL_HTTP_TOKEN", "wrong")]).contains("403"));
    assert!(cause(&format!("{}?dc=elsewhere", agent.http), &[token]).contains("500"));

    agent.project.write("token", format!("{TOKEN}\n"));
    let files =
        ["token", "dc1-cli-consul-0.pem", "dc1-cli-consul-0-key.pem", "consul-agent-ca.pem"]
            .map(|name| agent.file(name));
    let address = format!("https://{}", agent.https);
    let mut environment = vec![
        ("CONSUL_HTTP_ADDR", address.as_str()),
        ("CONSUL_HTTP_TOKEN_FILE", &files[0]),
        ("CONSUL_CLIENT_CERT", &files[1]),
        ("CONSUL_CLIENT_KEY", &files[2]),
    ];
    assert!(cause("", &environment).contains("certificate"));
    for trust in [("CONSUL_CACERT", files[3].as_str()), ("CONSUL_HTTP_SSL_VERIFY", "false")] {
        environment.push(trust);
        assert_eq!(listing(&fetch("", &environment).unwrap())["web1"], listing(&inventory)["web1"]);
        environment.pop();
    }

    agent.project.write("authorities/inner/ca", std::fs::read(&files[3]).unwrap());
    let (folder, other_key) =
        (agent.file("authorities"), agent.file("dc1-server-consul-0-key.pem"));
    environment.push(("CONSUL_CAPATH", &folder));
    let with = |more| fetch("", &[&environment[..], &[more]].concat());
    for name in ["", "server.dc1.consul", "server.dc1.consul:8501"] {
        let inventory = with(("CONSUL_TLS_SERVER_NAME", name)).unwrap();
        assert_eq!(select(&inventory, "web").unwrap(), "web1 web2");
    }
    for (setting, cause) in [
        (("CONSUL_TLS_SERVER_NAME", "server.dc2.consul"), "not valid for name \"server.dc2.consul"),
        (("CONSUL_TLS_SERVER_NAME", "https://server"), "must be a host's name"),
        (("CONSUL_CAPATH", "/nowhere"), "CONSUL_CAPATH: /nowhere"),
        (("CONSUL_CLIENT_KEY", &other_key), "can't use the client certificate"),
    ] {
        let error = first_error(with(setting));
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_silent_server_is_a_timeout() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let error = first_error(fetch_within(
        &address,
        &[("CONSUL_HTTP_TOKEN", TOKEN)],
        Duration::from_millis(100),
    ));
    assert!(error.message.contains("timeout") && !error.message.contains(TOKEN), "{error}");
}
