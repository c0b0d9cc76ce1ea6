# Any image with CA certificates and a python3, 3.11 or later, that has venv.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements/build.txt requirements/runtime.txt requirements/
# Two environments, so that the build tools stay out of the final image.
RUN python3 -m venv /opt/build \
 && python3 -m venv --without-pip /opt/nats-balance \
 && /opt/build/bin/pip install --require-hashes -r requirements/build.txt \
 && /opt/build/bin/pip --python /opt/nats-balance/bin/python install --require-hashes -r requirements/runtime.txt
COPY pyproject.toml README.md LICENSE* ./
COPY docs/runbooks docs/runbooks
COPY src src
RUN /opt/build/bin/pip wheel --no-deps --no-build-isolation --wheel-dir /wheel . \
 && /opt/build/bin/pip --python /opt/nats-balance/bin/python install --no-deps /wheel/*.whl

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="nats-balance" \
      org.opencontainers.image.description="Prometheus exporter for the balance and Raft health of NATS JetStream"
COPY --from=build /opt/nats-balance /opt/nats-balance
COPY tools/healthcheck.py /opt/nats-balance/healthcheck.py
# For --state-dir. A new volume that is mounted here takes this owner.
RUN install --directory --owner=65532 --group=65532 --mode=0700 /var/lib/nats-balance
ENV PATH=/opt/nats-balance/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 7778
HEALTHCHECK --interval=30s --timeout=10s --start-period=20s CMD ["python", "/opt/nats-balance/healthcheck.py"]
ENTRYPOINT ["nats-balance"]
CMD ["serve"]
