api_version: 1
id: 01KE4W8Q0000000000000WEB01
extends: ../shared/web.yaml
desired:
  metadata: {name: web01}
  networks: [{id: lan, ip: {addresses: [192.0.2.11/24, "2001:db8::11/64"]}}]
