.PHONY: forges

forges:
	scripts/need git postgres gitea
	go test ./test/forge -tags long -v -count=1 -timeout 2h
