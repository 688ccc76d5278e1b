# One image for heads and workers. Build it with a clone of raydehaze as the context:
#   docker build -f infra/Dockerfile -t raydehaze:0.1.0 .
FROM rayproject/ray:2.61.0-py314-gpu

COPY --chown=ray pyproject.toml constraints.txt README.md /tmp/source/
COPY --chown=ray raydehaze /tmp/source/raydehaze
COPY --chown=ray pipelines /tmp/source/pipelines
COPY --chown=ray tune_spaces /tmp/source/tune_spaces
COPY --chown=ray examples /tmp/source/examples
COPY --chown=ray infra/Dockerfile /tmp/source/infra/
RUN pip install --no-cache-dir --constraint /tmp/source/constraints.txt '/tmp/source[az,depth,detection,gs,heic,onnx,video]' \
    && rm -r /tmp/source

ENV RAY_USAGE_STATS_ENABLED=0
