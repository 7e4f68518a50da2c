{{- /* Gathers the rules of permissions.yaml into one role for each name and place. */}}
{{- $flags := include "holdkeeper.flagsInForce" . | fromYaml }}
{{- $roles := dict }}
{{- $features := (.Files.Get "permissions.yaml" | fromYaml).features }}
{{- range .Values.rbac.cephSecrets }}
  {{- $rule := dict "resources" (list "secrets") "namespace" .namespace "names" (list .name) "verbs" (list "get") }}
  {{- $features = append $features (dict "name" "fencing" "flags" (list "fencing.enabled") "rules" (list $rule)) }}
{{- end }}
{{- range $feature := $features }}
  {{- if and $.Values.rbac.create (include "holdkeeper.isOn" (list $ $flags $feature)) }}
    {{- range $feature.rules }}
      {{- $rule := dict "apiGroups" (list (.group | default "")) "resources" .resources "verbs" .verbs }}
      {{- with .names }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
      {{- $namespace := ternary $.Release.Namespace (.namespace | default "") (eq (.namespace | default "") "own") }}
      {{- if eq $namespace "medik8s-leases" }}{{ $namespace = get $flags "fencing.medik8s-lease-namespace" | lower }}{{ end }}
      {{- $key := printf "%s/%s" ($feature.role | default "holdkeeper") $namespace }}
      {{- $_ := set $roles $key (append (get $roles $key | default list) $rule | uniq) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $accounts := dict "holdkeeper" .Release.Namespace "holdkeeper-agent" .Values.agent.namespace "holdkeeper-usage" .Release.Namespace }}
{{- $components := dict "holdkeeper" "controller" "holdkeeper-agent" "agent" "holdkeeper-usage" "controller" }}
{{- $aggregates := dict "holdkeeper-view" "view" "holdkeeper-edit" "edit" }}
{{- range $key, $rules := $roles }}
{{- $name := splitList "/" $key | first }}
{{- $namespace := splitList "/" $key | last }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $labels := include "holdkeeper.labelsOf" (list $ (get $components $name | default "access")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- $labels | nindent 4 }}
    {{- if and $.Values.rbac.aggregate (hasKey $aggregates $name) }}
    rbac.authorization.k8s.io/aggregate-to-{{ get $aggregates $name }}: "true"
    {{- end }}
    {{- if eq $name "holdkeeper-remediation" }}
    rbac.ext-remediation/aggregate-to-ext-remediation: "true"
    {{- end }}
rules:
  {{- toYaml $rules | nindent 2 }}
{{- if hasKey $accounts $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- $labels | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ get $accounts $name | quote }}
{{- end }}
{{- end }}

{{- /* The right to exec is bound for one namespace at a time. */}}
{{- range $namespace := ternary (.Values.rbac.hookNamespaces | default list | uniq) list .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdkeeper-hooks
  namespace: {{ quote $namespace }}
  labels:
    {{- include "holdkeeper.labelsOf" (list $ "controller") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdkeeper-hooks
subjects:
  - kind: ServiceAccount
    name: holdkeeper
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}

{{- /* What gates may read. It has no rules until an administrator labels a ClusterRole. */}}
{{- if and .Values.rbac.create (include "holdkeeper.isOn" (list . $flags (dict "name" "updates" "flags" (list "updates.enabled")))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdkeeper-gates
  labels:
    {{- include "holdkeeper.labelsOf" (list . "controller") | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        holdkeeper.dev/aggregate-to-gates: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdkeeper-gates
  labels:
    {{- include "holdkeeper.labelsOf" (list . "controller") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdkeeper-gates
subjects:
  - kind: ServiceAccount
    name: holdkeeper
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
