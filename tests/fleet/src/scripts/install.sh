#!/bin/sh
# Runs inside a machine named $1 at its first boot, after the lines that set these:
: "${home:?}" "${known_names?}"

sed -i '/^ops:/d' /etc/passwd /etc/shadow /etc/group
echo "ops:x:61000:61000::$home:/bin/sh" >>/etc/passwd
echo 'ops:*:20000:0:99999:7:::' >>/etc/shadow
echo 'ops:x:61000:' >>/etc/group
if [ -f /etc/gshadow ]; then echo 'ops:!::' >>/etc/gshadow; fi
# sshd refuses a locked account even with a key.
sed -i 's/^root:[^:]*:/root:*:/' /etc/shadow
mkdir -p "$home"
chown -R 61000:61000 "$home"

rm -rf /etc/hosts /etc/hostname /etc/rc.local /etc/sudoers /etc/sudoers.d \
    /sbin/reboot /sbin/shutdown /sbin/halt /sbin/poweroff
echo "$1" >/etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n%s' "$known_names" >/etc/hosts

mkdir /etc/sudoers.d
cat >/etc/sudoers <<END
Defaults env_reset, !fqdn, secure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
root ALL=(ALL:ALL) ALL
@includedir /etc/sudoers.d
END
chmod 440 /etc/sudoers

# On a virtual machine Facter, and so Puppet, would ask the cloud's metadata service.
mkdir -p /etc/facter
echo 'facts: { blocklist: [EC2, GCE, az_metadata, cloud] }' >/etc/facter/facter.conf

# These commands only signal the machine's own process 1. They do so at once, whatever time they are given.
cat >/sbin/shutdown <<'END'
#!/bin/sh
case "${0##*/} $* " in
*" -c "* | *" -k "*) ;;
reboot* | *" -r "* | *" --reboot "*) kill -TERM 1 ;;
*) kill -USR2 1 ;;
esac
END
chmod 755 /sbin/shutdown
for name in reboot halt poweroff; do ln -s shutdown "/sbin/$name"; done
