description: Keep Puppet agents from running

params:
  targets: {type: selector, description: The agents to disable}
  reason: {type: string, description: "Why, for whoever finds them disabled"}

targets: "{{ params.targets }}"
max_failures: 100%
sudo: true

steps:
  - {id: agent, plan: lib/agent.yaml}

  - id: disable
    if: steps.agent.outputs.enabled
    run: PATH=$PATH:/opt/puppetlabs/bin puppet agent --disable={{ params.reason }}

  - name: Report
    print: "{{ 'already disabled: ' ~ steps.agent.outputs.reason if steps.disable.skipped else 'disabled' }}"
