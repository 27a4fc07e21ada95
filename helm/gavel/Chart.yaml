apiVersion: v2
name: gavel
description: "A goal in, a checked deliverable out: specialist agents bid for the work."
type: application
version: 0.2.0
appVersion: 0.2.0
# gavel serve is a sidecar container, which older versions do not restart.
kubeVersion: ">=1.29.0-0"
