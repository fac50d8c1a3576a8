# Build from the project's root. Neither image has been built, but `make check-images` tries what they install.
#   docker build --platform linux/amd64 -f docker/Dockerfile --target cpu -t lc-ray:cpu .
#   docker build --platform linux/amd64 -f docker/Dockerfile --target cuda -t lc-ray:cuda .
# The nodes are x86, and without --platform an ARM laptop would build for itself.
# Both take their versions from one file, since a cluster's nodes must agree.
FROM python:3.11.13-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/lc-ray/docker/constraints.txt RAY_USAGE_STATS_ENABLED=0
# Ray's launcher needs ssh and rsync, and KubeRay's probes need wget. The fonts give figures other scripts, and emoji.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client procps rsync wget \
        fonts-noto-cjk fonts-noto-core fonts-symbola \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 --shell /bin/bash ray
COPY pyproject.toml README.md LICENSE /opt/lc-ray/
COPY docker/constraints.txt /opt/lc-ray/docker/
COPY lc_ray /opt/lc-ray/lc_ray
COPY jobs /opt/lc-ray/jobs
WORKDIR /home/ray

# boto3 and Google's client are for the autoscaler, which runs on the head.
FROM base AS cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch \
    && pip install '/opt/lc-ray[cluster,s3,gcs,peft,sae,faiss]' boto3 google-api-python-client
USER 1000
ENV HOME=/home/ray
RUN lc-ray setup

# The wheels bring CUDA 13, so the host needs only a driver, 580 or later. Triton compiles a small launcher with gcc.
FROM base AS cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Where GKE mounts the driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=/usr/local/nvidia/bin:$PATH
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/* \
    && pip install '/opt/lc-ray[cluster,s3,gcs,peft,sae,cuda]'
USER 1000
ENV HOME=/home/ray
RUN lc-ray setup
