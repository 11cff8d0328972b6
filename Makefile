TARGET := $(or $(CARGO_TARGET_DIR),target)
TOOLS := .tools/cluster
NODE_TOOLS := .tools/nodes
LINTERS := .tools/lint
HELM := KUBECONFIG=/dev/null $(TOOLS)/bin/helm
CHART := charts/plimsoll
SCRIPTS := .ci/run $(wildcard e2e/*.sh e2e/real/*.sh image/*.sh config/kind/*.sh)
# Every build names the workspace, so that they all share one set of compiled dependencies.
CARGO_FLAGS := --workspace --locked
# For a build that shares those dependencies, and must not replace the binary that the tests run.
ASIDE := CARGO_BUILD_BUILD_DIR="$(abspath $(TARGET))" CARGO_TARGET_DIR="$(abspath $(TARGET))/aside"

.PHONY: help build tools test test-image e2e check-install kind lint demo demo-stop bench bench-scheduler chaos fuzz generate check-generated

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-16s %s\n", $$1, $$2}' Makefile

build: ## Build target/release/plimsoll
	cargo build --release $(CARGO_FLAGS)

tools: $(TOOLS)/installed ## Install etcd, Kubernetes, Helm, Prometheus and mosquitto under .tools

$(TOOLS)/installed: e2e/install-tools.sh
	rm -rf $(TOOLS)
	e2e/install-tools.sh $(TOOLS)
	touch $@

$(NODE_TOOLS)/installed: e2e/real/install.sh e2e/install-tools.sh
	rm -rf $(NODE_TOOLS)
	e2e/real/install.sh $(NODE_TOOLS)
	touch $@

$(LINTERS)/installed:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(LINTERS)" --override-channels --channel conda-forge \
		shellcheck=0.11.0 actionlint=1.7.12 cargo-deny=0.19.0
	touch $@

test: tools ## Run every test that needs no root, those on a real control plane included
	cargo test $(CARGO_FLAGS) --no-fail-fast

test-image:
	$(ASIDE) image/assemble.sh .tools/image dev

e2e: tools test-image $(NODE_TOOLS)/installed ## Test the reports in Chromium and the chart on real kubelets. Needs root or sudo, apt and micromamba. Options: ONLY=name SHOW=1
	cargo test $(CARGO_FLAGS) --no-run
	cargo test $(CARGO_FLAGS) --test browser --test kubelets --config 'target."cfg(unix)".runner = ["$(CURDIR)/e2e/real/isolate.sh"]' -- $(ONLY) $(if $(SHOW),--show-output)

check-install: tools ## Check `cargo install`, from a package and from a git URL
	$(ASIDE) e2e/check-install.sh

kind: ## Make a kind cluster and install this checkout in it. Needs Docker, kind, kubectl and Helm
	config/kind/up.sh

lint: tools $(LINTERS)/installed ## Run rustfmt, clippy, cargo deny, shellcheck, actionlint and helm lint. Needs micromamba
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- --deny warnings
	cargo clippy $(CARGO_FLAGS) --test browser --test kubelets -- --deny warnings
	$(LINTERS)/bin/cargo-deny $(CARGO_FLAGS) check licenses bans sources
	$(LINTERS)/bin/shellcheck $(SCRIPTS)
	$(LINTERS)/bin/actionlint -shellcheck $(LINTERS)/bin/shellcheck .github/workflows/*.yaml
	for values in $(CHART)/values*.yaml; do $(HELM) lint $(CHART) --quiet --strict --kube-version 1.33.0 -f $$values || exit; done

demo: build tools ## Compare with the stock scheduler on a local cluster. Options: KEEP=1 TRACE=folder NODE_CPU=cores
	@$(TARGET)/release/demo $(if $(filter-out 0,$(KEEP)),--keep) $(if $(TRACE),--trace "$(TRACE)") \
		$(if $(NODE_CPU),--node-cpu "$(NODE_CPU)")

demo-stop: ## Stop the cluster that KEEP=1 left up
	@$(TARGET)/release/demo --stop

bench: build tools ## Time the kernels, then every interface at 50, 500 and 5,000 nodes, then 2,000 targets. Needs 16 GiB. Options: NODES=counts MINUTES=rollouts
	cargo bench $(CARGO_FLAGS) --bench risk
	for nodes in $(or $(NODES),50 500 5000); do \
		$(TARGET)/release/bench fleet --nodes $$nodes --minutes $(or $(MINUTES),1) && $(TARGET)/release/bench sharing --nodes $$nodes || exit; \
	done
	$(TARGET)/release/bench targets

bench-scheduler: build tools ## Pods bound each second at 5,000 nodes: with no extender, an idle one and Plimsoll. Options: REPLICAS=1
	@$(TARGET)/release/bench scheduler $(if $(REPLICAS),--replicas)

chaos: tools ## Inject faults while a checker watches the safety rules. Options: SEEDS=first..end
	CHAOS_SEEDS=$(or $(SEEDS),0..20) cargo test $(CARGO_FLAGS) --test cluster chaos::no_rule -- --nocapture

fuzz: ## Try the parsers on many more inputs than `make test` does. Options: CASES=count
	FUZZ_CASES=$(or $(CASES),1000000) cargo test $(CARGO_FLAGS) --test integration fuzzing

GENERATED := docs/api.md docs/metrics.md crds/plimsoll.yaml $(CHART)/files/crds.yaml $(CHART)/files/scheduler.yaml \
	config/install/own-scheduler/plimsoll.yaml config/install/default-scheduler/plimsoll.yaml

# $(call generated,FOLDER) writes the generated files below FOLDER, with the binary that the tests use.
define generated
	cargo build $(CARGO_FLAGS) --test integration
	mkdir -p $(addprefix $(1)/,$(dir $(GENERATED)))
	$(TARGET)/debug/plimsoll crds | tee $(1)/crds/plimsoll.yaml >$(1)/$(CHART)/files/crds.yaml
	for page in api metrics; do $(TARGET)/debug/plimsoll reference $$page >$(1)/docs/$$page.md || exit; done
	$(TARGET)/debug/plimsoll scheduler-config >$(1)/$(CHART)/files/scheduler.yaml
	for mode in own default; do \
		$(HELM) template plimsoll $(CHART) --namespace plimsoll-system --kube-version 1.34.3 --no-hooks \
			--set crds.install=false,scheduler.mode=$$mode >$(1)/config/install/$$mode-scheduler/plimsoll.yaml || exit; \
	done
endef

generate: tools ## Write the CRDs, the chart's copies, the kustomize manifests and the reference pages
	$(call generated,.)

check-generated: tools ## Fail if those are out of date
	$(call generated,$(TARGET)/generated)
	for file in $(GENERATED); do diff -u $$file $(TARGET)/generated/$$file || exit; done
