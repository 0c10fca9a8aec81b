{{- if not .Values.existingSecret }}
{{- $name := include "muster.name" . }}
{{- $kept := dig "data" "secret" "" (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels:
    {{- include "muster.labels" (list . "driver") | nindent 4 }}
data:
  secret: {{ $kept | default (printf "muster-secret-%s\n" (randBytes 32 | sha256sum) | b64enc) }}
{{- end }}
