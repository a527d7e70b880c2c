description: Run Puppet on every enabled agent, with a limit on how many apply at once

params:
  targets: {type: selector, description: The agents to run}
  concurrency: {type: int, description: "The most that may apply at once, whoever started them"}
  patience: {type: duration, default: 30m, description: How long to wait for runs that others started}
  noop: {default: false, description: Only report what would change}
  args: {type: list, default: [], description: More arguments for `puppet agent`}
  attempts: {default: 10, description: How often to try while another run is in progress}
  delay: {type: duration, default: 30s, description: The wait between attempts}

targets: "{{ params.targets }}"
max_failures: 100%
sudo: true

steps:
  - {id: agent, plan: lib/agent.yaml}

  - id: puppet
    if: steps.agent.outputs.enabled
    concurrency: "{{ params.concurrency }}"
    busy: "{{ steps.agent.outputs.is_running | raw }}"
    patience: "{{ params.patience }}"
    # Someone may disable the agent while it waits for its turn.
    unless: test -e {{ steps.agent.outputs.files.agent_disabled_lockfile }}
    plan: lib/run.yaml
    with:
      noop: "{{ params.noop }}"
      args: "{{ params.args }}"
      attempts: "{{ params.attempts }}"
      delay: "{{ params.delay }}"

  - name: Report disabled agents
    if: steps.puppet.skipped
    print: "skipped, disabled{{ ' while it waited' if steps.agent.outputs.enabled else ': ' ~ steps.agent.outputs.reason }}"
