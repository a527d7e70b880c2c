#!/bin/sh
# Makes a test host a Puppet agent. Its lock is in the shared folder, where the test can watch it.
cat >/etc/puppet/puppet.conf <<END
[main]
ssldir = /var/lib/puppet/ssl
keylength = 2048
[agent]
server = puppet
certname = $FLEET_HOST
agent_catalog_run_lockfile = $FLEET_SHARED/locks/$FLEET_HOST
prerun_command = /usr/local/bin/prerun
END

# Puppet runs this while it holds the lock. It counts the run, and lasts as long as the test wants.
cat >/usr/local/bin/prerun <<END
#!/bin/sh
echo >>$FLEET_SHARED/runs/$FLEET_HOST
while [ -e $FLEET_SHARED/holds/$FLEET_HOST ]; do sleep 0.2; done
END
chmod 755 /usr/local/bin/prerun

# One agent keeps nothing where Debian or Puppet would.
if [ "$FLEET_HOST" = dev2 ]; then
    mkdir '/srv/odd place'
    for setting in agent_disabled_lockfile lastrunfile classfile; do
        echo "$setting = /srv/odd place/$setting" >>/etc/puppet/puppet.conf
    done
fi

# Looking for Augeas takes Facter longer than all else together.
sed -i 's/blocklist: \[/&augeas, /' /etc/facter/facter.conf

mkdir -p /etc/facter/facts.d
case $FLEET_HOST in
*1) echo customer=rip ;;
*) echo customer=acme ;;
esac >/etc/facter/facts.d/customer.txt
