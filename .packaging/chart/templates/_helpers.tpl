{{/* The start of every name: the release's, with "muster" in it. It leaves room for the suffixes. */}}
{{- define "muster.name" -}}
{{- ternary .Release.Name (printf "%s-muster" .Release.Name) (contains "muster" .Release.Name) | replace "." "-" | trunc 36 | trimAll "-" -}}
{{- end -}}

{{- define "muster.secret" -}}
{{- .Values.existingSecret | default (include "muster.name" .) -}}
{{- end -}}

{{- define "muster.image" -}}
{{- required "set image to one with muster in it, as with --set image=registry.example/muster:1" .Values.image -}}
{{- end -}}

{{- define "muster.address" -}}
{{- printf "%s.%s.svc:%d" (include "muster.name" .) .Release.Namespace (int .Values.service.port) -}}
{{- end -}}

{{/* Takes a list of the root context and a component's name. */}}
{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* What the driver's and the launcher's containers share. Takes a list of the root context and the component's values. */}}
{{- define "muster.container" -}}
{{- $root := first . -}}
image: {{ include "muster.image" $root | quote }}
imagePullPolicy: {{ $root.Values.imagePullPolicy }}
command: [muster]
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{ merge (dict "readOnlyRootFilesystem" true) $root.Values.securityContext | toJson }}
resources: {{ toJson (last .).resources }}
{{- end -}}

{{/* What their pods share. Takes the same list. */}}
{{- define "muster.pod" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
securityContext: {{ toJson (first .).Values.podSecurityContext }}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
{{- end -}}

{{/* The launcher's --pod-template. */}}
{{- define "muster.executorPod" -}}
{{- $own := .Values.executor -}}
{{- $container := dict "name" "executor" "image" ($own.image | default (include "muster.image" .)) "imagePullPolicy" .Values.imagePullPolicy "resources" $own.resources "securityContext" .Values.securityContext -}}
{{- $container = mergeOverwrite (deepCopy $container) $own.container -}}
{{- $spec := mergeOverwrite (deepCopy (dict "imagePullSecrets" .Values.imagePullSecrets "securityContext" .Values.podSecurityContext)) $own.spec -}}
{{- $_ := set $spec "containers" (prepend ($own.spec.containers | default list) $container) -}}
{{- $labels := merge (include "muster.labels" (list . "executor") | fromYaml) $own.labels -}}
{{- dict "metadata" (dict "labels" $labels "annotations" $own.annotations) "spec" $spec | toPrettyJson -}}
{{- end -}}
