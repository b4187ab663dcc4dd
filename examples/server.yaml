# One of many VMs from one image: on a VLAN of the host's bridge, with a static address, and with its
# one secret kept out of git. For another VM, copy it and change the name, the disk and the addresses.
api_version: 1
desired:
  metadata: {name: web01, labels: {tier: web}}
  compute: {vcpus: 2, max_vcpus: 4, memory_bytes: 4GiB}
  storage:
    - id: root
      uri: /var/lib/images/web01.qcow2
      base: /var/lib/images/Fedora-Cloud.qcow2
      size: 40GiB
    - {id: data, uri: "rbd://vms/web01-data"}
  networks:
    - {id: lan, bridge: vmbr0, vlan: 20, mac_address: "02:00:00:00:00:01"}
  cloud_init:
    apply_mode: reboot
    user_data:
      - |
        #cloud-config
        packages: [nginx]
      - {credential: odorobo.web01.password}
    network_config: |
      version: 2
      ethernets:
        lan:
          match: {macaddress: "02:00:00:00:00:01"}
          addresses: [192.0.2.11/24]
          routes: [{to: default, via: 192.0.2.1}]
  vsock:
    agent: {builtin: true}
  vmm_args: [--watchdog]
