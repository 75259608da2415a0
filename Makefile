# Nomad, etcd, kube-apiserver, kubectl and golangci-lint are installed here if they are missing.
# When the tests run as root the servers run as nobody, who must be able to read this directory.
export PODBRIDGE_TOOLS ?= /tmp/podbridge-tools-$(shell id -u)

MODULES := . examples/kubelet
in_each_module = for module in $(MODULES); do (cd $$module && $(1)) || exit; done
E2E := PODBRIDGE_E2E=1 go test -count=1 -p 1 -timeout 40m

.PHONY: test race lint e2e consumer bench bench-e2e golden tools

test: ## The tests that need Go alone.
	$(call in_each_module,go test ./...)

race: ## The same under the race detector.
	$(call in_each_module,go test -race -timeout 40m ./...)

lint: tools
	$(call in_each_module,go build -o /dev/null ./... && go vet ./... && go mod tidy -diff)
	$(call in_each_module,"$(PODBRIDGE_TOOLS)/bin/golangci-lint" run ./...)

e2e: tools ## The tests against real Nomad and a real API server, on loopback.
	$(E2E) -race -run '^TestE2E' ./...

consumer: ## Uses the module from outside, as a user would.
	scripts/check-consumer

bench:
	go test -p 1 -run '^$$' -bench . -benchmem ./...

bench-e2e: tools
	$(E2E) -run '^$$' -bench '^BenchmarkE2E' -benchtime 1x ./...

golden: ## Rewrites the golden files and docs/support.md. Read the diff.
	PODBRIDGE_UPDATE=1 go test ./...

tools:
	scripts/install-tools "$(PODBRIDGE_TOOLS)"
