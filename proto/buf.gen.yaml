version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-grpc-gateway]
    out: .
    opt: [paths=source_relative, grpc_api_configuration=routes.yaml]
    strategy: all
  - local: [go, tool, protoc-gen-openapiv2]
    out: ../services/gateway/internal/openapi
    opt:
      - grpc_api_configuration=routes.yaml
      - openapi_configuration=openapi.yaml
      - allow_merge=true
      - merge_file_name=openapi
      - json_names_for_fields=false
      - openapi_naming_strategy=simple
      - disable_service_tags=true
      - simple_operation_ids=true
    strategy: all
    types: [piharness.v1.TaskService, piharness.v1.BlobService, piharness.v1.AccessService, piharness.v1.WorkerService, piharness.v1.StorageService, piharness.v1.ForgeService]
