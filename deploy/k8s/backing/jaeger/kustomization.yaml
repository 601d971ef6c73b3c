# One Jaeger that keeps its traces in memory. Its query port has no login: reach it with kubectl port-forward.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - jaeger.yaml
configMapGenerator:
  - name: jaeger
    files: [config.yaml]
