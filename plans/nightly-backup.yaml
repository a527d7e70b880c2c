# Start it with `sortie schedule run plans/nightly-backup.yaml`. BACKUP_WEBHOOK holds a chat webhook's URL.
description: Archive a folder of each host onto this machine every night, and tell the team of any failure

params:
  hosts: {type: selector, default: all, description: The hosts to back up}
  source: {default: /etc, description: The folder to archive}
  store: {default: /srv/backups, description: "Where archives are kept on this machine, as an absolute path"}
  keep_days: {default: 14, description: How long they are kept}

secrets:
  webhook: {env: BACKUP_WEBHOOK}

schedule: {cron: "30 2 * * *", timezone: UTC, catch_up: last}
notify: {when: [failure, recovery, skipped], webhook: "{{ secrets.webhook }}"}

vars:
  archive: "/var/backups/nightly-{{ run.started_at | strftime('%Y%m%dT%H%M%SZ') }}.tar.gz"

targets: "{{ params.hosts }}"
max_failures: 100% # One host's failure must not stop the other hosts' backups.
concurrency: 10
lock: backup
sudo: true

steps:
  - id: archive
    shell: bash
    run: |
      umask 077
      mkdir -p /var/backups
      tar -czf {{ vars.archive }} -C {{ params.source }} .
      tar -tzf {{ vars.archive }} > /dev/null
      du -h {{ vars.archive }} | cut -f1
    timeout: 2h
    retry: 2 # tar fails if a file changes while it is read.
  - id: fetch
    fetch: {src: "{{ vars.archive }}", dest: "{{ params.store }}"}
  # This runs only after a new archive has arrived, so a host that keeps failing keeps its old archives.
  - id: prune
    run: find {{ params.store }}/{{ host.name }} -name 'nightly-*.tar.gz' -mtime +{{ params.keep_days }} -delete
    delegate: localhost
    sudo: false

always:
  - name: Remove the host's copy
    file: {path: "{{ vars.archive }}", state: absent}

finally:
  - name: Summary
    print: |
      {% for name, result in run.hosts.items() -%}
      {{ name }}: {{ result.status }}, {{ result.failure.message if result.failure else steps.archive.hosts[name].stdout }}
      {% endfor -%}
