# One pool of executors. ../../pools shows how to make another from it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - executor.yaml
components:
  - ../replica
labels:
  - pairs: {pi-harness/pool: default}
    includeSelectors: true
