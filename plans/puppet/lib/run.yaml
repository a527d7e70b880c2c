description: Run the Puppet agent, and try again only if another run is in progress

params:
  noop: false
  args: {type: list, default: []}
  attempts: 10
  delay: {type: duration, default: 30s}

steps:
  - id: agent
    name: Run Puppet
    sudo: true
    # This is `--test` without its diffs, which would put the secrets in managed files into the journal.
    run: >
      PATH=$PATH:/opt/puppetlabs/bin puppet agent --onetime --verbose --no-daemonize --no-usecacheonfailure
      --detailed-exitcodes --no-splay --no-show_diff --color=false
      {{ ['--noop'] if params.noop else [] }} {{ params.args }} 2>&1
    ok_codes: [0, 2]
    changed_if: result.exit_code in [2, 6]
    retry:
      attempts: "{{ params.attempts }}"
      delay: "{{ params.delay }}"
      if: result.exit_code == 1 and result.stdout is search('Run of .* already in progress')

always:
  - name: Show Puppet's output
    if: steps.agent.stdout | default('') != ''
    print: "{{ steps.agent.stdout }}"
