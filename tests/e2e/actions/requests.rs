//! `download` and `http`, against nginx.

use serde_json::json;
use sortie_fleet::Fleet;

use super::{Site, text};

/// Each request's line in /run/requests has its port, method, path, token, type and body.
const NGINX: &str = r#"
    events {}
    http {
        log_format all escape=none '$server_port $request_method $uri $http_x_token|$content_type|$request_body';
        access_log /run/requests all;
        server { listen 127.0.0.1:82; access_log off; return 201; }
        server {
            listen 127.0.0.1:80; listen 127.0.0.1:81; listen 127.0.0.1:443 ssl;
            ssl_certificate /opt/tls.pem; ssl_certificate_key /opt/tls.pem;
            root /opt/www; types { application/json json; }
            location /private { auth_basic private; auth_basic_user_file /opt/users; alias /opt/www/file; }
            location /away { return 302 http://127.0.0.1:81/file; }
            location /post { proxy_pass http://127.0.0.1:82; }
        }
    }"#;

fn serving() -> Site {
    let mut site = Site::isolated(Fleet::builder());
    site.project = site.project.env("TOKEN", "hunter\"2\\");
    site.host().write("/opt/nginx.conf", NGINX);
    site.sh(r#"cd /opt; echo one >www/file; echo '{"a": [1]}' >www/data.json; printf 'ci:{PLAIN}hunter"2\\\n' >users
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -keyout tls.pem -out tls.pem 2>/dev/null
        nginx -c /opt/nginx.conf >/dev/null 2>&1"#);
    site.stand_in("curl", "exec /usr/bin/curl \"$@\"");
    site
}

const SECRETS: &str = "\nsecrets: {token: {env: TOKEN}}";

fn requests(site: &Site) -> String {
    site.sh("sleep 0.1; cat /run/requests; : >/run/requests")
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_download_is_checked_and_a_bad_one_leaves_the_old_file() {
    let site = serving();
    let sum = site.sh("sha256sum </opt/www/file | cut -c 1-64");
    site.converge(&format!(
        "- download: {{url: 'http://127.0.0.1/file?a=1', dest: /srv/a b/, checksum: {sum}}}"
    ));
    assert_eq!(requests(&site), "80 GET /file ||", "a file that matches is not fetched again");

    // Without a checksum the server decides.
    site.sh("echo two >/opt/www/file");
    site.is_settled("- download: {url: 'http://127.0.0.1/file', dest: /srv/a b, overwrite: false}");
    site.converge("- download: {url: 'http://127.0.0.1/away', dest: /srv/a b/file}");
    let step = |keys: &str| format!("download: {{dest: /srv/a b/file, {keys}}}");
    site.refuses(&[
        (
            &step(&format!("url: 'http://127.0.0.1/file', checksum: {sum}")),
            "the download has the checksum sha256:",
        ),
        (&step("url: 'http://127.0.0.1/missing'"), "the status 404"),
        (&step("url: 'http://127.0.0.1:9/'"), "connect"),
        (&step("url: 'https://127.0.0.1/file'"), "certificate"),
        (&step("url: 'https://127.0.0.1/away', verify_tls: false"), "from https to http"),
        (&step("url: 'file:///etc/shadow'"), "not an http or https URL"),
    ]);
    assert_eq!(site.host().read("/srv/a b/file"), "two\n");

    site.sh("rm /usr/local/bin/curl /usr/bin/curl");
    site.converge("- download: {url: 'http://127.0.0.1/away', dest: /srv/by-wget}");
    site.sh("echo check_certificate=off >/root/.wgetrc");
    site.refuses(&[(&step("url: 'https://127.0.0.1/away'"), "from https to http")]);
    site.refuses(&[(&step("url: 'http://ci:x@127.0.0.1/private'"), "needs curl")]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_secret_reaches_no_argv_and_no_other_server() {
    let site = serving();
    let steps = "
        - download: {url: 'http://127.0.0.1/private', dest: /srv/a, user: ci, password: '{{ secrets.token }}'}
        - download: {url: 'http://127.0.0.1/away', dest: /srv/b, headers: {X-Token: '{{ secrets.token }}'}}
        - http: {url: 'http://127.0.0.1/post?{{ secrets.token | urlencode }}', form: {a: '{{ secrets.token }}'}}";
    site.start(&(sortie_tests::unindent(steps) + SECRETS)).wait().success().lacks("hunter");
    assert_eq!(
        requests(&site),
        "80 GET /private ||\n80 GET /away hunter\"2\\||\n81 GET /file ||\n\
         80 POST /post |application/x-www-form-urlencoded|a=hunter%222%5C"
    );
    let calls = site.calls().join("\n");
    assert!(calls.contains("curl") && !calls.contains("hunter"), "{calls}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn only_a_request_that_reads_is_sent_in_a_dry_run() {
    let site = serving();
    let steps = "
        - {id: get, http: 'http://127.0.0.1/data.json'}
        - {id: head, http: {url: 'http://127.0.0.1/away', method: head, status: 302}}
        - {id: put, http: {url: 'http://127.0.0.1/post', method: PUT, json: {n: 1, text: '1', list: '{{ steps.get.value.body.a }}'}}}
        - {id: gone, http: 'http://127.0.0.1/missing', allow_failure: true}";
    assert_eq!(site.dry_run(steps)["put"]["message"], "send PUT http://127.0.0.1/post");
    assert!(!requests(&site).contains("PUT"));
    let done = site.run(steps);
    assert!(
        requests(&site)
            .contains("80 PUT /post |application/json|{\"n\":1,\"text\":\"1\",\"list\":[1]}\n")
    );
    assert_eq!(
        (&done["get"]["value"]["body"], &done["get"]["changed"]),
        (&json!({"a": [1]}), &json!(false))
    );
    assert_eq!(done["head"]["value"]["headers"]["location"], "http://127.0.0.1:81/file");
    assert_eq!(
        (&done["put"]["value"]["status"], &done["put"]["changed"]),
        (&json!(201), &json!(true))
    );
    assert!(text(&done["gone"]["failure"]["message"]).ends_with("got the status 404"));
    assert_eq!(done["gone"]["value"]["status"], 404);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_post_is_sent_once_although_the_controller_dies() {
    let site = serving();
    site.stand_in("curl", &format!("{}; exec /usr/bin/curl \"$@\"", site.gate()));
    let mut running = site.start("- {id: it, http: {url: 'http://127.0.0.1/post', body: hello}}");
    site.wait_at_gate(&mut running);
    running.kill();
    site.open_gate();
    let done = site.results(&site.project.run(["resume", "--json"]).success());
    assert_eq!(done["it"]["value"]["status"], 201);
    assert_eq!(requests(&site), "80 POST /post |text/plain; charset=utf-8|hello");
}
