# Every host needs a `rack` in the inventory. A host that fails stays drained, and no other host is started.
description: Install updates and reboot, never two hosts of a rack at once

params:
  hosts: {type: selector, description: The hosts to patch}
  at_once: {default: 5, description: How many racks may have a host out}
  reboot: {choices: [if-needed, always], default: if-needed, description: When to reboot}
  drain: {default: "true", description: A command that takes the host out of service}
  health: {default: systemctl is-system-running, description: A command that succeeds on a healthy host}
  enable: {default: "true", description: A command that puts the host back in service}
  checks: {default: 30, description: "How many health checks, 10s apart, a patched host has to pass one"}

targets: "{{ params.hosts }}"
sudo: true

steps:
  # Check every host before any is changed, so that a rack with an unhealthy host doesn't lose another.
  - name: Check health first
    run: "{{ params.health | raw }}"
    read_only: true
    timeout: 1m

  - id: roll
    batches: [1, 100%]
    concurrency: ["{{ params.at_once }}", {max: 1, per: host.vars.rack}]
    lock: maintenance
    steps:
      - name: Drain
        run: "{{ params.drain | raw }}"
      - id: patch
        package: {name: "*", state: latest, update: true}
        retry: {attempts: 3, delay: 10s}
      # Some of Debian's packages ask for a reboot with this file, but its kernels don't. Elsewhere, any update causes a reboot.
      - id: asked
        run: |
          if [ -e /run/reboot-required ]; then exit 0; fi
          running=$(uname -r)
          booted=$(sed -n 's/^btime //p' /proc/stat)
          for kernel in /boot/vmlinu[xz]-[0-9]*; do
            [ -e "$kernel" ] || continue
            # Skip a kernel that existed at boot: a reboot would not choose it now either. An update may keep the kernel's name.
            [ "$(stat -c %Z "$kernel")" -gt "$booted" ] || continue
            if printf '%s\n' "$running" "${kernel#*-}" | sort -cV 2>/dev/null; then exit 0; fi
          done
          exit 1
        ok_codes: [0, 1]
        read_only: true
      - id: reboot
        if: >-
          params.reboot == 'always' or steps.asked.exit_code == 0
          or (steps.patch.changed and facts.os.family != 'debian')
        reboot: true
      - name: Wait until healthy
        run: "{{ params.health | raw }}"
        retry: {attempts: "{{ params.checks }}", delay: 10s}
        timeout: 1m
      - name: Enable
        run: "{{ params.enable | raw }}"
