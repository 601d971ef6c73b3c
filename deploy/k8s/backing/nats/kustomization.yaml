# One NATS server with JetStream. The production overlay makes it three.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nats.yaml
configMapGenerator:
  - name: nats
    files: [nats.conf, cluster.conf]
