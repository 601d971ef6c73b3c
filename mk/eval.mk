.PHONY: eval-long

# The differential check on Go code, which compiles the standard library in each sandbox.
eval-long:
	scripts/need git postgres
	go test -tags long -run GoPatches -timeout 20m ./cmd/pi-harness/internal/eval/e2e
