# For Debian with systemd. A release is an archive with one folder at its top, which holds bin/migrate, bin/serve,
# bin/nightly and public/. The application listens on $PORT, and finds its database in the PG* variables.
description: Set up a web application's server, and put a release on it

params:
  version: {description: The release}
  url: {description: Where its archive is}
  checksum: {description: "The archive's checksum, as sha256:HEX"}
  hosts: {type: selector, default: web}
  app: {default: shop, description: "The name of its user, its database and its service"}
  domain: {default: shop.example.com}
  port: {default: 8000, description: Where it listens for nginx}
  repository: {default: "https://nginx.org/packages/debian", description: The vendor's packages}
  repository_key: {default: "https://nginx.org/keys/nginx_signing.key"}
  packages: [nginx, postgresql, cron, curl]

secrets:
  database: {env: DATABASE_PASSWORD}

targets: "{{ params.hosts }}"
sudo: true

vars:
  top: /srv/{{ params.app }}
  release: "{{ vars.top }}/releases/{{ params.version }}"
  environment:
    PORT: "{{ params.port }}"
    PGHOST: 127.0.0.1
    PGUSER: "{{ params.app }}"
    PGDATABASE: "{{ params.app }}"
    PGPASSWORD: "{{ secrets.database }}"

steps:
  - id: system
    steps:
      - repository: {name: nginx, url: "{{ params.repository }}", components: nginx, key: "{{ params.repository_key }}"}
      - package: {name: "{{ params.packages }}", recommends: false, max_age: 24h}
      - group: {name: "{{ params.app }}", system: true}
      - user: {name: "{{ params.app }}", group: "{{ params.app }}", system: true, shell: /usr/sbin/nologin}
      - sysctl: {name: net.core.somaxconn, value: 8192}

  - id: database
    steps:
      - service: {name: postgresql, state: started, enabled: true}
      - wait: {command: pg_isready}
      - plan: std:postgres/user
        with: {name: "{{ params.app }}", password: "{{ secrets.database }}"}
      - plan: std:postgres/database
        with: {name: "{{ params.app }}", owner: "{{ params.app }}"}

  - id: application
    steps:
      - download: {url: "{{ params.url }}", dest: "{{ vars.top }}/release.archive", checksum: "{{ params.checksum }}"}
      - unpack: {host_src: "{{ vars.top }}/release.archive", dest: "{{ vars.release }}", strip: 1}
        # If the migration fails, the next run tries it again, although the release is unpacked by then.
        on_change:
          - id: migrate
            run: bin/migrate
            cwd: "{{ vars.release }}"
            env: "{{ vars.environment }}"
            sudo: "{{ params.app }}"
      - template: {src: environment.j2, dest: "/etc/{{ params.app }}.env", mode: 0640, group: "{{ params.app }}"}
      - template: {src: app.service.j2, dest: "/etc/systemd/system/{{ params.app }}.service"}
      - plan: std:release
        with: {path: "{{ vars.top }}", name: "{{ params.version }}"}
    on_change:
      - {id: restart, service: {name: "{{ params.app }}", state: restarted}}
  - service: {name: "{{ params.app }}", state: started, enabled: true}

  - id: nightly
    cron:
      name: nightly
      file: "{{ params.app }}"
      user: "{{ params.app }}"
      schedule: 30 3 * * *
      command: set -a; . /etc/{{ params.app }}.env; {{ vars.top }}/current/bin/nightly $(date +%F)
  - service: {name: cron, state: started, enabled: true}

  - template: {src: site.conf.j2, dest: "/etc/nginx/conf.d/{{ params.app }}.conf"}
    on_change:
      - {id: reload, service: {name: nginx, state: reloaded}}
  - service: {name: nginx, state: started, enabled: true}

  - id: health
    http: {url: "http://127.0.0.1/", headers: {Host: "{{ params.domain }}"}}
    retry: {attempts: 10, delay: 1s}
