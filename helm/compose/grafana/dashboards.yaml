apiVersion: 1
providers:
  - name: gavel
    type: file
    options: {path: /etc/dashboards}
