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
    RESULT: value.outputs.result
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
  # Puppet records a run that got no catalog as one with no resources, and so with none that failed.
  result: >-
    {{ none if not vars.last_run.get('resources')
       else 'no catalog' if vars.last_run.resources.total == 0
       else 'failed' if vars.last_run.resources.failed or vars.last_run.resources.failed_to_restart
       else 'ok' }}
  resources: "{{ vars.last_run.get('resources') }}"
  events: "{{ vars.last_run.get('events') }}"
  changes: "{{ vars.last_run.get('changes') }}"
  time: "{{ vars.last_run.get('time') }}"
  version: "{{ vars.last_run.get('version') }}"
  age_s: "{{ steps.agent.outputs.age_s }}"

finally:
  - id: table
    print: "{{ run.hosts | dict2items | table(vars.columns) }}"
