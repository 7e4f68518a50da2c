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

{{- /*
RBAC cannot say "only this annotation". With any other patch, a tenant could have any snapshot of its
namespace deleted: by a schedule's labels, or by an owner that does not exist.
*/}}
{{- if and .Values.rbac.create (include "holdkeeper.isOn" (list . $flags (dict "name" "hold-snapshots" "flags" (list "backups.enabled") "values" (list "rbac.tenantHolds")))) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdkeeper-holds
  labels:
    {{- include "holdkeeper.labelsOf" (list . "access") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io]
        apiVersions: ["*"]
        resources: [volumesnapshots, volumegroupsnapshots]
        operations: [UPDATE]
  matchConditions:
    - name: has-no-wider-right
      expression: >-
        !authorizer.requestResource.check('update').allowed() &&
        !authorizer.requestResource.check('delete').allowed()
    - name: is-a-tenant
      expression: >-
        authorizer.group('holdkeeper.dev').resource('backupschedules').namespace(request.namespace).check('create').allowed()
  variables:
    - name: hold
      expression: "'holdkeeper.dev/hold'"
    - name: maps
      expression: >-
        [[oldObject.metadata.?labels.orValue({}), object.metadata.?labels.orValue({})],
        [oldObject.metadata.?annotations.orValue({}), object.metadata.?annotations.orValue({})]]
  validations:
    - expression: >-
        variables.maps.all(pair,
        pair[1].all(key, key == variables.hold || pair[0][?key] == pair[1][?key]) &&
        pair[0].all(key, key == variables.hold || key in pair[1])) &&
        object.?spec == oldObject.?spec &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: without the right to update or delete snapshots, you may change only holdkeeper.dev/hold
      reason: Forbidden
    - expression: "!('holdkeeper.dev/shared-with' in variables.maps[1][0])"
      message: another namespace has a copy of this snapshot, so changing its hold takes the right to update or delete it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdkeeper-holds
  labels:
    {{- include "holdkeeper.labelsOf" (list . "access") | nindent 4 }}
spec:
  policyName: holdkeeper-holds
  validationActions: [Deny]
{{- end }}
