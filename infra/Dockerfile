# One image for every step, every Ray node and MLflow. Build it from the repository's root.
ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS requirements
COPY pyproject.toml ./
RUN python3 -c 'import tomllib; all = tomllib.load(open("pyproject.toml", "rb")); ours = all["project"]; \
print(*ours["dependencies"], *ours["optional-dependencies"]["server"], *all["build-system"]["requires"], sep="\n")' \
    > /requirements.txt

FROM ${BASE}
# cuda takes PyPI's torch, which carries CUDA's libraries; cpu takes the build without them.
ARG DEVICE=cuda
ARG CPU_INDEX=https://download.pytorch.org/whl/cpu
ARG PIP="/opt/dfpn/bin/pip --no-cache-dir --disable-pip-version-check"

# torch.compile builds its GPU launchers with the C compiler.
RUN if [ "$DEVICE" = cuda ]; then \
      apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev \
      && rm -rf /var/lib/apt/lists/*; \
    fi

# The libraries are a layer of their own, so that nodes pull a change of our code in seconds.
WORKDIR /source
COPY constraints.txt ./
COPY --from=requirements /requirements.txt ./
RUN python3 -m venv /opt/dfpn && case "$DEVICE" in \
      cuda) ;; \
      cpu) $PIP install --constraint constraints.txt --no-deps --index-url "$CPU_INDEX" torch torchvision ;; \
      *) echo "DEVICE must be cuda or cpu" >&2; exit 1 ;; \
    esac \
 && $PIP install --constraint constraints.txt --requirement requirements.txt
COPY . .

# Without ray_bootstrap_config.yaml, Ray asks three clouds' metadata services where it is.
# A cluster may choose another user, so anyone can write to the home and the cache.
RUN $PIP install --no-deps --no-build-isolation . \
 && useradd --uid 10001 --user-group --no-create-home dfpn \
 && install --directory --mode 1777 /home/dfpn /var/cache/dfpn \
 && echo '{}' > /home/dfpn/ray_bootstrap_config.yaml \
 && echo 'export PATH=/opt/dfpn/bin:$PATH:/usr/local/nvidia/bin' > /etc/profile.d/dfpn.sh
# GKE mounts its driver in /usr/local/nvidia. torch needs a USER where the user's id has no name.
ENV PATH=/opt/dfpn/bin:$PATH:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    USER=dfpn \
    HOME=/home/dfpn \
    DFPN_HOME=/var/cache/dfpn \
    PYTHONUNBUFFERED=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    RAY_worker_niceness=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    ORT_DISABLE_TELEMETRY=1 \
    MLFLOW_MODEL_CATALOG_URI=""
USER 10001:10001
WORKDIR /home/dfpn
CMD ["dfpn", "--help"]
