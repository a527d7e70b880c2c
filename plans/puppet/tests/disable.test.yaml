plan: ../disable.yaml
inventory: hosts.ini
params: {targets: all, reason: a freeze}
given:
  - step: files
    value: {agent_catalog_run_lockfile: /run.lock, agent_disabled_lockfile: /disabled.lock, lastrunfile: /last.yaml}
  - {step: running, exit_code: 1}
  - {step: last_run, skipped: true}
  - {step: disabled, skipped: true}
  - {step: disabled, hosts: agent2, skipped: false, stdout: '{"disabled_message": "a move"}'}

cases:
  - name: an agent that is disabled keeps its reason, and one that fails stops no other
    given:
      - {hosts: agent1, unreachable: true}
    expect:
      ran: {disable: "agent[3-6]"}
      command: {disable: {contains: "--disable='a freeze'"}}
