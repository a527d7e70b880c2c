plan: ../runonce.yaml
inventory: hosts.ini
params: {targets: all}

cases:
  - name: only a run in progress is tried again, and Puppet's output is shown either way
    given:
      - {step: Run Puppet, exit_code: 0, stdout: Applied catalog}
      - step: Run Puppet
        hosts: agent1
        attempts: [{exit_code: 1, stdout: Run of Puppet already in progress}, {exit_code: 2}]
      - step: Run Puppet
        hosts: agent2
        attempts: [{exit_code: 1, stdout: Could not retrieve catalog}, {exit_code: 2}]
    expect:
      hosts: {agent1: ok, agent2: failed}
      changed: {Run Puppet: agent1}
      ran: {"Show Puppet's output": all}
