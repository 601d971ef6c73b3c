.PHONY: agent-long agent-mcp

agent-long:
	scripts/need git postgres
	go test ./test/agent -v -count=1 -timeout 1h -run TestALongSession -steps 2000 -kills 10

agent-mcp:
	scripts/need git postgres node
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/mcp @modelcontextprotocol/server-everything@2026.8.31
	go test ./test/agent -tags long -v -count=1 -run TestAPublicMCPServer
