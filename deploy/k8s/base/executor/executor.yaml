apiVersion: apps/v1
kind: Deployment
metadata:
  name: executor
  labels:
    app.kubernetes.io/name: executor
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: executor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: executor
    spec:
      # An executor leaves as soon as its external calls have ended. One may last for sandbox.timeout, 30 minutes.
      terminationGracePeriodSeconds: 1860
      containers:
        - name: service
          image: pi-harness-executor:dev
          command: [/usr/local/bin/pi-harness-executor, "--listen=:7422", "--advertise=[$(POD_IP)]:7422", --data-dir=/data/executor]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: forges, optional: true}
            - secretRef: {name: tools, optional: true}
          env:
            - name: PI_HARNESS_CREDENTIAL
              valueFrom:
                secretKeyRef: {name: executor-credential, key: credential}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: PI_HARNESS_POOL
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['pi-harness/pool']"}
          ports:
            - {name: grpc, containerPort: 7422}
          resources:
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
            # Above sandbox.memory_mb, so that one greedy command is killed before its pod is.
            limits: {memory: 12Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 100Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: executor
spec:
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: executor
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: executor
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: executor}
  minReplicas: 2
  maxReplicas: 100
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 1500m}
    # A session that waits on its model takes memory and no CPU.
    - type: Resource
      resource:
        name: memory
        target: {type: AverageValue, averageValue: 6Gi}
