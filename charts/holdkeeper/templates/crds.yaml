{{- /* Templates, since Helm never upgrades what is in crds/. */}}
{{- if .Values.crds.enabled }}
{{- range .Files.Get "generated/crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- if $crd.kind }}
{{- $_ := set $crd.metadata "labels" (include "holdkeeper.labelsOf" (list $ "api") | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" "kustomize.toolkit.fluxcd.io/prune" "disabled") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
