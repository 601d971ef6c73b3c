# Executors for tasks that ask for the pool "node". List this folder among an overlay's resources.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pi-harness
nameSuffix: -node
resources:
  - ../../base/executor
labels:
  - pairs: {pi-harness/pool: node}
    includeSelectors: true
images:
  - name: pi-harness-executor
    newName: pi-harness-executor-node
