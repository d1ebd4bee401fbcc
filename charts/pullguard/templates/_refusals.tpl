{{/* What a schema cannot say about the values. src/core/values/refusals.ts refuses the same, and one test covers both. */}}
{{- define "pullguard.refusals" -}}
{{- if and .Values.openshift .Values.pullSecret.source }}{{ fail "pullSecret.source is only for openshift: false" }}{{ end }}
{{- $all := .Values.dependents | default list }}
{{- $source := include "pullguard.source" . | fromJson }}
{{- range $all }}
  {{- if and .registries (not $source) }}{{ fail "dependents need a source: set pullSecret.source" }}{{ end }}
{{- end }}

{{- $reserved := dict }}
{{- with $source }}{{ $_ := set $reserved (printf "%s/%s" .namespace .name) "targets the source" }}{{ end }}
{{- if .Values.openshift }}
  {{- $_ := set $reserved "openshift-machine-api/pull-secret" "overlaps the built-in copy" }}
  {{- $_ := set $reserved "openshift-machine-config-operator/global-pull-secret-copy" "overlaps a copy that OpenShift keeps" }}
{{- end }}

{{- /* The first entry that writes each namespace/name. Selectors are few, so only they are compared one by one. */}}
{{- $writers := dict }}
{{- range $index, $entry := $all }}
  {{- range $entry.namespaces }}
    {{- $target := printf "%s/%s" . $entry.name }}
    {{- if not (hasKey $writers $target) }}{{ $_ := set $writers $target $index }}{{ end }}
  {{- end }}
{{- end }}

{{- $problems := list }}
{{- $firstNamed := dict }}
{{- $selecting := list }}
{{- range $index, $entry := $all }}
  {{- $reasons := list }}
  {{- $selects := hasKey $entry "namespaceSelector" }}
  {{- $selector := $entry.namespaceSelector | default dict }}
  {{- if eq $selects (hasKey $entry "namespaces") }}{{ $reasons = append $reasons "needs either namespaces or namespaceSelector" }}{{ end }}
  {{- if not (or $entry.registries $entry.mergeWith) }}{{ $reasons = append $reasons "needs registries or mergeWith" }}{{ end }}
  {{- if hasPrefix "pullguard-" $entry.name }}{{ $reasons = append $reasons "has a name that pullguard keeps for its own secrets" }}{{ end }}
  {{- range $entry.namespaces }}
    {{- $target := printf "%s/%s" . $entry.name }}
    {{- with get $reserved $target }}{{ $reasons = append $reasons (printf "%s, %s" . $target) }}{{ end }}
  {{- end }}

  {{- if $selects }}
    {{- if and $.Values.openshift (eq $entry.name "global-pull-secret-copy") }}
      {{- $reasons = append $reasons "cannot use a namespaceSelector with the name global-pull-secret-copy: that would grant writing OpenShift's own secret" }}
    {{- else if and (eq $entry.name ($source.name | default "")) (not (include "pullguard.hasPolicy" $)) }}
      {{- $reasons = append $reasons (printf "cannot use a namespaceSelector with the name %s: that would grant writing the source, which only the admission policy prevents. That needs Kubernetes 1.30 or later, and admissionPolicy.enabled" $entry.name) }}
    {{- end }}
    {{- $asksForALabel := not (empty $selector.matchLabels) }}
    {{- range $selector.matchExpressions }}
      {{- if or (eq .operator "In") (and (eq .operator "Exists") (ne .key "kubernetes.io/metadata.name")) }}{{ $asksForALabel = true }}{{ end }}
    {{- end }}
    {{- if not $asksForALabel }}
      {{- $reasons = append $reasons "has a namespaceSelector that is empty or only negative, so any tenant's new project would match" }}
    {{- end }}
  {{- end }}
  {{- if and (has "*" ($entry.registries | default list)) (gt (len $entry.registries) 1) }}{{ $reasons = append $reasons "lists \"*\" beside other registries" }}{{ end }}
  {{- if and (has "*" ($entry.serviceAccounts | default list)) (gt (len $entry.serviceAccounts) 1) }}{{ $reasons = append $reasons "lists \"*\" beside other serviceAccounts" }}{{ end }}

  {{- $overlapped := list }}
  {{- range $entry.namespaces }}
    {{- $first := get $writers (printf "%s/%s" . $entry.name) }}
    {{- if lt $first $index }}{{ $overlapped = append $overlapped $first }}{{ end }}
  {{- end }}
  {{- range $earlier := $selecting }}
    {{- $other := index $all $earlier }}
    {{- $overlaps := eq $other.name $entry.name }}
    {{- $theirs := $other.namespaceSelector.matchLabels | default dict }}
    {{- range $key, $value := $selector.matchLabels }}{{ if and (hasKey $theirs $key) (ne (get $theirs $key) $value) }}{{ $overlaps = false }}{{ end }}{{ end }}
    {{- if $overlaps }}{{ $overlapped = append $overlapped $earlier }}{{ end }}
  {{- end }}
  {{- if $selects }}
    {{- if hasKey $firstNamed $entry.name }}{{ $overlapped = append $overlapped (get $firstNamed $entry.name) }}{{ end }}
    {{- $selecting = append $selecting $index }}
  {{- else if not (hasKey $firstNamed $entry.name) }}
    {{- $_ := set $firstNamed $entry.name $index }}
  {{- end }}
  {{- if $overlapped }}{{ $reasons = append $reasons (printf "overlaps dependents[%d]" (first $overlapped)) }}{{ end }}

  {{- range $entry.mergeWith }}
    {{- $extra := printf "%s/%s" .namespace .name }}
    {{- if or (hasKey $reserved $extra) (hasKey $writers $extra) }}
      {{- $reasons = append $reasons (printf "merges with %s, which is the source or a copy of it" $extra) }}
    {{- end }}
  {{- end }}
  {{- range $reasons }}{{ $problems = append $problems (printf "dependents[%d] (%s) %s" $index $entry.name .) }}{{ end }}
{{- end }}
{{- if $problems }}{{ fail (join "; " $problems) }}{{ end }}
{{- end }}
