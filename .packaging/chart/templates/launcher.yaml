{{- if .Values.launcher.enabled }}
{{- $name := printf "%s-launcher" (include "muster.name" .) }}
{{- $labels := include "muster.labels" (list . "launcher") }}
{{- $pod := include "muster.executorPod" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
data:
  pod.json: |
    {{- $pod | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
      annotations:
        checksum/pod: {{ sha256sum $pod | quote }}
    spec:
      {{- include "muster.pod" (list . .Values.launcher) | nindent 6 }}
      serviceAccountName: {{ $name }}
      containers:
        - name: launcher
          {{- include "muster.container" (list . .Values.launcher) | nindent 10 }}
          args:
            - launch
            - kubernetes
            - --name={{ include "muster.name" . }}
            - --driver={{ include "muster.address" . }}
            - --pod-driver={{ include "muster.address" . }}
            - --wait-for-driver=1h
            - --secret-file=/var/run/secrets/muster/secret
            - --pod-secret={{ include "muster.secret" . }}
            - --pod-template=/etc/muster/pod.json
            - --max-workers={{ int .Values.launcher.maxWorkers }}
            - --idle-timeout={{ .Values.launcher.idleTimeout }}
            {{- range .Values.launcher.options }}
            - {{ quote . }}
            {{- end }}
          volumeMounts:
            - {name: secret, mountPath: /var/run/secrets/muster, readOnly: true}
            - {name: template, mountPath: /etc/muster, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: {{ include "muster.secret" . | quote }}}
        - name: template
          configMap: {name: {{ $name }}}
{{- end }}
