# From the repository's root: docker build -f deploy/image/Dockerfile -t clustering-pipeline .

FROM python:3.15.1-slim-trixie AS build
WORKDIR /opt/source
COPY pyproject.toml constraints.txt README.md ./
COPY pipeline pipeline
RUN python -m venv --without-pip /opt/pipeline
RUN python -m pip --python /opt/pipeline/bin/python install --no-cache-dir -c constraints.txt '.[registry]'
# The libraries' own tests and C headers are never used here.
RUN cd /opt/pipeline/lib/*/site-packages && rm -rf pyarrow/include && find numba numpy pyarrow scipy sklearn -name tests -prune -exec rm -rf {} +
COPY deploy/image/entrypoint deploy/image/compile_kernels.py /opt/pipeline/bin/
RUN NUMBA_CACHE_DIR=/opt/pipeline/kernels /opt/pipeline/bin/python /opt/pipeline/bin/compile_kernels.py && chmod -R a+rX /opt/pipeline

FROM python:3.15.1-slim-trixie
COPY --from=build /opt/pipeline /opt/pipeline
ENV PYTHONUNBUFFERED=1
# A number, so that Kubernetes can check that it is not root.
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["/opt/pipeline/bin/entrypoint"]
CMD ["--help"]
