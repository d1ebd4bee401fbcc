{{/* A CEL expression for one of an object's annotations, or "". Takes the object and the key. */}}
{{- define "pullguard.celAnnotation" -}}
{{- $object := first . }}
{{- $key := last . -}}
(has({{ $object }}.metadata.annotations) && '{{ $key }}' in {{ $object }}.metadata.annotations ? {{ $object }}.metadata.annotations['{{ $key }}'] : '')
{{- end }}

{{/* A CEL expression for the list of keys in which two maps differ. Takes the two maps. */}}
{{- define "pullguard.celDifference" -}}
{{- $a := printf "dyn(%s)" (first .) }}
{{- $b := printf "dyn(%s)" (last .) -}}
({{ $a }}.filter(k, !(k in {{ $b }}) || {{ $a }}[k] != {{ $b }}[k]) + {{ $b }}.filter(k, !(k in {{ $a }})))
{{- end }}

{{/* A CEL expression for the keys that a write changes. Takes a path such as "spec.template", or "" for the top. */}}
{{- define "pullguard.celChanged" -}}
{{- $path := empty . | ternary "" (printf ".?%s.orValue({})" (replace "." ".?" .)) }}
{{- include "pullguard.celDifference" (list (print "dyn(object)" $path) (print "dyn(variables.before)" $path)) }}
{{- end }}
