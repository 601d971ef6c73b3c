# What the tests add to a shipped overlay: the fixture, a harness.yaml that names it, and node ports to call from outside.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - fixture.yaml
configMapGenerator:
  - name: harness
    namespace: pi-harness
    behavior: replace
    files: [harness.yaml]
