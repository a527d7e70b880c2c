description: Show the resources, events, changes and times of each Puppet agent's last run

params:
  targets: {type: selector, default: all, description: The agents to ask}

targets: "{{ params.targets }}"
max_failures: 100%
sudo: true

vars:
  last_run: "{{ steps.agent.outputs.last_run }}"
  columns:
    HOST: key
    RESOURCES: value.outputs.resources.total
    OUT OF SYNC: value.outputs.resources.out_of_sync
    FAILED: value.outputs.resources.failed
    EVENTS: value.outputs.events.total
    CHANGES: value.outputs.changes.total
    CATALOG S: value.outputs.time.config_retrieval
    TOTAL S: value.outputs.time.total
    AGE S: value.outputs.age_s

steps:
  - {id: agent, plan: lib/agent.yaml}

outputs:
  resources: "{{ vars.last_run.get('resources') }}"
  events: "{{ vars.last_run.get('events') }}"
  changes: "{{ vars.last_run.get('changes') }}"
  time: "{{ vars.last_run.get('time') }}"
  version: "{{ vars.last_run.get('version') }}"
  age_s: "{{ steps.agent.outputs.age_s }}"

finally:
  - id: table
    print: "{{ run.hosts | dict2items | table(vars.columns) }}"
