# Runs every executor under the RuntimeClass "pi-harness-executor", which the cluster's administrator makes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=executor}
    patch: |
      - {op: add, path: /spec/template/spec/runtimeClassName, value: pi-harness-executor}
