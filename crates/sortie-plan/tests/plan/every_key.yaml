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
    on_failure: [{print: "{{ failure.message }}"}]
    always: [{print: {a: 1}}]
    on_change: [{run: reload}]
  - {run: "migrate {{ vars.to }}", vars: {to: 2}, once: true}
  - {run: x, batches: {per: host.vars.rack}}
  - {plan: inner.yaml, with: {n: 1}, inventory: steps.probe.value}
finally: [{print: "{{ run.status }}"}]
