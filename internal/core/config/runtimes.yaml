# The ACP agents that need no configuration. docs/agents.md explains the keys.
runtimes:
  claude:
    command: [claude-agent-acp]
    install: npm install --global @agentclientprotocol/claude-agent-acp
    apis: [anthropic-messages]
    # Its own default has a model judge each call. In this mode it asks, and the harness agrees.
    mode: default
    env:
      ANTHROPIC_BASE_URL: "{{.URL}}"
      ANTHROPIC_API_KEY: "{{.Key}}"
      ANTHROPIC_MODEL: "{{.Model}}"
      # Otherwise a repository's settings can send it to another address.
      CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1"
      CLAUDE_CODE_AUTO_COMPACT_WINDOW: "{{.ContextWindow}}"
      MCP_CONNECTION_NONBLOCKING: "false"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    state: [.claude/projects]
    saved_when: '"tool_use_id":"{{.Call}}"'
    tools:
      Bash: {as: bash, argument: command}
      Read: {as: read, argument: file_path}
      Edit: {as: edit, argument: file_path}
      Write: {as: write, argument: file_path}
      NotebookEdit: {as: edit, argument: notebook_path}
      Grep: {as: grep, argument: path}
      Glob: {as: find, argument: path}
    harmless_tools: [Agent, Task, TodoWrite, TaskCreate, TaskGet, TaskList, TaskUpdate, TaskOutput, TaskStop, ToolSearch]

  codex:
    command: [codex-acp]
    install: npm install --global @agentclientprotocol/codex-acp
    apis: [openai-responses]
    env:
      # Its own sandbox cannot start inside ours.
      INITIAL_AGENT_MODE: agent-full-access
      HARNESS_KEY: "{{.Key}}"
      # These outrank a repository's own .codex/config.toml, which the file below does not.
      CODEX_CONFIG: '{"model": {{quote .Model}}, "model_context_window": {{.ContextWindow}}, "web_search": "disabled"}'
    files:
      .codex/config.toml: |
        model = {{quote .Model}}
        model_provider = "harness"
        web_search = "disabled"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        features.image_generation = false
        [model_providers.harness]
        name = "harness"
        base_url = "{{.URL}}/v1"
        env_key = "HARNESS_KEY"
        wire_api = "responses"
    state: [.codex/sessions]
    # It takes seconds to exit.
    saved_at_end: true
    # It outlives the process that runs its JavaScript, and would give the model that error as the call's result.
    crashed_when: '\A(.*(code.mode|exec runtime)|Script failed(?s:.*)Script error:\s*.*(code.mode (host|session|execution)|exec runtime))'
    # It has no `tools`, since its models call them from JavaScript, which cannot be checked before it runs.

  gemini:
    command: [gemini, --acp]
    install: npm install --global @google/gemini-cli
    apis: [gemini]
    mode: yolo
    env:
      GOOGLE_GEMINI_BASE_URL: "{{.URL}}"
      GEMINI_API_KEY: "{{.Key}}"
      GEMINI_MODEL: "{{.Model}}"
      GEMINI_CLI_TRUST_WORKSPACE: "true"
      GEMINI_CLI_NO_RELAUNCH: "true"
    files:
      .gemini/settings.json: |
        {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false},
         "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
         "tools": {"exclude": ["google_web_search", "web_fetch", "enter_plan_mode"]}}
    state: [.gemini/tmp]
    tools:
      run_shell_command: {as: bash, argument: command}
      read_file: {as: read, argument: file_path}
      replace: {as: edit, argument: file_path}
      write_file: {as: write, argument: file_path}
      grep_search: {as: grep, argument: dir_path}
      glob: {as: find, argument: dir_path}
      list_directory: {as: ls, argument: dir_path}
    harmless_tools: [update_topic, invoke_agent, write_todos, list_background_processes, read_background_output]

  opencode:
    command: [opencode, acp]
    install: npm install --global opencode-ai
    apis: [anthropic-messages, openai-responses, openai-chat]
    env:
      OPENCODE_DISABLE_MODELS_FETCH: "1"
      OPENCODE_DISABLE_AUTOUPDATE: "1"
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
      OPENCODE_CONFIG_CONTENT: |
        {"model": {{quote (print "harness/" .Model)}}, "share": "disabled", "snapshot": false, "permission": {"*": "allow"},
         "provider": {"harness": {
           "npm": "@ai-sdk/{{if eq .API "anthropic-messages"}}anthropic{{else if eq .API "openai-responses"}}openai{{else}}openai-compatible{{end}}",
           "options": {"baseURL": "{{.URL}}/v1", "apiKey": "{{.Key}}"},
           "models": { {{quote .Model}}: {"limit": {"context": {{.ContextWindow}}, "output": {{.MaxOutputTokens}} } } } } } }
    # With these it takes its plugin kit for installed, and does not try to fetch it.
    files:
      .config/opencode/node_modules/.keep: ""
      .config/opencode/package-lock.json: '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"} } } }'
    state: [.local/share/opencode]
    tools:
      bash: {as: bash, argument: command}
      read: {as: read, argument: filePath}
      edit: {as: edit, argument: filePath}
      write: {as: write, argument: filePath}
      grep: {as: grep, argument: path}
      glob: {as: find, argument: path}
    harmless_tools: [task, todowrite, skill]

  qwen:
    command: [qwen, --acp]
    install: npm install --global @qwen-code/qwen-code
    apis: [openai-chat]
    mode: yolo
    env:
      OPENAI_BASE_URL: "{{.URL}}/v1"
      OPENAI_API_KEY: "{{.Key}}"
      OPENAI_MODEL: "{{.Model}}"
      # Otherwise its first request may go out before it has the harness's tools.
      QWEN_CODE_LEGACY_MCP_BLOCKING: "1"
    files:
      .qwen/settings.json: |
        {"security": {"auth": {"selectedType": "openai"}}, "privacy": {"usageStatisticsEnabled": false},
         "general": {"enableAutoUpdate": false}, "ui": {"enableFollowupSuggestions": false},
         "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false},
         "model": {"generationConfig": {"contextWindowSize": {{.ContextWindow}} } }, "tools": {"toolSearch": {"enabled": false}}}
    state: [.qwen/projects]
    saved_when: '"functionResponse":{"id":"{{.Call}}"'
    tools:
      run_shell_command: {as: bash, argument: command}
      read_file: {as: read, argument: file_path}
      edit: {as: edit, argument: file_path}
      write_file: {as: write, argument: file_path}
      notebook_edit: {as: edit, argument: notebook_path}
      grep_search: {as: grep, argument: path}
      glob: {as: find, argument: path}
      list_directory: {as: ls, argument: path}
    harmless_tools: [agent, todo_write, tool_search]
