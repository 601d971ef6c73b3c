apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkpoint
  labels:
    app.kubernetes.io/name: checkpoint
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: checkpoint
  template:
    metadata:
      labels:
        app.kubernetes.io/name: checkpoint
    spec:
      terminationGracePeriodSeconds: 20
      containers:
        - name: service
          image: pi-harness:dev
          command: [/usr/local/bin/pi-harness-checkpoint, "--listen=:7421"]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: bucket, optional: true}
          env:
            - name: PI_HARNESS_CREDENTIAL
              valueFrom:
                secretKeyRef: {name: checkpoint-credential, key: credential}
            - name: PI_HARNESS_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: database, key: url}
            - name: PI_HARNESS_NATS_TOKEN
              valueFrom:
                secretKeyRef: {name: nats, key: token}
          ports:
            - {name: grpc, containerPort: 7421}
          # Keeps serving until every node has stopped sending it new connections.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: checkpoint
spec:
  selector:
    app.kubernetes.io/name: checkpoint
  ports:
    - {name: grpc, port: 7421, targetPort: grpc}
---
apiVersion: v1
kind: Service
metadata:
  name: checkpoint-replicas
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: checkpoint
  ports:
    - {name: grpc, port: 7421, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: checkpoint
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: checkpoint
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: checkpoint
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: checkpoint}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 800m}
