apiVersion: apps/v1
kind: Deployment
metadata: {name: fixture, namespace: pi-harness}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fixture}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fixture}
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fixture
          image: pi-harness-fixture:dev
          envFrom: [{secretRef: {name: models}}, {secretRef: {name: tools}}]
          readinessProbe:
            tcpSocket: {port: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: fixture, namespace: pi-harness}
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: fixture}
  ports: [{port: 8080, nodePort: 30421}]
---
apiVersion: v1
kind: Service
metadata: {name: gateway-for-tests, namespace: pi-harness}
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: gateway}
  ports: [{port: 7420, nodePort: 30420}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: fixture, namespace: pi-harness}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fixture}
  ingress: [{}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: fixture-clients, namespace: pi-harness}
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [orchestrator, executor]}]
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: fixture}}}]
