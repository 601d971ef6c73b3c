# Asks for almost nothing, and starts with one executor in each pool, so that everything fits on a laptop.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: "app.kubernetes.io/name in (gateway, orchestrator, checkpoint, executor)"}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 50m, memory: 64Mi}
  - target: {kind: HorizontalPodAutoscaler, labelSelector: pi-harness/pool}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 4}
