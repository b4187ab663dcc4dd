# A VM for Cloud Hypervisor. `ch-odorobo check` validates it, and `ch-odorobo schema` lists every field.
api_version: 1
id: {id}  # the VM's identity: a copy of this file needs a new one
desired:
  metadata:
    name: {name}
    annotations:
      {annotation}: {user}  # who `ch-odorobo ssh` logs in as
  compute:
    vcpus: 2
    memory_bytes: 2GiB
  storage:
    - id: root
      uri: {disk}  # created at the first start, beside this file,
      base: {base}  # as an overlay on this image
      size: {gibibytes}GiB
  networks:
    - id: lan
      user: true  # through passt, with no privileges; on a server, `bridge: vmbr0` instead
      # forward: [{{host: 8080, guest: 80}}]
  cloud_init:
    ssh_authorized_keys:{keys}
    user_data: |
      #cloud-config
      user:
        name: {user}
  vsock:
    agent: {{builtin: true}}  # for `ssh`, `wait`, `exec`, `cp` and graceful reboots
