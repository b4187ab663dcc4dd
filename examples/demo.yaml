# What scripts/demo boots: a kernel and a disk from tests/guests/build, in the folder `guest` beside this file.
api_version: 1
desired:
  metadata: {name: demo}
  compute: {vcpus: 1, memory_bytes: 768MiB}
  storage:
    - {id: root, uri: demo-root.qcow2, base: guest/root.img}
  boot:
    kernel: guest/kernel
    initramfs: guest/initramfs
    cmdline: root=/dev/vda rw console=ttyS0 panic=-1 quiet
  cloud_init:
    user_data: |
      #cloud-config
      ssh_genkeytypes: [ed25519]
      write_files:
        - path: /etc/motd
          content: "Written by cloud-init, from a seed that exists only in memory.\n"
      runcmd:
        - [systemd-run, socat, "VSOCK-LISTEN:7000,fork", "SYSTEM:echo Hello from $(hostname) at CID $SOCAT_SOCKADDR"]
    network_config: "config: disabled"
  vsock:
    agent: {builtin: true}
