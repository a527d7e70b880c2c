//! The standard library.

use sortie_fleet::Fleet;

use super::{Case, Site, check};

pub(super) const TOOLS: &[Case] = &[
    Case {
        step: "plan: std:alternative, with: {name: tool, path: /bin/true, link: /usr/local/bin/tool}",
        reset: "update-alternatives --remove-all tool || :",
        holds: "tool",
        drift: "update-alternatives --install /usr/local/bin/tool tool /bin/false 1; update-alternatives --set tool /bin/false",
        ansible: "{alternatives: {name: tool, path: /bin/true, link: /usr/local/bin/tool}}",
    },
    Case {
        step: "plan: std:ini, with: {path: /srv/a b.ini, section: db, key: port, value: 5432}",
        reset: r"printf '[db]\nhost=a\n\n[web]\nport=80\n' >'a b.ini'",
        holds: r#"[ "$(xargs <'a b.ini')" = '[db] host=a port = 5432 [web] port=80' ]"#,
        drift: "sed -i s/5432/1/ 'a b.ini'",
        ansible: "{ini_file: {path: /srv/a b.ini, section: db, option: port, value: '5432'}}",
    },
    Case {
        step: "plan: std:hostname, with: {name: web7}",
        reset: "hostname host1; echo host1 >/etc/hostname",
        holds: "[ $(hostname)$(cat /etc/hostname) = web7web7 ]",
        drift: "hostname other",
        ansible: "{hostname: {name: web7, use: alpine}}, {command: hostname -F /etc/hostname}",
    },
    Case {
        step: "plan: std:timezone, with: {name: Asia/Tokyo}",
        reset: "ln -sf /usr/share/zoneinfo/UTC /etc/localtime; echo UTC >/etc/timezone",
        holds: "[ $(date +%Z) = JST ]",
        drift: "ln -sf /usr/share/zoneinfo/UTC /etc/localtime",
        ansible: "{timezone: {name: Asia/Tokyo}}",
    },
    Case {
        step: "plan: std:kernel-module, with: {name: made-up}",
        reset: "rm -rf /sys/module/made_up /etc/modules-load.d/made-up.conf",
        holds: "[ -d /sys/module/made_up ] && grep -qx made-up /etc/modules-load.d/made-up.conf",
        drift: "rmdir /sys/module/made_up",
        // Ansible's own module needs /proc/modules, which a kernel without modules lacks.
        ansible: "{command: modprobe made-up}, {copy: {content: made-up, dest: /etc/modules-load.d/made-up.conf}}",
    },
    Case {
        step: "plan: std:release, with: {path: /srv/app, name: c, keep: 2}",
        reset: "rm -rf app; for it in a b c; do mkdir -p app/releases/$it; sleep 0.02; done",
        holds: r#"[ "$(ls app/releases | xargs) $(readlink app/current)" = 'b c /srv/app/releases/c' ]"#,
        drift: "ln -sfn /srv/app/releases/b app/current",
        ansible: "{deploy_helper: {path: /srv/app, release: c, state: finalize, keep_releases: 1}}",
    },
    Case {
        step: "plan: std:pip, with: {name: [demo==1], virtualenv: /srv/venv, python: /usr/bin/python3, options: [--no-index, -f, /opt/wheels]}",
        reset: "rm -rf venv/lib/*/site-packages/demo*",
        holds: "ls venv/lib/*/site-packages/demo.py",
        drift: "rm -r venv/lib/*/site-packages/demo*",
        ansible: "{pip: {name: demo==1, virtualenv: /srv/venv, extra_args: --no-index -f /opt/wheels}}",
    },
    Case {
        step: "plan: std:ufw/rule, with: {port: 443, proto: tcp, from: 10.0.0.0/8}",
        reset: "cp /opt/ufw/* /etc/ufw",
        holds: "grep -q 'allow tcp 443 .* 10.0.0.0/8' /etc/ufw/user.rules",
        drift: "cp /opt/ufw/* /etc/ufw",
        ansible: "{ufw: {rule: allow, port: '443', proto: tcp, src: 10.0.0.0/8}}",
    },
    Case {
        step: "plan: std:firewalld/rule, with: {service: https}",
        reset: "rm -f /etc/firewalld/zones/*",
        holds: "grep -q https /etc/firewalld/zones/public.xml",
        drift: "rm /etc/firewalld/zones/*",
        ansible: "{firewalld: {service: https, state: enabled, permanent: true, offline: true}}",
    },
];

