//! Finding the journal and logging in to it.

use sortie_fleet::{Port, Postgres, require};
use sortie_tests::{Project, binary};

const PLAN: &str = "targets: localhost\nsteps: [{run: env}]";

fn project() -> Project {
    Project::new().plan(PLAN).file("sortie.toml", "project = \"fleet\"\n")
}

#[test]
fn a_journal_that_is_misspelled_or_down_is_never_replaced_by_the_local_one() {
    let (project, closed) = (project(), Port::reserve());
    let down = Postgres::url("alice", closed.number(), "ops");
    for (url, cause) in [
        ("", "must begin with postgres://"),
        ("postgress://alice:s3cret@db/ops", "must begin with postgres://"),
        ("host=db password=s3cret", "must begin with postgres://"),
        ("postgres://alice:s3cret/x@127.0.0.1/ops", "write `@` as %40"),
        ("postgres://alice:s3cret", "its port must be a number"),
        (&format!("{down}?sslmode=s3cret"), "`sslmode` has a value"),
        (&format!("{down}?s3cret=1"), "an option that sortie does not know"),
        (&format!("{down}?sslmode=verify-full&sslrootcert=gone.pem"), "gone.pem"),
        (&down, "Connection refused"),
    ] {
        for command in
            [&["run", "plan.yaml"][..], &["runs"], &["schedule", "run"], &["schedule", "list"]]
        {
            project
                .sortie(command)
                .env("SORTIE_JOURNAL", url)
                .run()
                .code(2)
                .stderr_has(cause)
                .lacks("s3cret");
        }
    }
    project.write("sortie.toml", format!("journal = \"{down}\"\nunknown = 1\n"));
    project.run(["runs"]).code(2).stderr_has("config::invalid").lacks("s3cret");
    assert!(!project.exists(project.state()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_refuses_says_why() {
    let (project, server) = (project(), Postgres::start());
    let (port, database) = (server.address().port(), server.create_database());
    let run = |url: &str| project.run(["run", "plan.yaml", "--journal", url]).lacks("s3cret");
    let url = Postgres::url("alice", port, &database);
    run(&url.replace("alice-", "wrong-")).code(2).stderr_has("password authentication failed");
    run(&Postgres::url("alice", port, "other"))
        .code(2)
        .stderr_has("database \"other\" does not exist");
    run(&Postgres::url("eve", port, &database)).code(2).stderr_has("permission denied");
    run(&url).success();
    run(&Postgres::url("eve", port, &database)).code(2).stderr_has("permission denied");
    server.sql(&database, "UPDATE sortie.format SET version = 99");
    run(&url).code(2).stderr_has("format 99").stderr_has("upgrade");
    assert!(!project.exists(project.state()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_url_is_completed_as_libpq_does_and_its_password_is_stored_nowhere() {
    let (project, server) = (project(), Postgres::start());
    let (port, database) = (server.address().port(), server.create_database());
    let url = Postgres::url("alice", port, &database);
    let run = project
        .sortie(["run", "plan.yaml", "--json"])
        .env("SORTIE_JOURNAL", &url)
        .env("SORTIE_LOG", "trace");
    run.run().success().stdout_has("alice:***@").lacks("s3cret");
    project.run(["runs", "--json", "--journal", &url]).success().stdout_has("\"role\": \"alice\"");
    let stored = server.sql(
        &database,
        "SELECT event FROM sortie.events UNION ALL SELECT summary || recipe FROM sortie.runs",
    );
    assert!(stored.contains("SORTIE_JOURNAL") && !stored.contains("s3cret"));

    let variables = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port.to_string()),
        ("PGUSER", "bob"),
        ("PGDATABASE", &database),
    ];
    let runs = || {
        variables.iter().fold(project.sortie(["runs"]), |runs, (name, value)| runs.env(name, value))
    };
    project.write("sortie.toml", "journal = \"postgres://\"\n");
    runs().run().code(2).stderr_has("password missing").stderr_has(".pgpass");
    runs().env("PGPASSWORD", Postgres::password("bob")).run().success().stdout_has("alice");
    let file = project.home().join(".pgpass");
    project.write(
        &file,
        format!(
            "*:*:*:alice:other\r\n127.0.0.1:{port}:{database}:bob:{}\r\n",
            Postgres::password("bob")
        ),
    );
    runs().run().code(2).stderr_has(".pgpass is ignored, since others can read it");
    project.command("chmod").arg("600").arg(&file).run().success();
    runs().run().success().stdout_has("alice");
    runs().env("PGUSER", "eve").run().code(2).stderr_has(".pgpass has no line for this host");
    std::fs::write(file, format!("*:*:*:bob:{} \n", Postgres::password("bob"))).unwrap();
    runs().run().code(2).stderr_has(".pgpass gave a password that ends with a space");
    runs().args(["--journal", "local"]).run().success().stderr_has("No runs yet");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_is_not_local_must_prove_its_name() {
    let (project, server) = (project(), Postgres::start());
    let (port, database) = (server.address().port(), server.create_database());
    let runs = |name: &str, options: &str| {
        let url = Postgres::url("alice", port, &database).replace("127.0.0.1", name);
        project.run(["runs", "--journal", &format!("{url}?hostaddr=127.0.0.1&{options}")])
    };
    runs("db.example", "").code(2).stderr_has("server does not support TLS");
    runs("db.example", "sslmode=disable").success();

    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    for arguments in [
        "-subj /CN=ca -keyout ca.key -out ca.pem".to_owned(),
        "-subj /CN=own -keyout own.key -out own.pem -addext subjectAltName=DNS:db.example"
            .to_owned(),
        format!(
            "-subj /CN=db -keyout db.key -out db.pem {leaf} -addext subjectAltName=DNS:db.example"
        ),
        format!("-subj /CN=alice -keyout alice.key -out alice.pem {leaf}"),
    ] {
        project
            .command(require("openssl", "openssl"))
            .args(new.split(' ').chain(arguments.split(' ')))
            .run()
            .success();
    }
    let file = |name: &str| server.add_file(name, &project.read(name)).display().to_string();
    let serve = |name| {
        let (certificate, key) = (file(&format!("{name}.pem")), file(&format!("{name}.key")));
        server.configure(&format!(
            "ssl = on\nssl_cert_file = '{certificate}'\nssl_key_file = '{key}'"
        ));
    };
    serve("own");
    runs("db.example", "sslrootcert=ca.pem").code(2).stderr_has("certificate");
    runs("db.example", "sslrootcert=own.pem").success();
    serve("db");
    runs("db.example", "").code(2).stderr_has("UnknownIssuer").stderr_has("sslrootcert");
    runs("db.example", "sslrootcert=ca.pem").success();
    runs("other.example", "sslrootcert=ca.pem").code(2).stderr_has("not valid for name");
    runs("other.example", "sslrootcert=ca.pem&sslmode=verify-ca").success();
    runs("other.example", "sslrootcert=own.pem&sslmode=require").code(2);
    runs("other.example", "sslmode=require").success();
    runs("localhost", "").success();
    runs("localhost", "sslrootcert=own.pem").code(2).stderr_has("certificate");

    let rules =
        server.add_file("hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 cert\n");
    server.configure(&format!(
        "ssl_ca_file = '{}'\nhba_file = '{}'",
        file("ca.pem"),
        rules.display()
    ));
    runs("db.example", "sslrootcert=ca.pem")
        .code(2)
        .stderr_has("client certificate")
        .stderr_has("sslkey");
    runs("db.example", "sslrootcert=ca.pem&sslcert=alice.pem&sslkey=alice.key").success();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn several_first_uses_at_once_make_one_journal_for_the_whole_team() {
    let (project, server) = (project(), Postgres::start());
    let (ports, database) = ([server.address().port(), server.pooler()], server.create_database());
    let urls = ["alice", "bob"]
        .into_iter()
        .flat_map(|role| ports.map(|port| Postgres::url(role, port, &database)));
    let start = |url| {
        project
            .command(binary())
            .args(["exec", "localhost", "--", "true"])
            .env("SORTIE_JOURNAL", url)
            .spawn()
    };
    let running: Vec<_> = urls.cycle().take(8).map(start).collect();
    running.into_iter().for_each(|run| _ = run.wait().success());
    assert_eq!(server.sql(&database, "SELECT count(*) FROM sortie.runs WHERE status = 'ok'"), "8");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_password_is_masked_however_its_url_escapes_it() {
    let (project, server) = (project(), Postgres::start());
    let (port, database) = (server.address().port(), server.create_database());
    server.sql(&database, "ALTER ROLE alice PASSWORD 'top/s3cret+~'");
    let url = format!("postgres://alice:top%2fs3cret%2B~@127.0.0.1:{port}/{database}");
    let exec = project.sortie(["exec", "localhost", "--", "env"]).env("SORTIE_JOURNAL", url);
    exec.run().success().stdout_has("alice:***@").lacks("s3cret");
}
