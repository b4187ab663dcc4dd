api_version: 1
id: 01KE4W8Q00000000000000DB01
extends: ../shared/debian.yaml
desired:
  metadata: {name: db01, labels: {role: db}}
  compute: {memory_bytes: 4GiB}
  storage: [{id: data, size: 100GiB}]
  networks: [{id: lan, ip: {addresses: [192.0.2.21/24]}}]
