# Any image with glibc and Python 3.11 or newer as `python3`. NVIDIA's driver library needs glibc.
ARG BASE=docker.io/library/python:3.12-slim-bookworm

FROM ${BASE} AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/triton-exporter \
    UV_PYTHON=python3 \
    UV_PYTHON_DOWNLOADS=never \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1
WORKDIR /source

# Behind a private certificate authority, build with `--secret id=ca,src=BUNDLE.pem`.
COPY pyproject.toml uv.lock ./
COPY scripts/get_uv.py scripts/
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export SSL_CERT_FILE=/run/secrets/ca; fi \
    && uv=$(python3 scripts/get_uv.py) \
    && "$uv" sync --frozen --no-dev --no-install-project

COPY README.md LICENSE hatch_build.py ./
COPY scripts/build-constraints.txt scripts/
COPY exporter exporter
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export SSL_CERT_FILE=/run/secrets/ca; fi \
    && uv=$(python3 scripts/get_uv.py) \
    && "$uv" build --wheel --build-constraints scripts/build-constraints.txt --require-hashes \
    && "$uv" pip install --python /opt/triton-exporter --no-deps dist/*.whl \
    && chmod -R a+rX /opt/triton-exporter

# The package installs even without its tap, but such an image would keep Triton from starting.
RUN /opt/triton-exporter/bin/triton-exporter tap install /tmp/tap


FROM ${BASE}
LABEL org.opencontainers.image.title="triton-exporter" \
      org.opencontainers.image.description="A Prometheus sidecar for NVIDIA Triton" \
      org.opencontainers.image.licenses="Apache-2.0"

# The official Python images hold no bytecode, and a read-only root cannot cache any.
# A new Docker volume takes its mode from /opt/triton-tap, which lets any Triton user write to it.
RUN python3 -m compileall -q -x '/(tests?|site-packages|idlelib|lib2to3|tkinter|turtledemo)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && mkdir -m 1777 /opt/triton-tap
COPY --from=build /opt/triton-exporter /opt/triton-exporter

ENV PATH=/opt/triton-exporter/bin:$PATH
USER 65532:65532
EXPOSE 8003
ENTRYPOINT ["triton-exporter"]
CMD ["run"]
