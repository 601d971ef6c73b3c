apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pi-harness
resources:
  - namespace.yaml
  - network-policies.yaml
  - control
  - executor
# A change to either gives it a new name, which restarts the pods one by one.
configMapGenerator:
  - name: harness
    files: [harness.yaml]
  - name: settings
    literals:
      - PI_HARNESS_NATS=nats://nats:4222
      # The first address follows the cluster's own routing, so it works while DNS still lists pods that are gone.
      # The second stands for every replica, and spreads calls over them.
      - PI_HARNESS_CHECKPOINT=checkpoint:7421,dns:///checkpoint-replicas:7421
