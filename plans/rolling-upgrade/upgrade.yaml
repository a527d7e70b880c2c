description: Upgrade the web servers behind HAProxy without losing a request

params:
  version: {description: The name of the release}
  url: {description: Where the servers download it as a .tar.gz}
  targets: {type: selector, default: web, description: "The servers, named as HAProxy names them"}
  balancers: {type: selector, default: lb, description: The hosts that run HAProxy}
  backend: {default: web, description: HAProxy's backend}
  socket: {default: /run/haproxy/admin.sock, description: HAProxy's admin socket}
  service: {default: app, description: The service that serves ROOT/current}
  root: {default: /srv/app, description: The folder that holds releases/ and the link current}
  port: {default: 8080, description: The service's port}
  health: {default: /health, description: A path that answers only if the release works}
  checks: {default: 30, description: "How many times to try it, a second apart"}
  window: {default: 25%, description: How many servers may be out of service at once}

vars:
  current: "{{ params.root }}/current"
  release: "{{ params.root }}/releases/{{ params.version }}"

targets: "{{ params.targets }}"
sudo: true

steps:
  - id: previous
    name: Note the running release
    run: readlink {{ vars.current }}
    read_only: true

  - id: download
    name: Download the release
    shell: bash
    run: |
      mkdir -p {{ vars.release }}
      curl -fsSL {{ params.url }} | tar -xz --no-same-owner -C {{ vars.release }}
    marker: "{{ vars.release }}/.complete"
    retry: {attempts: 3, backoff: 2}
    idempotent: true

  # The first server is the canary. No other server starts until it is back in service.
  - id: roll
    batches: [1, 100%]
    concurrency: "{{ params.window }}"
    idempotent: true
    steps:
      - &drain
        id: drain
        name: Take out of service
        foreach: hosts(params.balancers)
        delegate: "{{ item.name }}"
        script: {src: haproxy-server, args: [out, "{{ params.socket }}", "{{ params.backend }}", "{{ host.name }}"]}
        timeout: 5m
      - id: switch
        name: Switch to the new release
        file: {path: "{{ vars.current }}", state: link, target: "{{ vars.release }}"}
      - &restart
        id: restart
        name: Restart
        service: {name: "{{ params.service }}", state: restarted}
      - &listen
        id: listen
        name: Wait for the port
        wait: {port: "{{ params.port }}", host: "{{ host.address }}"}
        timeout: 2m
      - &check
        id: health
        name: Check its health
        run: curl -fsS -m 10 -o /dev/null http://{{ host.address }}:{{ params.port }}{{ params.health }}
        retry: "{{ params.checks }}"
      - &enable
        id: enable
        name: Put back in service
        foreach: hosts(params.balancers)
        delegate: "{{ item.name }}"
        script: {src: haproxy-server, args: [in, "{{ params.socket }}", "{{ params.backend }}", "{{ host.name }}"]}
        timeout: 2m
    on_failure:
      - {<<: *drain, id: drain_again}
      - id: rollback
        name: Switch back
        file: {path: "{{ vars.current }}", state: link, target: "{{ steps.previous.stdout }}"}
      - {<<: *restart, id: restart_again}
      - {<<: *listen, id: listen_again}
      - {<<: *check, id: health_again}
      - {<<: *enable, id: enable_again}
