{{/*
Objects have fixed names: Holdkeeper acts on the whole cluster, so a second release must collide with
the first rather than work beside it.
*/}}

{{/* The labels of every object. */}}
{{- define "holdkeeper.labels" -}}
{{- $labels := dict
  "app.kubernetes.io/name" "holdkeeper"
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/version" .Chart.AppVersion
  "app.kubernetes.io/managed-by" .Release.Service
-}}
{{- merge $labels .Values.commonLabels | toYaml -}}
{{- end -}}

{{/* The labels of one object. Takes the root, the object's component, and any further labels. */}}
{{- define "holdkeeper.labelsOf" -}}
{{- $labels := include "holdkeeper.labels" (first .) | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/component" (index . 1) -}}
{{- range rest (rest .) }}{{ $labels = merge $labels . }}{{ end -}}
{{- toYaml $labels -}}
{{- end -}}

{{/* Selects the pods of a component. */}}
{{- define "holdkeeper.selector" -}}
app.kubernetes.io/name: holdkeeper
app.kubernetes.io/component: {{ . }}
{{- end -}}

{{- define "holdkeeper.image" -}}
{{- with .Values.image -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end -}}
{{- end -}}

{{/* The flags that the values set, nested or dotted, as the ConfigMap's keys and text. */}}
{{- define "holdkeeper.flags" -}}
{{- $flags := dict -}}
{{- $defaults := .Files.Get "generated/flag-defaults.json" | fromJson -}}
{{- range $prefix, $entry := .Values.flags -}}
  {{- $nested := kindIs "map" $entry -}}
  {{- range $name, $value := ternary $entry (dict "" $entry) $nested -}}
    {{- $key := ternary (printf "%s.%s" $prefix $name) $prefix $nested -}}
    {{- if hasKey $flags $key }}{{ fail (printf "flags: %s is set twice, nested and dotted" $key) }}{{ end -}}
    {{- if kindIs "slice" $value -}}
      {{- $_ := set $flags $key (join "," $value) -}}
    {{- else if and (kindIs "bool" $value) (not (has (get $defaults $key) (list "true" "false"))) -}}
      {{- /* YAML reads a bare `off` as false. The schema admits true only for a switch. */ -}}
      {{- $_ := set $flags $key "off" -}}
    {{- else if kindIs "float64" $value -}}
      {{- $_ := set $flags $key (toJson $value) -}}
    {{- else if not (kindIs "invalid" $value) -}}
      {{- $_ := set $flags $key (toString $value) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $flags -}}
{{- end -}}

{{/* Every flag, with Holdkeeper's own defaults for those that the values leave out. */}}
{{- define "holdkeeper.flagsInForce" -}}
{{- $flags := .Files.Get "generated/flag-defaults.json" | fromJson -}}
{{- range $key, $text := include "holdkeeper.flags" . | fromYaml }}{{ $_ := set $flags $key (trim $text) }}{{ end -}}
{{- toYaml $flags -}}
{{- end -}}

{{/* "true" if a feature of permissions.yaml is on. Takes the root, the flags in force, and the feature. */}}
{{- define "holdkeeper.isOn" -}}
{{- $root := index . 0 }}{{ $flags := index . 1 }}{{ $feature := index . 2 -}}
{{- $on := true -}}
{{- range $feature.flags -}}
  {{- $parts := splitList "=" . }}{{ $text := get $flags (first $parts) | lower -}}
  {{- if rest $parts -}}
    {{- if ne $text (last $parts) }}{{ $on = false }}{{ end -}}
  {{- else if has $text (list "false" "no" "off" "0" "unset" "none" "never" "") }}{{ $on = false }}{{ end -}}
{{- end -}}
{{- range $feature.values -}}
  {{- $value := $root.Values -}}
  {{- range splitList "." . }}{{ $value = index $value . }}{{ end -}}
  {{- if not $value }}{{ $on = false }}{{ end -}}
{{- end -}}
{{- if or $on (has $feature.name $root.Values.rbac.alsoFor) }}true{{ end -}}
{{- end -}}
