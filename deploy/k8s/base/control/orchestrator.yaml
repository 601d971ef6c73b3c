apiVersion: apps/v1
kind: Deployment
metadata:
  name: orchestrator
  labels:
    app.kubernetes.io/name: orchestrator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: orchestrator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: orchestrator
    spec:
      # Model requests get 90 seconds to finish, since one that is cut off is paid for twice. The rest is for handing over.
      terminationGracePeriodSeconds: 105
      containers:
        - name: service
          image: pi-harness:dev
          command: [/usr/local/bin/pi-harness-orchestrator, --drain=90s]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: models, optional: true}
          env:
            - name: PI_HARNESS_CREDENTIAL
              valueFrom:
                secretKeyRef: {name: orchestrator-credential, key: credential}
            - name: PI_HARNESS_NATS_TOKEN
              valueFrom:
                secretKeyRef: {name: nats, key: token}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 8Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orchestrator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: orchestrator
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: orchestrator
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: orchestrator}
  minReplicas: 2
  maxReplicas: 50
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 400m}
    # A session that waits on its model takes memory and no CPU.
    - type: Resource
      resource:
        name: memory
        target: {type: AverageValue, averageValue: 2Gi}
