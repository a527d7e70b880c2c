plan: ../runall.yaml
inventory: hosts.ini
params: {targets: all, concurrency: 2}
given:
  - step: files
    value: {agent_catalog_run_lockfile: /run.lock, agent_disabled_lockfile: /disabled.lock, lastrunfile: /last.yaml}
  - {step: running, exit_code: 1}
  - {step: last_run, skipped: true}
  - {step: disabled, skipped: true}
  - {step: disabled, hosts: agent2, skipped: false, stdout: '{"disabled_message": "a move"}'}

cases:
  - name: two enabled agents apply at once, whether or not one fails
    given:
      - {step: Run Puppet, exit_code: 2, duration: 5m}
      - {step: Run Puppet, hosts: agent1, exit_code: 4}
    expect:
      hosts: {agent1: failed, "agent[2-6]": ok}
      ran: {Run Puppet: all and not agent2}
      most_at_once: {Run Puppet: 2}
