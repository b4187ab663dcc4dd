#cloud-boothook
#!/bin/sh
# Starts qemu-guest-agent on vsock, waiting for it if a package is still to bring it.

# The agent runs anything as root. Without the loopback transport, only the host can reach it.
mkdir -p /run/modprobe.d /run/odorobo-agent
echo 'install vsock_loopback /bin/false' >/run/modprobe.d/odorobo-agent.conf
rmmod vsock_loopback 2>/dev/null

agent='until command -v qemu-ga >/dev/null; do sleep 2; done
exec qemu-ga -m vsock-listen -p 4294967295:@PORT@ -t /run/odorobo-agent -f /run/odorobo-agent/pid'

if [ -d /run/systemd/system ]; then
    systemctl --quiet is-active odorobo-agent ||
        systemd-run --quiet --no-block --unit=odorobo-agent -p DefaultDependencies=no -p StartLimitIntervalSec=0 \
            -p Conflicts=shutdown.target -p Before=shutdown.target -p Restart=always -p RestartSec=2 sh -c "$agent"
elif [ ! -e /run/odorobo-agent/pid ]; then
    setsid sh -c "$agent" </dev/null >/dev/null 2>&1 &
fi
