CHAOS_SEED ?= 1
CHAOS_TASKS ?= 1000
CHAOS_FAULTS ?= 2000
CHAOS_KILLS ?= 20

.PHONY: chaos failover endurance

chaos:
	scripts/need git postgres curl
	go test ./test/chaos -v -count=1 -timeout 6h -run TestNoFaultBreaksAnInvariant \
	  -seed $(CHAOS_SEED) -tasks $(CHAOS_TASKS) -faults $(CHAOS_FAULTS)

failover:
	scripts/need git postgres curl
	go test ./test/chaos -tags long -v -count=1 -run TestFailover -kills $(CHAOS_KILLS)

endurance:
	scripts/need git postgres curl
	go test ./test/chaos -tags long -v -count=1 -timeout 30m -run TestEndurance
