# Executors for tasks that ask for the pool "go". List this folder among an overlay's resources.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pi-harness
nameSuffix: -go
resources:
  - ../../base/executor
labels:
  - pairs: {pi-harness/pool: go}
    includeSelectors: true
images:
  - name: pi-harness-executor
    newName: pi-harness-executor-go
