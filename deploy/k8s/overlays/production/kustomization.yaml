# For a Postgres outside the cluster. Build on this with your own image names and host: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pi-harness
resources:
  - ../../base
  - ../../backing/nats
  - ingress.yaml
  - nats-peers.yaml
patches:
  - path: nats-cluster.yaml
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: gateway
        namespace: pi-harness
        annotations:
          traefik.ingress.kubernetes.io/service.serversscheme: h2c
