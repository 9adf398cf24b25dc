# What may leave.
own_domains: [example.com]
deny_hosts:
  - "*.ngrok.app"
  - eu-*.rival.example.net
deny_cidrs: [198.51.100.0/24]
allow_cidrs:
  - 10.8.0.0/16
  - 10.9.0.1/32
  - fd12:3456::/32
allow_ports: [8443]
org_rate: 100/s
org_burst: 500

orgs:
  acme:
    allow_hosts: ["*.acme.example.org", hooks.slack.com]
    rate: 10/s
accounts:
  "1042":
    deny_hosts: ["*"]
    burst: 5
