CHAOS_SEED ?= 1
CHAOS_TASKS ?= 1000
CHAOS_FAULTS ?= 2000
CHAOS_KILLS ?= 20
# CHAOS_S3=1 keeps large files in a SeaweedFS bucket.
CHAOS_S3 ?=

.PHONY: chaos failover endurance bucket-test

chaos:
	scripts/need git postgres curl $(if $(CHAOS_S3),weed)
	go test ./test/chaos -v -count=1 -timeout 6h -run TestNoFaultBreaksAnInvariant \
	  -seed $(CHAOS_SEED) -tasks $(CHAOS_TASKS) -faults $(CHAOS_FAULTS) $(if $(CHAOS_S3),-s3)

failover:
	scripts/need git postgres curl
	go test ./test/chaos -tags long -v -count=1 -run TestFailover -kills $(CHAOS_KILLS)

endurance:
	scripts/need git postgres curl
	go test ./test/chaos -tags long -v -count=1 -timeout 30m -run TestEndurance

bucket-test:
	scripts/need postgres weed
	go test ./services/checkpoint -tags long -count=1 -run TestBucket
