#!/bin/sh
# Follows install.sh on a machine that boots systemd, after the line that sets this:
set -eu
: "${folder:?}"

# Remove everything that the real machine starts or mounts at boot, and everything that sets up its kernel or devices.
rm -rf /etc/systemd/system /etc/systemd/system.conf.d /usr/local/lib/systemd /etc/rc?.d/* /etc/crypttab \
    /lib/systemd/system/*.target.wants /lib/systemd/system/*.target.requires /var/log/journal /etc/machine-id
: >/etc/fstab
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

mkdir /etc/systemd/system
cd /etc/systemd/system
mkdir sysinit.target.wants sockets.target.wants multi-user.target.wants systemd-reboot.service.d
ln -s /lib/systemd/system/multi-user.target default.target
ln -s /lib/systemd/system/systemd-journald.service /lib/systemd/system/systemd-tmpfiles-setup.service sysinit.target.wants
ln -s /lib/systemd/system/systemd-journald-dev-log.socket /lib/systemd/system/dbus.socket sockets.target.wants
ln -s /lib/systemd/system/systemd-user-sessions.service ../fleet-ssh.service multi-user.target.wants
ln -s /dev/null systemd-journald-audit.socket
ln -s /dev/null systemd-remount-fs.service
# The fleet's folders are in /tmp, which systemd-tmpfiles would empty.
mkdir -p /etc/tmpfiles.d
ln -sf /dev/null /etc/tmpfiles.d/tmp.conf

# The SSH server starts last, so that a host that accepts connections has finished booting.
cat >fleet-ssh.service <<END
[Unit]
After=multi-user.target
[Service]
ExecStart=/bin/sh $folder/serve
RemainAfterExit=yes
IgnoreSIGPIPE=no
StandardError=append:$folder/log
END

# systemd may not call reboot(2) here, so its exit status tells systemd.sh to reboot.
printf '[Unit]\nSuccessAction=exit-force\nSuccessActionExitStatus=133\n' >systemd-reboot.service.d/fleet.conf
for name in shutdown reboot halt poweroff; do ln -sf /bin/systemctl "/sbin/$name"; done
