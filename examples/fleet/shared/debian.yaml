# What all VMs of this folder have in common. Relative paths start here, and not at the VM's file.
desired:
  metadata:
    annotations: {ssh-user: debian}
  compute: {vcpus: 2, max_vcpus: 8, memory_bytes: 2GiB, max_memory_bytes: 8GiB}
  storage:
    - id: root  # with no `uri`, each VM gets its own disk in the state folder
      size: 20GiB
      base:
        # Put in a dated image and its digest: `ch-odorobo init --image URL` prints both.
        url: https://images.example.org/debian-13-genericcloud-amd64.qcow2
        sha256: "0000000000000000000000000000000000000000000000000000000000000000"
  networks:
    - id: lan
      bridge: vmbr0
      ip:  # each VM adds its `addresses`
        gateways: [192.0.2.1]
        nameservers: [192.0.2.53]
        search: [example.org]
  cloud_init:
    ssh_authorized_keys: [{file: ../keys/team.pub}]
    merge: append  # so that the `packages` of other files add to these
    user_data: |
      #cloud-config
      packages: [curl, rsync]
  vsock:
    agent: {builtin: true}  # by which a roll knows that a guest is well
