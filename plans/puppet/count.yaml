description: Count the Puppet agents that are enabled, disabled, running and idle

params:
  targets: {type: selector, default: all, description: The agents to count}

targets: "{{ params.targets }}"
max_failures: 100%
sudo: true

vars:
  agents: "{{ run.hosts.values() | selectattr('status', 'eq', 'ok') | map(attribute='outputs') | list }}"

steps:
  - {id: agent, plan: lib/agent.yaml}

outputs:
  enabled: "{{ steps.agent.outputs.enabled }}"
  running: "{{ steps.agent.outputs.running }}"

finally:
  - id: totals
    print:
      total: "{{ run.hosts | length }}"
      enabled: "{{ vars.agents | selectattr('enabled') | length }}"
      disabled: "{{ vars.agents | rejectattr('enabled') | length }}"
      running: "{{ vars.agents | selectattr('running') | length }}"
      idle: "{{ vars.agents | rejectattr('running') | length }}"
      unknown: "{{ run.hosts | length - vars.agents | length }}"
