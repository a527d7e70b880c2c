#!/bin/sh
# Starts Debian's Puppet server on a test host, as its unit file does, but tuned to start quickly.
cd /etc/puppet || exit
cat >puppet.conf <<END
[main]
certname = puppet
ssldir = /var/lib/puppet/ssl
keylength = 2048
[server]
autosign = true
reports = none
environment_timeout = unlimited
END
cat >puppetserver/conf.d/test.conf <<END
jruby-puppet: { max-active-instances: 1 }
product: { check-for-updates: false }
END
sed -i /analytics-service/d puppetserver/services.d/bootstrap.cfg

mkdir -p code/environments/production
cd code/environments/production || exit
mkdir -p manifests modules/site/lib/facter modules/site/facts.d
echo "Facter.add(:initial) { setcode { File.read('/etc/hostname')[0] } }" >modules/site/lib/facter/initial.rb
echo 'datacenter=north' >modules/site/facts.d/datacenter.txt
cat >manifests/site.pp <<'END'
class base {
  exec { 'work':
    command => '/bin/sh -c "test ! -e /etc/broken && touch /etc/done"',
    creates => '/etc/done',
  }
}
class role::dev_server {}

include base
if $trusted['certname'] =~ /^dev/ { include role::dev_server }
if $facts['has_password'] { file { '/etc/password': content => 'hunter2' } }
END

install -d -o puppet /run/puppetserver
cd /
setsid -f sh -c '"$@"; touch /run/puppetserver/ended' sh \
    setpriv --reuid=puppet --regid=puppet --init-groups \
    java -Xms256m -Xmx1g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
    -Djruby.logger.class=com.puppetlabs.jruby_utils.jruby.Slf4jLogger -Djruby.lib=/usr/share/jruby/lib \
    -jar /usr/share/puppetserver/puppetserver.jar \
    --config /etc/puppet/puppetserver/conf.d --bootstrap-config /etc/puppet/puppetserver/services.d \
    --restart-file /run/puppetserver/restart </dev/null >/var/log/puppetserver/console.log 2>&1
