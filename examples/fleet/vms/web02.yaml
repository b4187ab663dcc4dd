api_version: 1
id: 01KE4W8Q0000000000000WEB02
extends: ../shared/web.yaml
desired:
  metadata: {name: web02}
  networks: [{id: lan, ip: {addresses: [192.0.2.12/24, "2001:db8::12/64"]}}]
