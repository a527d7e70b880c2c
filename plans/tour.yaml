description: A tour of sortie on five pretend hosts, which are all this machine

params:
  version: {type: string, default: "1.10", description: The release to pretend to roll out}

inventory:
  all:
    vars: {sortie_connection: local}
    children:
      web:
        hosts:
          web1: {rack: a}
          web2: {rack: a}
          web3: {rack: b}
          web4: {rack: b}
      db:
        hosts:
          db1:

targets: web

steps:
  - id: scratch
    name: Make a scratch folder
    run: mktemp -d

  - id: prepare
    cwd: "{{ steps.scratch.stdout }}"
    steps:
      # The mirror fails once, so this is retried.
      - id: download
        name: Download
        run: |
          test -e tried || { touch tried; echo "mirror: 503" >&2; exit 1; }
          echo {{ params.version }} > release
        retry: {attempts: 3, delay: 200ms}

      # A second branch: `needs: []` starts it with its group, beside the download.
      - id: disk
        name: Measure free space
        needs: []
        run: |
          usage=$(df -Pk .)
          echo "$usage" | awk 'NR == 2 { print $4 }'
        read_only: true
        parse: json

      - name: Check both branches
        needs: [download, disk]
        assert: {that: steps.disk.value > 0, message: the disk is full}

  # A step with its own targets is a barrier: it waits for every web host, and they wait for it.
  - id: migrate
    name: Migrate the database once
    targets: db[0]
    run: echo '{"schema":42}'
    parse: json

  # One canary, then the rest, and never two hosts of a rack at once.
  - id: roll
    name: Roll out
    batches: [1, 100%]
    concurrency: {max: 1, per: host.vars.rack}
    cwd: "{{ steps.scratch.stdout }}"
    steps:
      # This reads a value from a step on another host. Templates are quoted for the shell.
      - id: start
        run: echo "serving $(cat release) on schema {{ steps.migrate.value.schema }}"
      - name: Report
        print: "{{ steps.start.stdout }}, in rack {{ host.vars.rack }}"

always:
  - id: clean_up
    name: Remove the scratch folder
    if: steps.scratch.ok
    run: rm -r {{ steps.scratch.stdout }}
