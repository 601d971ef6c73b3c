.PHONY: clients-tools clients-lint schema-test

PYTHON_TOOLS := $(CURDIR)/.tools/python/bin

test: clients-tools
clients-tools:
	scripts/need-clients pi python

lint: clients-lint
clients-lint: clients-tools
	scripts/need actionlint
	$(PYTHON_TOOLS)/ruff check
	$(PYTHON_TOOLS)/ruff format --check clients/python test/clients
	cd clients/python && $(PYTHON_TOOLS)/mypy generate.py pi_harness
	.tools/node22/bin/node clients/pi/node_modules/typescript/bin/tsc --project clients/pi
	actionlint examples/github/*.yml .github/workflows/*.yml

schema-test:
	scripts/need git postgres
	go test -tags long -count=1 -timeout 30m -v -run Schemathesis ./test/clients
