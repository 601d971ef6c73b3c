.PHONY: agent-long agent-mcp agent-sdks

agent-long:
	scripts/need git postgres
	go test ./test/agent -v -count=1 -timeout 1h -run TestALongSession -steps 2000 -kills 10

agent-mcp:
	scripts/need git postgres node
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/mcp @modelcontextprotocol/server-everything@2026.8.31
	go test ./test/agent -tags long -v -count=1 -run TestAPublicMCPServer

agent-sdks:
	scripts/need python
	python3 -m venv .tools/sdks
	.tools/sdks/bin/pip install --quiet --requirement internal/model/testdata/requirements.txt
	PI_HARNESS_SDK_PYTHON=$(CURDIR)/.tools/sdks/bin/python go test ./internal/model -tags sdks -count=1 -run TestEachDefaultModel
