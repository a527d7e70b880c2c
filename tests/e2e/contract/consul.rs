//! The settings for Consul that only a whole process has.

use sortie_fleet::require;
use sortie_tests::Project;

/// Partitions are in Consul Enterprise alone, so OpenSSL serves its answers from files.
#[test]
#[ignore = "needs openssl"]
fn consul_is_verified_by_the_systems_authorities_and_asked_for_its_partition() {
    let project = Project::new()
        .file("v1/catalog/nodes?partition=blue", r#"[{"Node": "blue1", "Address": "192.0.2.1"}]"#)
        .file("v1/catalog/services?partition=blue", "{}");
    let openssl =
        |words: &str| project.command(require("openssl", "openssl")).args(words.split(' '));
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    for words in [
        "-subj /CN=ours -keyout ours.key -out ours.pem",
        "-subj /CN=other -keyout other.key -out other.pem",
        "-subj /CN=consul -keyout consul.key -out consul.pem -CA ours.pem -CAkey ours.key \
         -addext basicConstraints=CA:false -addext subjectAltName=DNS:server.dc1.consul",
    ] {
        openssl(&format!("{new} {words}")).run().success();
    }
    let mut server =
        openssl("s_server -WWW -accept 127.0.0.1:0 -cert consul.pem -key consul.key").spawn();
    server.wait_for_output("ACCEPT 127.0.0.1:");
    let printed = server.stdout();
    let address = printed.split_whitespace().find(|word| word.starts_with("127.")).unwrap();
    let hosts = |authority: &str| {
        project
            .sortie(["hosts", "-i", &format!("consul://{address}")])
            .env("CONSUL_HTTP_SSL", "true")
            .env("CONSUL_TLS_SERVER_NAME", "server.dc1.consul")
            .env("CONSUL_PARTITION", "blue")
            .env("SSL_CERT_FILE", project.path(authority))
            .run()
    };
    hosts("ours.pem").success().stdout_is("blue1\n");
    hosts("other.pem").code(2).stderr_has("UnknownIssuer").stderr_has("CONSUL_CACERT");
    server.kill();
}
