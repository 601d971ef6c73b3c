apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../../deploy/k8s/overlays/dev
  - ../../../../deploy/k8s/pools/go
  - ../../../../deploy/k8s/pools/node
components:
  - ../../../../deploy/k8s/components/small
  - ../scripted
