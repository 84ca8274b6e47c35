apiVersion: v2
name: taintwise
description: The stock Cluster Autoscaler with taintwise as its sidecar
type: application
version: 0.1.0
appVersion: 0.1.0
# The view serves resource.k8s.io/v1.
kubeVersion: ">=1.34.0-0"
