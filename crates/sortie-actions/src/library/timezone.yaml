description: The host's time zone. Programs that are running, such as cron, keep the old one.
params:
  name: {description: Such as Europe/Paris or UTC}
env: {ZONE: "{{ params.name }}"}
steps:
  - id: zone
    ensure:
      current: |
        [ "$(head -c 4 "/usr/share/zoneinfo/$ZONE" 2>/dev/null)" = TZif ] || { echo "the host has no time zone $ZONE" >&2; exit 1; }
        zone=$(readlink /etc/localtime) || zone=unknown
        echo "${zone#*zoneinfo/}"
        # Debian has the name in a file too.
        [ ! -f /etc/timezone ] || { grep -vxF -e "${zone#*zoneinfo/}" /etc/timezone || true; }
      wanted: "{{ params.name }}"
      apply: |
        ln -sfn "/usr/share/zoneinfo/$ZONE" /etc/localtime
        [ ! -f /etc/timezone ] || echo "$ZONE" >/etc/timezone
