apiVersion: apps/v1
kind: Deployment
metadata:
  name: pi-worker
  namespace: pi-harness
  labels:
    app.kubernetes.io/name: pi-worker
spec:
  # A worker keeps nothing, so another takes its sessions over when their claims lapse.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: pi-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pi-worker
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: pi-harness-pi:dev
          command: [/usr/local/bin/pi-harness, worker, pi, --slots=8]
          env:
            - name: PI_HARNESS_SERVER
              value: http://gateway:7420
            - name: PI_HARNESS_TOKEN
              valueFrom:
                secretKeyRef: {name: pi-worker, key: token}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 3Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pi-worker
  namespace: pi-harness
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: pi-worker}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: gateway}
      ports: [{port: 7420}]
