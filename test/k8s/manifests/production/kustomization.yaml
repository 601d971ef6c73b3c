apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../../deploy/k8s/overlays/production
components:
  - ../../../../deploy/k8s/components/small
  - ../scripted
