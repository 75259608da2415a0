# Servers and the linter are installed here if they are missing, and the lab is built here.
# When the tests run as root the servers run as nobody, who must be able to read this directory.
export PODBRIDGE_TOOLS ?= /tmp/podbridge-tools-$(shell id -u)

MODULES := . host network
in_each_module = for module in $(MODULES); do (cd $$module && $(1)) || exit; done
E2E := PODBRIDGE_E2E=1 go test -count=1 -p 1
LAB := scripts/lab run go test -count=1 -p 2
CLUSTER := go test -count=1 -v -exec '$(CURDIR)/scripts/cluster run'
ON_CONTAINERS := ^Test(Engine|Lab|E2ELab)[A-Z]
# These packages start no goroutine, so the race detector passes over them.
PURE := /(plan|status|manifest|eci|zun|nomad|hyper|docker|translate|rig/support|rig/readback|rig/repotest)$$
# Naming the packages spares linking the others' tests.
packages_with = $(sort $(dir $(shell grep -rlE --include='*_test.go' --exclude-dir=suite $(1) .)))
USE_SERVERS = $(filter-out ./host/% ./network/%,$(call packages_with,'^func TestE2E'))
USE_CONTAINERS = $(filter-out %/nodeconformance/,$(call packages_with,'^func Test(Engine|Lab|E2ELab)[A-Z]'))
HAVE_LONG_RUNS = $(call packages_with,'PODBRIDGE_LONG|property\.Check|faultrun\.Run|outside\.(Path|Corpus)')
DIFFERENTIAL := -timeout 4h -v ./test/rig/differential -pods "$${PODS:-.}"
# $(1) runs the test $(2) with $(3) of Kubernetes' tests at a time. Their count is printed last, also after a failure.
kubernetes_tests = out=$(if $(OUT),'$(abspath $(OUT))',$$(mktemp -d)) && rm -f "$$out/count" && \
	$(1) -timeout 0 -run '^$(2)$$' ./test/rig/nodeconformance -backend "$$BACKEND" -focus "$$FOCUS" -procs $(or $(PROCS),$(3)) -out "$$out"; \
	status=$$?; cat "$$out/count" 2>/dev/null; exit $$status

# These reach the recipes unexpanded and through the environment, so that make and the shell leave their text alone.
override FOCUS := $(value FOCUS)
override PODS := $(value PODS)
override RUN := $(value RUN)
export BACKEND FOCUS PODS RUN

.PHONY: test test-long test-oldest test-latest race lint e2e e2e-containers differential record-kubelet node-conformance live consumer
.PHONY: e2e-claims e2e-monitoring e2e-agent bench-agent e2e-network conformance bench bench-e2e bench-kubelet golden tools lab

test: ## The tests that need Go alone.
	$(call in_each_module,go test ./...)

test-long: ## The longer runs of the same tests: [PODBRIDGE_OUTSIDE=DIR].
	PODBRIDGE_LONG=1 go test -timeout 30m $(HAVE_LONG_RUNS)

test-oldest: tools ## The library's tests with the versions of Go and its dependencies that go.mod names.
	PATH="$(PODBRIDGE_TOOLS)/oldest-go/bin:$$PATH" GOWORK=off go test -short ./...

test-latest: ## The library's tests with the latest k8s.io/api, which may need a later Go than go.work names.
	dir=$$(mktemp -d) && trap 'rm -r "$$dir"' EXIT && cp go.mod go.sum "$$dir" && \
		export GOWORK=off GOFLAGS="$$GOFLAGS -mod=mod -modfile=$$dir/go.mod" && \
		go get k8s.io/api@latest k8s.io/apimachinery@latest && \
		go test -short -skip '^(TestEveryFieldIsKnown|TestPageIsCurrent)$$' ./...

race: ## The tests under the race detector, without the pure packages: [MODULES=DIRS].
	$(call in_each_module,go test -race -short -timeout 40m $$(go list ./... | grep -vE '$(PURE)'))

# The linter's cache holds paths. Shared with another checkout, it would look for that one's nolint comments.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.lint-cache
lint: tools
	GOWORK=off go mod tidy -diff
	scripts/tidy-host -diff
	GOWORK=off go -C network mod tidy -diff
	$(call in_each_module,"$(PODBRIDGE_TOOLS)/bin/golangci-lint" run ./...)

