version: v2
lint:
  use: [STANDARD]
  # The public API takes and returns resources, so that REST bodies have no wrapper.
  except: [RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
breaking:
  use: [WIRE_JSON]
