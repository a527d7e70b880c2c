description: Let disabled Puppet agents run again

params:
  targets: {type: selector, description: The agents to enable}

targets: "{{ params.targets }}"
max_failures: 100%
sudo: true

steps:
  - {id: agent, plan: lib/agent.yaml}

  - id: enable
    if: not steps.agent.outputs.enabled
    run: PATH=$PATH:/opt/puppetlabs/bin puppet agent --enable

  - name: Report
    print: "{{ 'already enabled' if steps.enable.skipped else 'enabled; was disabled: ' ~ steps.agent.outputs.reason }}"
