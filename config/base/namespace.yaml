apiVersion: v1
kind: Namespace
metadata:
  name: holdkeeper-system
  labels:
    app.kubernetes.io/name: holdkeeper
    pod-security.kubernetes.io/enforce: restricted
  # It holds the journals, so Argo CD and Flux must not prune it.
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
