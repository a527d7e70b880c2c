# sortie run plans/hello.yaml                     on this machine
# sortie run plans/hello.yaml -H ops@example.com  over SSH
description: Greet each host, and change nothing

params:
  greeting: {default: Hello, description: What to say}

# -i and -H replace this. Without it, a plan uses the project's inventory.yaml.
inventory:
  all:
    hosts:
      here: {sortie_connection: local}

targets: all

steps:
  - id: system
    run: uname -sr
    read_only: true

  - id: greet
    print: "{{ params.greeting }} from {{ host.name }}, which runs {{ steps.system.stdout }}"
