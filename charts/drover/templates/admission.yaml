{{- range (include "drover.load" (list . "files/admission/*.yaml") | fromJson).items }}
{{- $_ := set .metadata "name" (print (include "drover.prefix" $) (trimPrefix "drover" .metadata.name)) }}
{{- if .spec.policyName }}
{{- $_ := set .spec "policyName" .metadata.name }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
