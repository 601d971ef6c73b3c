.PHONY: packages-long

# Cargo and Maven against the registry proxy.
packages-long:
	scripts/need cargo mvn
	go test -tags long -count=1 -run 'TestCargo|TestMaven' ./internal/tools/packages/registry
