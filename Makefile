# Servers and the linter are installed here if they are missing, and the lab is built here.
# When the tests run as root the servers run as nobody, who must be able to read this directory.
export PODBRIDGE_TOOLS ?= /tmp/podbridge-tools-$(shell id -u)

MODULES := . $(wildcard host) examples/kubelet
in_each_module = for module in $(MODULES); do (cd $$module && $(1)) || exit; done
E2E := PODBRIDGE_E2E=1 go test -count=1 -p 1 -timeout 40m
LAB := scripts/lab run go test -count=1 -p 1
ON_CONTAINERS := ^Test(Engine|Lab|E2ELab)

# These reach the recipes through the environment, so that the shell leaves their text alone.
export BACKEND FOCUS

.PHONY: test race lint e2e e2e-containers node-conformance consumer bench bench-e2e golden tools

test: ## The tests that need Go alone.
	$(call in_each_module,go test ./...)

race: ## The same under the race detector.
	$(call in_each_module,go test -race -timeout 40m ./...)

lint: tools
	$(call in_each_module,go build -o /dev/null ./... && go vet ./... && go mod tidy -diff)
	$(call in_each_module,"$(PODBRIDGE_TOOLS)/bin/golangci-lint" run ./...)

e2e: tools ## The tests against real Nomad and a real API server, on loopback.
	$(E2E) -race -run '^TestE2E' -skip '$(ON_CONTAINERS)' ./...

e2e-containers: ## The tests with real containers, in the lab.
	$(LAB) -timeout 60m -run '$(ON_CONTAINERS)' ./...

node-conformance: ## Kubernetes' node tests: BACKEND=docker|nomad|kubelet [FOCUS=REGEXP] [PROCS=N] [OUT=DIR].
	$(if $(filter docker nomad kubelet,$(BACKEND)),,$(error Give BACKEND=docker, nomad or kubelet))
	$(LAB) -timeout 4h -v -run '^TestNodeConformance$$' ./internal/rig/nodeconformance \
		-backend "$$BACKEND" -focus "$$FOCUS" $(if $(PROCS),-procs $(PROCS)) $(if $(OUT),-out '$(abspath $(OUT))')

consumer: tools ## Uses the module from outside, as a user would.
	scripts/check-consumer

bench:
	go test -p 1 -run '^$$' -bench . -benchmem ./...

bench-e2e: tools
	$(E2E) -run '^$$' -bench '^BenchmarkE2E' -benchtime 1x ./...

golden: ## Rewrites the golden files and docs/support.md. Read the diff.
	PODBRIDGE_UPDATE=1 go test ./...

tools:
	scripts/install-tools "$(PODBRIDGE_TOOLS)"
