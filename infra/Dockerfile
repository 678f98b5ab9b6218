# One image for every step, every Ray node and MLflow. Build it from the repository's root.
ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS build
# cuda takes PyPI's torch, which carries CUDA's libraries; cpu takes the build without them.
ARG DEVICE=cuda
ARG CPU_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/dfpn/bin:$PATH
WORKDIR /source
COPY constraints.txt .
RUN python3 -m venv /opt/dfpn && case "$DEVICE" in \
      cuda) pip install --constraint constraints.txt torch torchvision ;; \
      cpu) pip install --constraint constraints.txt --no-deps --index-url "$CPU_INDEX" torch torchvision ;; \
      *) echo "DEVICE must be cuda or cpu" >&2; exit 1 ;; \
    esac
COPY . .
RUN pip install --constraint constraints.txt '.[server]'

FROM ${BASE}
ARG DEVICE=cuda
# torch.compile builds its GPU launchers with the C compiler.
RUN if [ "$DEVICE" = cuda ]; then \
      apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev \
      && rm -rf /var/lib/apt/lists/*; \
    fi
# Without that file, Ray asks three clouds' metadata services where it is.
RUN useradd --uid 10001 --user-group --create-home dfpn \
 && echo '{}' > /home/dfpn/ray_bootstrap_config.yaml \
 && install --directory --owner dfpn --group dfpn /var/cache/dfpn \
 && echo 'export PATH=/opt/dfpn/bin:$PATH' > /etc/profile.d/dfpn.sh
COPY --from=build /opt/dfpn /opt/dfpn
ENV PATH=/opt/dfpn/bin:$PATH \
    HOME=/home/dfpn \
    DFPN_HOME=/var/cache/dfpn \
    PYTHONUNBUFFERED=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    RAY_worker_niceness=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /home/dfpn
CMD ["dfpn", "--help"]
