#cloud-boothook
#!/bin/sh
# Has cloud-init apply network-config, unless it has done so at this boot. As a rule it has, because
# of the setting `updates` in vendor-data. But that setting counts only from the boot after the one
# that brought it, and user-data may replace it.

[ ! -e /run/cloud-init/sem/apply_network_config.once ] || exit 0
python=$(sed -n '1s/^#! *\([^ ]*python[^ ]*\).*/\1/p' "$(command -v cloud-init)")
echo 'updates: {network: {when: [boot]}}' >/run/odorobo-network.cfg
CLOUD_CFG=/run/odorobo-network.cfg "${python:-python3}" -c '
from cloudinit import stages
init = stages.Init()
init.read_cfg()
init.fetch(existing="trust")
init.apply_network_config(bring_up=True)'
