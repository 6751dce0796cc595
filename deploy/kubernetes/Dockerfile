# One image for the scheduler, the workers and the command. Build it from the repository's root:
#
#   CPU:  docker build -f deploy/kubernetes/Dockerfile -t dask-uat:cpu .
#   GPU:  docker build -f deploy/kubernetes/Dockerfile -t dask-uat:gpu --target gpu .
FROM python:3.12-slim AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# The wheel of rasterio needs the system's expat.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp uat
RUN --mount=target=/source,rw pip install "/source[geo,s3]"
# The root file system may be read-only. Caches and spilled data go to /tmp.
ENV HOME=/tmp
WORKDIR /tmp
CMD ["dask-uat", "--help"]

# Both images share the layers above, and so the version of every package that dask compares.
FROM base AS gpu
# The extra brings CUDA's compiler and libraries; the node brings the driver.
RUN --mount=target=/source,rw pip install "/source[gpu]"
USER 10001:10001

FROM base AS cpu
USER 10001:10001
