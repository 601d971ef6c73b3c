# What the OpenAPI document says beyond the .proto files and routes.yaml.
openapiOptions:
  file:
    - file: piharness/v1/access_service.proto
      option:
        info:
          title: Pi-Harness
          version: v1
          description: >-
            Submits coding tasks, follows them and controls them. 64-bit integers are strings and bytes are base64.
            Unknown fields and parameters are refused. Every error is a google.rpc.Status whose details hold a stable reason.
        securityDefinitions:
          security:
            token:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: "Bearer TOKEN"
        security:
          - securityRequirement:
              token: {}
  method:
    - method: piharness.v1.TaskService.ListEvents
      option:
        description: >-
          Returns a page of events. With `Accept: text/event-stream` it streams them instead, resumes from
          Last-Event-ID, and takes only the parameters after_seq and previews.
