# The operator's configuration. Every key is optional; `pi-harness validate` checks this file.
# ${VAR} and ${VAR:-default} expand. Keys stay in the environment: name them with api_key_env.

# With ANTHROPIC_API_KEY or OPENAI_API_KEY set, no model needs to be listed.
# models:
#   default:
#     api: openai-chat            # or openai-responses, anthropic-messages, gemini
#     base_url: http://127.0.0.1:8080/v1
#     model: qwen3-coder
#     api_key_env: MY_KEY         # leave out for a server without keys
#     context_window: 128000

# The planner, the coder and the reviewer are built in. These keys change one or add another.
# agents:
#   coder:
#     model: default

# Ceilings for each task. No request and no resume can pass one that is written here.
# limits:
#   tokens: 20000000              # cache reads not counted
#   duration: 2h
#   calls_per_tool: 2000

# Commands have no network unless a call asks for a host that is listed here.
# sandbox:
#   network: [proxy.golang.org]

# Hold some calls until a person approves them.
# policy:
#   rules:
#     - when: tool == "bash" && args.command.contains("git push")
#       action: ask
#       reason: pushing needs a person's approval
