# An image with muster on its PATH, as .packaging/image builds. It is required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The name of a Secret that holds the cluster's secret under the key "secret". If it is empty, the chart makes
# one and keeps it across upgrades. Set it where Helm only renders the chart, as under Argo CD.
existingSecret: ""

# For all pods. These meet the "restricted" Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]

driver:
  # Further options of `muster driver`, such as [--retention, 30d].
  options: []
  # The text of a pool file.
  pools: ""
  storage:
    size: 20Gi
    # Empty for the cluster's default.
    className: ""
  resources:
    requests:
      cpu: 250m
      memory: 512Mi
  nodeSelector: {}
  tolerations: []

service:
  type: ClusterIP
  port: 7077
  # For the types NodePort and LoadBalancer. With 0, Kubernetes chooses.
  nodePort: 0
  annotations: {}

launcher:
  enabled: true
  maxWorkers: 10
  idleTimeout: 2m
  # Further options of `muster launch kubernetes`, such as [--resource, licence=2].
  options: []
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
  nodeSelector: {}
  tolerations: []

executor:
  # Empty for the image above.
  image: ""
  # Each executor offers these limits.
  resources:
    limits:
      cpu: 1
      memory: 2Gi
  # Further fields of the executor's container, such as env and volumeMounts.
  container: {}
  # Further fields of its pod's spec, such as volumes, nodeSelector and terminationGracePeriodSeconds.
  spec: {}
  labels: {}
  annotations: {}
