description: Read the state of a Puppet agent, for the plans that include this one
sudo: true

vars:
  files: "{{ steps.files.value }}"
  # Exits 0 during a run. As in Puppet itself, a lock is stale unless the process that it names is Puppet.
  is_running: |
    pid=$(cat {{ vars.files.agent_catalog_run_lockfile | quote }} 2>/dev/null)
    process=$(ps -o comm= -o args= -p "$pid" 2>/dev/null)
    case $process in puppet* | ruby*puppet*) ;; *) exit 1 ;; esac
  # Puppet writes JSON, but a file with any content disables the agent.
  note: "{{ steps.disabled.stdout }}"
  reason: "{{ (vars.note | from_json).get('disabled_message', '') if vars.note is match('[{].*[}]$') else vars.note }}"

steps:
  - id: files
    name: Ask Puppet where its files are
    run: >
      PATH=$PATH:/opt/puppetlabs/bin puppet config print --section agent --render-as json
      agent_catalog_run_lockfile agent_disabled_lockfile lastrunfile
    parse: json
    read_only: true

  - id: running
    name: Look for a run in progress
    run: "{{ vars.is_running | raw }}"
    ok_codes: [0, 1]
    read_only: true

  - id: disabled
    name: Read why it is disabled
    only_if: test -e {{ vars.files.agent_disabled_lockfile }}
    run: cat {{ vars.files.agent_disabled_lockfile }}
    read_only: true

  - id: last_run
    name: Read the last run's summary
    only_if: test -s {{ vars.files.lastrunfile }}
    run: |
      cat {{ vars.files.lastrunfile }}
      echo "now: $(date +%s)"
    parse: yaml
    read_only: true

outputs:
  enabled: "{{ steps.disabled.skipped }}"
  reason: "{{ vars.reason if steps.disabled.ok else none }}"
  running: "{{ steps.running.exit_code == 0 }}"
  last_run: "{{ steps.last_run.value if steps.last_run.ok else {} }}"
  age_s: "{{ steps.last_run.value.now - steps.last_run.value.time.last_run if steps.last_run.ok else none }}"
  files: "{{ vars.files }}"
  is_running: "{{ vars.is_running }}"
