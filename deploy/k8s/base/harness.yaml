# The operator's configuration: see docs/configuration.md. With no `models`, the keys in the Secret "models" choose them.
sandbox:
  # Keep this line in your own file: the shared-network component sets the variable.
  shared_network: ${SHARED_NETWORK:-false}
