#cloud-boothook
#!/bin/sh
# Starts the responder of `vsock.agent.builtin`, and does not wait for it.

mkdir -p /run/odorobo-agent
cat >/run/odorobo-agent/responder.py <<'END_OF_RESPONDER'
@RESPONDER@
END_OF_RESPONDER

# The Python that runs cloud-init need not be on PATH.
python=$(sed -n '1s/^#! *\([^ ]*python[^ ]*\).*/\1/p' "$(command -v cloud-init)")
set -- "${python:-python3}" -I -S -X utf8 /run/odorobo-agent/responder.py @PORT@

if [ ! -d /run/systemd/system ]; then
    (cd / && setsid "$@" </dev/null >/dev/null 2>&1 &)
elif ! systemctl --quiet is-active odorobo-agent; then
    # The limit on starts ends the tries of a Python that is too old.
    systemd-run --quiet --no-block --unit=odorobo-agent -p DefaultDependencies=no \
        -p Conflicts=shutdown.target -p Before=shutdown.target -p OOMPolicy=continue \
        -p Restart=on-failure -p RestartForceExitStatus=SIGTERM -p RestartSec=2 \
        -p StartLimitIntervalSec=60 -p StartLimitBurst=15 "$@"
fi
