# sortie test    runs these cases on simulated hosts
plan: hello.yaml

cases:
  - name: the greeting names the host's system
    params: {greeting: Hi}
    given:
      - {step: system, stdout: Linux 6.1}
    expect:
      status: ok
      that: steps.greet.value == 'Hi from here, which runs Linux 6.1'

  - name: a host that can't answer is not greeted
    given:
      - {step: system, exit_code: 1}
    expect:
      status: failed
      ran: {greet: []}
