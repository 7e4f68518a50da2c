apiVersion: v2
name: holdkeeper
description: Grows volumes, fences dead nodes, runs backups and approves node updates
type: application
version: 0.1.1
appVersion: 0.1.1
# The suffix admits versions such as 1.33.2-eks-1.
kubeVersion: ">=1.32.0-0"
keywords: [statefulset, storage, fencing, backup, reboot]
