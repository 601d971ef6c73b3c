service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [jaeger_storage_exporter]
extensions:
  jaeger_storage:
    backends:
      memory:
        memory: {max_traces: 2000}
  jaeger_query:
    storage: {traces: memory}
    http: {endpoint: ":16686"}
    grpc: {endpoint: "127.0.0.1:16685"}
receivers:
  otlp:
    protocols:
      http: {endpoint: ":4318"}
processors:
  batch:
exporters:
  jaeger_storage_exporter: {trace_storage: memory}