pub(super) const DATABASES: &[Case] = &[
    Case {
        step: r#"plan: std:postgres/user, with: {name: an app, password: "it's $ecret", attributes: [CREATEDB]}"#,
        reset: r#"as_postgres 'DROP ROLE IF EXISTS "an app"'"#,
        holds: r#"PGPASSWORD="it's \$ecret" psql -h 127.0.0.1 -U 'an app' postgres -c 'SELECT 1'"#,
        drift: r#"as_postgres "ALTER ROLE \"an app\" PASSWORD 'other'""#,
        ansible: r#"{postgresql_user: {name: an app, password: "it's $ecret", role_attr_flags: CREATEDB}, become: true, become_user: postgres}"#,
    },
    Case {
        step: "plan: std:postgres/database, with: {name: Shop, owner: keeper, encoding: utf-8, locale: C}",
        reset: r#"as_postgres 'DROP DATABASE IF EXISTS "Shop"'"#,
        holds: r"as_postgres '\l' | grep -q '^Shop|keeper|UTF8|'",
        drift: r#"as_postgres 'ALTER DATABASE "Shop" OWNER TO postgres'"#,
        ansible: "{postgresql_db: {name: Shop, owner: keeper, encoding: UTF-8, lc_collate: C, lc_ctype: C, template: template0}, become: true, become_user: postgres}",
    },
    Case {
        step: "plan: std:mysql/database, with: {name: a-shop, encoding: utf8mb4, collation: utf8mb4_bin}",
        reset: "mysql -e 'DROP DATABASE IF EXISTS `a-shop`'",
        holds: "mysql -e 'SHOW CREATE DATABASE `a-shop`' | grep -q utf8mb4_bin",
        drift: "mysql -e 'ALTER DATABASE `a-shop` CHARACTER SET latin1'",
        ansible: "{mysql_db: {name: a-shop, encoding: utf8mb4, collation: utf8mb4_bin, login_unix_socket: /run/mysqld/mysqld.sock}}",
    },
    Case {
        step: r#"plan: std:mysql/user, with: {name: app, password: "it's $ecret", database: books, privileges: [select, INSERT]}"#,
        reset: "mysql -e 'DROP USER IF EXISTS app@localhost'",
        holds: r#"MYSQL_PWD="it's \$ecret" mysql -u app -e 'SHOW GRANTS' | grep -q 'SELECT, INSERT ON `books`'"#,
        drift: r#"mysql -e "ALTER USER app@localhost IDENTIFIED BY 'x'; REVOKE INSERT ON books.* FROM app@localhost""#,
        ansible: r#"{mysql_user: {name: app, password: "it's $ecret", priv: 'books.*:SELECT,INSERT', login_unix_socket: /run/mysqld/mysqld.sock}}"#,
    },
];

