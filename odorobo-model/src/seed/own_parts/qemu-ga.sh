#cloud-boothook
#!/bin/sh
# Starts qemu-guest-agent on vsock, waiting for it if a package is still to bring it.

# The agent runs anything as root. Without the loopback transport, only the host can reach it.
mkdir -p /run/modprobe.d /run/odorobo-agent
echo 'install vsock_loopback /bin/false' >/run/modprobe.d/odorobo-agent.conf
rmmod vsock_loopback 2>/dev/null

# This is a file, because systemd 252 corrupts a unit's inline script at `daemon-reload`.
cat >/run/odorobo-agent/start <<'END'
until command -v qemu-ga >/dev/null; do sleep 2; done
modprobe --quiet vmw_vsock_virtio_transport
exec qemu-ga -m vsock-listen -p 4294967295:@PORT@ -t /run/odorobo-agent -f /run/odorobo-agent/pid
END

if [ -d /run/systemd/system ]; then
    # Fedora's SELinux policy lets the agent's own domain not listen on vsock. Through `env` it runs
    # as an unconfined service instead.
    systemctl --quiet is-active odorobo-agent ||
        systemd-run --quiet --no-block --unit=odorobo-agent -p DefaultDependencies=no -p StartLimitIntervalSec=0 \
            -p Conflicts=shutdown.target -p Before=shutdown.target -p Restart=always -p RestartSec=2 \
            env sh /run/odorobo-agent/start
elif [ ! -e /run/odorobo-agent/pid ]; then
    setsid sh /run/odorobo-agent/start </dev/null >/dev/null 2>&1 &
fi
