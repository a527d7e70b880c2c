plan: plan.yaml
inventory: {web: {hosts: {web1: }}}
params:
  version: "1.4"
  url: https://example.com/shop-1.4.tar.gz
  checksum: sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08

cases:
  - name: a new release is migrated before the application restarts
    expect:
      status: ok
      order: [migrate, restart, reload, health]

  - name: an unchanged release restarts nothing
    given:
      - {step: application, changed: false}
    expect:
      ran: {migrate: [], restart: []}

  - name: a migration that fails keeps the old release running
    given:
      - {step: migrate, failed: true}
    expect:
      status: failed
      ran: {restart: []}
