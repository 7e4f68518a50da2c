apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - holdkeeper.yaml
# Deleting a CRD deletes every resource of its kind, so Argo CD and Flux must not prune one.
commonAnnotations:
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
  kustomize.toolkit.fluxcd.io/prune: disabled
