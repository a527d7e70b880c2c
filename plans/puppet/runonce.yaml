description: Run Puppet once on each agent, spread over time unless --no-splay is given

params:
  targets: {type: selector, description: The agents to run}
  splay: {type: duration, default: 30s, description: The time over which the runs start}
  noop: {default: false, description: Only report what would change}
  args: {type: list, default: [], description: More arguments for `puppet agent`}
  attempts: {default: 10, description: How often to try while another run is in progress}
  delay: {type: duration, default: 30s, description: The wait between attempts}

targets: "{{ params.targets }}"
max_failures: 100%
sudo: true

steps:
  - id: puppet
    splay: "{{ params.splay }}"
    plan: lib/run.yaml
    with:
      noop: "{{ params.noop }}"
      args: "{{ params.args }}"
      attempts: "{{ params.attempts }}"
      delay: "{{ params.delay }}"
