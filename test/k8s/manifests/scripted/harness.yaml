models:
  default:
    base_url: http://fixture:8080/v1
    model: scripted
    api_key_env: SCRIPTED_KEY
git:
  - {url: "http://fixture:8080/git", username: harness, password_env: GIT_PASSWORD, push: true}
mcp:
  world: {url: "http://fixture:8080/mcp"}
sandbox:
  shared_network: ${SHARED_NETWORK:-false}
