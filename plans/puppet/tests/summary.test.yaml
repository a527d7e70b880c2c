plan: ../summary.yaml
inventory: hosts.ini
given:
  - step: files
    value: {agent_catalog_run_lockfile: /run.lock, agent_disabled_lockfile: /disabled.lock, lastrunfile: /last.yaml}
  - {step: running, exit_code: 1}
  - {step: last_run, skipped: true}
  - {step: disabled, skipped: true}
  - {step: disabled, hosts: agent2, skipped: false, stdout: '{"disabled_message": "a move"}'}

cases:
  - name: a run without resources had no catalog
    given:
      - {step: last_run, hosts: agent1, skipped: false, stdout: "{resources: {total: 0}, time: {last_run: 1}, now: 61}"}
    expect:
      status: ok
      that: run.hosts.agent1.outputs.result == 'no catalog' and run.hosts.agent1.outputs.age_s == 60
