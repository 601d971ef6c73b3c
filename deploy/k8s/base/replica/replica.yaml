# What the pods of all four services have in common. No Deployment names its replicas: that is its autoscaler's to say.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-service
spec:
  # A release that starts and then fails stops the rollout before it has replaced every pod.
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: pi-harness
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/part-of: pi-harness}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/part-of: pi-harness}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: service
          env:
            - name: PI_HARNESS_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: PI_HARNESS_CONFIG
              value: /etc/pi-harness/harness.yaml
            - name: PI_HARNESS_METRICS_LISTEN
              value: ":9090"
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          # Leases deal with a stuck replica in seconds, so this can wait until there is no doubt.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: harness, mountPath: /etc/pi-harness, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: harness
          configMap: {name: harness}
        - name: tmp
          emptyDir: {}
