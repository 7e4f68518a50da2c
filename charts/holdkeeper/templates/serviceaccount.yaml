apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdkeeper
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "holdkeeper.labelsOf" (list . "controller") | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- $flags := include "holdkeeper.flagsInForce" . | fromYaml }}
{{- range (.Files.Get "permissions.yaml" | fromYaml).features }}
{{- if and (eq (.role | default "") "holdkeeper-usage") (include "holdkeeper.isOn" (list $ $flags .)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdkeeper-usage
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "holdkeeper.labelsOf" (list $ "controller") | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
