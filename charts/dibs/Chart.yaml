apiVersion: v2
name: dibs
description: Reserve Kubernetes node capacity for pods that do not exist yet
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.30.0-0"
keywords: [scheduling, reservation, capacity]
