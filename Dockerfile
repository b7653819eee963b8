FROM python:3.11-slim AS build
WORKDIR /src
RUN python -m venv /opt/dibs
COPY requirements/operator.txt requirements/
RUN /opt/dibs/bin/pip install --no-cache-dir --no-deps -r requirements/operator.txt
# The wheel carries the README, the chart and the examples.
COPY pyproject.toml README.md ./
COPY charts/ charts/
COPY examples/ examples/
COPY operator/ operator/
RUN /opt/dibs/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
COPY --from=build /opt/dibs /opt/dibs
# pip has compiled the bytecode already, and the root filesystem is read-only.
ENV PATH=/opt/dibs/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# Kopf asks for the user's name, which a bare uid lacks.
ENV USER=dibs
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["dibs"]
CMD ["run"]
