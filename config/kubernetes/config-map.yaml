apiVersion: v1
kind: ConfigMap
metadata:
  name: tailspan
data:
  tailspan.yaml: |
    # When you raise this, raise terminationGracePeriodSeconds with it.
    drain: 10m
    log:
      maxSize: 1GB
    upstreams:
      - name: default
        # Put your provider or model server here.
        url: http://vllm:8000/v1
