plan: ../status.yaml
inventory: hosts.ini
given:
  - step: files
    value: {agent_catalog_run_lockfile: /run.lock, agent_disabled_lockfile: /disabled.lock, lastrunfile: /last.yaml}
  - {step: running, exit_code: 1}
  - {step: last_run, skipped: true}
  - {step: disabled, skipped: true}
  - {step: disabled, hosts: agent2, skipped: false, stdout: '{"disabled_message": "a move"}'}

cases:
  - name: the table has the reason, though an agent can't be asked
    given:
      - {hosts: agent1, unreachable: true}
    expect:
      that: "'a move' in steps.table.stdout"
