# From the repository's root: docker build -f deploy/Dockerfile -t betastream:0.2.0 .
FROM python:3.14.8-slim-bookworm AS base
# Numba keys its cache by CPU, and the image will run on others than the one that built it.
ENV PATH=/opt/betastream/bin:$PATH NUMBA_CPU_NAME=generic PYTHONUNBUFFERED=1

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/betastream \
    && pip --python /opt/betastream/bin/python install --no-cache-dir --constraint requirements.lock '.[registry]' \
    && find /opt/betastream/lib \( -name tests -o -path '*/pyarrow/include' -o -path '*/pyarrow/*flight*' \) \
        -prune -exec rm -r {} +
RUN NUMBA_CACHE_DIR=/opt/betastream/kernels python -c 'from betastream.worker.warm_up import warm_up; warm_up()' \
    && chmod -R a+rX /opt/betastream/kernels \
    && install deploy/entrypoint.sh /opt/betastream/bin/entrypoint

FROM base
COPY --from=build /opt/betastream /opt/betastream
# A new named volume takes the owner of the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/betastream
ENV NUMBA_CACHE_DIR=/tmp/kernels BETASTREAM_DATA=/var/lib/betastream
USER 10001:10001
EXPOSE 8040
ENTRYPOINT ["/opt/betastream/bin/entrypoint"]
CMD ["run"]
