# Everything in one namespace, small enough for a two-core node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pi-harness
resources:
  - ../../base
  - ../../backing/postgres
  - ../../backing/nats
  - ../../backing/jaeger
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - OTEL_EXPORTER_OTLP_ENDPOINT=http://jaeger:4318
components:
  - ../../components/small