#[test]
#[ignore = "needs an SSH fleet"]
fn tools() {
    let also_watched =
        "/etc/ufw /etc/firewalld /etc/alternatives/tool /etc/hostname /etc/localtime";
    let site = Site { also_watched, ..Site::isolated(Fleet::builder()) };
    // A test host may not load a module into the real kernel.
    site.stand_in(
        "modprobe",
        "case $* in *-r* | *--dry-run*) ;; *) mkdir /sys/module/made_up ;; esac",
    );
    site.sh(r"mount -t tmpfs none /sys/module; mkdir -p /opt/ufw /opt/wheels/demo-1.dist-info /etc/modprobe.d /etc/modules-load.d
        mkdir -p /lib/modules/$(uname -r); : >/lib/modules/$(uname -r)/modules.builtin
        cp /etc/ufw/user*.rules /opt/ufw; /usr/bin/python3 -m venv /srv/venv
        cd /opt/wheels; : >demo.py; : >demo-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >demo-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >demo-1.dist-info/WHEEL
        zip -qrm demo-1-py3-none-any.whl demo.py demo-1.dist-info");
    check(&site, TOOLS);

    let removable = ["std:ini", "std:pip", "std:ufw", "std:firewalld"];
    let removable: Vec<_> =
        TOOLS.iter().filter(|it| removable.iter().any(|name| it.step.contains(name))).collect();
    let steps: String =
        removable.iter().map(|case| absent(case).replace("demo==1", "demo")).collect();
    site.sh("ufw allow proto tcp from 10.0.0.0/8 to any port 443 comment web");
    assert!(
        !site.run(&format!("- {{{}}}", removable[2].step)).to_string().contains("\"changed\":true")
    );
    site.run(&steps);
    assert!(!site.run(&steps).to_string().contains("\"changed\":true"));
    site.sh("ufw allow proto tcp from 0.0.0.0/0 to any port 23");
    site.run("- {plan: std:ufw/rule, with: {port: 23, proto: tcp, state: absent}}");
    assert!(!site.host().read("/etc/ufw/user.rules").contains("tcp 23 "));
    let holding = super::Table { site: &site, cases: TOOLS }.holding();
    assert!(!removable.iter().any(|case| holding.contains(&case.step)), "{holding:?}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn databases() {
    let mut site = Site::isolated(Fleet::builder());
    site.stand_in("as_postgres", "cd /; exec runuser -u postgres -- psql -XAtc \"$1\"");
    site.sh(crate::actions::web_server::NEW_CLUSTER);
    site.sh("service postgresql start >/dev/null 2>&1; as_postgres 'CREATE ROLE keeper'
        install -d -o mysql /run/mysqld; rm -rf /var/lib/mysql
        mariadb-install-db --user=mysql --innodb-log-file-size=4M --skip-test-db >/dev/null
        setsid -f mariadbd --user=mysql --innodb-log-file-size=4M --general-log --general-log-file=/run/mysqld/log >/dev/null 2>&1
        timeout 60 sh -c 'until mysqladmin status >/dev/null 2>&1; do sleep 0.1; done'");
    check(&site, DATABASES);

    site.project = site.project.env("PASSWORD", "a'b\\c-hunter2");
    let with = "with: {name: fresh, password: '{{ secrets.it }}'}";
    let steps = format!(
        "- {{plan: std:postgres/user, {with}}}\n- {{plan: std:mysql/user, {with}}}\nsecrets: {{it: {{env: PASSWORD}}}}"
    );
    site.sh("as_postgres \"ALTER SYSTEM SET log_statement = 'all'\"; service postgresql reload");
    site.start(&steps).wait().success().lacks("hunter2");
    site.sh(r#"export PGPASSWORD="a'b\c-hunter2"; psql -h 127.0.0.1 -U fresh postgres -c ''
        MYSQL_PWD=$PGPASSWORD mysql -u fresh -e 'DO 0'"#);
    let logs = site.sh("cat /var/log/postgresql/* /run/mysqld/log");
    assert!(
        logs.contains("sql_log_off") && !logs.contains("hunter2") && !logs.contains("YSdiXGMt")
    );

    let grant = |database: &str, privileges: &str| {
        let with = format!("name: fresh, database: '{database}', privileges: [{privileges}]");
        site.run(&format!("- {{plan: std:mysql/user, with: {{{with}}}}}"));
    };
    grant("my_db", "ALL, GRANT OPTION");
    grant("*", "REPLICATION CLIENT, PROCESS");
    site.sh("mysql -e 'GRANT SELECT ON old_db.* TO fresh@localhost'");
    grant("old_db", "INSERT");
    let grants = site.sh("mysql -Nre 'SHOW GRANTS FOR fresh@localhost'");
    assert!(
        grants.contains(r"ALL PRIVILEGES ON `my\_db`.* TO `fresh`@`localhost` WITH GRANT OPTION"),
        "{grants}"
    );

    assert!(grants.contains("GRANT SELECT, INSERT ON `old_db`.*"), "{grants}");

    site.run(&DATABASES.iter().map(absent).collect::<String>());
    assert_eq!(super::Table { site: &site, cases: DATABASES }.holding(), [""; 0]);
}

fn absent(case: &Case) -> String {
    format!("- {{{}}}\n", case.step.replacen("with: {", "with: {state: absent, ", 1))
}

#[test]
#[ignore = "needs an SSH fleet"]
fn an_ini_file_keeps_its_form_and_its_secrets() {
    let site = Site::new();
    site.sh(r"umask 077; printf '[s]\n  a: hunter2\n  a:b = c\n  list = x\n# c\n    y\n  req =\n    z>=1\n' >/root/a.ini");
    let step =
        |with: &str| format!("- {{plan: std:ini, with: {{path: ~/a.ini, value: 1, {with}}}}}");
    site.start(&step("section: s, key: a")).wait().success().lacks("hunter2");
    for (with, reason) in [
        ("section: s, key: list", "several lines"),
        ("section: s, key: req", "several lines"),
        ("section: '[s]', key: a", "without brackets"),
        ("key: a=b", "can't hold `=`"),
    ] {
        site.start(&step(with)).wait().code(1).stderr_has(reason);
    }
    assert_eq!(
        site.host().read("/root/a.ini"),
        "[s]\n  a = 1\n  a:b = c\n  list = x\n# c\n    y\n  req =\n    z>=1\n"
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn pruning_is_foretold_and_spares_the_live_release() {
    let site = Site::new();
    site.sh("mkdir /srv/releases; cd /srv/releases; for n in 1 2 3 4; do mkdir r$n; touch -d @$n r$n; done
        ln -s r2 stable; ln -s releases/r1 ../current");
    let step = "- {id: s0, plan: std:release, with: {path: /srv, name: stable, keep: 2}}";
    let foretold = super::changes(&site.dry_run(step));
    assert_eq!(super::changes(&site.run(step)), foretold);
    assert_eq!(site.sh("ls /srv/releases | xargs"), "r1 r2 stable");
}
