apiVersion: v1
kind: ConfigMap
metadata:
  name: tailspan
data:
  tailspan.yaml: |
    # When you raise this, raise terminationGracePeriodSeconds with it.
    drain: 10m
    # Where links lead. This works with `kubectl port-forward service/tailspan-page 9464`.
    # Once that Service has an ingress, put its address here.
    publicUrl: http://localhost:9464
    log:
      maxSize: 1GB
    # Native histograms need a line in the scrape set-up too, and leave your own `_bucket` queries empty.
    # Read docs/metrics.md#native-histograms before you uncomment this.
    # metrics:
    #   native: true
    upstreams:
      - name: default
        # Put your provider or model server here.
        url: http://vllm:8000/v1
        # Over all pods together with the Secret tailspan-database. Without it, for each pod.
        # maxConcurrent: 8
