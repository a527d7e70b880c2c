#!/bin/sh
# A SysV service that serves /srv/app/current. Stopping it cuts off the requests in progress.
pid_file=/run/app.pid

is_running() { [ -s $pid_file ] && kill -0 "$(cat $pid_file)" 2>/dev/null; }

start() {
    echo "$(hostname) start" >>/srv/shared/log
    # shellcheck disable=SC2016 # The inner shell expands them.
    setsid -f sh -c 'echo $$ >"$0"; exec busybox httpd -f -p "$(hostname -i):8080" -h /srv/app/current' \
        $pid_file </dev/null >/dev/null 2>&1
    until [ -s $pid_file ]; do sleep 0.02; done
}

stop() {
    if is_running; then kill -s TERM -- "-$(cat $pid_file)"; fi
    while ss -Hltn "src $(hostname -i):8080" | grep -q .; do sleep 0.02; done
    rm -f $pid_file
}

case $1 in
start) is_running || start ;;
stop) stop ;;
restart) stop && start ;;
status) is_running || exit 3 ;;
*) exit 2 ;;
esac
