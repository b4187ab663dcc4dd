
# shellcheck shell=sh
# Has Linux use the memory that virtio-mem adds. As much of it as is safe is kept movable, so that
# the guest can give it back.
(echo auto-movable >/sys/module/memory_hotplug/parameters/online_policy) 2>/dev/null
memory=/sys/devices/system/memory
if grep -qs offline "$memory/auto_online_blocks"; then
    echo online >"$memory/auto_online_blocks"
    grep -lx offline "$memory"/memory*/state | while read -r state; do
        echo online >"$state" || true
    done
fi
