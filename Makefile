export CGO_ENABLED := 0

# The image that `make image` names and `make deploy` installs.
IMG ?= drover:dev
VERSION ?= v0.0.0-dev
ARCH ?= $(shell go env GOARCH)

TOOLS := $(CURDIR)/bin/tools
CONTROLLER_GEN := $(TOOLS)/controller-gen
CONTROLLER_GEN_VERSION := v0.23.0
# Copies of config/, and not links, which Flux drops from a Git repository.
CHART_FILES := charts/drover/files
GENERATED := api/v1alpha1/zz_generated.deepcopy.go config/crd/bases config/rbac/role.yaml docs/reference/api.md schemas $(CHART_FILES)

.PHONY: help build drover-agent generate manifests check-generated lint test test-monitoring test-faults bench image deploy undeploy demo
.PHONY: dist installer test-install test-e2e bench-operator
.PHONY: drill bench-herd

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/drover
	go build -o bin/drover ./cmd/drover

drover-agent: ## Build bin/drover-agent; GOARCH=arm builds it for a 32-bit board
	go build -ldflags='-s -w' -o bin/drover-agent ./cmd/drover-agent

generate: $(CONTROLLER_GEN) ## Generate the deep-copy methods
	$(CONTROLLER_GEN) object paths=./api/...

