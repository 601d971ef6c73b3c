# Gives every executor pod user ids of its own, so that a process that escapes it is nobody on the node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=executor}
    patch: |
      - {op: add, path: /spec/template/spec/hostUsers, value: false}
