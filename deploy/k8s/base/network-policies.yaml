# Nothing in the namespace talks to anything, except as below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: every-pod
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: every-service
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: pi-harness}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {pi-harness/monitoring: "true"}
      ports: [{port: 9090}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: checkpoint}
      ports: [{port: 7421}]
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: jaeger}
        - namespaceSelector:
            matchLabels: {pi-harness/monitoring: "true"}
      ports: [{port: 4317}, {port: 4318}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats-clients
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [gateway, orchestrator, checkpoint]}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: nats}
      ports: [{port: 4222}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: gateway}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7420}]
  egress:
    # Forges and the sign-in provider, on public addresses.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: checkpoint
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: checkpoint}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: pi-harness}
      ports: [{port: 7421}]
  egress:
    - ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: orchestrator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: orchestrator}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: executor}
      ports: [{port: 7422}]
    # Model providers, on public addresses.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: executor
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: executor}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: orchestrator}
      ports: [{port: 7422}]
  egress:
    # These are for the executor itself. Commands have only a private loopback, and get packages through its proxy.
    - to:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {pi-harness/package-registry: "true"}
    # Package registries, git hosts and MCP servers, on public addresses.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: [{port: 443}, {port: 22}]
