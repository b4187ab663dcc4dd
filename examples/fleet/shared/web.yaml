# A web server.
extends: debian.yaml
desired:
  metadata:
    labels: {role: web}
  cloud_init:
    user_data: |
      #cloud-config
      packages: [nginx]
