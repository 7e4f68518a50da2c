{{- if .Values.agent.enabled }}
{{- /* RBAC cannot say "only your own Node", nor "only these annotations". */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdkeeper-agent
  labels:
    {{- include "holdkeeper.labelsOf" (list . "agent") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Values.agent.namespace }}:holdkeeper-agent'
  variables:
    - name: own
      expression: "['update.holdkeeper.dev/requested', 'update.holdkeeper.dev/done', 'update.holdkeeper.dev/failed', 'update.holdkeeper.dev/futile-reboots']"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
      message: an agent may change only the Node that it runs on
      reason: Forbidden
    - expression: >-
        variables.after.all(key, key in variables.own || variables.before[?key] == variables.after[?key]) &&
        variables.before.all(key, key in variables.own || key in variables.after) &&
        object.?spec == oldObject.?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: an agent may change only the annotations requested, done, failed and futile-reboots under update.holdkeeper.dev/
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdkeeper-agent
  labels:
    {{- include "holdkeeper.labelsOf" (list . "agent") | nindent 4 }}
spec:
  policyName: holdkeeper-agent
  validationActions: [Deny]
{{- end }}
