description: Show whether each Puppet agent is enabled, whether it is running, and when it last ran

params:
  targets: {type: selector, default: all, description: The agents to ask}

targets: "{{ params.targets }}"
max_failures: 100%
sudo: true

vars:
  agent: "{{ steps.agent.outputs }}"
  columns:
    HOST: key
    STATE: value.outputs.state
    ACTIVITY: value.outputs.activity
    SECONDS SINCE RUN: value.outputs.age_s
    REASON: value.outputs.reason

steps:
  - {id: agent, plan: lib/agent.yaml}

outputs:
  state: "{{ 'enabled' if vars.agent.enabled else 'disabled' }}"
  reason: "{{ vars.agent.reason }}"
  activity: "{{ 'running' if vars.agent.running else 'idle' }}"
  age_s: "{{ vars.agent.age_s }}"

finally:
  - id: table
    print: "{{ run.hosts | dict2items | table(vars.columns) }}"
