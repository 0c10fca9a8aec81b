{{- if .Values.launcher.enabled }}
{{- $name := printf "%s-launcher" (include "muster.name" .) }}
{{- $labels := include "muster.labels" (list . "launcher") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, delete]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To make the Secret the owner of the pods, so that they go when it does.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "muster.secret" . | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
