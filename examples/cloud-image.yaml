# A downloaded cloud image, with networking that needs no privileges. `ch-odorobo init` writes one like it.
api_version: 1
desired:
  metadata: {name: dev}
  compute: {vcpus: 2, memory_bytes: 2GiB}
  storage:
    - {id: root, uri: dev-root.qcow2, base: debian-13-genericcloud-amd64.qcow2, size: 20GiB}
  networks:
    - id: lan
      user: true
      forward: [{host: 8080, guest: 80}]
  cloud_init:
    user_data: |
      #cloud-config
      packages: [nginx]
  vsock:
    agent: {builtin: true}
