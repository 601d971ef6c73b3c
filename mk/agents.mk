.PHONY: agents agents-needs

AGENTS ?= claude codex gemini opencode qwen
comma := ,
ACP_TEST = go test ./test/acp -v -count=1 -timeout 3h -agents $(subst $() ,$(comma),$(AGENTS))

# test/acp runs with the rest of the Go tests, on Linux, with one agent.
test: agents-needs
agents-needs:
	[ "$$(uname)" != Linux ] || scripts/need-agents claude

# Every agent in both Linux tiers, 50 tasks through 200 kills for three of them, and the time that the harness adds.
agents:
	scripts/need git postgres
	scripts/need-agents $(AGENTS)
	$(ACP_TEST) -tags long -tasks 50 -kills 200
	$(ACP_TEST) -tier landlock
