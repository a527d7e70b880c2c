format: 1
description: Uses every key of the language
x-anchors: &quiet {read_only: true}
name: Everything
params:
  version: {type: string, default: stable, description: The release, choices: [stable, edge]}
  size: 2
vars: {url: "https://example.com/{{ params.version }}"}
defaults: {port: 80}
secrets:
  a: {env: A}
  b: {file: b}
  c: {command: pass c}
  d: {age: d.age}
inventory: hosts.ini
unreachable: skip
targets: [web]
max_failures: 5%
outputs: {seen: "{{ steps.probe.value }}"}
schedule:
  - {cron: 30 2 * * 1-5, timezone: UTC, overlap: queue, catch_up: last, jitter: 5m}
  - {every: 15m, dry_run: true, params: {version: edge}}
notify:
  - {when: [failure, change], webhook: "{{ secrets.a }}"}
  - {when: success, run: logger done}
steps:
  - id: probe
    <<: *quiet
    run: cat
    stdin: "{{ vars.url }}"
    parse: lines
    ok_codes: [0, 3]
    fail_if: result.stderr != ''
    tags: [read]
  - {script: {src: plan.yaml, args: [a]}, changed_if: false, needs: probe, barrier: true}
  - if: params.size > 1
    concurrency: ["{{ params.size }}", {max: 1, per: host.vars.rack}]
    batches: [1, 100%]
    pause: 30s
    busy: pgrep puppet
    lock: {name: deploy, host: lb1}
    patience: 5m
    splay: 10
    allow_failure: yes
    retry: {attempts: 2, delay: 1s, backoff: 2, max_delay: 1m, jitter: 10%, if: true, until: result.ok}
    timeout: 1h
    sudo: true
    env: {A: 1}
    cwd: /srv
    shell: bash
    max_output: 8MiB
    diff: true
    steps:
      - {run: [echo, "{{ n }}"], foreach: [1, 2], as: n, parallel: 2, delegate: "lb[0]"}
      - {run: x, creates: /a, unless: "true", only_if: "true", marker: /b, idempotent: true, sensitive: true}
      - copy: {src: ., dest: /a, exclude: ["*.tmp"], delete: true, decrypt: false, mode: "0644", owner: a, group: a}
      - template: {content: x, dest: /a, validate: test -s %s, backup: true, dialect: ansible}
      - fetch: {src: /a, dest: out}
      - file: {path: /a, state: link, target: /b}
      - line: {path: /a, line: a=1, match: ^a=, state: present}
      - package: {name: [a], version: "1", state: present, update: true}
      - package: a
      - service: {name: a, state: reloaded, enabled: true}
      - user: {name: a, groups: [b], shell: /bin/sh, home: /a, system: true, state: present}
      - authorized_key: {user: a, key: ssh-ed25519 AAAA, state: absent}
      - download: {url: "https://example.com/a", dest: /srv/a, checksum: "md5:d41d8cd98f00b204e9800998ecf8427e", overwrite: false}
      - http: {url: "https://example.com", method: PUT, json: {a: 1}, headers: {A: b}, user: a, password: b, verify_tls: false}
      - http: {url: "https://example.com", form: {a: b}, status: [200], read_only: true}
      - http: {url: "https://example.com", body: a}
      - unpack: {host_src: /srv/a, dest: /srv/b, strip: 1, outside_links: true}
      - git: {repo: /srv/a, dest: /srv/b, ref: main, force: true, depth: 1, submodules: false, bare: false, accept_host_key: true}
      - file: {path: /srv/a, recurse: true, mode: "u=rwX"}
      - line: {path: /srv/a, line: a, after: b, backrefs: false}
      - replace: {path: /srv/a, match: a, with: b}
      - snippet: {path: /srv/a, name: a, content: b, comment: ";", before: BOF}
      - stat: {path: /srv/a, follow: true}
      - find: {path: /srv, kind: any, older_than: 1h, hidden: true}
      - package: {name: a, max_age: 1h, purge: true, autoremove: true, recommends: false}
      - repository: {name: a, url: "https://example.com", key: /a.asc, suite: a, components: [a], architectures: [amd64]}
      - service: {name: a, masked: true}
      - user: {name: a, uid: 1, password: "*", update_password: false, create_home: false}
      - user: {name: a, state: absent, remove_home: true}
      - group: {name: a, gid: 1}
      - authorized_key: {key: ssh-ed25519 AAAA, exclusive: true}
      - cron: {name: a, schedule: "@daily", command: a, file: a}
      - sysctl: {name: a.b, value: 1, live: false, optional: true}
      - mount: {path: /a, src: a, type: a, options: a, dump: 0, pass: 2}
      - ensure: {current: echo a, wanted: a, apply: "true"}
      - wait: 5s
      - wait: {port: 80, host: "::1"}
      - wait: {url: "http://localhost", status: [200, 204]}
      - wait: {path: /a}
      - wait: {ssh: true}
      - wait: {command: test -e /a}
      - ping: true
      - reconnect: true
      - reboot: {command: reboot}
      - assert: host.name != ''
      - assert: {that: [true], message: never}
      - approve: Go on?
      - approve: {question: "Sure?", by: others}
    on_failure: [{print: "{{ failure.message }}"}]
    always: [{print: {a: 1}}]
    on_change: [{run: reload}]
  - {run: "migrate {{ vars.to }}", vars: {to: 2}, once: true}
  - {run: x, batches: {per: host.vars.rack}}
  - {plan: inner.yaml, with: {n: 1}, inventory: steps.probe.value}
finally: [{print: "{{ run.status }}"}]
