# For tests that need a server in the cluster. A loopback and granted hosts work without this.
# Lets commands use their executor's network. Whatever an executor can reach, an agent now can, so executors lose the
# open internet and get only the pods that are labelled pi-harness/open-to-commands=true.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=executor}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: SHARED_NETWORK, value: "true"}
  - target: {kind: NetworkPolicy, name: executor}
    patch: |
      - op: replace
        path: /spec/egress
        value:
          - to:
              - namespaceSelector: {}
                podSelector:
                  matchLabels: {pi-harness/open-to-commands: "true"}
