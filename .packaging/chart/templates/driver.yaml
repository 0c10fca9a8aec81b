{{- $name := include "muster.name" . }}
{{- $labels := include "muster.labels" (list . "driver") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- $labels | nindent 4 }}
  ports:
    - name: tls-driver
      port: {{ .Values.service.port }}
      targetPort: driver
      {{- with .Values.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- if .Values.driver.pools }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-pools
  labels:
    {{- $labels | nindent 4 }}
data:
  pools.xml: {{ toJson .Values.driver.pools }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-driver
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  # By default, an upgrade would not replace a pod that never became ready, as with a mistyped image.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
      annotations:
        checksum/pools: {{ sha256sum .Values.driver.pools | quote }}
    spec:
      {{- include "muster.pod" (list . .Values.driver) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: driver
          {{- include "muster.container" (list . .Values.driver) | nindent 10 }}
          args:
            - driver
            - --listen=:7077
            - --state=/var/lib/muster/state
            {{- if .Values.driver.pools }}
            - --pool-file=/etc/muster/pools.xml
            {{- end }}
            {{- range .Values.driver.options }}
            - {{ quote . }}
            {{- end }}
          # These serve the liveness probe too, and commands under `kubectl exec`.
          env:
            - {name: MUSTER_DRIVER, value: "127.0.0.1:7077"}
            - {name: MUSTER_SECRET_FILE, value: /var/run/secrets/muster/secret}
          ports:
            - {name: driver, containerPort: 7077}
          # A large state folder takes a while to read.
          startupProbe:
            tcpSocket: {port: driver}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            tcpSocket: {port: driver}
            timeoutSeconds: 5
          # An open port does not show that the scheduler still answers.
          livenessProbe:
            exec: {command: [muster, pools]}
            periodSeconds: 60
            timeoutSeconds: 30
          volumeMounts:
            - {name: state, mountPath: /var/lib/muster}
            - {name: secret, mountPath: /var/run/secrets/muster, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.driver.pools }}
            - {name: pools, mountPath: /etc/muster, readOnly: true}
            {{- end }}
      volumes:
        - name: secret
          secret: {secretName: {{ include "muster.secret" . | quote }}}
        - name: tmp
          emptyDir: {}
        {{- if .Values.driver.pools }}
        - name: pools
          configMap: {name: {{ $name }}-pools}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.driver.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.driver.storage.size }}
