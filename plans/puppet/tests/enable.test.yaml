plan: ../enable.yaml
inventory: hosts.ini
params: {targets: all}
given:
  - step: files
    value: {agent_catalog_run_lockfile: /run.lock, agent_disabled_lockfile: /disabled.lock, lastrunfile: /last.yaml}
  - {step: running, exit_code: 1}
  - {step: last_run, skipped: true}
  - {step: disabled, skipped: true}
  - {step: disabled, hosts: agent2, skipped: false, stdout: '{"disabled_message": "a move"}'}

cases:
  - name: only a disabled agent is enabled
    expect:
      status: ok
      ran: {enable: agent2}
