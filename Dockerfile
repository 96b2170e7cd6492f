FROM python:3.14-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY app app
RUN python -m venv /opt/woodlot && /opt/woodlot/bin/pip install --constraint constraints.txt ".[all]"
RUN WOODLOT_KERNEL_CACHE=/var/cache/woodlot /opt/woodlot/bin/woodlot compile

FROM python:3.14-slim
RUN useradd --uid 10001 --create-home woodlot && install -d -o woodlot -g woodlot /data
COPY --from=build /opt/woodlot /opt/woodlot
# Writable, because another kind of CPU than the builder's compiles its own kernels at first start.
COPY --from=build --chown=woodlot:woodlot /var/cache/woodlot /var/cache/woodlot
ENV PATH=/opt/woodlot/bin:$PATH \
    WOODLOT_HOST=0.0.0.0 \
    WOODLOT_PORT=8000 \
    WOODLOT_DATA_DIR=/data \
    WOODLOT_KERNEL_CACHE=/var/cache/woodlot
USER 10001
WORKDIR /home/woodlot
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD python -c "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', $WOODLOT_PORT); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"
CMD ["woodlot", "serve"]
