FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY protos protos
COPY simulator simulator
COPY server server
COPY clients clients
RUN python -m venv /opt/taintwise
RUN /opt/taintwise/bin/pip install --no-cache-dir --constraint constraints.txt ".[aws]"

FROM python:3.11-slim AS base
COPY --from=build /opt/taintwise /opt/taintwise
# A new volume that is mounted here takes this owner.
RUN install -d -o 65532 -g 65532 /var/lib/taintwise
ENV PATH=/opt/taintwise/bin:$PATH PYTHONDONTWRITEBYTECODE=1
# A number, so that a kubelet can verify runAsNonRoot. It is the autoscaler image's user too.
USER 65532:65532

FROM base AS harness
COPY --from=fullstorydev/grpcurl:v1.9.3 /bin/grpcurl /usr/local/bin/grpcurl
ENTRYPOINT ["python", "-m", "taintwise.harness"]

# Last, so that it is the default target.
FROM base AS taintwise
ENTRYPOINT ["taintwise"]
CMD ["--help"]