# maxDescLen cuts the long texts of Kubernetes' own pod fields, which the CRD repeats, to keep it under 200 kB.
manifests: $(CONTROLLER_GEN) ## Generate the CRDs, the operator's role, and all that is derived from them
	$(CONTROLLER_GEN) crd:allowDangerousTypes=true,maxDescLen=300 rbac:roleName=drover-operator \
		paths=./api/... paths=./controllers/... output:crd:artifacts:config=config/crd/bases
	go run ./hack/reference
	rm -rf $(CHART_FILES) && mkdir -p $(addprefix $(CHART_FILES)/,crds rbac admission)
	cp config/crd/bases/*.yaml $(CHART_FILES)/crds
	cp $(addprefix config/rbac/,role.yaml user_roles.yaml service_account.yaml leader_election.yaml) $(CHART_FILES)/rbac
	cp config/admission/restart_policy.yaml $(CHART_FILES)/admission

check-generated: ## Regenerate, and fail if that changed anything
	@sums() { find $(GENERATED) -type f -exec cksum {} + | sort; }; before=$$(sums); \
	$(MAKE) --no-print-directory generate manifests && \
	if [ "$$before" != "$$(sums)" ]; then echo "Generated files were out of date: commit the new ones." >&2; exit 1; fi

# golangci-lint's cache holds absolute paths, so one that is shared reports another checkout's files.
lint: lint-scripts ## Run golangci-lint, shellcheck, actionlint and lint-scripts
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/golangci-lint-cache hack/with-tools.sh golangci-lint -- golangci-lint run
	hack/with-tools.sh shellcheck -- shellcheck --external-sources --source-path SCRIPTDIR .ci/run $$(git ls-files '*.sh')
	hack/with-tools.sh shellcheck actionlint -- actionlint

.PHONY: lint-scripts test-sdk test-devices
lint-scripts: ## Run ruff and eslint on all Python, JavaScript and TypeScript, and mypy and tsc on the adapters and the console
	hack/with-tools.sh ruff-mypy -- ruff check --no-cache $$(git ls-files '*.py')
	hack/with-tools.sh cryptography ruff-mypy -- mypy --config-file sdk/python/pyproject.toml --cache-dir bin/mypy sdk/python/src
	hack/with-tools.sh eslint -- eslint --max-warnings 0 $$(git ls-files '*.js' '*.[cm]js' '*.ts' ':!*/third_party/*')
	hack/with-tools.sh tsc -- tsc --noEmit -p sdk/node
	hack/with-tools.sh tsc console -- tsc -p internal/console
	for file in LICENSE dist/uPlot.iife.min.js dist/uPlot.min.css; do \
		cmp test/console/node_modules/uplot/$$file internal/console/page/third_party/uplot/$${file#dist/} || exit; done

test: ## Run every test, installing the servers that they need
	hack/with-tools.sh envtest mosquitto postgres -- go test ./...

RACE_PACKAGES := ./internal/dataplane/... ./agent/...
# These spend minutes on servers and damaged files under the race detector.
RACE_SLOW := /(queue/managed|dataplane/postgres|internal/store)$$

.PHONY: test-race
test-race: ## Run the data plane's and the agent's tests under the race detector, which needs a C compiler
	CGO_ENABLED=1 hack/with-tools.sh mosquitto postgres -- go test -race \
		$(if $(SHORT),$$(go list $(RACE_PACKAGES) | grep -vE '$(RACE_SLOW)'),$(RACE_PACKAGES))

test-monitoring: ## Check the alerts and the dashboard with promtool
	hack/with-tools.sh mosquitto postgres promtool -- go test -tags monitoring ./test/monitoring

.PHONY: test-clients fuzz
test-clients: ## Compare the gate with Mosquitto alone, with real clients and generated packets; SHORT=1 is a sample
	hack/with-tools.sh mosquitto postgres clients bearssl -- go test -tags clients -count 1 -parallel 4 -timeout 30m ./test/clients $(if $(SHORT),-short)

.PHONY: test-console console-picture
CONSOLE_NODE := hack/with-tools.sh mosquitto postgres console chromium -- node

test-console: build ## Drive the console in Chromium through an outage; SHORT=1 checks fewer looks and takes no pictures
	SHORT=$(SHORT) $(CONSOLE_NODE) --test --test-reporter spec test/console/console.test.mjs

console-picture: build ## Take the README's picture of the console again
	$(CONSOLE_NODE) test/console/picture.mjs

.PHONY: test-docs
test-docs: ## Check every link in the Markdown files, and run the tutorial's local commands
	hack/with-tools.sh mosquitto postgres pip -- go test -tags docs -count 1 ./test/docs

fuzz: ## Run each fuzz target for FUZZTIME, by default 20s
	hack/with-tools.sh firmware mosquitto postgres -- hack/fuzz.sh $(or $(FUZZTIME),20s)

test-faults: ## As root, break a pipeline 500 times under load and check every acknowledgement; SEED replays
	unshare --mount go test -tags faults ./internal/dataplane/queue/managed -run Volume -count 1
	hack/with-tools.sh mosquitto postgres -- unshare --mount go test -tags faults ./test/faults -v -count 1 -timeout 3h \
		-seed $(or $(SEED),1) $(if $(SHORT),-faults 30 -messages 100000)

BENCH_SYSTEMS = go test -tags bench ./test/bench -run NONE -bench Systems -benchtime 1x -timeout 3h -out $(CURDIR)/bin/$@.json

bench: ## Measure Drover and its peers; BENCH takes -systems, -cases, -runs, -sustain and more
	mkdir -p bin
	hack/with-tools.sh mosquitto postgres telegraf rabbitmq -- $(BENCH_SYSTEMS) $(BENCH)

.PHONY: bench-scale
bench-scale: ## Hold 100,000 connections on one gate, in memory; BENCH takes -connections
	go test -tags bench ./internal/dataplane/gate -run NONE -bench Scale -benchtime 1x -timeout 1h $(BENCH)

.PHONY: bench-fleet
bench-fleet: ## Time the commands and screens with a million devices and 50 million events; BENCH takes -scale and -explain FILE
	hack/with-tools.sh mosquitto postgres -- go test -tags bench ./test/bench/fleet -run NONE -bench . -benchtime 1x -timeout 1h $(BENCH)

.PHONY: test-postgres bench-tables
test-postgres: ## Write through PgBouncer, into a table of pg_partman's, and to the newest PostgreSQL
	hack/with-tools.sh postgres partman pgbouncer -- go test -tags companions -count 1 -run 'PgPartman|PgBouncer' ./internal/dataplane/postgres
	hack/with-tools.sh newest-postgres -- go test -count 1 -parallel 6 $(if $(SHORT),-run 'Ledger|Partitions|RoutedTables|UsersOwn|MayNotCreate') ./internal/dataplane/postgres

bench-tables: ## Measure the CPU for a row in each kind of table, and expiring ten million rows
	hack/with-tools.sh postgres -- go test -run NONE -bench Write -benchtime 40x ./internal/dataplane/postgres
	hack/with-tools.sh postgres -- go test -run NONE -bench Expiry -benchtime 1x -timeout 20m ./internal/dataplane/postgres

.PHONY: test-upgrade upgrade-fixtures
test-upgrade: ## Open what the last release stored, and run its gate against today's queue and worker
	hack/with-tools.sh mosquitto postgres released -- go test -tags upgrade -count 1 ./test/upgrade

upgrade-fixtures: ## Have the last release write test/upgrade/testdata again
	hack/with-tools.sh mosquitto postgres released -- go test -tags upgrade,fixtures -count 1 -run WriteFixtures ./test/upgrade

.PHONY: test-firmware
test-firmware: ## Test the C firmware on the host and on two emulated processors, installing what that needs
	hack/with-tools.sh firmware -- $(MAKE) -s -j2 -C firmware check
	hack/with-tools.sh mosquitto postgres -- go test -tags firmware -count=1 -parallel=3 -v ./test/firmware

test-sdk: ## Build and install the SDK adapters, and drive the vendors' SDKs through outages and moves of a fake hub
	test/sdk/install.sh
	hack/with-tools.sh jdk tsc azure-c dotnet -- go test -tags sdk ./test/sdk -count 1 -parallel 6 $(if $(SHORT),-short)

test-devices: ## Build and install drover-agent and the Python device, and put both through the same scenes
	hack/with-tools.sh mosquitto postgres pip -- go test -tags devices -count 1 -timeout 20m ./test/devices

QUEUE_TESTS := AWS_EC2_METADATA_DISABLED=true hack/with-tools.sh mosquitto postgres kafka rabbitmq rabbitmq3 moto released -- go test -tags queues ./test/queues

test-queues: ## Run the conformance suite on the managed queue, Kafka, RabbitMQ and an SQS emulator
	$(QUEUE_TESTS) -count 1 -parallel 4 -timeout 20m $(if $(SHORT),-short)

bench-drain: ## Drain a backlog of 200,000 messages under maxRowsPerSecond
	$(QUEUE_TESTS) -run '^$$' -bench Drain -benchtime 1x -timeout 30m

.PHONY: bench-drain bench-queues
bench-queues: ## Measure Drover on Kafka, with one and four gates and workers, and on RabbitMQ; BENCH is as for bench
	mkdir -p bin
	hack/with-tools.sh mosquitto postgres kafka rabbitmq -- $(BENCH_SYSTEMS) -systems on-kafka,on-kafka-4,on-rabbitmq -rate 2000 $(BENCH)

image: ## Write the image IMG to bin/drover-image.tar, an OCI archive
	GOOS=linux GOARCH=$(ARCH) go build -ldflags='-s -w' -o bin/linux-$(ARCH)/drover ./cmd/drover
	go run ./hack/image -binary bin/linux-$(ARCH)/drover -arch $(ARCH) -tag $(IMG) -out bin/drover-image.tar

dist: ## Build the release VERSION, with the image IMG, in dist/
	VERSION=$(VERSION) IMG=$(patsubst drover:dev,drover:$(VERSION),$(IMG)) hack/with-tools.sh helm -- hack/dist.sh

installer: ## Write dist/install.yaml, which installs the operator running IMG
	mkdir -p dist && hack/manifests.sh $(IMG) >dist/install.yaml

test-install: ## Install by kustomize and by Helm on a real API server, and check the examples
	hack/with-tools.sh envtest helm -- go test -tags install ./test/install

test-e2e: override IMG = drover:dev
test-e2e: build image ## Run a pipeline through its whole life in the test cluster; SHORT=1 is briefer
	go run ./hack/image -binary bin/linux-$(ARCH)/drover -arch $(ARCH) -tag drover:next -out bin/drover-next-image.tar
	go build -o bin/e2e-commands ./test/e2e/commands
	SHORT=$(SHORT) hack/with-tools.sh mosquitto helm clients $(if $(SHORT),,kafka) -- test/e2e/run.sh

.PHONY: verify-nodes
verify-nodes: override IMG = drover:dev
verify-nodes: build image ## Upgrade, roll, kill, cut off and drain three nodes under a fleet; SCENES picks some
	go build -o bin/e2e-commands ./test/e2e/commands
	hack/with-tools.sh released -- test/nodes/run.sh $(SCENES)

.PHONY: verify-neighbours
verify-neighbours: override IMG = drover:dev
verify-neighbours: build image ## Run the examples with Flux, CloudNativePG, cert-manager, KEDA and Prometheus; SCENES picks some
	hack/with-tools.sh mosquitto helm kafka rabbitmq neighbours -- test/neighbours/run.sh $(SCENES)

bench-operator: build ## Measure the operator's memory with 200 pipelines and 5,000 other Secrets
	hack/with-tools.sh envtest -- go test ./test/cost -run NONE -bench . -benchtime 1x -timeout 20m

deploy: ## Install the operator, running IMG, in the current cluster
	hack/manifests.sh $(IMG) | kubectl apply --server-side --force-conflicts -f -
	kubectl -n drover-system rollout status deployment/drover-operator --timeout 3m

undeploy: ## Remove the operator, leaving the CRDs and so every pipeline running
	kubectl -n drover-system delete --ignore-not-found deployment,serviceaccount,clusterrolebinding,clusterrole drover-operator
	kubectl -n drover-system delete --ignore-not-found rolebinding,role drover-leader-election
	kubectl delete --ignore-not-found clusterrole drover-view drover-edit
	kubectl delete --ignore-not-found validatingadmissionpolicybinding,validatingadmissionpolicy drover-one-rollout

demo: build image ## Delete a broker under 1,000 devices in a throwaway cluster, and count the rows
	IMG=$(IMG) hack/demo/demo.sh

drill: build ## Take 5,000 real devices through drops, rollouts and outages, beside the simulator; CASES picks some
	hack/with-tools.sh mosquitto postgres -- hack/drill/drill.sh

bench-herd: ## Measure the simulator and the forecast
	go test -run '^$$' -bench . -benchtime 1x ./internal/simulator

$(CONTROLLER_GEN):
	GOBIN=$(TOOLS) go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_GEN_VERSION)
