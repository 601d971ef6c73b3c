.PHONY: test-runners

# The test runners whose reports are read.
test: test-runners
test-runners: .tools/runners/node_modules
	scripts/need rspec cmake cc make

.tools/runners/node_modules:
	scripts/need node
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/runners jest@29.7.0 vitest@3.2.4 mocha@11.7.5
