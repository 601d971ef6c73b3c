.PHONY: agent-long agent-mcp agent-sdks

agent-long:
	scripts/need git postgres
	go test ./test/agent -v -count=1 -timeout 1h -run TestALongSession -steps 2000 -kills 10

agent-mcp:
	scripts/need git postgres node
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/mcp @modelcontextprotocol/server-everything@2026.8.31
	go test ./test/agent -tags long -v -count=1 -run TestAPublicMCPServer

agent-sdks:
	scripts/need python node
	python3 -m venv .tools/sdks
	.tools/sdks/bin/pip install --quiet --requirement internal/model/testdata/requirements.txt
	npm install --silent --no-audit --no-fund --ignore-scripts --legacy-peer-deps --prefix .tools/sdks typescript@5.9.3 @deepseek-ai/dsh-llm-deepseek@0.1.0-rc.8
	PI_HARNESS_SDKS=$(CURDIR)/.tools/sdks go test ./internal/model -tags sdks -count=1 -run TestEachDefaultModel
