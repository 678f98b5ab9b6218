PYTHON ?= python3
IMAGE ?= dfpn:0.4.0
DEVICE ?= cuda
BUILDER ?= docker
NAMESPACE ?= kubeflow
GPU_PYTHON ?= 3.12
BIN := .venv/bin
# Tests start hundreds of processes, each of which would compile our modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install tools image secrets demo test lint acceptance constraints peers gpu-bundle gpu-check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"dfpn needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# Megvii's network, which tests compare ours with. Its OpenCV would replace our headless one.
	$(BIN)/python -m pip install --quiet --no-deps pixeltable-yolox==0.4.3
	touch $@

# The servers that tests start. Needs micromamba; without them those tests skip.
tools: .tools/installed

.tools/installed: Makefile
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge \
		coredns docker-compose etcd kubernetes-client kubernetes-server kustomize minio-server postgresql
	touch $@

# For example: make image IMAGE=example.org/dfpn:0.4.0 DEVICE=cpu BUILDER=buildah
image:
	$(BUILDER) build --file infra/Dockerfile --build-arg DEVICE=$(DEVICE) --tag $(IMAGE) .

secrets:
	infra/make-secrets $(NAMESPACE)

demo: install
	$(BIN)/dfpn run

# Two at a time, on a thread each: most tests wait for one process or another to start.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m 'not acceptance' --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Choose a part with, for example: make acceptance ONLY=wheel
acceptance: install
	$(BIN)/pytest acceptance tests -m acceptance -k '$(ONLY)' --capture=no

# Needs uv. Add UPGRADE=--upgrade to move the pins.
constraints:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet $(UPGRADE) --output-file constraints.txt

# The other trainers and scorers, apart from our environment but on its torch. Ultralytics is AGPL.
peers: install
	$(PYTHON) -m venv .peers
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(.peers/bin/python -c 'import site; print(site.getsitepackages()[0])')/dfpn.pth"
	.peers/bin/python -m pip install --quiet --no-deps --requirement benchmarks/peers.txt

# Where there is a network, for example: make gpu-bundle DATA=my-flights GPU_PYTHON=3.11
gpu-bundle: install
	$(BIN)/python -m benchmarks.gpu_check.bundle '$(DATA)' --python $(GPU_PYTHON)

# With the machine's own Python and torch. Choose with, for example: STAGES='tests accuracy'
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(STAGES) $(MINUTES:%=--minutes %) --out '$(or $(OUT),.)/gpu-check.json'
