plan: ../count.yaml
inventory: hosts.ini
given:
  - step: files
    value: {agent_catalog_run_lockfile: /run.lock, agent_disabled_lockfile: /disabled.lock, lastrunfile: /last.yaml}
  - {step: running, exit_code: 1}
  - {step: last_run, skipped: true}
  - {step: disabled, skipped: true}
  - {step: disabled, hosts: agent2, skipped: false, stdout: '{"disabled_message": "a move"}'}

cases:
  - name: an agent that can't be asked is counted as unknown
    given:
      - {step: running, hosts: agent1, exit_code: 0}
      - {hosts: agent3, unreachable: true}
    expect:
      that: "steps.totals.value == {'total': 6, 'enabled': 4, 'disabled': 1, 'running': 1, 'idle': 4, 'unknown': 1}"
