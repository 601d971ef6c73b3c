# The production overlay's Postgres, which is outside its namespace and knows nothing of its labels.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: outside
resources:
  - ../../../../deploy/k8s/backing/postgres
patches:
  - patch: '{$patch: delete, apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: postgres}}'
