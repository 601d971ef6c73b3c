# Workers for agents with `runtime: pi`. They need the image of clients/pi/Dockerfile and the Secret pi-worker: see docs/pi.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - worker.yaml
