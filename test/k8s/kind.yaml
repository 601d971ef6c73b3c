kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    extraPortMappings:
      - {containerPort: 30420, hostPort: 30420, listenAddress: 127.0.0.1}
      - {containerPort: 30421, hostPort: 30421, listenAddress: 127.0.0.1}
