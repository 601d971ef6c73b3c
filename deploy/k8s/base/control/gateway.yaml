apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels:
    app.kubernetes.io/name: gateway
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gateway
    spec:
      terminationGracePeriodSeconds: 20
      containers:
        - name: service
          image: pi-harness:dev
          command: [/usr/local/bin/pi-harness-gateway, "--listen=:7420"]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: forges, optional: true}
            - secretRef: {name: sign-in, optional: true}
          env:
            - name: PI_HARNESS_CREDENTIAL
              valueFrom:
                secretKeyRef: {name: gateway-credential, key: credential}
            - name: PI_HARNESS_TOKEN
              valueFrom:
                secretKeyRef: {name: admin, key: token}
            - name: PI_HARNESS_NATS_TOKEN
              valueFrom:
                secretKeyRef: {name: nats, key: token}
          ports:
            - {name: api, containerPort: 7420}
          # Keeps serving until every node has stopped sending it new connections.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector:
    app.kubernetes.io/name: gateway
  ports:
    - {name: api, port: 7420, targetPort: api, appProtocol: kubernetes.io/h2c}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gateway
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 400m}