e2e: tools ## The tests against real Nomad and a real API server, on loopback.
	$(E2E) -timeout 40m -race -run '^TestE2E' -skip '$(ON_CONTAINERS)' $(USE_SERVERS)
	$(E2E) -run '^TestE2E' ./host

e2e-agent: tools ## The pod network's agent, between network namespaces. It takes root, iproute2, iptables and nftables.
	$(E2E) -timeout 20m -run '^TestE2E' ./network/...

e2e-containers: ## The tests with real containers, in the lab: [RUN=REGEXP].
	$(LAB) -timeout 60m -v -run "$${RUN:-$(ON_CONTAINERS)}" $(USE_CONTAINERS)

e2e-monitoring: tools ## kubectl top with a real metrics-server, which the first run builds, on Docker and Nomad in the lab.
	test -x "$(PODBRIDGE_TOOLS)/bin/metrics-server" || GOBIN="$(PODBRIDGE_TOOLS)/bin" go install sigs.k8s.io/metrics-server/cmd/metrics-server@v0.8.1
	$(LAB) -timeout 30m -v -run '^TestMonitoring$$' ./e2e

e2e-claims: tools ## A StatefulSet's data on Docker and Nomad in the lab, whose engine it restarts.
	$(LAB) -timeout 30m -v -run '^TestClaimsInTheLab$$' ./e2e

differential: ## Holds both back ends to the kubelet's recordings: [BACKEND=docker|nomad|kubelet] [PODS=REGEXP].
	$(LAB) -run "(?i)^TestLab($${BACKEND:-docker|nomad})\$$" $(DIFFERENTIAL)

record-kubelet: ## Rewrites conformance/recordings from a real kubelet: [PODS=REGEXP]. Read the diff.
	PODBRIDGE_UPDATE=1 $(LAB) -run '^TestLabKubelet$$' $(DIFFERENTIAL)

node-conformance: ## Kubernetes' node tests: BACKEND=docker|nomad|kubelet [FOCUS=REGEXP] [PROCS=N] [OUT=DIR].
	$(if $(filter docker nomad kubelet,$(BACKEND)),,$(error Give BACKEND=docker, nomad or kubelet))
	$(call kubernetes_tests,$(LAB) -v,TestNodeConformance,3)

conformance: ## Kubernetes' conformance tests on two virtual workers: BACKEND=docker|nomad [FOCUS=REGEXP] [PROCS=N] [OUT=DIR]. It takes root.
	$(if $(filter docker nomad,$(BACKEND)),,$(error Give BACKEND=docker or nomad))
	scripts/build-cluster "$(PODBRIDGE_TOOLS)"
	test/rig/cluster/suite/build "$(PODBRIDGE_TOOLS)"
	$(call kubernetes_tests,$(CLUSTER),TestClusterConformance,4)

e2e-network: ## The pod network between a kubelet, Docker and two Nomad clients, each a guest of its own. It takes root.
	$(CLUSTER) -timeout 2h -run "$${RUN:-^TestClusterNetwork$$}" ./test/rig/cluster

live: ## The lifecycle suite and the unconfirmed points on a real cloud, at your account's cost: BACKEND=eci|zun.
	$(if $(filter eci zun,$(BACKEND)),,$(error Give BACKEND=eci or zun))
	go test -count=1 -timeout 0 -v -run '^TestLive$$' ./test/rig/live -backend "$$BACKEND"

consumer: tools ## Uses the modules from outside, as a user would.
	scripts/check-consumer

bench:
	go test -p 1 -run '^$$' -bench . -benchmem ./...

bench-e2e: tools
	$(E2E) -timeout 40m -run '^$$' -bench '^BenchmarkE2E' -benchtime 1x ./...

bench-agent: tools ## The pod network's throughput, and an agent among 1,000 machines. It takes what e2e-agent does.
	$(E2E) -run '^$$' -bench '^BenchmarkE2E' -benchtime 1x ./network/internal/agent

bench-kubelet: ## Times one pod on a real kubelet, Docker and Nomad, in turns. It needs a quiet machine.
	$(LAB) -timeout 60m -run '^$$' -bench '^BenchmarkLab' -benchtime 5x ./test/rig/nodeconformance

golden: ## Rewrites the golden files and docs/support.md. Read the diff.
	PODBRIDGE_UPDATE=1 go test ./...

tools:
	scripts/install-tools "$(PODBRIDGE_TOOLS)"

lab: tools
	scripts/build-lab "$(PODBRIDGE_TOOLS)"
